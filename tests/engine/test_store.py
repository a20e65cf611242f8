import gc
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest
from children import in_child
from scale import rounds
from stores import files_of, rows

import keyrange


def test_tenants_exist_once_they_have_a_table(store):
    acme = store.tenant("acme")
    assert store.tenants() == []
    for missing in (
        lambda: store.tenant("acme", create=False),
        lambda: store.drop_tenant("acme"),
        lambda: acme.table("t", create=False),
        lambda: acme.drop_table("t"),
    ):
        with pytest.raises(keyrange.NotFoundError):
            missing()
    acme.table("t")
    assert (store.tenants(), store.tenant("acme", create=False).tables()) == (["acme"], ["t"])


def test_names_are_compared_exactly_and_never_used_as_paths(store, tmp_path):
    names = ["a", "ab", "A", "a\0", "a ", "../x", "/", "é", "e\u0301", "名" * 66]
    for tenant in names:
        for table in names:
            store.tenant(tenant).table(table).put(b"k", f"{tenant}|{table}".encode())
    store.compact()
    assert store.tenants() == store.tenant("a").tables() == sorted(names)
    for tenant in names:
        for table in names:
            assert dict(store.tenant(tenant).table(table)) == {b"k": f"{tenant}|{table}".encode()}
    assert os.listdir(tmp_path) == ["store"]


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("", ValueError),
        ("x" * 201, ValueError),
        ("名" * 67, ValueError),
        ("\ud800", ValueError),
        (b"a", TypeError),
        ([], TypeError),
    ],
)
def test_bad_names_are_refused(store, name, error):
    for use in store.tenant, store.tenant("a").table, store.drop_tenant:
        with pytest.raises(error, match="name must be"):
            use(name)
    assert store.tenants() == []


def test_a_tables_types_are_stored_with_it(store):
    store.tenant("a").table("t", keys="str", values="msgpack")
    store.flush()
    assert (store.tenant("a").table("t").key_type, store.tenant("a").table("t").value_type) == ("str", "msgpack")
    with pytest.raises(keyrange.InvalidInputError, match="has keys='str', not 'bytes'"):
        store.tenant("a").table("t", keys="bytes")
    with pytest.raises(keyrange.InvalidInputError, match="must be one of"):
        store.tenant("a").table("new", values="json")
    assert store.tenant("a").tables() == ["t"]


def test_handles_to_a_dropped_table_stay_dead(store, table, folder):
    table.put(b"old", b"")
    with keyrange.open(folder) as other:
        other.tenant("acme").drop_table("events")
        other.tenant("acme").table("events").put(b"new", b"")
    for use in (
        table.put,
        table.get,
        table.pop,
        table.delete_range,
        lambda *_: table.load(rows(1)),
        lambda *_: table.extents(),
    ):
        with pytest.raises(keyrange.NotFoundError, match="dropped"):
            use(b"k", b"v")
    assert list(store.tenant("acme").table("events")) == [b"new"]


def test_a_folder_that_is_not_a_store_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "20261225.log").write_text("mine too")
    for path in tmp_path, tmp_path / "notes.txt":
        with pytest.raises(keyrange.InvalidInputError, match="store"):
            keyrange.open(path)
    assert sorted(os.listdir(tmp_path)) == ["20261225.log", "notes.txt"]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"create": False}, keyrange.NotFoundError),
        ({"readonly": True}, keyrange.NotFoundError),
        ({"log_size": 1}, keyrange.InvalidInputError),
        ({"block_size": 1.5}, TypeError),
    ],
)
def test_a_refused_opening_creates_nothing(folder, options, error):
    with pytest.raises(error):
        keyrange.open(folder, **options)
    assert not os.path.exists(folder)


def test_a_read_only_store_refuses_every_write(store, table, folder):
    table.put(b"k", b"v")
    with keyrange.open(folder, readonly=True) as reader:
        acme = reader.tenant("acme")
        events = acme.table("events")
        for write in (
            lambda: events.put(b"k", b""),
            lambda: events.put_many([]),
            lambda: events.pop(b"k"),
            lambda: events.load(rows(1)),
            lambda: acme.drop_table("events"),
            lambda: reader.drop_tenant("acme"),
            events.clear,
            acme.transaction,
            reader.flush,
            reader.compact,
        ):
            with pytest.raises(keyrange.ReadOnlyError):
                write()
        with pytest.raises(keyrange.NotFoundError):
            acme.table("new")
    assert dict(table) == {b"k": b"v"}


def test_everything_raises_once_the_store_is_closed(store, table):
    table.put(b"k", b"v")
    acme = store.tenant("acme")
    frozen = acme.snapshot().table("events")
    assert frozen[b"k"] == table[b"k"]
    store.close()
    store.close()
    for use in (
        lambda: table.get(b"k"),
        lambda: frozen.get(b"k"),
        lambda: table.put(b"k", b""),
        lambda: store.tenant("acme"),
        table.scan,
        acme.tables,
        acme.usage,
        store.tenants,
        store.compact,
        store.stats,
        store.verify,
    ):
        with pytest.raises(keyrange.ClosedError):
            use()


def test_usage_and_stats(store, table):
    table.put_many([(b"ab", b"123"), (b"c", b"")])
    store.flush()
    table.put(b"ab", b"1")
    store.tenant("acme").table("more", keys="str").put("é", b"x")
    store.tenant("other").table("t").put(b"not", b"counted")
    assert store.tenant("acme").usage() == keyrange.Usage(records=3, bytes=7)
    stats = store.stats()
    assert (stats.tenants, stats.tables, stats.segments, list(stats.files)) == (2, 3, 1, ["000001.segment"])
    assert [(each.table, each.live_bytes, each.dead_bytes) for each in store.layout("acme")] == [
        ("events", 4, 5),
        ("more", 3, 0),
    ]


def test_a_load_of_many_tables_is_all_or_nothing(store, table, folder):
    other = store.tenant("other").table("t")
    for bad in [(other, [("text", b"")])], [(table, [])], [(store.tenant("acme").snapshot().table("events"), [])]:
        with pytest.raises((TypeError, keyrange.InvalidInputError)):
            store.load([(table, rows(5)), *bad])
    assert not table and not list(Path(folder).glob("*.tmp"))
    store.load([(table, rows(5)), (other, dict(rows(7)))])
    assert (len(table), len(other), table.extents()[0].file) == (5, 7, other.extents()[0].file)


def test_a_backup_overwrites_nothing(store, table, folder, tmp_path):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / "file").write_text("mine")
    for destination in tmp_path / "taken", tmp_path / "taken" / "file", Path(folder, "inside"):
        with pytest.raises(keyrange.InvalidInputError):
            store.backup(destination)
    assert files_of(tmp_path / "taken") == {"file": b"mine"}


def test_many_tenants_need_few_descriptors_and_level_memory(folder, monkeypatch):
    count = rounds(20_000, 300_000)
    monkeypatch.setattr(keyrange.Store, "_most_handles", rounds(2000, keyrange.Store._most_handles))

    def create():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        with keyrange.open(folder, sync=False, log_size=1 << 20) as store:
            for number in range(count):
                store.tenant(str(number)).table("t").put(b"k", b"%d" % number)

    def touch():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        objects = []
        with keyrange.open(folder, auto_compact=False) as store:
            for number in range(count):
                assert store.tenant(str(number)).table("t")[b"k"] == b"%d" % number
                if number % 1000 == 0:
                    gc.collect()
                    objects.append(sys.getallocatedblocks())
            assert len(store.tenants()) == count
        return [each - objects[0] for each in objects]

    in_child(create)
    growth = in_child(touch)
    assert max(growth[len(growth) // 2 :]) < 1.8 * max(growth[: len(growth) // 2])


def test_a_store_dropped_without_closing_gives_back_its_descriptors(folder):
    def open_many():
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        for number in range(200):
            keyrange.open(folder, sync=False).tenant("a").table("t").put(b"%d" % number, b"")
            if number % 10 == 0:
                gc.collect()
        return len(keyrange.open(folder).tenant("a").table("t"))

    assert in_child(open_many) == 200


def test_importing_loads_no_optional_package():
    loaded = subprocess.check_output([sys.executable, "-c", "import sys, keyrange; print(*sys.modules)"], text=True)
    assert not {"typer", "rich", "numpy", "hypothesis", "shapely", "keyrange.tools"} & set(loaded.split())
