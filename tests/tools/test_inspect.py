import pickle
import time
from html.parser import HTMLParser
from math import inf
from pathlib import Path

import pytest
from commandline import engine
from stores import flip, rows

import keyrange
from keyrange import Column

COLUMNS = [Column("name", "text", index=True), Column("rank", "int", index=True)]


def page_of(folder):
    """(the page's tags and attributes, its texts)."""
    path = Path(folder).with_name("page.html")
    assert engine("inspect", folder, "--html", path).status == 0
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.update([tag, *dict(attributes)])
    parser.handle_data = texts.append
    parser.feed(path.read_text())
    return tags, texts


def raw_size(pairs):
    return sum(len(key + value) for key, value in pairs)


def fill_collection(tenant, name, **options):
    records = ((str(number), {"name": f"place {number}", "rank": number}) for number in range(50))
    tenant.create_collection(name, COLUMNS, **options).put_many(records)


def test_volumes_segments_and_tenants_add_up(local, folder):
    local.load((local.tenant(tenant).table(table), rows(500)) for tenant in "ab" for table in "tu")
    local.compact()
    local.tenant("b").table("t").put_many(rows(500, b"VALUE"))
    local.flush()
    report = engine("inspect", folder, "--json").json
    assert {file["kind"] for file in report["files"]} == {"volume", "segment"}
    assert [(each["tenant"], each["tables"], each["rows"], each["dead_bytes"]) for each in report["tenants"]] == [
        ("b", 2, 1000, raw_size(rows(500))),
        ("a", 2, 1000, 0),
    ]
    assert report["leftover_bytes"] == 0 and report["problems"] == []
    outcome = engine("compact", folder, "--stepwise", "--json").json
    assert outcome["freed"] == pytest.approx(report["reclaimable_bytes"], rel=0.3)
    assert outcome["written"] == pytest.approx(report["reclaim_writes"], rel=0.3)
    assert engine("inspect", folder, "--json").json["reclaimable_bytes"] == 0


@pytest.mark.parametrize("flushed", [False, True])
@pytest.mark.parametrize("name", ["cities", "a/records", "/spread\n"])
def test_a_collection_is_summed_without_plain_tables_of_like_names(local, folder, name, flushed):
    tenant = local.tenant("acme")
    fill_collection(tenant, name)
    (alone,) = engine("inspect", folder, "--json").json["collections"]
    assert (alone["collection"], alone["records"]["rows"]) == (name, 50) and alone["indexes"]["rows"] >= 100
    for table in f"${name}/records", f"${name}/index 99", "$other/records":
        tenant.table(table).put_many(rows(7))
    if flushed:
        local.flush()
    (beside,) = engine("inspect", folder, "--json").json["collections"]
    for part in "records", "indexes", "total":
        assert beside[part]["live_bytes"] == alone[part]["live_bytes"]
    assert "in indexes" in engine("inspect", folder).out and "In indexes" in page_of(folder)[1]


def test_a_spread_collection_is_summed_over_its_shards(sharded, folder):
    fill_collection(sharded.tenant("acme"), "wide/records", spread=True)
    for options in (), ("--tenant", "acme"):
        report = engine("inspect", folder, "--json", *options).json
        assert [(each["collection"], each["records"]["rows"]) for each in report["collections"]] == [
            ("wide/records", 50)
        ]
        assert [each["tenant"] for each in report["tenants"]] == ["acme"]


def test_the_tenant_with_the_dead_bytes_is_listed_among_thousands(store, folder):
    store.load((store.tenant(f"large {number}").table("t"), rows(20)) for number in range(2000))
    wasteful = store.tenant("wasteful").table("t")
    wasteful.load(rows(5))
    wasteful.put_many(rows(5, b"VALUE"))
    text = engine("inspect", folder).out
    assert "wasteful" in text and "and 1,980 more tenants" in text and text.count("\n") < 80
    assert page_of(folder)[1].count("wasteful") >= 2


def test_many_files_are_counted_in_the_text_and_drawn_on_the_page(folder):
    with keyrange.open(folder, sync=False, volume_size=8192) as store:
        store.tenant("acme").table("t").load(rows(400, bytes(1000)))
        store.reclaim()
        names = set(store.stats().files)
    assert f"and {len(names) - 20} more volumes" in engine("inspect", folder).out
    assert names <= {text.strip() for text in page_of(folder)[1]}


@pytest.mark.parametrize("flushed", [False, True])
def test_a_dropped_tenant_s_bytes_are_shown_until_it_is_erased(local, folder, flushed):
    # Tenants that stay on every shard keep the dropped one's file from being deleted whole.
    local.load((local.tenant(name).table("t"), rows(1000, name.encode())) for name in [*"abcdefgh", "secret"])
    local.drop_tenant("secret")
    if flushed:
        local.flush()
    for options in (), ("--tenant", "secret"):
        tenants = engine("inspect", folder, "--json", *options).json["tenants"]
        (dropped,) = (each for each in tenants if each["leftover_bytes"])
        assert (dropped["tenant"], dropped["tables"]) == ("secret", 0)
        assert 1 <= dropped["leftover_bytes"] / raw_size(rows(1000, b"secret")) < 2
    assert ["secret", "dropped"] in [
        line.split()[:2] for line in engine("inspect", folder, "--top", 1).out.splitlines()
    ]
    assert {"secret", "dropped"} <= set(page_of(folder)[1])
    status, out, _ = engine("compact", folder, "--tenant", "secret")
    assert status == 0 and "and wrote" in out and "no tenant 'secret'" in out
    assert not any(b"secret999" in path.read_bytes() for path in Path(folder).rglob("0*"))
    assert engine("inspect", folder, "--json").json["leftover_bytes"] == 0
    assert engine("inspect", folder, "--tenant", "secret").status == 1


@pytest.mark.parametrize("opener", [keyrange.open, keyrange.open_sharded])
@pytest.mark.parametrize("place", [0.1, 0.999], ids=["block", "footer"])
def test_damage_is_named_and_the_other_tenants_are_served(folder, opener, place):
    hurt = "<script>hurt"
    with opener(folder, sync=False, auto_compact=False) as store:
        tables = [store.tenant(name).table("t") for name in (hurt, "sound")]
        store.load((table, rows(1000)) for table in tables)
        file, offset, length = tables[0].extents()[0]
        for table in tables:
            table.put_many(rows(500, b"VALUE"))
        store.flush()
    flip(Path(folder, file), offset + int(length * place))
    assert "sound" in engine("inspect", folder).out
    status, out, _ = engine("compact", folder, "--stepwise")
    assert status == 1 and repr(hurt) in out and "Kept 1 damaged range" in out
    assert engine("compact", folder, "--tenant", "sound", "--json").json["problems"] == []
    assert engine("compact", folder, "--tenant", hurt, "--json").status == 1
    report = engine("inspect", folder, "--json").json
    assert {problem["tenant"] for problem in report["problems"]} == {hurt}
    assert [each["dead_bytes"] for each in report["tenants"] if each["tenant"] == "sound"] == [0]
    assert f"tenant {hurt!r}" in engine("inspect", folder, "--tenant", hurt).out
    tags, texts = page_of(folder)
    assert "script" not in tags and any(f"tenant {hurt!r}" in text for text in texts)


def test_a_collection_s_name_stays_text(store, folder):
    name = '"><img src=x>$path\x1b[2J'
    fill_collection(store.tenant(name), name)
    tags, texts = page_of(folder)
    assert not tags & {"img", "src"} and name.replace("\x1b", "\\x1b") in texts
    assert "\x1b" not in engine("inspect", folder).out


@pytest.mark.parametrize("flushed", [False, True])
def test_options_expired_rows_and_companions(local, folder, monkeypatch, flushed):
    acme = local.tenant("acme")
    acme.table("$/history").put(b"k", b"v")
    assert "notes" not in engine("inspect", folder).out and "Notes" not in page_of(folder)[1]
    local.set_history("acme", 86400)
    acme.table("pages", compress=True).load(rows(400, bytes(200)))
    acme.table("x/records", keys="int", ttl=inf).append(b"v")
    tokens = acme.table("tokens", ttl=3600)
    tokens.put_many(rows(10), ttl=5)
    tokens.put(b"lasting", b"v")
    if flushed:
        local.flush()
    later = time.time() + 60
    monkeypatch.setattr(time, "time", lambda: later)
    report = engine("inspect", folder, "--json").json
    tables = {(each["role"], each["table"]): each for each in report["tables"]}
    assert {name: (each["ttl"], each["compress"], each["expired_rows"]) for name, each in tables.items()} == {
        ("table", "$/history"): (None, False, 0),
        ("table", "pages"): (None, True, 0),
        ("table", "x/records"): ({"$float": "inf"}, False, 0),
        ("table", "tokens"): (3600, False, 10),
        ("history", "$/history"): (None, False, 0),
        ("dictionaries", "$/dictionaries pages"): (None, False, 0),
        ("appended", "$/appended x/records"): (None, False, 0),
        ("system", "$/rules"): (None, False, 0),
    }
    assert tables["table", "tokens"]["rows"] == 1 and tables["table", "tokens"]["dead_bytes"] >= raw_size(rows(10))
    # The one table and row beyond the user's are the tenant's rules.
    assert (report["tenants"][0]["tables"], report["rows"]) == (len(acme.tables()) + 1, acme.usage().records + 1)
    assert report["live_bytes"] == sum(each["live_bytes"] for each in tables.values()) and not report["collections"]
    text, page = engine("inspect", folder).out, page_of(folder)[1]
    for note in "ttl 1h, 10 expired", "ttl inf", "compressed", "change history", "10 expired rows among the dead bytes":
        assert note in text and note in page


def test_a_layout_keeps_its_fields_and_pickles_with_its_attributes(store):
    store.tenant("acme").table("t", ttl=5, compress=True)
    (layout,) = pickle.loads(pickle.dumps(store.layout()))
    assert (len(layout), layout.ttl, layout.compress) == (9, 5, True)
