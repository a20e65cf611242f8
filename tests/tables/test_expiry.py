import math
import os
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta

import pytest
from children import eventually
from stores import files_of, rows, size_on_disk

import keyrange
from keyrange import InvalidInputError, Quota
from keyrange.tables.transaction import TransactionScope
from keyrange.tending.recompressing import recompress
from keyrange.tending.sweeping import sweep


@pytest.fixture
def tokens(local, clock):
    return local.tenant("acme").table("tokens", keys="str", values="msgpack", ttl=60)


def swept(table):
    return sum(sweep(table._scope, table._key))


@pytest.mark.parametrize("settle", ["tenants", "flush", "compact"])
def test_an_expired_row_is_gone_from_every_read(local, tokens, clock, settle):
    tokens.put("b", "old", ttl=math.inf)
    local.compact()
    tokens.put_many({"a": 1, "b": 2})
    tokens.put("c", 3, ttl=61)
    getattr(local, settle)()
    clock.now += 59.999
    assert len(tokens) == 3
    clock.now += 0.001
    assert (tokens.get("a"), "b" in tokens, tokens.get_many(["a", "b", "c"])) == (None, False, [None, None, 3])
    assert list(tokens.scan(limit=1)) == list(tokens.scan(reverse=True)) == [("c", 3)]
    assert (len(tokens), tokens.count("a", "c"), tokens.count("b"), local.tenant("acme").usage().records) == (
        1,
        0,
        1,
        1,
    )
    assert (tokens.pop("a", None), tokens.setdefault("a", 5), tokens.touch("b")) == (None, 5, False)
    local.compact()
    clock.now -= 30
    assert dict(tokens) == {"a": 5, "c": 3}


def test_each_way_to_give_a_ttl(tokens, clock):
    start = datetime.fromtimestamp(clock.now, UTC)
    for ttl, seconds in (None, 60), (0.5, 0.5), (timedelta(hours=1), 3600), (start + timedelta(days=1), 86400):
        for write in tokens.put, lambda key, value, ttl: tokens.load({key: value}, ttl):
            write("k", 1, ttl=ttl)
            assert tokens.expires("k") == start + timedelta(seconds=seconds)
    assert tokens.touch("k", math.inf) and tokens.expires("k") is None is tokens.expires("missing")
    assert tokens.touch("k") and tokens.expires("k") == start + timedelta(seconds=60)


@pytest.mark.parametrize("ttl", [0, -1, math.nan, -math.inf, 1e12, 10**400, True, "60", datetime(2030, 1, 1)])
def test_a_bad_ttl_changes_nothing(store, ttl):
    table = store.tenant("acme").table("t", values="msgpack", ttl=5)
    for write in table.put, table.increment, lambda key, value, ttl: table.put_many([(key, value)], ttl):
        with pytest.raises((InvalidInputError, TypeError)):
            write(b"k", 1, ttl=ttl)
    with pytest.raises((InvalidInputError, TypeError)):
        store.tenant("acme").table("other", ttl=ttl)
    assert (dict(table), store.tenant("acme").tables()) == ({}, ["t"])


def test_the_options_are_stored(local, tokens):
    acme = local.tenant("acme")
    plain = acme.table("plain")
    local.flush()
    assert (acme.table("tokens").ttl, acme.table("tokens", ttl=60.0).compress, plain.ttl) == (60, False, None)
    for name, options in ("tokens", {"ttl": 5}), ("tokens", {"compress": True}), ("plain", {"ttl": math.inf}):
        with pytest.raises(InvalidInputError, match=f"has {next(iter(options))}="):
            acme.table(name, **options)
    for call in lambda: plain.put(b"k", b"v", ttl=5), lambda: plain.touch(b"k"), lambda: plain.load({}, ttl=5):
        with pytest.raises(InvalidInputError, match=r"math\.inf"):
            call()


def test_a_snapshot_and_a_scan_keep_their_clock(local, tokens, clock):
    tokens.put_many({"a": 1, "b": 2})
    with local.tenant("acme").snapshot() as snapshot:
        scan = tokens.scan()
        clock.now += 100
        local.compact()
        assert dict(snapshot.table("tokens")) == dict(scan) == {"a": 1, "b": 2} and len(snapshot.table("tokens")) == 2


def test_expired_rows_stop_counting_against_a_quota(local, tokens, clock):
    local.set_quota("acme", Quota(max_records=3))
    for second in range(200):
        clock.now += 20
        tokens.put(f"k{second}", second)
        if second >= 2:
            with pytest.raises(keyrange.QuotaExceededError):
                tokens.put("one more", 0)
        if second % 70 == 0:
            local.flush()


def test_a_sweep_conflicts_with_no_transaction(store, clock):
    acme = store.tenant("acme")
    table = acme.table("t", ttl=5)
    table.put_many(rows(100))
    clock.now += 5
    with acme.transaction() as transaction:
        assert len(transaction.table("t")) == 0
        assert swept(table) == 1
        transaction.table("t").put(b"key000050", b"new")
    assert dict(table) == {b"key000050": b"new"}


@pytest.mark.parametrize("count", [3, 100])
def test_a_sweep_spares_a_row_that_is_put_meanwhile(store, clock, monkeypatch, count):
    from keyrange.tending import sweeping

    table = store.tenant("acme").table("t", ttl=5)
    table.put_many(rows(count))
    clock.now += 5
    make, puts = sweeping.deletes_batch, iter([(b"key000001", b"new")])

    def put_first(*arguments):
        table.put_many(puts)
        return make(*arguments)

    monkeypatch.setattr(sweeping, "deletes_batch", put_first)
    swept(table)
    clock.now -= 5
    assert dict(table) == {b"key000001": b"new"}


@pytest.mark.parametrize("arrival", ["put_many", "load"])
def test_expired_rows_leave_the_disk_with_no_call(folder, clock, arrival):
    with keyrange.open(folder, sync=False) as store:
        table = store.tenant("acme").table("t", ttl=60)
        getattr(table, arrival)((os.urandom(16), bytes(200)) for _ in range(20_000))
        table.put_many(rows(500), ttl=math.inf)
    with keyrange.open(folder, sync=False) as store:
        clock.now += 60
        eventually(lambda: size_on_disk(folder) < 200_000)
        assert list(store.tenant("acme").table("t").scan()) == rows(500)


def test_a_survey_foresees_the_reclaiming_of_expired_rows(store, clock):
    table = store.tenant("acme").table("t", ttl=math.inf)
    table.put_many(rows(2000))
    table.put_many(rows(2000)[::2], ttl=5)
    store.compact()
    clock.now += 5
    survey, report = store.survey(), store.reclaim()
    assert report.written / 2 < survey.reclaim_writes < 2 * report.written


def test_reclaim_erases_expired_rows(folder, store, clock):
    store.tenant("acme").table("t", ttl=5).put(b"secret key", b"secret value")
    clock.now += 5
    assert store.reclaim("acme").problems == []
    assert [name for name, data in files_of(folder).items() if b"secret" in data] == []


@pytest.mark.parametrize("overtaken", ["sweeping", "compressing anew"])
def test_upkeep_that_a_sweep_has_overtaken_writes_nothing_of_the_rows_back(store, clock, monkeypatch, overtaken):
    """Otherwise their keys or values would be on the disk again after `reclaim` had erased them."""
    table = store.tenant("acme").table("t", ttl=5, compress=True)
    for number in range(0, 4000, 100):
        table.put_many(rows(100, b"a value that is long enough to compress, to compress", start=number))
    write_silently, positions = TransactionScope.write_silently, []

    def overtake(scope, batch):
        monkeypatch.setattr(TransactionScope, "write_silently", write_silently)
        clock.now += 5
        list(sweep(table._scope, table._key))
        positions.append(store._engine.control.committed)
        write_silently(scope, batch)

    monkeypatch.setattr(TransactionScope, "write_silently", overtake)
    if overtaken == "sweeping":
        clock.now += 5
        next(sweep(table._scope, table._key))
    else:
        next(recompress(table._scope, table._key, is_asked=True))
    assert positions == [store._engine.control.committed]


def test_a_range_knows_its_earliest_expiry(store, clock, tmp_path):
    """Without that, each first count and each sweep would read the whole table."""
    table = store.tenant("acme").table("t", ttl=60)

    def earliest(tenant="acme"):
        now = store.tenant(tenant)._scope.snapshot()
        generation, key = now.fileset.generation, now.prefix + b"t"
        return {
            file.range(entry).earliest / 1e6 - clock.now
            for file, entry in generation.all_entries(key, now.identity(key))
        }

    table.load(rows(50), ttl=30)
    table.put(b"soon", b"", ttl=10)
    store.flush()
    assert earliest() >= {10, 30}
    store.export_tenant("acme", tmp_path / "export")
    store.import_tenant(tmp_path / "export", "copy")
    store.compact()
    assert earliest() == earliest("copy") == {10}


def test_the_largest_value_fits_with_every_option(store):
    store.set_history("acme", 60)
    table, value = store.tenant("acme").table("t", ttl=60, compress=True), os.urandom(1 << 20) * 64
    table.put(b"k", value)
    with pytest.raises(InvalidInputError, match="64 MiB"):
        table.put(b"k", value + b"!")
    store.flush()
    assert table[b"k"] == value and [change.value == value for change in store.tenant("acme").changes()] == [True]


def test_tending_leaves_a_background_failure_for_a_user(folder, clock):
    with keyrange.open(folder, sync=False) as store:
        table, engine = store.tenant("acme").table("t", ttl=5), store._engine
        table.put(b"k", b"v")
        engine.upkeep.failures.tell_next_caller(keyrange.StorageError(5, "a flush has failed"))
        engine.tending._round()
        with pytest.raises(keyrange.StorageError, match="a flush has failed"):
            table.put(b"k", b"v")


@pytest.mark.parametrize("is_changed", [False, True])
def test_tending_is_no_difference_to_a_transaction_that_outlasts_its_log(store, clock, is_changed):
    acme, pairs = store.tenant("acme"), rows(1000, b"a value that is long enough to be compressed, " * 2)
    table = acme.table("t", ttl=60, compress=True)
    table.put_many(pairs[:500], ttl=5)
    table.put_many(pairs[500:])
    clock.now += 5
    with pytest.raises(keyrange.ConflictError) if is_changed else nullcontext(), acme.transaction() as transaction:
        assert list(transaction.table("t").scan()) == pairs[500:]
        transaction.table("t").put(b"new", b"")
        store.flush()
        table.put_many([(pairs[700][0], b"other")] * is_changed)
        store.reclaim()
    assert (b"new" in table) != is_changed


def test_an_import_does_not_count_rows_that_have_expired_since_the_export(store, clock, tmp_path):
    store.tenant("acme").table("t", ttl=5).put_many(rows(100))
    store.export_tenant("acme", tmp_path / "export")
    store.set_quota("copy", Quota(max_records=10))
    with pytest.raises(keyrange.QuotaExceededError):
        store.import_tenant(tmp_path / "export", "copy")
    clock.now += 5
    assert store.import_tenant(tmp_path / "export", "copy").usage() == (0, 0)
