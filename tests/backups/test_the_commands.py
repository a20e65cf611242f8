"""`engine backups ...`, and serving a standby."""

import httpx
import pytest
from children import eventually
from commandline import engine
from locations import objects
from stores import flip

import keyrange
from keyrange import Column
from keyrange.tools.servers import ENGINE, Server, serving


@pytest.fixture(params=["folder", "s3"])
def place(request, location, tmp_path):
    """The arguments that name a location."""
    if request.param == "folder":
        return [location]
    bucket = request.getfixturevalue("bucket")
    return [bucket.url(tmp_path.name), *(f"--option={name}={value}" for name, value in bucket.options().items())]


def test_a_day_of_backups(store, table, folder, place, tmp_path):
    assert "no backup" in engine("backups", "list", *place).out
    table.put(b"k", b"old")
    first = engine("backups", "save", folder, *place, "--json").json
    table.put(b"k", b"new")
    assert engine("backups", "save", folder, *place).out.startswith("Saved point 2")
    assert engine("backups", "list", *place, "--json").json[0] == first
    assert len(engine("backups", "list", *place, "--last", 1).out.splitlines()) == 2
    assert "no problems" in engine("backups", "verify", *place).out
    for number, at in enumerate(("1", first["time"])):
        assert engine("backups", "restore", tmp_path / str(number), *place, "--at", at, "--json").json == first
    assert "no point" in engine("backups", "restore", tmp_path / "never", *place, "--at", "24h").err
    assert engine("backups", "restore", folder, *place, "--tenant", "acme", "--at", 1).status == 0
    assert (
        engine("backups", "restore", folder, *place, "--tenant", "acme", "--as", "copy", "--json").json["records"] == 1
    )
    assert (table[b"k"], store.tenant("copy").table("events")[b"k"]) == (b"old", b"new")
    assert engine("backups", "prune", *place, "--json").json["points"] == 0
    assert engine("backups", "save", folder, *place, "--keep", 0).status == 0
    assert [each["id"] for each in engine("backups", "list", *place, "--json").json] == [3]
    assert "--take-over" in engine("backups", "save", tmp_path / "0", *place).err
    assert engine("backups", "save", tmp_path / "0", *place, "--take-over").status == 0


def test_damage_and_wrong_usage_have_their_statuses(store, table, folder, location, tmp_path):
    engine("backups", "save", folder, location)
    flip(damaged := objects(location, "*.frames")[0], 30)
    outcome = engine("backups", "verify", location)
    assert outcome.status == 1 and damaged.name in outcome.out
    assert engine("backups", "restore", tmp_path / "new", location).status == 1
    assert engine("backups", "promote", folder).status == engine("backups", "save", location, folder).status == 1
    assert engine("backups", "prune", tmp_path / "mistyped").status == 1
    for arguments in (
        ("save", folder, "memory:///"),
        ("save", "s3://bucket/shop", folder),
        ("save", folder, location, "--every", "inf"),
        ("list", location, "--option", "region"),
        ("prune", location, "--keep", "-1"),
        ("restore", tmp_path / "new", location, "--as", "x"),
        ("restore", tmp_path / "new", location, "--at", "2030-01-31T12:00"),
    ):
        assert engine("backups", *arguments).status == 2


def test_tenant_import_replaces(store, table, folder, tmp_path):
    store.export_tenant("acme", tmp_path / "export")
    table.put(b"k", b"")
    assert engine("tenant", "import", folder, tmp_path / "export").status == 1
    assert (engine("tenant", "import", folder, tmp_path / "export", "--replace").status, len(table)) == (0, 0)


def test_continuous_saves_reach_a_served_standby(store, folder, location, tmp_path):
    shops = store.tenant("acme").create_collection("shops", [Column("name", "text", search=True)])
    headers, standby = {"Authorization": f"Bearer {store.create_access_key('acme')}"}, tmp_path / "standby"
    engine("backups", "save", folder, location)
    saver = Server([*ENGINE, "backups", "save", folder, location, "--every", 0.1, "--keep", "1s"], tmp_path / "saver")
    follower = Server([*ENGINE, "backups", "follow", tmp_path / "second", location], tmp_path / "follower")
    try:
        with serving(standby, tmp_path / "log", "--workers", 1, "--follow", location, "--interval", 0.05) as url:
            record = f"{url}/v1/collections/shops/records/1"
            assert httpx.put(record, json={"name": "no"}, headers=headers).status_code == 403
            shops.put("1", {"name": "bakery"})
            eventually(lambda: httpx.get(record, headers=headers).status_code == 200)
            assert httpx.get(f"{url}/health").json()["lag"] < 30
        assert engine("backups", "restore", standby, location, "--tenant", "acme").status == 1
        assert keyrange.is_standby(standby)
        eventually(lambda: "Following" in follower.log.read_text())
        assert engine("backups", "promote", tmp_path / "second").status == 0
        eventually(lambda: not follower.is_running)
    finally:
        saver.close()
        follower.close()
    assert (saver._process.returncode, follower._process.returncode) == (0, 0)
    assert "warning" not in saver.log.read_text()
