import json
from pathlib import Path

import pytest
from children import in_child
from commandline import engine
from kinds import on_a_cluster_too
from places import World
from stores import flip, rows

import keyrange
from keyrange import Column, CorruptionError, InvalidInputError, NotFoundError, Point, ReadOnlyError

COLUMNS = [Column("name", "text", search=True), Column("at", "point")]


def on_disk(store):
    return b"".join(path.read_bytes() for path in Path(store.path).rglob("*") if path.is_file())


def test_a_key_opens_its_tenant_until_it_is_revoked(local):
    secret, other = local.create_access_key("acme", label="shop"), local.create_access_key("acme")
    acme = local.authenticate(secret)
    table, things = acme.table("t"), acme.create_collection("things", COLUMNS)
    table.put(b"k", b"v")
    assert (acme.name, acme.usage().records, len(things.search())) == ("acme", 1, 0)
    assert secret.rpartition(".")[2].encode() not in on_disk(local)
    first, _ = local.access_keys("acme")
    assert first.label == "shop" and secret.startswith(first.id)
    for wrong in first.id, secret[:-2] + "!!", first.id + other[len(first.id) :], "", "kr1.__.0000000000000000":
        with pytest.raises(NotFoundError):
            local.authenticate(wrong)
    in_child(local.revoke_access_key, first.id)
    calls = lambda: table.get(b"k"), lambda: table.put(b"k", b""), things.search, acme.tables, acme.snapshot
    for call in (*calls, lambda: local.authenticate(secret), lambda: list(acme.jobs)):
        with pytest.raises(NotFoundError):
            call()
    assert local.authenticate(other).table("t")[b"k"] == b"v"


@on_a_cluster_too
def test_a_read_only_key_writes_nothing(local):
    owner = local.tenant("acme")
    owner.table("t")
    owner.create_collection("things", COLUMNS)
    job = owner.jobs.delete_where("things", {})
    acme = local.authenticate(local.create_access_key("acme", readonly=True))
    table, things = acme.table("t"), acme.collection("things")
    for call in (
        lambda: table.put(b"k", b""),
        lambda: table.load([(b"k", b"")]),
        lambda: things.put("a", {}),
        lambda: things.drop_columns("at"),
        lambda: acme.jobs.upload("things", []),
        lambda: acme.drop_table("t"),
        acme.jobs.get(job.id).cancel,
        *[acme.transaction] * hasattr(local, "path"),
    ):
        with pytest.raises(ReadOnlyError):
            call()


def test_searches_are_recorded_only_when_asked_for(local):
    acme = local.tenant("acme")
    things = acme.create_collection("things", COLUMNS)
    things.put("a", {"name": "coffee", "at": "u33dc"})
    things.search("before")
    assert acme.search_report()[:2] == (False, 0)
    local.set_analytics("acme", True)
    things.search("Coffee", near=Point(lat=52.52, lon=13.41))
    in_child(lambda: [things.search("coffee "), things.search("tea"), local.close()])
    report = acme.search_report()
    assert (report.searches, sum(report.by_hour.values()), local.stats().searches) == (3, 3, 3)
    assert (report.top_queries, report.empty_queries) == ([("coffee", 2), ("tea", 1)], [("tea", 1)])
    assert report.top_cells == [("u33dc", 1)] and 0 < report.latency_ms["p50"] <= report.latency_ms["p99"]
    for number in range(5000):
        things.search(f"rare{number}")
    report = acme.search_report(10_000)
    assert (report.searches, len(report.top_queries), report.top_queries[0]) == (5003, 200, ("coffee", 2))
    local.set_analytics("acme", False)
    assert acme.search_report().searches == 0


@pytest.mark.parametrize("compacted", [False, True])
def test_an_imported_tenant_answers_as_its_original(local, tmp_path, compacted):
    world, acme = World("export"), local.tenant("acme")
    places, table = acme.create_collection("places", world.columns), acme.table("t")
    table.load(rows(500))
    table.delete_range(b"key0004")
    for _ in range(4):
        world.change(places)
    places.delete("gone", source_version=7)
    local.create_access_key("acme")
    if compacted:
        local.compact()
    local.export_tenant("acme", tmp_path / "export")
    with keyrange.open(tmp_path / "elsewhere") as elsewhere:
        for store, name in (elsewhere, None), (local, "copy"):
            copy = store.import_tenant(tmp_path / "export", name)
            world.check(copy.collection("places"), 10)
            assert (copy.table("t") == table, copy.usage(), store.access_keys(copy.name)) == (True, acme.usage(), [])
            assert copy.collection("places").source_version("gone") == 7
        with pytest.raises(InvalidInputError, match="has data"):
            elsewhere.import_tenant(tmp_path / "export")
        elsewhere.set_quota("small", keyrange.Quota(max_records=10))
        with pytest.raises(keyrange.QuotaExceededError):
            elsewhere.import_tenant(tmp_path / "export", "small")
        assert elsewhere.verify().problems == []


def test_an_export_damaged_anywhere_is_refused_and_leaves_nothing(store, tmp_path):
    store.tenant("acme").table("t").put_many(rows(20))
    file = tmp_path / "export"
    store.export_tenant("acme", file)
    whole = file.read_bytes()
    for offset in range(len(whole)):
        for damage in lambda: flip(file, offset, offset % 8), lambda: file.write_bytes(whole[:offset]):  # noqa: B023
            damage()
            with pytest.raises(CorruptionError):
                store.import_tenant(file, "copy")
            file.write_bytes(whole)
    assert store.tenants() == ["acme"]


def test_nothing_of_a_dropped_tenant_survives_compaction(local):
    acme = local.tenant("acme")
    local.set_analytics("acme", True)
    local.set_quota("acme", keyrange.Quota(searches_per_second=100))
    local.create_access_key("acme", label="SECRET")
    acme.table("t").put(b"SECRET", b"SECRET")
    things = acme.create_collection("things", COLUMNS)
    acme.jobs.upload("things", [("SECRET", {"name": "SECRET"}), ("bad", {"SECRET": 1})]).wait(60)
    things.search("secret query")
    acme.search_report()
    local.flush()
    things.search("secret, still pending")
    assert b"secret query" in on_disk(local)
    local.drop_tenant("acme")
    local.compact()
    local.close()
    assert b"secret" not in on_disk(local).lower()


def test_the_command_line_manages_tenants_and_jobs(local, tmp_path):
    path, file = local.path, tmp_path / "rows.jsonl"
    things = local.tenant("acme").create_collection("things", COLUMNS)
    assert engine("tenant", "quota", path, "acme", "--max-bytes", "2MiB", "--max-records", 9).status == 0
    assert engine("tenant", "quota", path, "acme", "--max-records", "none").status == 0
    assert local.get_quota("acme") == keyrange.Quota(max_bytes=2 << 20)
    key = engine("tenant", "create-key", path, "acme", "--json").json
    assert key["id"] in engine("tenant", "keys", path, "acme").out
    assert [engine("tenant", "revoke-key", path, key["id"]).status for _ in range(2)] == [0, 1]
    file.write_text("\n".join(json.dumps({"id": n, "name": f"n{n}"}) for n in range(5)))
    job = engine("job", "upload", path, "acme", "things", file, "--no-wait", "--json").json
    assert (job["status"], engine("job", "wait", path, "acme", job["id"], "--json").json["applied"]) == ("queued", 5)
    engine("job", "update", path, "acme", "things", "--where", '{"name": "n1"}', "--set", '{"name": "n2"}')
    assert engine("job", "delete", path, "acme", "things", "--where", '{"name": "n2"}', "--json").json["applied"] == 2
    assert engine("job", "list", path, "acme").out.count("100%") == 3
    engine("tenant", "analytics", path, "acme", "on")
    things.search("\x1b[31m")
    local.tenant("acme").search_report()
    assert "\\x1b[31m" in engine("tenant", "report", path, "acme").out
    engine("tenant", "export", path, "acme", tmp_path / "export")
    engine("tenant", "import", path, tmp_path / "export", "--name", "copy")
    engine("tenant", "drop", path, "acme")
    assert [(each["name"], each["records"]) for each in engine("tenant", "list", path, "--json").json] == [("copy", 3)]
