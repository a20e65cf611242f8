import itertools
import pickle
import random

import pytest
from children import in_child, in_children
from scale import rounds

import keyrange
from keyrange import Column, Quota, QuotaExceededError, RateLimitedError

COLUMNS = [Column("name", "text", search=True)]


def write(tenant, path, ids):
    table, things = tenant.table("t", keys="str"), tenant.collection("things")
    pairs, records = [(id, b"") for id in ids], [(id, {"name": id}) for id in ids]
    if path == "transaction":
        tenant.transact(lambda tx: tx.table("t").put_many(pairs))
    elif path == "job":
        if tenant.jobs.upload("things", records).wait().status == "failed":
            raise QuotaExceededError
    else:
        kind, method = path.split(".")
        getattr(table if kind == "table" else things, method)(pairs if kind == "table" else records)


PATHS = ["table.put_many", "table.load", "things.put_many", "things.load", "transaction", "job"]


@pytest.fixture
def acme(local):
    local.tenant("acme").create_collection("things", COLUMNS)
    return local.tenant("acme")


@pytest.mark.parametrize("path", PATHS)
def test_a_batch_over_the_quota_is_refused_whole(local, acme, path):
    local.set_quota("acme", Quota(max_records=5))
    write(acme, path, ["a", "b", "c"])
    with pytest.raises(QuotaExceededError) as refusal:
        write(acme, path, ["d", "e", "f"])
    assert path == "job" or "max_records=5; it has 3 and would have 6" in str(refusal.value)
    assert acme.usage().records == 3
    write(acme, path, ["a", "d", "e"])
    assert acme.usage().records == 5


def test_a_quota_reaches_handles_that_are_open_elsewhere(local, acme):
    table = acme.table("t")
    table.put(b"a", b"x" * 100)
    in_child(local.set_quota, "acme", Quota(max_bytes=50))
    assert local.get_quota("acme") == Quota(max_bytes=50) and local.get_quota("other") == Quota()
    with pytest.raises(QuotaExceededError) as refusal:
        table.put(b"b", b"")
    error = pickle.loads(pickle.dumps(refusal.value))
    assert (error.quota, error.limit, error.used) == ("max_bytes", 50, 101)
    table.put(b"a", b"x" * 90)
    table.delete(b"a")
    table.put(b"b", b"")
    local.set_quota("acme", None)
    table.put(b"c", b"x" * 100)
    assert list(table) == [b"b", b"c"]


def test_deletes_pass_every_limit_and_index_builds_do_not(local, acme):
    things = acme.collection("things")
    things.put_many({str(n): {"name": "word"} for n in range(9)})
    local.set_quota("acme", Quota(max_bytes=0, max_records=0, max_batch_records=1, writes_per_second=0.001))
    with pytest.raises(QuotaExceededError):
        things.alter_column("name", index=True)
    assert things.delete("0", source_version=1) and things.delete_where({}) == 8


def test_a_batch_has_a_limit(local, acme):
    local.set_quota("acme", Quota(max_batch_records=2))
    for path in PATHS[:-1]:
        with pytest.raises(QuotaExceededError, match="max_batch_records=2; this batch has 3"):
            write(acme, path, ["a", "b", "c"])
    write(acme, "job", ["a", "b", "c"])
    assert acme.usage().records == 3


def test_rates_are_shared_by_processes_and_refill(local, acme, monkeypatch):
    now = [1000.0]
    monkeypatch.setattr("keyrange.tenancy.rates.time.time", lambda: now[0])
    local.set_quota("acme", Quota(writes_per_second=10, searches_per_second=2))
    things = acme.collection("things")
    in_child(lambda: [write(acme, "things.put_many", list("abcdefgh")), things.search(), things.count()])
    for call, wait in (lambda: write(acme, "table.load", list("abcd")), 0.2), (things.search, 0.5):
        with pytest.raises(RateLimitedError) as refusal:
            call()
        assert refusal.value.retry_after == pytest.approx(wait)
    local.tenant("other").table("t").put_many((b"%d" % n, b"") for n in range(99))
    now[0] += 1
    write(acme, "table.put_many", [str(n) for n in range(50)])
    with pytest.raises(RateLimitedError) as refusal:
        things.put("z", {})
    assert refusal.value.retry_after == pytest.approx(4.1) and len(things.search()) == 8


def test_racing_processes_stop_at_the_quota(store):
    limit = 10_000
    store.set_quota("acme", Quota(max_records=limit))
    acme = store.tenant("acme")
    acme.create_collection("things", COLUMNS)

    def fill(process):
        chance, ids, refusals = random.Random(process), (f"{process}-{n}" for n in itertools.count()), 0
        while refusals < rounds(6, 60):
            try:
                write(acme, chance.choice(PATHS), list(itertools.islice(ids, chance.choice([1, 30, 300]))))
            except QuotaExceededError:
                refusals += 1
            assert acme.usage().records <= limit

    in_children(4, fill)
    assert limit - 300 < len(acme.table("t")) + len(acme.collection("things")) <= limit
    acme.table("t").clear()
    write(acme, "things.load", [str(n) for n in range(300)])


@pytest.mark.parametrize("limits", [{"max_bytes": -1}, {"writes_per_second": 0}, {"searches_per_second": float("nan")}])
def test_a_quota_that_makes_no_sense_is_refused(limits):
    with pytest.raises(keyrange.InvalidInputError):
        Quota(**limits)
