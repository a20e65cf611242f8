"""Tables in many volumes: what they answer, how large the files get, and how much is written."""

import os
import random
import resource
from pathlib import Path

import pytest
from children import Child, in_child
from scale import rounds
from stores import bytes_written, contents, files_of, regions, rows, settle, skip_syncs
from workload import run_background_work_inline

import keyrange
from keyrange import Column
from keyrange.compaction.folding import Folding
from keyrange.compaction.policy import WIDEST_MERGE
from keyrange.testing import ModelStore

KIB = 1 << 10
SMALL = {"sync": False, "volume_size": 64 * KIB, "log_size": 32 * KIB}
TABLES = [("a", "t"), ("a", "t2"), ("ab", "t"), ("b", "t")]


@pytest.fixture
def inline(monkeypatch):
    run_background_work_inline(monkeypatch)


def random_step(chance):
    """A function of a store or of its model, and whether it leaves the contents as they are."""
    tenant, name = chance.choice(TABLES)
    start, count = chance.randrange(900), chance.choice([1, 10, 60, 300])
    keys = [b"%04d" % number for number in range(start, start + count)]
    if chance.random() < 0.5:
        # Keys in any order; or in order at first, which a load has written by the time that it finds out.
        ordered = chance.choice([0, count // 2])
        keys[ordered:] = [b"%04d" % chance.randrange(1200) for _ in keys[ordered:]]
    pairs = [(key, chance.randbytes(chance.randrange(60))) for key in keys]

    def table(store):
        return store.tenant(tenant).table(name)

    steps = {
        lambda store: table(store).put_many(pairs): 12,
        lambda store: table(store).load(pairs): 5,
        lambda store: [table(store).delete(key) for key in keys[:40]]: 3,
        lambda store: (
            table(store).delete_range(keys[0], b"%04d" % (start + count)) if keys[0] < b"%04d" % start else 0
        ): 2,
        lambda store: table(store).delete_range(b"%04d" % start, b"%04d" % (start + count)): 2,
        lambda store: table(store).delete_range(b"%04d" % start): 0.5,
        lambda store: table(store).clear(): 0.2,
        lambda store: (table(store), store.tenant(tenant).drop_table(name), table(store).put_many(pairs)): 0.6,
        lambda store: (table(store), store.drop_tenant(tenant)): 0.3,
        lambda store: getattr(store, "flush", int)(): 4,
        lambda store: getattr(store, "reclaim", str)(tenant): 0.6,
        lambda store: getattr(store, "reclaim", int)(): 0.3,
        lambda store: getattr(store, "compact", int)(): 0.2,
    }
    return chance.choices(list(steps), list(steps.values()))[0]


def check(store, model, chance):
    expected = contents(model)
    for (tenant, name), pairs in expected.items():
        table, truth = store.tenant(tenant).table(name), model.tenant(tenant).table(name)
        keys = [b"%04d" % chance.randrange(1200) for _ in range(40)]
        assert [table.get(key) for key in keys[:8]] == truth.get_many(keys[:8])
        assert table.get_many(keys) == truth.get_many(keys)
        low, high = sorted(keys[:2])
        assert list(table.scan(low, high, reverse=True)) == list(truth.scan(low, high, reverse=True))
        assert (table.count(low, high), len(table)) == (truth.count(low, high), len(pairs))
    assert contents(store) == expected


@pytest.mark.parametrize("in_background", [False, True])
@pytest.mark.parametrize("seed", range(rounds(2, 400)))
def test_tiny_volumes_agree_with_the_model(folder, seed, in_background, monkeypatch):
    if not in_background:
        run_background_work_inline(monkeypatch)
    skip_syncs()
    chance, model, most_regions = random.Random(seed), ModelStore(), 0
    options = {"sync": False, "block_size": 128, "log_size": 2048, "volume_size": chance.choice([512, 2048, 8192])}
    with keyrange.open(folder, **options) as store, keyrange.open(folder, readonly=True) as reader:
        for _ in range(100):
            step = random_step(chance)
            step(model)
            step(store)
            check(chance.choice([store, reader]), model, chance)
            most_regions = max(most_regions, len(regions(store)))
        assert store.verify().problems == []
    assert most_regions > len(TABLES)
    Path(folder, "Table.meta").unlink()
    assert keyrange.repair(folder).lost == []
    with keyrange.open(folder, **options) as store:
        check(store, model, chance)
        store.compact()
        assert len(store.stats().files) <= 1 and all(len(table.extents) == 1 for table in store.layout())


@pytest.mark.parametrize("order", ["ascending", "shuffled", "ascending at first"])
def test_a_load_writes_volumes_directly(folder, order):
    pairs = rows(12_000, bytes(50))
    given = {"ascending": pairs, "shuffled": random.Random(0).sample(pairs, len(pairs))}.get(order)
    with keyrange.open(folder, auto_compact=False, **SMALL) as store:
        table = store.tenant("a").table("t")
        with bytes_written() as written:
            table.load(given or [*pairs[:6000], (pairs[0][0], b"replaced"), *reversed(pairs[6000:]), pairs[0]])
        sizes = store.stats().files.values()
        assert len(sizes) > 10 and max(sizes) <= SMALL["volume_size"]
        # What has been written when a key comes out of order is spooled, and written again, up to the last volume.
        assert sum(written) < (2 if given is None else 1.2) * sum(sizes)
        assert (list(table.scan()), len(table)) == (pairs, len(pairs))
        assert store._engine.catalog.manifest().depth <= 3
        assert sum(extent.length for extent in table.extents()) > 0.9 * sum(sizes)


def test_a_collection_in_many_volumes_is_searched_exported_and_held_to_its_quota(folder, tmp_path):
    columns = [Column("name", "text", search=True), Column("n", "int", unique=True)]
    records = [(f"{n:05}", {"name": f"common word{n % 50}", "n": n}) for n in range(4000)]
    with keyrange.open(folder, sync=False, volume_size=8 * KIB, block_size=256) as store:
        things = store.tenant("a").create_collection("things", columns)
        store.set_quota("a", keyrange.Quota(max_records=4000))
        things.load([*records[:3000], *reversed(records[2000:])])
        with pytest.raises(keyrange.QuotaExceededError):
            things.load([*records, ("more", {"n": -1})])
        things.update_where({"n": {"lt": 100}}, {"name": "changed"})
        store.export_tenant("a", tmp_path / "export")
        store.import_tenant(tmp_path / "export", "b")
        store.reclaim()
        for tenant in "ab":
            things = store.tenant(tenant).collection("things")
            assert (len(things), len(things.search("common", limit=None))) == (4000, 3900)
            assert [hit.id for hit in things.search("word7", where={"n": {"gt": 3900}}, order_by="-n")] == [
                "03957",
                "03907",
            ]
        # A row is never cut, and each tenant has one with all the ids of a chunk.
        assert sorted(store.stats().files.values())[-3] <= 9 * KIB
        assert store.verify().problems == []


@pytest.mark.parametrize("beside", [None, "a small tenant"])
def test_rows_appended_in_order_are_written_twice(folder, inline, beside):
    pairs = rows(20_000, bytes(200))
    with keyrange.open(folder, sync=False, volume_size=512 * KIB, log_size=256 * KIB) as store:
        table, other = store.tenant("a").table("t"), store.tenant("b").table("t")
        with bytes_written() as written:
            for start in range(0, len(pairs), 100):
                table.put_many(pairs[start : start + 100])
                if beside:
                    other.put(b"k", bytes(600))
            store.reclaim()
        assert sum(written) < 2.5 * sum(len(key + value) for key, value in pairs)
        assert (list(table.scan()), store.stats().segments) == (pairs, 0)


def test_sustained_overwrites_keep_files_steps_and_space_bounded(folder, inline):
    chance, pairs = random.Random(0), dict(rows(20_000, bytes(100)))
    with keyrange.open(folder, **SMALL) as store:
        skip_syncs()
        table, keys = store.tenant("a").table("t"), list(pairs)
        table.load(pairs)
        live = store.stats().file_bytes
        for turn in range(300):
            batch = dict.fromkeys(chance.sample(keys, 100), b"%100d" % turn)
            table.put_many(batch)
            pairs |= batch
            manifest = store._engine.catalog.manifest()
            assert manifest.depth <= 2 * WIDEST_MERGE + 3 and manifest.size < 2.6 * live
            for name, size in store.stats().files.items():
                assert size <= (1.1 if name.endswith("keyfile") else 3) * SMALL["volume_size"]
        assert dict(table.scan()) == pairs


def test_a_queue_frees_its_old_volumes_without_rewriting_the_rest(folder, inline):
    with keyrange.open(folder, **SMALL) as store:
        table = store.tenant("a").table("t")
        with bytes_written() as written:
            for turn in range(400):
                table.put_many(rows(20, bytes(500), start=20 * turn))
                table.delete_range(stop=b"key%06d" % max(0, 20 * (turn - 40)))
        assert sum(written) < 3 * 400 * 20 * 500
        assert store.stats().file_bytes < 2 * 40 * 20 * 500 and len(regions(store)) < 40


def test_a_large_file_is_cut_up_when_upkeep_first_rewrites_it(folder, inline):
    with keyrange.open(folder, **SMALL) as store:
        table = store.tenant("a").table("t")
        table.load(rows(10_000, bytes(50)))
        store.compact()
        assert len(store.stats().files) == 1
        for start in range(0, 10_000, 100):
            table.put_many(rows(100, b"new" * 17, start=start))
        assert max(store.stats().files.values()) <= 2 * SMALL["volume_size"]
        assert list(table.scan()) == rows(10_000, b"new" * 17)


def test_opening_and_a_get_map_only_the_volume_that_is_asked(folder):
    with keyrange.open(folder, **SMALL) as store:
        store.tenant("a").table("t").load(rows(30_000, bytes(50)))
    with keyrange.open(folder, readonly=True) as store:
        assert store.tenant("a").table("t")[b"key020000"] == bytes(50) + b"20000"
        assert len(store._engine.catalog.load().mapped) == 1 < 20 < len(store.stats().files)


def test_many_volumes_need_few_descriptors(folder):
    def live():
        limit = len(os.listdir("/proc/self/fd")) + 40
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
        skip_syncs()
        with keyrange.open(folder, sync=False, volume_size=4 * KIB, block_size=256) as store:
            table = store.tenant("a").table("t")
            table.load(rows(20_000))
            table.put_many(rows(20_000, b"new")[::7])
            store.reclaim()
            return len(store.stats().files), len(table)

    files, count = in_child(live)
    assert files > 100 and count == 20_000


@pytest.mark.parametrize("reader", ["snapshot", "scan", "transaction", "get", "backup"])
def test_reads_that_have_begun_outlast_another_process_reclaiming(folder, tmp_path, reader):
    def rewrite():
        with keyrange.open(folder, **SMALL) as other:
            other.tenant("a").table("t").put_many(rows(10_000, b"new"))
            other.reclaim()

    old = rows(10_000, bytes(50))
    with keyrange.open(folder, **SMALL) as store:
        store.tenant("a").table("t").load(old)
    before = set(os.listdir(folder))
    with keyrange.open(folder, **SMALL) as store:
        tenant = store.tenant("a")
        if reader == "get":
            table = tenant.table("t")
            assert table[old[0][0]] == old[0][1]
            in_child(rewrite)
            assert table[b"key009999"] == b"new9999"
        elif reader == "backup":
            pending = [rewrite]
            store.backup(tmp_path / "copy", progress=lambda *_: pending and in_child(pending.pop()))
            with keyrange.open(tmp_path / "copy") as copy:
                assert contents(copy) == {("a", "t"): old}
        else:
            begun = tenant.table("t").scan() if reader == "scan" else getattr(tenant, reader)()
            in_child(rewrite)
            assert list(begun if reader == "scan" else begun.table("t").scan()) == old
    assert not [name for name in before.intersection(os.listdir(folder)) if name.endswith("keyfile")]


def test_fresh_readers_race_with_a_process_that_keeps_replacing_every_file(folder):
    def rewrite():
        with keyrange.open(folder, **SMALL) as other:
            for turn in range(10**6):
                other.tenant("a").table("t").load(rows(8000, b"%50d" % turn))
                other.reclaim()

    with keyrange.open(folder, **SMALL) as store:
        store.tenant("a").table("t").load(rows(8000, bytes(50)))
        settle(store)
    child, seen = Child(rewrite), set()
    try:
        while len(seen) < rounds(8, 200):
            with keyrange.open(folder, readonly=True) as store:
                table = store.tenant("a").table("t")
                assert table[b"key007000"].endswith(b"7000")
                found = list(table.scan())
                assert found == rows(8000, found[0][1][:50])
                seen.add(found[0][1])
    finally:
        child.kill()


@pytest.mark.parametrize(("size", "error"), [(0, ValueError), (1 << 50, ValueError), ("64M", TypeError)])
def test_a_bad_volume_size_is_refused_before_anything_is_made(tmp_path, size, error):
    for opener in keyrange.open, keyrange.open_sharded:
        with pytest.raises(error, match="volume_size must be"):
            opener(tmp_path / "store", volume_size=size)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("made_anew", [False, True])
def test_a_table_that_is_dropped_while_it_is_cut_into_volumes_is_freed(folder, monkeypatch, made_anew):
    def write_then_drop(folding, writer):
        monkeypatch.undo()
        folding.write(writer)
        tenant.drop_table("t")
        if made_anew:
            tenant.table("t").put(b"key005000", b"anew")
        store.flush()

    with keyrange.open(folder, auto_compact=False, **SMALL) as store:
        tenant = store.tenant("a")
        tenant.table("t").load(rows(10_000, b"SECRET" * 9))
        store.compact()
        tenant.table("t").put(b"key000000", b"")
        monkeypatch.setattr(Folding, "write", write_then_drop)
        store.reclaim()
        assert store.stats().file_bytes < 2 * SMALL["volume_size"]
        assert store.reclaim().problems == store.verify().problems == []
        assert contents(store) == ({("a", "t"): [(b"key005000", b"anew")]} if made_anew else {})
        assert not any(b"SECRET" in data for data in files_of(folder).values())


def test_a_table_of_large_values_is_split_and_not_rewritten(folder, inline):
    chance, model = random.Random(0), {}
    with keyrange.open(folder, sync=False, volume_size=1024 * KIB, log_size=512 * KIB) as store:
        table = store.tenant("a").table("t")

        def put(count):
            for _ in range(count):
                model[key := chance.randbytes(8)] = chance.randbytes(40 * KIB)
                table.put(key, model[key])
            store.flush()

        with bytes_written() as sizes:
            put(120)
        assert sum(sizes) < 2.3 * 120 * 40 * KIB
        assert len(regions(store)) > 3 and max(region.size for region in regions(store)) <= 2048 * KIB
        put(400)
        assert store._engine.catalog.manifest().depth <= 2 * WIDEST_MERGE and dict(table) == model
        table.delete_range(b"\x40")
        store.reclaim()
        assert dict(table) == {key: value for key, value in model.items() if key < b"\x40"}
        assert store._engine.catalog.manifest().size < 1.2 * len(table) * 40 * KIB and store.verify().problems == []
