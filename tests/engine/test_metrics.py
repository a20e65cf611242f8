"""`store.metrics()` counts what its opening has done."""

import pytest
from children import in_child
from stores import rows

import keyrange
from keyrange.instance import pacing


def test_it_starts_from_zero_and_plain_reads_and_writes_count_nothing(store):
    table = store.tenant("acme").table("events")
    table.put(b"key", b"value"), table.get(b"key")
    names = "conflicts syncs stalls seconds_stalled flushes bytes_flushed merges bytes_merged"
    assert store.metrics() == dict.fromkeys(names.split(), 0)


def test_each_conflict_counts_once(local):
    acme = local.tenant("acme")
    table = acme.table("events")
    for writes in True, False:
        with pytest.raises(keyrange.ConflictError), acme.transaction() as transaction:
            transaction.table("events").get(b"key")
            if writes:
                transaction.table("events").put(b"other", b"")
            table.put(b"key", b"%d" % writes)
    assert local.metrics()["conflicts"] == 2


def test_each_synced_write_counts(folder):
    with keyrange.open(folder) as store:
        table = store.tenant("acme").table("events")
        before = store.metrics()["syncs"]
        for key, value in rows(3):
            table.put(key, value)
        assert store.metrics()["syncs"] == before + 3


def test_flushed_and_merged_bytes_are_those_of_the_files(store, table):
    for value in b"old", b"new":
        table.put_many(rows(100, value))
        store.flush()
    flushed = sum(size for name, size in store.stats().files.items() if name.endswith((".segment", ".keyfile")))
    store.compact()
    merged = sum(size for name, size in store.stats().files.items() if name.endswith(".keyfile"))
    metrics = store.metrics()
    assert [metrics[name] for name in ("flushes", "bytes_flushed", "merges", "bytes_merged")] == [2, flushed, 1, merged]


def test_a_delayed_write_is_a_stall(folder, monkeypatch):
    with keyrange.open(folder, sync=False) as store:
        table = store.tenant("acme").table("events")
        table.put(b"key", b"value")
        store.flush()
        monkeypatch.setattr(pacing, "DEEP", 0)
        table.put(b"key", bytes(1 << 20))
        assert store.metrics()["stalls"] == 1 and store.metrics()["seconds_stalled"] > 0


def test_shards_and_their_router_are_added_up(sharded):
    assert sharded.metrics()["syncs"] > 0  # Only the router has been written to.
    names = [f"tenant {number}" for number in range(12)]
    for name in names:
        sharded.tenant(name).table("events").put(b"key", b"value")
    sharded.flush()
    assert sharded.metrics()["flushes"] == len(set(map(sharded.shard_of, names))) + 1 == 4


def test_a_forked_child_and_another_opening_count_for_themselves(store, table):
    def work():
        inherited = store.metrics()
        table.put(b"key", b"child")
        store.flush()
        return inherited, store.metrics()

    table.put(b"key", b"value")
    store.flush()
    before = store.metrics()
    inherited, own = in_child(work)
    assert not any(inherited.values()) and own["flushes"] == 1 and own["syncs"] > 0
    assert store.metrics() == before
    with keyrange.open(store.path, readonly=True) as reader:
        assert not any(reader.metrics().values())
    with pytest.raises(keyrange.ClosedError):
        reader.metrics()


def test_a_connected_store_counts_its_messages(connected):
    before = connected.metrics()
    connected.tenants()
    after = connected.metrics()
    assert after != before and all(after[name] >= before[name] for name in before)
