"""`import_tenant` into a tenant that is in use."""

import itertools
import random
import threading
from contextlib import closing
from pathlib import Path

import pytest
from powerloss import Disk
from scale import rounds
from stores import contents, flip, lay_out, only, rows, skip_syncs
from workload import run_background_work_inline

import keyrange
from keyrange import Column, ConflictError, InvalidInputError, NotFoundError, Quota, QuotaExceededError
from keyrange.instance.upkeep import Upkeep
from keyrange.jobs import steps
from keyrange.keyfile import syscalls
from keyrange.tables.loads.loading import Load


@pytest.fixture
def export(tmp_path):
    return tmp_path / "export"


@pytest.fixture(params=["published", "in the log"])
def publishing(request, monkeypatch):
    """Readers find a load's files through its marker until a flush has published them."""
    if request.param == "in the log":
        monkeypatch.setattr(Upkeep, "publish_load", lambda _: None)


def test_reads_between_a_drop_and_an_import_do_not_block_it(local, export):
    columns = [Column("n", "int", index=True)]
    local.tenant("a").table("pages", keys="str").put("/", b"hi")
    local.tenant("a").create_collection("c", columns).put("1", {"n": 1})
    local.export_tenant("a", export)
    local.drop_tenant("a")
    pages, other = local.tenant("a").table("pages", keys="str"), local.tenant("a").table("other")
    records = local.tenant("a").create_collection("c", columns, exist_ok=True)
    assert pages.get("/") is None
    local.import_tenant(export)
    assert (pages["/"], len(other), records.count(where={"n": 1})) == (b"hi", 0, 1)
    with pytest.raises(InvalidInputError, match="has data"):
        local.import_tenant(export)


@pytest.mark.parametrize("replace", [False, True])
def test_a_table_made_while_the_import_writes_keeps_its_handle(store, export, monkeypatch, replace):
    def finish_after_a_read(load, finish=Load.finish):
        handles.append(store.tenant("a").table("t"))
        return finish(load)

    store.tenant("a").table("t").put(b"k", b"v")
    store.export_tenant("a", export)
    store.drop_tenant("a")
    handles = []
    monkeypatch.setattr(Load, "finish", finish_after_a_read)
    store.import_tenant(export, replace=replace)
    assert handles[0][b"k"] == b"v"


def test_a_row_written_while_the_import_writes_is_not_lost_without_replace(store, table, export, monkeypatch):
    store.export_tenant("acme", export)
    monkeypatch.setattr(Load, "finish", lambda load, finish=Load.finish: (table.put(b"k", b"v"), finish(load))[1])
    with pytest.raises(InvalidInputError, match="has data"):
        store.import_tenant(export)
    assert table[b"k"] == b"v"


def test_handles_go_on_with_the_imported_rows(local, export, publishing, folder):
    acme = local.tenant("acme")
    kept, retyped, events = acme.table("kept"), acme.table("retyped"), acme.table("events", keys="int")
    shops = acme.create_collection("shops", [Column("name", "text", search=True)])
    kept.put_many(rows(50))
    events.append(b"first")
    shops.put("1", {"name": "corner bakery"})
    local.export_tenant("acme", export)

    local.set_history("acme", 3600)
    local.set_analytics("acme", True)
    kept.put_many(rows(80, b"later"))
    assert events.append(b"second") == 2
    acme.drop_table("retyped")
    retyped, extra = acme.table("retyped", keys="str"), acme.table("extra")
    shops.add_column(Column("stars", "int", index=True))
    shops.put("2", {"name": "bakery two", "stars": 2})
    cursor, before, scan = acme.cursor(), acme.snapshot(), kept.scan()
    with pytest.raises(ConflictError), acme.transaction() as late:
        late.table("kept").put(b"late", b"")
        local.import_tenant(export, replace=True)

    assert (kept == dict(rows(50)), len(before.table("kept")), len(list(scan))) == (True, 80, 80)
    assert (acme.tables(), [hit.id for hit in shops.search("bakery")]) == (["events", "kept", "retyped"], ["1"])
    for dead in retyped, extra:
        with pytest.raises(NotFoundError):
            len(dead)
    assert {(change.kind, change.name) for change in acme.changes(after=cursor)} == {
        *(("reload", name) for name in ("events", "kept", "retyped", "shops")),
        ("drop", "extra"),
    }
    kept.put(b"after", b"")
    shops.put("3", {"name": "third bakery"})
    assert (events.append(b"third"), list(events), acme.search_report().enabled) == (3, [1, 3], True)
    assert local.verify().problems == []
    local.compact()
    assert (len(kept), len(shops.search("bakery")), acme.tables()) == (51, 2, ["events", "kept", "retyped"])


def test_readers_and_writers_see_all_of_one_export_or_of_the_other(folder, tmp_path):
    def use():
        try:
            while not is_done.is_set():
                with acme.snapshot() as now:
                    assert len({now.table(name)[b"k"] for name in "xyz"}) == 1
                tables[0].put(b"own", b"compressible " * 30)
                assert tables[0][b"k"] in (b"0" * 300, b"1" * 300)
        except BaseException as error:
            failures.append(error)

    skip_syncs()
    with keyrange.open(folder, sync=False) as store:
        acme, is_done, failures = store.tenant("acme"), threading.Event(), []
        tables = [acme.table(name, compress=True) for name in "xyz"]
        for value in b"01":
            for table in tables:
                table.put_many([(b"k", bytes([value]) * 300), *rows(300, bytes([value]) * 40 + b" and so on" * 9)])
            store.export_tenant("acme", tmp_path / str(value))
        (user := threading.Thread(target=use)).start()
        try:
            for value in b"01" * rounds(2, 100):
                store.import_tenant(tmp_path / str(value), replace=True)
        finally:
            is_done.set()
            user.join()
        assert (failures, store.verify().problems) == ([], [])


def test_records_encoded_for_the_old_columns_are_not_misread(store, export):
    store.tenant("source").create_collection("c", [Column("b", "text"), Column("a", "text")])
    store.export_tenant("source", export)
    records = store.tenant("acme").create_collection(
        "c", [Column("a", "text"), Column("b", "text"), Column("x", "int", default=1)]
    )

    def pairs():
        yield "1", {"a": "first", "b": "second"}
        store.import_tenant(export, "acme", replace=True)

    records.put_many(pairs())
    assert records.get("1") == {"a": "first", "b": "second"}


def test_a_load_that_a_replacing_overtakes_conflicts(store, table, export):
    def pairs():
        yield b"k", b"v"
        store.import_tenant(export, replace=True)

    store.export_tenant("acme", export)
    with pytest.raises(ConflictError, match="replaced"):
        table.load(pairs())


def test_unfinished_jobs_end_with_the_data_that_they_were_for(folder, export):
    with keyrange.open(folder, run_jobs=False) as store:
        records = (acme := store.tenant("acme")).create_collection("c", [Column("n", "int")])
        records.put("1", {"n": 1})
        store.export_tenant("acme", export)
        jobs = [acme.jobs.delete_where("c", {"n": 1}), acme.jobs.upload("c", [("2", {"n": 2})])]
        store.import_tenant(export, replace=True)
        assert [job.state().status for job in jobs] == ["cancelled"] * 2
    with keyrange.open(folder) as store:
        store.tenant("acme").jobs.upload("c", [("3", {"n": 3})]).wait()
        assert [id for id, _ in store.tenant("acme").collection("c").scan()] == ["1", "3"]


@pytest.mark.parametrize("kind", ["unique", "search"])
def test_a_jobs_change_of_columns_is_given_up_in_the_imports_own_commit(folder, export, monkeypatch, kind):
    def finish_and_die(load, finish=Load.finish):
        finish(load)
        raise KeyboardInterrupt

    with keyrange.open(folder, run_jobs=False) as store:
        records = store.tenant("acme").create_collection("c", [Column("name", "text")])
        records.put_many((str(number), {"name": f"name {number}"}) for number in range(10))
        job = store.tenant("acme").jobs.add_index("c", "name", kind)
        for _ in range(2):
            store._scope("acme").atomic(lambda scope: steps.advance(scope, job.id, 5))
        store.export_tenant("acme", export)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Load, "finish", finish_and_die)
            store.import_tenant(export, replace=True)
        assert job.state().status == "cancelled"
        records.put("same", {"name": "name 1"})
        records.add_column(Column("stars", "int", index=True, default=1))
        assert (records.count(where={"stars": 1}), store.verify().problems) == (11, [])


def test_only_the_quotas_sizes_bind_it(store, table, export):
    table.put_many(rows(100))
    store.export_tenant("acme", export)
    store.set_quota("acme", Quota(max_records=50, max_batch_records=5, writes_per_second=1))
    # It is no larger than what the tenant has.
    store.import_tenant(export, replace=True)
    table.delete_range(b"key000010")
    with pytest.raises(QuotaExceededError):
        store.import_tenant(export, replace=True)
    assert len(table) == 10
    store.set_quota("acme", Quota(max_records=100))
    store.import_tenant(export, replace=True)
    with pytest.raises(QuotaExceededError):
        table.put(b"one more", b"")


def test_an_export_without_tables_empties_the_tenant(store, table, export):
    store.set_quota("bare", Quota(max_records=5))
    store.export_tenant("bare", export)
    store.set_quota("acme", Quota(max_records=5))
    assert store.import_tenant(export, "acme", replace=True).tables() == []


@pytest.mark.parametrize("seed", range(rounds(3, 60)))
def test_tables_of_many_volumes_replace_each_other_and_leave_nothing_behind(folder, tmp_path, seed):
    chance, states = random.Random(seed), []
    skip_syncs()
    with keyrange.open(folder, sync=False, volume_size=4096, block_size=256, auto_compact=bool(seed % 2)) as store:
        for name in "a", "z":
            store.tenant(name).table("t").put(b"k", b"v")
        for number in range(6):
            for name in chance.sample("pqrs", 2):
                table, start = store.tenant("m").table(name), chance.randrange(200)
                chance.choice([table.load, table.put_many])(rows(chance.choice([0, 3, 600]), b"<%d>" % number, start))
            store.export_tenant("m", tmp_path / str(number))
            states.append(contents(store))
            store.import_tenant(tmp_path / str(back := chance.randrange(number + 1)), replace=True)
            chance.choice([store.flush, store.reclaim, store.stats])()
            assert (contents(store), store.verify().problems) == (states[back], [])
        store.reclaim("m")
        assert contents(store) == states[back]
    stored = b"".join(path.read_bytes() for path in Path(folder).iterdir())
    for marker in (b"<%d>" % number + b"1" for number in range(6)):
        assert marker not in stored or marker in repr(states[back]).encode()


def test_a_power_cut_leaves_the_old_tenant_or_the_new(folder, export, tmp_path, monkeypatch):
    def observe(*event):
        images.extend(disk.images())
        return disk.note(*event)

    run_background_work_inline(monkeypatch)
    with keyrange.open(folder, auto_compact=False) as store:
        store.tenant("acme").table("t").put_many(rows(5))
        store.export_tenant("acme", export)
        new, images = contents(store), []
        store.tenant("acme").table("t").put_many(rows(9, b"later"))
        store.tenant("acme").table("u").put(b"k", b"")
        old = contents(store)
        with closing(Disk(folder, random.Random(0))) as disk:
            syscalls.observe(observe)
            store.import_tenant(export, replace=True)
            skip_syncs()
            last = disk.images()[0]
    for number, image in zip(itertools.count(), [*images[:: rounds(4, 1)], last]):
        lay_out(tmp_path / str(number), image)
        with keyrange.open(tmp_path / str(number)) as found:
            assert contents(found) in ([new] if image is last else [old, new])
            found.tenant("acme").table("t").put(b"k", b"")
            assert found.verify().problems == []


def test_a_repair_keeps_a_replacing_that_is_only_in_the_log(folder, export, monkeypatch):
    monkeypatch.setattr(Upkeep, "flush_sealed", lambda _: None)
    with keyrange.open(folder) as store:
        store.tenant("acme").table("t").put_many(rows(5))
        store.export_tenant("acme", export)
        expected = contents(store)
        store.tenant("acme").table("u").put(b"k", b"needle")
        store.import_tenant(export, replace=True)
    flip(log := only(folder, "000001.log"), log.read_bytes().index(b"needle"))
    monkeypatch.undo()
    assert keyrange.repair(folder).found
    with keyrange.open(folder) as store:
        assert contents(store) == expected
