"""All that a tenant can make the store keep is bounded by its quota, and what cannot fit is refused early."""

import itertools
import os
import random
import tracemalloc
from contextlib import suppress
from pathlib import Path

import pytest
from children import eventually, in_child
from scale import rounds
from stores import settle, size_on_disk, skip_syncs

import keyrange
from keyrange import Column, Quota, QuotaExceededError, RateLimitedError
from keyrange.tables.accounts import Account, before_and_after

KIB = 1 << 10


def allowance(max_bytes):
    return 128 * KIB + max_bytes // 4


def calls_of(tenant, chance):
    """Each tries to store about as much as the least allowance, or more, without adding much to `usage()`."""

    def name():
        return f"{chance.randrange(3 if chance.random() < 0.3 else 10**9):0{chance.choice([1, 200])}}"

    def blob():
        return chance.randbytes(chance.choice([0, 20, 300, 5000, 100_000]))

    def ids(count=300):
        return [chance.randbytes(250).hex() for _ in range(chance.choice([1, 5, count]))]

    def things():
        return tenant.create_collection(
            str(chance.randrange(2)), [Column("b", "bytes"), Column("t", "text", search=True)], True
        )

    def table():
        return tenant.table(str(chance.randrange(2)), keys="str")

    def put_and_delete(collection):
        for id in ids(100):
            collection.put(id, {}, source_version=1)
            collection.delete(id, source_version=2)

    def hide_behind_a_real_delete(inside):
        inside.collection("0").delete(next(iter(inside.collection("0").scan()), ["x"])[0], source_version=9)
        for id in ids():
            inside.collection("0").delete(id, source_version=1)

    def widen():
        collection = tenant.create_collection(name(), [], True)
        collection.add_column(Column("d", "bytes", default=blob()))
        collection.alter_column("d", default=blob())

    return [
        lambda: table().put(name(), blob()),
        lambda: table().put_many({id: blob()[:300] for id in ids()}),
        lambda: table().load((id, blob()) for id in ids()),
        lambda: [table().delete(id) for id in ids()],
        lambda: [table().delete_range(prefix=id) for id in ids()],
        lambda: table().clear(),
        lambda: [tenant.table(name()) for _ in ids()],
        lambda: [tenant.table(name() + "!").put(b"", b"") for _ in ids()],
        lambda: tenant.transact(lambda inside: [inside.table(name()) for _ in ids()]),
        lambda: [tenant.drop_table(each) for each in tenant.tables()],
        lambda: [tenant.create_collection(name(), [Column("d", "bytes", default=blob())]) for _ in ids(50)],
        lambda: [tenant.drop_collection(each) for each in tenant.collections()[chance.randrange(3) :]],
        widen,
        lambda: things().put(name(), {"b": blob(), "t": blob()[:500].hex(" ", 2)}),
        lambda: things().load({id: {"t": blob()[:100].hex(" ", 2)} for id in ids()}),
        lambda: things().update_where({}, {"b": blob()}),
        lambda: things().delete_where({}),
        lambda: [things().delete(id, source_version=1) for id in ids()],
        lambda: put_and_delete(things()),
        lambda: tenant.transact(hide_behind_a_real_delete),
        lambda: tenant.jobs.upload(things().name, {id: {"b": blob()} for id in ids(5)}),
        lambda: tenant.jobs.upload(things().name, {id: {"b": id} for id in ids()}),
        lambda: tenant.jobs.update_where(things().name, {}, {"b": blob()}),
        lambda: [job.cancel() for job in tenant.jobs],
    ]


@pytest.mark.parametrize("seed", range(rounds(3, 100)))
def test_any_calls_leave_the_folder_within_the_quota_its_allowance_and_the_overhead(folder, seed):
    skip_syncs()
    chance = random.Random(seed)
    max_bytes = [1000, 50_000, 400_000][seed % 3]
    # The sum in docs/tenancy.md: rows, three allowances, and waiting jobs. These rows and jobs need no more overhead.
    bound = max_bytes + 3 * allowance(max_bytes) + (2 * max_bytes + allowance(max_bytes)) + 128 * KIB
    with keyrange.open(folder, sync=False, run_jobs=False) as store:
        store.set_quota("acme", Quota(max_bytes=max_bytes))
        tenant, refusals = store.authenticate(store.create_access_key("acme")), 0
        calls = calls_of(tenant, chance)
        for step in range(rounds(120, 400)):
            try:
                with suppress(keyrange.NotFoundError, keyrange.InvalidInputError):
                    chance.choice(calls)()
            except QuotaExceededError:
                refusals += 1
            now = tenant._scope.snapshot()
            held = before_and_after(now, ())[0]
            assert held == Account(now).total and held[:2] == tenant.usage()
            assert held.structure <= allowance(max_bytes) and held.bytes <= max_bytes + 1.01 * allowance(max_bytes)
            if step % 20 == 19:
                store.reclaim("acme")
                assert size_on_disk(folder) - log_room(folder) <= bound
    assert refusals > 10


def log_room(folder):
    return sum(path.stat().st_size for path in Path(folder).glob("*.log"))


@pytest.mark.parametrize("how", ["delete", "delete_range"])
def test_deletes_of_absent_keys_leave_the_disk_with_no_call(folder, monkeypatch, how):
    monkeypatch.setattr("keyrange.instance.rounds.ROUND_SECONDS", 0.01)
    with keyrange.open(folder, sync=False, volume_size=1 << 20) as store:
        table = store.tenant("acme").table("t")
        table.put(b"k", b"v")
        store.flush()
        for _ in range(500):
            table.delete(os.urandom(4000)) if how == "delete" else table.delete_range(prefix=os.urandom(2000))
        store.flush()
        settle(store)
        eventually(lambda: store.stats().file_bytes < 20 * KIB)


@pytest.mark.parametrize("quota", [Quota(max_bytes=1000), Quota(max_records=1)])
def test_what_usage_does_not_count_has_an_allowance_and_real_rows_still_pass(local, quota):
    local.set_quota("acme", quota)
    acme = local.tenant("acme")
    things = acme.create_collection("things", [])
    for fill in (
        lambda n: acme.create_collection(f"c{n}", [Column("d", "bytes", default=bytes(20_000))]),
        lambda n: acme.table(f"t{n}"),
        lambda n: things.delete(f"{n:0500}", source_version=1),
    ):
        things.put("real", {})
        with pytest.raises(QuotaExceededError, match="allowance") as refusal:
            for count in itertools.count():
                fill(count)
                assert count < 600
        assert count and refusal.value.quota == "allowance" and refusal.value.used <= refusal.value.limit
    assert things.delete("real", source_version=1) and len(things) == 0
    acme.drop_collection("c0")
    acme.table("room again")


def test_records_that_each_leave_a_version_behind_meet_the_allowance(store):
    store.set_quota("acme", Quota(max_records=10))
    things = store.tenant("acme").create_collection("things", [])
    with pytest.raises(QuotaExceededError, match="source versions"):
        for number in range(400):
            things.put(f"{number:0500}", {})
            assert things.delete(f"{number:0500}", source_version=1)
    assert len(things) == 0


def test_uploads_that_are_still_being_received_count_together(store):
    store.set_quota("acme", Quota(max_bytes=1 << 20))
    acme, taken = store.tenant("acme"), itertools.count()
    acme.create_collection("things", [Column("b", "bytes")])

    def records(depth):
        yield from ((str(next(taken)), {"b": bytes(10_000)}) for _ in range(100))
        acme.jobs.upload("things", records(depth + 1))

    with pytest.raises(QuotaExceededError, match="unfinished jobs are limited to 2,490,368 bytes"):
        acme.jobs.upload("things", records(0))
    assert 230 < next(taken) < 250 and list(acme.jobs) == []


def test_versions_of_absent_ids_count_against_the_rate_and_the_batch(store):
    acme = store.tenant("acme")
    things = acme.create_collection("things", [])
    things.put_many({str(n): {} for n in range(5)})
    store.set_quota("acme", Quota(writes_per_second=0.001, max_batch_records=2))
    with pytest.raises(QuotaExceededError, match="this batch has 3"):
        acme.transact(lambda inside: [inside.collection("things").delete(id, source_version=1) for id in "abc"])
    things.delete("a", source_version=1)
    with pytest.raises(RateLimitedError):
        things.delete("b", source_version=1)
    assert all(things.delete(str(n), source_version=1) for n in range(5))


@pytest.mark.parametrize("order", ["ascending", "random"])
@pytest.mark.parametrize("target", ["table", "collection", "many tables"])
@pytest.mark.parametrize("quota", [Quota(max_bytes=1 << 20), Quota(max_records=100), Quota(max_batch_records=100)])
def test_a_load_that_cannot_fit_is_refused_before_it_has_taken_much(store, quota, target, order):
    acme, taken = store.tenant("acme"), itertools.count(1)
    things, tables = (
        acme.create_collection("things", [Column("b", "bytes")]),
        [acme.table(str(n), keys="str") for n in range(99)],
    )
    store.set_quota("acme", quota)

    def pairs(count, value=bytes(10_000)):
        return ((f"{next(taken):09}"[:: 1 if order == "ascending" else -1], value) for _ in range(count))

    with pytest.raises(QuotaExceededError, match="so far"):
        if target == "collection":
            things.load(pairs(2000, {"b": bytes(10_000)}))
        else:
            store.load((table, pairs(2000 if target == "table" else 20)) for table in tables)
    assert next(taken) < 200 and acme.usage() == (0, 0)


def test_a_load_that_repeats_its_keys_or_replaces_rows_still_fits(store):
    table, chance, spooled = store.tenant("acme").table("t"), random.Random(0), []
    store.set_quota("acme", Quota(max_bytes=200_000, max_records=100, max_batch_records=100))
    last = {}

    def pairs():
        for number in range(30_000):
            last[key := b"%d" % chance.randrange(100)] = b"%1900d" % number
            yield key, last[key]
        links = [
            link for link in Path("/proc/self/fd").iterdir() if link.exists() and store.path in str(link.readlink())
        ]
        spooled.extend(link.stat().st_size for link in links if ".tmp" in str(link.readlink()))

    table.load(pairs())
    assert dict(table) == last and sum(spooled) < 1 << 20
    store.set_quota("acme", Quota(max_bytes=10, max_records=1))
    table.load(last)


def test_an_import_that_cannot_fit_writes_nothing(store, tmp_path, monkeypatch):
    store.tenant("large").table("t").put(b"k", bytes(1 << 20))
    store.export_tenant("large", tmp_path / "export")
    store.set_quota("acme", Quota(max_bytes=1000))
    monkeypatch.setattr("keyrange.meta.drafts.Drafts.create", None)
    with pytest.raises(QuotaExceededError):
        store.import_tenant(tmp_path / "export", "acme")


def peak_memory(function, *arguments):
    """In a child, since Python can crash if tracing is stopped while a native thread is taking the GIL."""

    def traced():
        tracemalloc.start()
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]

    return in_child(traced)


def test_waiting_jobs_and_old_reports_are_bounded(folder):
    with keyrange.open(folder, sync=False, run_jobs=False) as store:
        store.set_quota("acme", Quota(max_bytes=500_000))
        acme = store.tenant("acme")
        acme.create_collection("things", [Column("b", "bytes")])
        with pytest.raises(QuotaExceededError, match="unfinished jobs are limited to 1,256,072 bytes"):
            for _ in range(4):
                acme.jobs.upload("things", {"a": {"b": bytes(400_000)}})
        assert sum(job.cancel() for job in acme.jobs) == 3
        for _ in range(12):
            acme.jobs.upload("things", {f"{n:0300}": {"b": n} for n in range(100)}).cancel()
        assert [len(job.errors) for job in acme.jobs][3:] == [0] * 5 + [100] * 7


@pytest.mark.parametrize(
    ("quota", "changes", "error"),
    [
        (None, {"b": bytes(50_000)}, keyrange.InvalidInputError),
        (Quota(max_bytes=1 << 20), {"b": bytes(50_000)}, QuotaExceededError),
        (Quota(max_batch_records=10), {"b": bytes(50_000)}, QuotaExceededError),
    ],
)
def test_update_where_is_refused_while_it_builds(store, monkeypatch, quota, changes, error):
    monkeypatch.setattr("keyrange.indexing.bulk.MAX_BATCH", 4 << 20)
    things = store.tenant("acme").create_collection("things", [Column("b", "bytes")])
    things.load({str(n): {} for n in range(2000)})
    store.set_quota("acme", quota)
    assert peak_memory(pytest.raises, error, things.update_where, {}, changes) < 8 << 20


@pytest.mark.parametrize("cause", ["defaults", "index entries"])
def test_a_batch_that_swells_in_the_store_is_refused_while_it_builds(store, cause):
    columns = [Column("b", "bytes", default=bytes(50_000 * (cause == "defaults"))), Column("t", "text", search=True)]
    things = store.tenant("acme").create_collection("things", columns)
    store.set_quota("acme", Quota(max_bytes=1 << 20))
    records = {f"{n:0300}": {"t": " ".join(map(str, range(200 * (cause != "defaults"))))} for n in range(900)}
    with pytest.raises(QuotaExceededError, match="so far"):
        things.put_many(records)


def test_a_large_write_holds_neither_the_old_records_nor_all_its_index_entries(store):
    things = store.tenant("acme").create_collection("things", [Column("b", "bytes"), Column("t", "text", search=True)])
    things.load({str(n): {"b": bytes(100_000)} for n in range(200)})
    assert peak_memory(things.update_where, {}, {"b": None, "t": " ".join(f"w{n}" for n in range(1000))}) < 10 << 20
    assert things.count("w999") == 200
