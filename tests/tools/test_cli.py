import json
import os
import pty
import re
import subprocess
import sys
from html.parser import HTMLParser

import lmdb
import pytest
from commandline import engine
from hypothesis import given
from stores import contents, flip, only, rows

import keyrange
from keyrange.testing import key_order, strategies
from keyrange.tools import notation
from keyrange.tools.servers import ENGINE

CLEAN = "Zürich\t8001\nBern\t3001\tHB\nC:\\new\t\n"
LOADED = {("a", "t"): [(b"Bern", b"3001\tHB"), (b"C:\\new", b""), ("Zürich".encode(), b"8001")]}


def stored(folder):
    with keyrange.open(folder, readonly=True) as store:
        return contents(store)


def test_put_get_scan_delete(folder):
    assert engine("put", folder, "a", "t", r"\x00\xff", "tab\there") == (0, "", "")
    engine("put", folder, "a", "t", "6b", "76", "--hex")
    assert engine("get", folder, "a", "t", "k").out == "v\n"
    assert engine("get", folder, "a", "t", "00ff", "--hex", "--json").json == {
        "key": "00ff",
        "value": b"tab\there".hex(),
    }
    assert engine("scan", folder, "a", "t").out == "\\x00\\xff\ttab\\x09here\nk\tv\n"
    assert engine("scan", folder, "a", "t", "--reverse", "--limit", "1").out == "k\tv\n"
    engine("delete", folder, "a", "t", "--prefix", r"\x00")
    assert stored(folder) == {("a", "t"): [(b"k", b"v")]}
    engine("delete", folder, "a", "t", "k")
    assert engine("get", folder, "a", "t", "k") == (1, "", "error: there is no key k\n")


def test_typed_tables_speak_json(folder):
    key, value = '["a", {"$bytes": "00"}]', '{"when": {"$datetime": "2026-01-01T00:00:00+00:00"}}'
    engine("put", folder, "a", "t", key, value, "--keys", "tuple", "--values", "msgpack")
    assert engine("scan", folder, "a", "t", "--prefix", '["a"]').out == f"{key}\t{value}\n"
    assert "JSON" in engine("get", folder, "a", "t", "a").err


@given(strategies.keys("bytes"), strategies.keys("str"), strategies.keys("tuple"), strategies.values("msgpack"))
def test_whatever_is_shown_can_be_typed(raw, text, composite, value):
    for kind, original in ("bytes", raw + rb"\x41"), ("str", text), ("tuple", composite), ("msgpack", value):
        shown = notation.show(original, kind, False)
        assert shown.isprintable()
        assert key_order(notation.parse(shown, kind, False)) == key_order(original)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (CLEAN.encode(), []),
        (CLEAN.rstrip("\n").encode("utf-8-sig"), []),
        (CLEAN.replace("\n", "\r\n\t\r\n\r\n").encode(), []),
        (CLEAN.encode("utf-16"), ["--encoding", "utf-16"]),
        (("Postcodes\n" + CLEAN).encode(), ["--skip", "1"]),
        ("Zürich;8001\nBern;3001\tHB\nC:\\new;".encode(), ["--separator", ";"]),
    ],
)
def test_load_reads_files_as_people_save_them(folder, tmp_path, data, options):
    (tmp_path / "file").write_bytes(data)
    assert engine("load", folder, "a", "t", tmp_path / "file", *options) == (0, "Loaded 3 rows.\n", "")
    assert stored(folder) == LOADED


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a\t1\nb,2\n", "line 2: there is no tab"),
        (("a\t1\n" + CLEAN).encode("cp1252"), "line 2: the file is not utf-8; name its encoding with --encoding"),
        (b"a\t1\n" + b"k" * 5000 + b"\t2\n", "line 2: a key is limited to 4096 bytes"),
    ],
    ids=["separator", "encoding", "long key"],
)
def test_a_bad_line_is_named_and_nothing_is_loaded(folder, tmp_path, data, message):
    (tmp_path / "file").write_bytes(data)
    status, _, error = engine("load", folder, "a", "t", tmp_path / "file")
    assert status == 1 and message in error and error.count("\n") == 1
    assert stored(folder) == {}


def test_load_from_lmdb(folder, tmp_path):
    with lmdb.open(os.fspath(tmp_path / "plain")) as env, env.begin(write=True) as txn:
        txn.cursor().putmulti([*rows(100), (b"like a database", bytes(48))])
    with lmdb.open(os.fspath(tmp_path / "named"), max_dbs=2) as env, env.begin(write=True) as txn:
        txn.put(b"k", b"v", db=env.open_db(b"one", txn=txn))
        txn.cursor(env.open_db(b"many", txn=txn, dupsort=True)).putmulti([(b"k", b"1"), (b"k", b"2")])
    assert engine("load", folder, "a", "plain", "--from-lmdb", tmp_path / "plain", "--json").json == {"rows": 101}
    named = "load", folder, "a", "named", "--from-lmdb", tmp_path / "named"
    assert "--db" in engine(*named).err
    assert "several values" in engine(*named, "--db", "many").err
    assert "no database" in engine(*named, "--db", "none").err
    assert engine(*named, "--db", "one").status == 0
    assert stored(folder) == {
        ("a", "named"): [(b"k", b"v")],
        ("a", "plain"): [*rows(100), (b"like a database", bytes(48))],
    }


def test_all_the_databases_of_an_lmdb_folder_load_in_one_go(folder, tmp_path):
    with lmdb.open(source := os.fspath(tmp_path / "lmdb"), max_dbs=300) as env, env.begin(write=True) as txn:
        txn.put(b"version", b"7")
        for number in range(200):
            txn.put(b"k", b"%d" % number, db=env.open_db(b"db%d" % number, txn=txn))
        env.open_db(b"empty", txn=txn)
    counts = {f"db{number}": 1 for number in range(200)} | {"empty": 0, "(main)": 1}
    assert engine("load", folder, "a", source, "--from-lmdb", "--json").json == {"rows": 201, "tables": counts}
    loaded = stored(folder)
    assert (loaded["a", "db199"], loaded["a", "(main)"]) == ([(b"k", b"199")], [(b"version", b"7")])

    with lmdb.open(source, max_dbs=300) as env, env.begin(write=True) as txn:
        txn.cursor(env.open_db(b"many", txn=txn, dupsort=True)).putmulti([(b"k", b"1"), (b"k", b"2")])
    assert "database 'many', entry 2" in engine("load", folder, "b", source, "--from-lmdb").err
    assert (stored(folder), engine("load", folder, "b", source).status) == (loaded, 2)


@pytest.mark.parametrize(
    "command",
    ["get a t k", "scan a t", "delete a t k", "inspect", "compact", "verify", "repair", "backup copy", "load a t none"],
)
def test_a_missing_store_is_one_line_and_is_not_created(folder, command):
    verb, *rest = command.split()
    status, out, error = engine(verb, folder, *rest)
    assert (status, out, error.count("\n")) == (1, "", 1)
    assert not os.path.exists(folder)


@pytest.mark.parametrize("command", ["", "nonsense", "get store", "delete s a t", "scan s a t --limit -1"])
def test_wrong_usage_exits_2(command):
    assert engine(*command.split()).status == 2


def test_inspect_and_compact(store, folder):
    store.load((store.tenant(f"t{size}").table("t"), rows(size * 100)) for size in range(1, 31))
    store.tenant("t30").table("t").put_many(rows(3000, b"VALUE"))
    store.flush()
    report = engine("inspect", folder, "--json").json
    largest = report["tables"][0]
    assert [table["tenant"] for table in report["tables"]] == [f"t{size}" for size in range(30, 0, -1)]
    assert largest["live_bytes"] == largest["dead_bytes"] == sum(len(key + value) for key, value in rows(3000))
    assert largest["extents"] == [extent._asdict() for extent in store.tenant("t30").table("t").extents()]
    assert "and 10 more tables" in engine("inspect", folder).out
    assert "t29" not in engine("inspect", folder, "--tenant", "t30").out
    result = engine("compact", folder, "--json").json
    assert (result["before"]["files"], result["after"]["files"]) == (len(report["files"]), 1)
    assert result["after"]["file_bytes"] < result["before"]["file_bytes"] - largest["dead_bytes"]
    assert engine("inspect", folder, "--json").json["reclaimable_bytes"] == 0


def test_names_stay_text_on_the_page_and_in_the_terminal(store, folder, tmp_path):
    name = '"><script>alert(1)</script>[bold]\x1b[2J'
    store.tenant(name).table(name).load(rows(100))
    assert "[bold]\\x1b[2J" in engine("inspect", folder).out
    engine("inspect", folder, "--html", tmp_path / "page.html")
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.update([tag, *dict(attributes)])
    parser.handle_data = texts.append
    parser.feed((tmp_path / "page.html").read_text())
    assert not tags & {"script", "src", "href"}
    assert name.replace("\x1b", "\\x1b") in texts


def test_verify_backup_and_repair(folder, tmp_path):
    with keyrange.open(folder) as store:
        store.tenant("acme").table("t").load(rows(1000))
    assert engine("backup", folder, tmp_path / "copy").status == engine("verify", tmp_path / "copy").status == 0
    segment = only(folder, "000002.segment")
    flip(segment, 500)
    status, out, _ = engine("verify", folder)
    assert status == 1 and f"{segment.name}, tenant 'acme', table 't'" in out
    assert engine("backup", folder, tmp_path / "bad").status == 1 and not (tmp_path / "bad").exists()
    status, out, _ = engine("repair", folder)
    assert status == 1 and "rows with encoded keys from b'key000' to before" in out
    assert engine("verify", folder, "--json").json["problems"] == []
    only(folder, "Table.meta").write_bytes(b"")
    assert json.loads(engine("verify", folder, "--json").out)["problems"][0]["file"] == "Table.meta"
    assert engine("repair", folder).status == 0


def test_stdin_is_read_and_a_terminal_gets_a_progress_bar(folder):
    ours, theirs = pty.openpty()
    command = [os.path.join(os.path.dirname(sys.executable), "keyrange"), "load", folder, "a", "t", "-"]
    subprocess.run(command, input=CLEAN.encode(), stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True)
    assert b"Loading" in os.read(ours, 1 << 16)
    assert stored(folder) == LOADED


def test_the_demo_runs_on_the_real_places_and_replaces_only_its_own(tmp_path):
    status, out, _ = engine("demo", tmp_path / "demo")
    assert status == 0 and "234,908 places in 246 tenants" in out and ".segment" in out
    assert all(shown in out for shown in ("Zürich", "Bad Honnef", "Neustadt am Rübenberge", "engine serve"))
    assert re.search(r"san fransisco .* ms  San Francisco", out) and "«Springfield»" in out
    assert "By timezone: America/" in out
    assert engine("demo", tmp_path).status == 1
    assert engine("scan", tmp_path / "demo", "DE", "places", "--prefix", '["Berlin"]', "--json").json["key"] == [
        "Berlin",
        2950159,
    ]


def test_output_reads_back_whatever_the_locale(folder):
    engine("put", folder, "acme", "t", "Zürich", "北京")
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert subprocess.check_output([*ENGINE, "scan", folder, "acme", "t"], env=ascii_only).decode() == "Zürich\t北京\n"


def test_search_takes_a_viewport_past_the_antimeridian_and_imports_lng(folder, tmp_path):
    (tmp_path / "isles.jsonl").write_text('{"id": "samoa", "at": {"lat": -13.8, "lng": -171.8}}\n')
    options = "--tenant", "a", "--collection", "isles", "--type", "at=point"
    assert engine("import", folder, tmp_path / "isles.jsonl", *options).status == 0
    assert engine("search", folder, "a", "isles", "--within=-20,170,0,190", "--count").json == 1


def test_search_finds_the_place_that_its_text_names(store, folder):
    columns = [keyrange.Column("name", "text", search=True), keyrange.Column("at", "point")]
    berlin, munich = {"lat": 52.5, "lon": 13.4}, {"lat": 48.1, "lon": 11.6}
    store.tenant("a").create_collection("towns", columns).put("1", {"name": "Munich", "at": munich})
    shops = store.tenant("a").create_collection("shops", columns)
    shops.put_many({"north": {"name": "Coffee", "at": berlin}, "south": {"name": "Coffee", "at": munich}})
    options = "--gazetteer", "towns", "--near", "52.5,13.4", "--radius", "9km"
    assert engine("search", folder, "a", "shops", "coffee in Munich", *options, "--json").json["id"] == "south"
    assert engine("search", folder, "a", "shops", "coffee near me", *options, "--json").json["id"] == "north"
    assert engine("search", folder, "a", "shops", "munich coffee", *options, "--count").json == 0


def test_a_search_box_from_the_command_line(folder, tmp_path):
    (tmp_path / "shops.csv").write_text("id,name,kind\n1,Starbucks Shops,cafe\n2,Bakehouse,bakery\n3,Star Bar,bar\n")
    shops = folder, "a", "shops"
    options = "--tenant", "a", "--collection", "shops", "--search", "name", "--unpublished"
    assert engine("import", folder, tmp_path / "shops.csv", *options).status == 0
    assert (
        "publish" in engine("search", *shops, "star").err
        and "not published" in engine("collection", "show", *shops).out
    )
    for verb, *rest in (
        ("publish",),
        ("alter", "name", "--language", "en", "--weight", "2"),
        ("synonyms", "bakery, bakehouse"),
    ):
        assert engine("collection", verb, *shops, *rest).status == 0
    shown = engine("collection", "show", *shops).out
    assert "weight=2.0 language=en" in shown and "Synonyms: bakery, bakehouse" in shown
    for text, *flags in (
        ("shop",),
        ("bakery",),
        ("starbuks", "--typos"),
        ("star bar", "--phrase"),
        ("bar x", "--fusion"),
    ):
        assert engine("search", *shops, text, *flags, "--count").json == 1
    flags = "--prefix", "--highlight", "--total", "--facet", "kind", "--where", '{"$not": {"kind": "bar"}}'
    out = engine("search", *shops, "sta", *flags).out
    assert "«Starbucks» Shops" in out and "1 in all." in out and "By kind: cafe (1)" in out
    hit, summary = map(json.loads, engine("search", *shops, "sta", *flags, "--json").out.splitlines())
    assert hit["highlights"] == {"name": [[0, 9]]} and summary == {"total": 1, "facets": {"kind": {"cafe": 1}}}
    for verb, *rest in ("synonyms", "--clear"), ("alter", "name", "--language", "none"), ("reindex",), ("unpublish",):
        assert engine("collection", verb, *shops, *rest).status == 0
    facts = engine("collection", "show", *shops, "--json").json
    assert (facts["published"], facts["synonyms"], facts["columns"][0]["language"]) == (False, [], None)
    assert [engine("collection", verb, *shops, *rest).status for verb, *rest in (["synonyms"], ["alter", "name"])] == [
        2,
        2,
    ]
