"""Moving tenants in and out of a cluster, and its backups, through NATS."""

import os
from datetime import timedelta

import pytest
from commandline import engine
from stores import flip

import keyrange
from keyrange import Column, InvalidInputError, NotFoundError, Quota
from keyrange.cluster.client.remote import RemoteShard
from keyrange.meta.names import SYSTEM, is_system, tenant_prefix

COLUMNS = [Column("name", "text", search=True), Column("size", "int", index=True), Column("at", "point", index=True)]


def record(number):
    return {
        "name": f"shop {'odd' if number % 2 else 'even'}",
        "size": number,
        "at": keyrange.Point(lat=number / 9, lon=1),
    }


def fill(tenant, spread=False):
    tenant.table("pages", keys="str", values="msgpack").update({f"/{n}": [n] for n in range(200)})
    tenant.table("sessions", ttl=timedelta(days=1)).put(b"k", b"v")
    tenant.table("log", keys="int").append(b"first")
    tenant.table("empty")
    for name in ("shops", "more") if spread else ("shops",):
        shops = tenant.create_collection(name, COLUMNS, spread=spread)
        shops.put_many((f"s{n}", record(n)) for n in range(60))
        shops.delete("s7", source_version=5)


def held(tenant):
    tables = {name: list(tenant.table(name).scan()) for name in tenant.tables()}
    shops = {
        name: (
            dict(each.scan()),
            sorted(hit.id for hit in each.search("odd", where={"size": {"lt": 20}}, limit=50)),
            each.source_version("s7"),
        )
        for name in tenant.collections()
        for each in [tenant.collection(name)]
    }
    return tables, shops, tenant.table("sessions").expires(b"k"), tenant.usage().records


def test_a_tenant_moves_in_and_out(store, connected, tmp_path):
    fill(store.tenant("acme"))
    # More than one message of the stream, and more than one piece of an answer.
    store.tenant("acme").table("large").update({b"%d" % n: os.urandom(700_000) for n in range(3)})
    store.export_tenant("acme", tmp_path / "in")
    assert held(connected.import_tenant(tmp_path / "in", name="guest")) == held(store.tenant("acme"))
    assert connected.tenant("guest").usage() == store.tenant("acme").usage()
    connected.export_tenant("guest", tmp_path / "out")
    assert keyrange.verify_export(tmp_path / "out") == "guest"
    with keyrange.open_sharded(tmp_path / "sharded", 2) as sharded:
        assert held(sharded.import_tenant(tmp_path / "out")) == held(store.tenant("acme"))
        assert sharded.verify().problems == []
        assert sharded.tenant("guest").table("log").append(b"") == connected.tenant("guest").table("log").append(b"")


def test_handles_go_on_after_replacing(connected, shared_cluster, tmp_path):
    fill(acme := connected.tenant("acme"))
    pages, shops, before = acme.table("pages"), acme.collection("shops"), held(acme)
    with shared_cluster.connect() as other:
        other.export_tenant("acme", tmp_path / "export")
    connected.set_quota("acme", Quota(max_records=1000))
    for _ in range(2):
        pages.put("/new", 1)
        shops.put("new", record(1))
        later = acme.table("later")
        with pytest.raises(InvalidInputError, match="has data already"):
            connected.import_tenant(tmp_path / "export")
        connected.import_tenant(tmp_path / "export", replace=True)
        assert held(acme) == before and "/new" not in pages and shops.get("new") is None
        with pytest.raises(NotFoundError):
            later.put(b"k", b"v")
    assert acme.quota() == Quota(max_records=1000)


def test_what_cannot_move_is_refused_as_on_a_local_store(connected, tmp_path):
    fill(connected.tenant("acme"))
    connected.tenant("wide").create_collection("shops", COLUMNS, spread=True)
    connected.export_tenant("acme", path := tmp_path / "export")
    sound = path.read_bytes()
    for name, target, error, message in (
        ("nobody", path, NotFoundError, "no tenant"),
        ("wide", path, InvalidInputError, "spread"),
        ("acme", tmp_path, InvalidInputError, "regular file"),
    ):
        with pytest.raises(error, match=message):
            connected.export_tenant(name, target)
    assert path.read_bytes() == sound
    with pytest.raises(InvalidInputError, match="spread"):
        connected.import_tenant(path, "wide", replace=True)
    connected.set_quota("small", Quota(max_records=10))
    for replace in False, True:
        with pytest.raises(keyrange.QuotaExceededError):
            connected.import_tenant(path, "small", replace)
    assert connected.tenant("small").tables() == []
    flip(path, len(sound) // 2)
    seen = [shard.seen for shard in connected._shards]
    with pytest.raises(keyrange.CorruptionError, match="nothing was imported"):
        connected.import_tenant(path, "new")
    assert [shard.seen for shard in connected._shards] == seen


def furnish(store):
    """Returns an access key's secret."""
    for name in "acme", "beta", "gamma":
        fill(store.tenant(name))
    fill(store.tenant("wide"), spread=not isinstance(store, keyrange.Store))
    store.set_quota("acme", Quota(max_records=5, requests_per_second=1000))
    store.set_analytics("beta", True)
    store.set_quota("unused", Quota(max_bytes=9))
    return store.create_access_key("wide", readonly=True, label="reader")


def whole(store, secret):
    assert store.authenticate(secret).rights.readonly
    return {
        name: (
            tenant.tables() and held(tenant),
            tenant.quota(),
            store.access_keys(name),
            tenant.search_report().enabled,
        )
        for name in store.tenants()
        for tenant in [store.tenant(name)]
    }


def test_a_cluster_is_restored_as_a_sharded_store_and_as_a_cluster(connected, backups, tmp_path):
    secret = furnish(connected)
    before, point = whole(connected, secret), backups.save(connected)
    connected.tenant("beta").table("pages").clear()
    backups.save(connected)
    assert backups.verify().problems == [] and [each.id for each in backups.points()] == [1, 2]

    assert backups.restore(tmp_path / "restored", point) == point
    with keyrange.open_sharded(tmp_path / "restored") as restored:
        assert whole(restored, secret) == before and restored.verify().problems == []
        assert list(map(restored.shard_of, before)) == list(map(connected.shard_of, before))
        keys = {key for each in restored._home.engines() for key in each.table_keys()}
        kinds = {key.partition(SYSTEM)[2].partition(b" ")[0] for key in keys if is_system(key)}
        assert kinds <= {b"rules", b"key", b"analytics", b"appended", b"spread"} and not any(
            b"~" in key for key in keys
        )
        restored.reshard(2)
        assert whole(restored, secret) == before

    with pytest.raises(InvalidInputError, match="has tenants"):
        backups.restore(connected)
    assert held(backups.restore_tenant(connected, "beta", at=point)) == before["beta"][0]
    for name in before:
        connected.drop_tenant(name)
    assert backups.restore(connected, point) == point and whole(connected, secret) == before
    with pytest.raises(InvalidInputError, match="restored but not followed"):
        backups.follow(tmp_path / "standby")


@pytest.mark.parametrize("shards", [None, 5])
def test_a_local_store_moves_into_a_cluster(connected, backups, folder, shards):
    with keyrange.open(folder, sync=False) if shards is None else keyrange.open_sharded(folder, shards) as local:
        secret = furnish(local)
        local.set_history("gamma", 60)
        before = whole(local, secret)
        backups.save(local)
    with keyrange.open(folder) if shards is None else keyrange.open_sharded(folder) as local:
        report = local.tenant("beta").search_report()
        backups.save(local)

    def fail_halfway(done, total):
        if 0.75 < done / total < 1:
            raise keyrange.UnavailableError("halfway")

    with pytest.raises(keyrange.UnavailableError, match="halfway"):
        backups.restore(connected, progress=fail_halfway)
    assert connected.tenants() == ["acme", "beta", "gamma"]
    connected.tenant("gamma").table("pages").put("/meanwhile", 1)
    with pytest.raises(InvalidInputError, match="restore of point 2"):
        backups.restore(connected, at=1)
    backups.restore(connected)
    assert connected.tenant("gamma").table("pages").pop("/meanwhile") == 1
    with pytest.raises(InvalidInputError, match="without any"):
        backups.restore(connected)
    assert report.searches and connected.tenant("beta").search_report() == report
    assert whole(connected, secret) == before
    with pytest.raises(InvalidInputError, match="another store"):
        backups.save(connected)


@pytest.fixture
def cut_off(connected, backups, folder, monkeypatch):
    """Restores a point of the tenants a, b and c, up to just after the first write of an operation for one of them."""
    with keyrange.open_sharded(folder, 2) as local:
        for name in "abc":
            local.tenant(name).table("old", values="msgpack").put(b"k", float("nan"))
        local.tenant("b").create_collection("whole", COLUMNS).put("1", record(1))
        local.tenant("b").create_collection("wide", COLUMNS, spread=True).put_many(
            (f"{n}", record(n)) for n in range(9)
        )
        local.set_analytics("b", True)
        backups.save(local)
    write = RemoteShard.write

    def cut_off(operation, tenant):
        def writing(shard, name, addressee, *rest):
            outcome = write(shard, name, addressee, *rest)
            if (name, addressee) == (operation, tenant_prefix(tenant)):
                raise KeyboardInterrupt
            return outcome

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(RemoteShard, "write", writing)
            backups.restore(connected)

    return cut_off


def tables_in(store):
    return {name: store.tenant(name).tables() for name in store.tenants()}


def test_a_restore_goes_on_after_each_write_of_a_tenant_and_brings_back_one_that_was_dropped(
    connected, backups, cut_off
):
    for operation in "import_tenant", "mark_spread", "restore_settings":
        cut_off(operation, "b")
    connected.drop_tenant("a")
    backups.restore(connected)
    assert tables_in(connected) == {name: ["old"] for name in "abc"}
    restored = connected.tenant("b")
    assert len(restored.collection("wide")) == 9 and restored.search_report().enabled


@pytest.mark.parametrize("name", "abc", ids=["arrived", "begun", "not reached"])
def test_a_restore_leaves_a_new_tenant_that_has_the_name_of_one_of_its_own(connected, backups, cut_off, name):
    cut_off("import_tenant", "b")
    if name != "c":
        connected.drop_tenant(name)
    (live := connected.tenant(name).table("old", values="msgpack")).put(b"k", "live")
    for _ in range(2):
        with pytest.raises(InvalidInputError, match=f"tenant '{name}' has something that is not from this point"):
            backups.restore(connected)
    assert live[b"k"] == "live"
    connected.drop_tenant(name)
    backups.restore(connected)
    assert tables_in(connected) == {name: ["old"] for name in "abc"}


def test_the_note_of_a_restore_does_not_outlive_its_tenants(connected, backups, cut_off):
    cut_off("import_tenant", "b")
    for name in "ab":
        connected.drop_tenant(name)
    for name in "az":
        connected.tenant(name).table("live")
    with pytest.raises(InvalidInputError, match="without any"):
        backups.restore(connected)
    assert tables_in(connected) == {"a": ["live"], "z": ["live"]}


def test_a_restore_notices_what_others_do_while_it_runs(connected, backups, cut_off):
    def meddle(done, total):
        if "b" in connected.tenants() and steps:
            steps.pop()()

    steps = [lambda: connected.set_quota("c", Quota(max_bytes=9))]
    with pytest.raises(InvalidInputError, match="tenant 'c' has something"):
        backups.restore(connected, progress=meddle)
    connected.drop_tenant("c")
    write = RemoteShard.write

    def dropping(shard, name, *rest):
        if name == "import_tenant":
            connected.drop_tenant("a")
        return write(shard, name, *rest)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(InvalidInputError, match="'a' was dropped during"):
        patch.setattr(RemoteShard, "write", dropping)
        backups.restore(connected)
    backups.restore(connected)
    assert connected.tenants() == ["a", "b", "c"]


def test_a_save_keeps_to_its_replicas_and_has_every_finished_write(connected, shared_cluster, location, tmp_path):
    table, replicas = connected.tenant("acme").table("t"), set()
    for number in range(4):
        table.put(b"k", b"%d" % number)
        # A new client and a new Backups, as a nightly command has.
        with shared_cluster.connect() as other:
            point = (backups := keyrange.Backups(location)).save(other)
        parts = backups._series.contents(backups._series.point(point.id).head).parts
        replicas.add(tuple(part.replica for part in parts.values()))
        assert backups.restore_tenant(connected, "acme", point, "seen").table("t")[b"k"] == b"%d" % number
    assert len(replicas) == 1 and len(set(*replicas)) == connected.shards


def test_the_commands_take_a_cluster(connected, shared_cluster, location, tmp_path):
    address, table = shared_cluster.address, connected.tenant("acme").table("t")
    table.put(b"k", b"old")
    assert engine("backups", "save", address, location, "--keep", 0).out.startswith("Saved point 1")
    table.put(b"k", b"new")
    assert engine("backup", address, tmp_path / "copy").status == 0
    with keyrange.open_sharded(tmp_path / "copy") as copy:
        assert copy.tenant("acme").table("t")[b"k"] == b"new"
    assert "needs a new or an empty folder" in engine("backup", address, tmp_path / "copy").err
    assert engine("backups", "restore", address, location, "--tenant", "acme", "--json").json["records"] == 1
    connected.catch_up()
    assert table[b"k"] == b"old"
    assert "has tenants" in engine("backups", "restore", address, location).err
    connected.drop_tenant("acme")
    assert "into cluster keyrange" in engine("backups", "restore", address, location).out
    assert connected.tenant("acme").table("t", create=False)[b"k"] == b"old"
