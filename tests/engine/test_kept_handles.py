"""Handles that a store keeps by name, and that bind themselves anew when the files change."""

import copy
import gc
import inspect
import random
import sys
import weakref
from unittest import mock

import pytest
from children import in_child
from scale import rounds
from stores import holds_deleted_files

import keyrange
from keyrange import Column, NotFoundError, Quota, QuotaExceededError
from keyrange.caches import remember

COLUMNS = [Column("size", "int", index=True)]
# What a kept handle has done last decides how it checks itself.
USES = {
    "opened": lambda store, table: None,
    "read": lambda store, table: table.get(b"k"),
    "written": lambda store, table: table.put(b"k", b"v"),
    "both": lambda store, table: (table.put(b"k", b"v"), table.get(b"k")),
}
AFTERWARDS = {"logged": lambda store: None, "flushed": lambda store: store.flush(), "merged": lambda s: s.compact()}
every_state = pytest.mark.parametrize(("use", "then"), [(use, then) for use in USES for then in AFTERWARDS])


def elsewhere(store, then, change, *arguments):
    in_child(change, *arguments)
    in_child(AFTERWARDS[then], store)


def python_calls(function):
    """The names of the package's Python functions that `function` calls on this thread."""
    calls = []

    def note(frame, event, _):
        if event == "call" and frame.f_globals["__name__"].startswith("keyrange"):
            calls.append(frame.f_code.co_name)

    sys.setprofile(note)
    try:
        function()
    finally:
        sys.setprofile(None)
    return calls


@every_state
def test_a_drop_in_another_process_shows_at_the_next_lookup(local, use, then):
    old = local.tenant("acme").table("t")
    old.put(b"old", b"")
    USES[use](local, old)
    elsewhere(local, then, local.tenant("acme").drop_table, "t")
    with pytest.raises(NotFoundError):
        local.tenant("acme").table("t", create=False)
    new = local.tenant("acme").table("t", keys="str")
    assert dict(new) == {} and local.tenant("acme").table("t") is new
    for call in lambda: old.get(b"old"), lambda: old.put(b"k", b""):
        with pytest.raises(NotFoundError):
            call()


@every_state
def test_a_revoked_key_shows_at_the_next_lookup(local, use, then):
    local.tenant("acme").create_collection("c", COLUMNS)
    secret = local.create_access_key("acme")
    tenant = local.authenticate(secret)
    table, _ = tenant.table("t"), tenant.collection("c")
    USES[use](local, table)
    elsewhere(local, then, local.revoke_access_key, secret)
    for call in lambda: tenant.table("t"), lambda: tenant.collection("c"), lambda: table.get(b"k"), tenant.snapshot:
        with pytest.raises(NotFoundError, match="revoked"):
            call()


@every_state
def test_a_new_quota_shows_at_the_next_put(local, use, then):
    local.set_quota("acme", Quota(max_records=1000))
    USES[use](local, local.tenant("acme").table("t"))
    elsewhere(local, then, local.set_quota, "acme", Quota(max_records=0))
    with pytest.raises(QuotaExceededError):
        local.tenant("acme").table("t").put(b"new", b"")


def test_a_kept_table_still_checks_its_arguments(store):
    acme = store.tenant("acme")
    table = acme.table("t", keys="str")
    assert acme.table("t", keys="str", values="bytes") is table and store.tenant("acme") is acme
    with acme.snapshot() as snapshot:
        for scope in acme, snapshot:
            for error, options in (keyrange.InvalidInputError, {"keys": "bytes"}), (TypeError, {"values": 5}):
                with pytest.raises(error):
                    scope.table("t", **options)
            for error, name in (TypeError, b"t"), (TypeError, ["t"]), (keyrange.InvalidInputError, ""):
                with pytest.raises(error):
                    scope.table(name)
    store.drop_tenant("acme")
    with pytest.raises(NotFoundError):
        store.tenant("acme", create=False)


def test_a_kept_collection_follows_drops_and_changes_of_columns(local):
    local.tenant("acme").create_collection("c", COLUMNS).put("a", {"size": 1})
    kept = local.tenant("acme").collection("c")
    assert local.tenant("acme").collection("c") is kept
    in_child(lambda: local.tenant("acme").collection("c").add_column(Column("more", "int", default=7)))
    assert local.tenant("acme").collection("c").get("a") == {"size": 1, "more": 7}
    in_child(local.tenant("acme").drop_collection, "c")
    with pytest.raises(NotFoundError):
        local.tenant("acme").collection("c")
    in_child(lambda: local.tenant("acme").create_collection("c", COLUMNS, spread=True).put("b", {"size": 2}))
    assert dict(local.tenant("acme").collection("c").scan()) == {"b": {"size": 2}}


def test_kept_handles_follow_their_tenants_to_other_shards(sharded):
    names = [f"tenant{number}" for number in range(20)]
    for name in names:
        sharded.tenant(name).table("t").put(b"k", name.encode())
        sharded.tenant(name).table("t").get(b"k")
    for shards in 5, 3:
        in_child(sharded.reshard, shards)
        for name in names:
            sharded.tenant(name).table("t").put(b"%d" % shards, b"")
            assert sharded.tenant(name).table("t").get(b"k") == name.encode()
    assert all(list(sharded.tenant(name).table("t")) == [b"3", b"5", b"k"] for name in names)


def test_nothing_kept_outlives_closing(folder):
    with keyrange.open(folder) as store:
        acme = store.tenant("acme")
        acme.table("t").put(b"k", b"v")
        acme.create_collection("c", COLUMNS)
        acme.table("t").get(b"k"), acme.collection("c")
    for call in lambda: store.tenant("acme"), lambda: acme.table("t"), lambda: acme.collection("c"), acme.transaction:
        with pytest.raises(keyrange.ClosedError):
            call()


@pytest.mark.parametrize(("tenants", "tables"), [(600, 1), (30, 20), (1, 600)])
def test_kept_handles_are_bounded_and_freed_without_a_collection(folder, monkeypatch, tenants, tables):
    monkeypatch.setattr(keyrange.Store, "_most_handles", 100)
    gc.disable()
    try:
        with keyrange.open(folder, sync=False) as store:
            handles = []
            for tenant, table in ((tenant, table) for tenant in range(tenants) for table in range(tables)):
                store.tenant(str(tenant)).table(str(table)).put(b"k", b"")
                handles.append(weakref.ref(store.tenant(str(tenant)).table(str(table))))
            assert 0 < sum(each() is not None for each in handles) <= 100
    finally:
        gc.enable()


def test_kept_collections_are_weighed_by_their_columns(folder, monkeypatch):
    monkeypatch.setattr(keyrange.Store, "_most_handles", 300)
    with keyrange.open(folder, sync=False) as store:
        for shared, expected in (True, range(40, 41)), (False, range(1, 6)):
            kept = []
            for name in (f"{shared} {number}" for number in range(40)):
                columns = [Column(f"{shared or name} {number}", "int") for number in range(60)]
                store.tenant(name).create_collection("c", columns)
                kept.append(weakref.ref(store.tenant(name).collection("c")))
            assert sum(each() is not None for each in kept) in expected


def test_a_finalizer_may_use_a_cache_that_is_being_emptied():
    cache, numbers, thresholds = {}, iter(range(1 << 30)), gc.get_threshold()

    def add(phase, _):
        cache[next(numbers)] = phase

    gc.callbacks.append(add)
    gc.set_threshold(1)
    try:
        held = [remember(cache, next(numbers), [], 8) for _ in range(2000)]
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(add)
    assert len(held) == 2000 and 0 not in cache


def test_the_everyday_methods_can_be_inspected_mocked_and_copied(store):
    acme = store.tenant("acme")
    assert list(inspect.signature(acme.table).parameters) == ["name", "keys", "values", "create", "ttl", "compress"]
    with mock.patch.object(keyrange.Store, "tenant", autospec=True, side_effect=keyrange.Store.tenant) as spy:
        assert store.tenant("acme") is acme
    spy.assert_called_once_with(store, "acme")
    stand_in = mock.create_autospec(keyrange.Tenant, instance=True)
    for call in stand_in.table, stand_in.collection, stand_in.snapshot, stand_in.transaction:
        with pytest.raises(TypeError):
            call(unknown=1)
    assert copy.copy(acme).name == copy.copy(store).tenant("acme").name == "acme"


def test_kept_handles_keep_no_deleted_files(store):
    acme = store.tenant("acme")
    acme.create_collection("c", COLUMNS).put("a", {"size": 1})
    for _ in range(3):
        acme.table("t").put(b"k", b"v")
        assert acme.table("t").get(b"k") == b"v" and acme.collection("c").get("a")
        store.compact()
        assert not holds_deleted_files(store.path)


def test_a_request_runs_no_python_but_its_own_calls_even_after_a_neighbours_flush(store):
    def request(name):
        tenant = store.tenant(name)
        assert tenant.table("t").get(b"k") == b"v"
        with tenant.snapshot() as snapshot:
            snapshot.table("t").get(b"k")
        with tenant.transaction() as transaction:
            transaction.table("t").put(b"k", transaction.table("t").get(b"k"))

    for name in "first", "second", "neighbour":
        store.tenant(name).table("t").put(b"k", b"v")
        request(name)
    store.flush()
    request("first")  # This one maps the new files.
    assert set(python_calls(lambda: request("second"))) == {"tenant", "table", "snapshot", "transaction"}


@pytest.mark.parametrize("seed", range(rounds(3, 60)))
def test_lookups_by_name_agree_with_a_model(folder, monkeypatch, seed):
    monkeypatch.setattr(keyrange.Store, "_most_handles", 12)
    chance, model = random.Random(seed), {}
    options = {"sync": False, "log_size": 2048, "volume_size": 4096, "block_size": 128}
    with keyrange.open(folder, **options) as one, keyrange.open(folder, **options) as other:
        for step in range(1500):
            store, action = chance.choice([one, other]), chance.random()
            place = tenant, name = f"tenant{chance.randrange(6)}", f"table{chance.randrange(3)}"
            key = b"%03d" % chance.randrange(200)
            if action < 0.4:
                store.tenant(tenant).table(name).put(key, value := b"%40d" % step)
                model.setdefault(place, {})[key] = value
            elif action < 0.43:
                pairs = {b"%03d" % chance.randrange(200): b"%60d" % step for _ in range(80)}
                store.tenant(tenant).table(name).load(pairs)
                model.setdefault(place, {}).update(pairs)
            elif action < 0.46 and model.pop(place, None) is not None:
                store.tenant(tenant).drop_table(name)
            elif action < 0.48:
                chance.choice([store.flush, store.flush, store.reclaim, store.compact])()
            elif place in model:
                assert store.tenant(tenant).table(name).get(key) == model[place].get(key)
                with store.tenant(tenant).snapshot() as snapshot:
                    assert len(snapshot.table(name)) == len(model[place])
            else:
                with pytest.raises(NotFoundError):
                    store.tenant(tenant).table(name, create=False)
        assert one.verify().problems == []
