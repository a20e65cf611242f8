"""Stores, tenants, tables and collections pickle as references."""

import copy
import gc
import multiprocessing
import operator
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from children import eventually
from stores import files_of

import keyrange
from keyrange import ClosedError, Column, NotFoundError, ReadOnlyError, references

COLUMNS = [Column("name", "text", search=True)]


@pytest.fixture(autouse=True)
def no_shared_opening_is_left():
    yield
    while references._openings:
        references._openings.popitem()[1].close()
    references._last_used.clear()


def sent(handle):
    return pickle.loads(pickle.dumps(handle))


def handles_of(tenant):
    """A table and both kinds of collection."""
    whole = tenant.create_collection("whole", COLUMNS, exist_ok=True)
    return tenant.table("events"), whole, tenant.create_collection("spread", COLUMNS, exist_ok=True, spread=True)


def descriptors_in(folder):
    links = (os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd"))
    return sum(link.startswith(folder) for link in links)


@pytest.mark.parametrize("protocol", [0, pickle.HIGHEST_PROTOCOL])
def test_every_handle_comes_back_as_its_kind_on_the_same_data(anywhere, acme, protocol):
    originals = anywhere, acme, acme.table("typed", keys="tuple", values="msgpack"), *handles_of(acme)[1:]
    originals[2].put(("a", 1), {"b": 2})
    store, tenant, table, *collections = copies = pickle.loads(pickle.dumps(originals, protocol))
    assert list(map(type, copies)) == list(map(type, originals))
    assert (store.tenants(), tenant.tables(), dict(table)) == (["acme"], ["events", "typed"], {("a", 1): {"b": 2}})
    for collection in collections:
        collection.put("1", {"name": "tea"})
        assert [hit.id for hit in sent(collection).search("tea")] == ["1"] and len(tenant.collection(collection.name))


@pytest.mark.parametrize("method", ["spawn", "forkserver", "fork"])
def test_a_pool_works_on_them(local, method):
    table, _, spread = handles_of(local.tenant("acme"))
    sent(table)  # A forked worker inherits this opening.
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        pool.submit(operator.methodcaller("close"), local).result()
        list(pool.map(operator.setitem, [table] * 50, [b"%d" % number for number in range(50)], [b""] * 50))
        pool.submit(spread.put, "1", {"name": "tea"}).result()
        assert len(pool.submit(local.tenant("acme").table, "events").result()) == 50
        local.tenant("acme").drop_table("events")
        assert isinstance(pool.submit(len, table).exception(), NotFoundError)
        assert pool.submit(len, spread).result() == 1


def test_a_spawned_worker_connects_to_the_cluster(connected):
    table = connected.tenant("acme").table("events")
    table[b"key"] = b"value"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(table.get, b"key").result() == b"value"


def test_a_cluster_s_pickle_carries_what_its_store_has_seen(connected):
    table = connected.tenant("acme").table("events")
    earlier = sent(table)
    table[b"key"] = b"value"
    assert sent(table)._address.shard is earlier._address.shard
    assert earlier._address.shard.seen == table._address.shard.seen


def test_an_option_of_connect_that_cannot_be_pickled_is_explained(shared_cluster):
    async def on_error(_):
        pass

    with shared_cluster.connect(error_cb=on_error) as store, pytest.raises(TypeError, match="connect in each worker"):
        pickle.dumps(store.tenant("acme"))


def test_options_and_a_relative_path_hold_in_another_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with keyrange.open("data", sync=False, timeout=3, block_size=512, run_jobs=False) as store:
        monkeypatch.chdir("/")
        again = sent(store)
        assert (again.path, again._engine.settings) == (store.path, store._engine.settings)
        assert type(again._job_queue) is type(store._job_queue)
        again.tenant("acme").table("events")
    with keyrange.open(store.path, readonly=True) as reader:
        for table in sent(reader).tenant("acme").table("events"), sent(reader.tenant("acme").table("events")):
            with pytest.raises(ReadOnlyError):
                table.put(b"key", b"value")


def test_many_tasks_share_one_opening(store, table):
    task = pickle.dumps((store, store.tenant("acme"), table))
    with ThreadPoolExecutor(4) as pool:
        assert len({each[0]._engine for each in pool.map(pickle.loads, [task] * 8)}) == 1
    opening, descriptors = sent(store)._engine, descriptors_in(store.path)
    for _ in range(1000):
        with pickle.loads(task)[0] as borrowed:
            assert borrowed._engine is opening
    assert descriptors_in(store.path) == descriptors


def test_closing_an_unpickled_store_closes_no_other(anywhere, events):
    first, second, table = sent(anywhere), sent(anywhere), sent(events)
    first.tenant("acme")
    first.close(), first.close()
    assert first.closed and not second.closed and not anywhere.closed and repr(first) == repr(anywhere)
    for call in first.tenants, lambda: first.tenant("acme"), lambda: pickle.dumps(first):
        with pytest.raises(ClosedError):
            call()
    table[b"key"] = b"value"
    assert second.tenant("acme").table("events")[b"key"] == b"value"


def test_a_closed_store_s_handles_are_refused_and_earlier_pickles_work(anywhere, acme):
    handles = anywhere, acme, *handles_of(acme)
    earlier = sent(handles[2])
    anywhere.close()
    for handle in handles:
        with pytest.raises(ClosedError):
            pickle.dumps(handle)
    assert len(earlier) == 0


def test_the_folder_is_free_once_the_original_is_closed_and_the_copies_are_gone(local):
    sent(local.tenant("acme").table("events")).put(b"key", b"value")
    local.close()
    eventually(lambda: (gc.collect(), descriptors_in(local.path))[1] == 0)


def test_only_the_latest_openings_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(references, "KEPT_OPENINGS", 2)
    tasks = []
    for name in "abc":
        with keyrange.open(tmp_path / name, sync=False) as store:
            tasks.append(pickle.dumps(store.tenant("acme").table("events")))
    tables = [pickle.loads(tasks[index]) for index in (0, 1, 0, 2)]
    tables.pop(1).put(b"key", b"value")
    del tables
    eventually(lambda: (gc.collect(), descriptors_in(str(tmp_path / "b")))[1] == 0)
    assert descriptors_in(str(tmp_path / "a")) and pickle.loads(tasks[1])[b"key"] == b"value"


def test_an_access_key_s_rights_travel_and_its_secret_does_not(local):
    handles_of(local.tenant("acme"))
    secret = local.create_access_key("acme", readonly=True)
    tenant = local.authenticate(secret)
    task = pickle.dumps((tenant, *handles_of(tenant)[:2], tenant.collection("spread")))
    assert secret.rpartition(".")[2].encode() not in task
    tenant, table, *collections = before = pickle.loads(task)
    for handle in table, tenant.table("events"), *collections:
        assert len(handle) == 0
        with pytest.raises(ReadOnlyError):
            handle.put(*(("1", {}) if isinstance(handle, keyrange.Collection) else (b"key", b"value")))
    local.revoke_access_key(secret)
    for tenant, *others in before, pickle.loads(task):
        for call in tenant.tables, *(each.__len__ for each in others):
            with pytest.raises(NotFoundError, match="revoked"):
                call()


def test_a_dropped_handle_stays_dead_and_creates_nothing(anywhere, acme):
    handles = handles_of(acme)
    anywhere.drop_tenant("acme")
    sent((acme, handles))
    assert anywhere.tenants() == []
    handles_of(acme)
    table, *collections = sent(handles)
    for call in table.__len__, lambda: table.put(b"key", b"value"), *(each.__len__ for each in collections):
        with pytest.raises(NotFoundError):
            call()


def test_handles_survive_a_reshard(sharded):
    table, *collections = handles_of(sharded.tenant("acme"))
    table[b"old"] = b""
    task, before = pickle.dumps((table, collections)), sharded.shard_of("acme")
    sharded.reshard(1 if before else 8)
    assert sharded.shard_of("acme") != before
    moved, moved_collections = pickle.loads(task)
    moved[b"new"] = b""
    for collection in moved_collections:
        collection.put("1", {"name": "tea"})
    assert list(moved) == list(table) == [b"new", b"old"] and list(map(len, collections)) == [1, 1]


@pytest.mark.parametrize("opener", [keyrange.open, lambda path: keyrange.open_sharded(path, 1)])
def test_a_missing_store_is_not_made_and_another_is_refused(folder, opener):
    with opener(folder) as store:
        task = pickle.dumps(store.tenant("acme"))
    pickle.loads(task)
    shutil.rmtree(folder)
    with pytest.raises(NotFoundError):
        pickle.loads(task)
    assert not os.path.exists(folder)
    opener(folder).close()
    before = files_of(folder)
    with pytest.raises(NotFoundError, match="taken its place"):
        pickle.loads(task)
    assert files_of(folder) == before


def test_a_restored_backup_is_not_mixed_up_with_the_folder_that_it_replaced(store, table, tmp_path):
    store.backup(tmp_path / "backup")
    table[b"later"] = b""
    task = pickle.dumps(table)
    assert len(pickle.loads(task)) == 1
    os.rename(store.path, tmp_path / "old"), os.rename(tmp_path / "backup", store.path)
    assert len(pickle.loads(task)) == 0
    with pytest.raises(keyrange.StorageError, match="replaced"):
        pickle.dumps(table)


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_worker_syncs_its_writes_when_it_exits(store, table, method):
    worker = multiprocessing.get_context(method).Process(target=table.put, args=(b"key", b"value"))
    worker.start(), worker.join()
    assert table[b"key"] == b"value" and store._engine.control.synced == store._engine.control.tail


def test_a_program_records_its_last_searches_when_it_exits(store):
    store.set_analytics("acme", True)
    task = pickle.dumps(store.tenant("acme").create_collection("shops", COLUMNS))
    program = "import pickle, sys; pickle.load(sys.stdin.buffer).search('tea')"
    subprocess.run([sys.executable, "-c", program], input=task, check=True)
    assert store.tenant("acme").search_report().searches == 1


@pytest.mark.parametrize("kind", ["snapshot", "transaction"])
def test_snapshots_and_transactions_are_refused_but_can_be_copied(local, kind):
    handles_of(local.tenant("acme"))
    with getattr(local.tenant("acme"), kind)() as moment:
        for handle in moment, moment.table("events"), moment.collection("whole"):
            with pytest.raises(TypeError, match="a snapshot or a transaction cannot be pickled"):
                pickle.dumps(handle)
        assert copy.copy(moment) is moment and len(copy.copy(moment.collection("whole"))) == 0


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_stays_in_the_original_s_opening(anywhere, acme, duplicate):
    store, tenant, *others = map(duplicate, (anywhere, acme, *handles_of(acme)))
    assert tenant.tables() == ["events"] and list(map(len, others)) == [0, 0, 0] and not references._openings
    store.close()
    assert anywhere.closed
    for call in tenant.tables, *(each.__len__ for each in others):
        with pytest.raises(ClosedError):
            call()
