import json
from datetime import UTC, datetime

import pytest
from commandline import engine

import keyrange
from keyrange import Column, Point

CLEAN = """id,name,zip,rating,visits,opened,open,lat,lon
a,Café Nord,01067,4.5,1200,2021-03-25,true,51.05,13.74
b,"Bar, Süd",80331,3.25,7,2020-01-02,false,48.14,11.58
c,Kiosk,,,,,,,
"""
EXPECTED = {
    "a": ["Café Nord", "01067", 4.5, 1200, datetime(2021, 3, 25, tzinfo=UTC), True, Point(lat=51.05, lon=13.74)],
    "b": ["Bar, Süd", "80331", 3.25, 7, datetime(2020, 1, 2, tzinfo=UTC), False, Point(lat=48.14, lon=11.58)],
    "c": ["Kiosk", None, None, None, None, None, None],
}
GERMAN = """Filialen;;;;;;;;

ID;Name;ZIP;Rating;Visits;Opened;Open;Latitude;Longitude
a;Café Nord;01067;4,5;1.200;25.03.2021;TRUE;51,05;13,74
;;;;;;;;
b;Bar, Süd;80331;3,25;7;02.01.2020;No;48,14;11,58
c;Kiosk;;N/A;-;;;;
"""
AMERICAN = """id\tname\tzip\trating\tvisits\topened\topen\tLAT\tLNG\t
a\t Café Nord \t01067\t4.5\t1,200\t3/25/2021\tyes\t51.05° N\t13.74 E\t
b\tBar, Süd\t80331\t3.25\t7\t1/2/2020 12:00 AM\tno\t48.14\t11.58\t
c\tKiosk\t\t\t\t\t\t\t\t
"""


@pytest.fixture
def load(tmp_path, folder):
    def load(content, *options, name="in.csv", tenant=("--tenant", "acme")):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return engine("import", folder, tmp_path / name, "--collection", "places", *tenant, *options)

    return load


def records(folder, tenant="acme"):
    with keyrange.open(folder, readonly=True) as store:
        return dict(store.tenant(tenant).collection("places").scan())


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        GERMAN,
        AMERICAN,
        "\ufeffsep=,\r\nA report, of today\r\n" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("2021-03-25", "25 Mar 2021").replace("2020-01-02", '"January 2, 2020"').replace("\n", "\r"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(load, folder, content):
    outcome = load(content, "--search", "name", "--index", "RATING")
    assert "Imported 3 records" in outcome.out, outcome.err
    assert {id: list(record.values()) for id, record in records(folder).items()} == EXPECTED
    hit = engine("search", folder, "acme", "places", "cafe", "--near", "51,13.7", "--radius", "9km", "--json").json
    assert (hit["id"], round(hit["distance_m"], -2), hit["record"]["location"]["lat"]) == ("a", 6200, 51.05)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,day\na,01/02/2024\n", "line 2, column 'day': '01/02/2024' can be read in two ways; give --dates"),
        ("id,day\na,25/12/24\n", "has no century"),
        ("id;n\na;5\nb;1.234\n", "line 3, column 'n': '1.234' can be read in two ways; give --decimal"),
        ("id,lat,lon\nz,1,2\ny,91,2\nb,x,2\n", "line 3, column 'lat'"),
        ("id,lat,lon\na,1,\n", "line 2, column 'lon'"),
        ("id,x\na,1\n,2\n", "line 3, column 'id'"),
        ("id,x\na,1\nc,1\nb,2,3\n", "line 4: there are 3 cells"),
        ('id,x\na,"open\nb,2\n', "line 2: a quoted cell"),
        ("id,x,x\na,1,2\n", "'x' twice"),
        ("a,1,2\nb,3,4\n", "looks like data"),
        ("id,x\n", "no rows"),
        ("id,x\na,Zürich\n".encode("cp1252"), "--encoding"),
        ("id,x\na,b\n".encode("utf-16-le"), "--encoding"),
    ],
)
def test_a_bad_or_ambiguous_file_is_named_and_changes_nothing(load, tmp_path, content, message):
    outcome = load(content)
    assert (outcome.status, message in outcome.err) == (1, True), outcome.err
    assert not (tmp_path / "store").exists()


def test_options_settle_what_is_ambiguous(load, folder):
    content = "key;day;n;code\nü;01/02/2024 10:00;1.234;7\n".encode("cp1252")
    options = "--id key --dates mdy --decimal comma --timezone Etc/GMT-2 --encoding cp1252 --type code=text"
    assert load(content, *options.split()).status == 0
    assert records(folder) == {"ü": {"day": datetime(2024, 1, 2, 8, tzinfo=UTC), "n": 1234, "code": "7"}}


def test_bad_rows_can_be_skipped_and_repeats_are_reported(load, folder):
    content = "t,id,at\nx,a,POINT(1 2)\ny,a,Point(3 4)\nx,b,POINT(1 99)\nx,a,POINT (5 6)\n"
    report = load(content, "--skip-bad-rows", "--json", tenant=("--tenant-column", "t")).json
    assert report["repeated_ids"] == {"count": 1, "first": ["line 5 replaces line 2: id 'a'"]}
    assert report["skipped_rows"]["first"][0].startswith("line 4, column 'at'")
    assert records(folder, "x") == {"a": {"at": Point(lat=6, lon=5)}}
    assert records(folder, "y") == {"a": {"at": Point(lat=4, lon=3)}}


def test_a_refused_import_takes_its_collections_back(load, store):
    store.set_quota("y", keyrange.Quota(max_records=1))
    outcome = load("t,id,n\nx,a,1\ny,a,1\ny,b,1\n", tenant=("--tenant-column", "t"))
    assert "max_records=1" in outcome.err
    assert (store.tenants(), store.tenant("y").collections()) == (["y"], [])


def test_row_numbers_do_not_replace_earlier_records(load, folder):
    assert load("name,n\nx,1\n").status == 0
    assert "--id" in load("name,n\ny,2\n").err
    assert records(folder) == {"1": {"name": "x", "n": 1}}


def test_geojson_features_become_shapes(load, folder):
    square = {"type": "Polygon", "coordinates": [[[0, 0], [2, 0], [2, 2], [0, 2], [0, 0]]]}
    features = [
        {"type": "Feature", "id": 7, "properties": {"size": 3.0, "tags": ["a"]}, "geometry": square},
        {"type": "Feature", "id": 8, "properties": {"size": None, "note": "01"}, "geometry": None},
    ]
    content = {"type": "FeatureCollection", "features": features}
    assert "EPSG:3857" in load(json.dumps(content | {"crs": {"properties": {"name": "EPSG:3857"}}}), name="x.json").err
    assert load(json.dumps(content), name="in.geojson").status == 0
    assert records(folder)["8"] == {"size": None, "tags": None, "geometry": None, "note": "01"}
    assert engine("search", folder, "acme", "places", "--within", "1,1,1.5,1.5", "--json").json["id"] == "7"


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "geojson"])
def test_an_export_imports_to_the_same_records(local, tmp_path, suffix):
    values = {
        "text": '=cmd|"x"\n;\t,é',
        "int": -5,
        "float": -1.234,
        "bool": False,
        "timestamp": datetime(2024, 2, 1, 3, 4, 5, 6, tzinfo=UTC),
        "bytes": b"\xfb\xff",
        "tags": ["a,b", "-"],
        "json": {"a": [1, None]},
        "point": Point(lat=-1.5, lon=1e-7),
        "shape": {"type": "LineString", "coordinates": [[0.1, 1.0], [2.0, 3.123456789012345]]},
        "vector": [0.5, 2.0],
    }
    columns = [Column(name, name, dims=2 if name == "vector" else None) for name in values]
    source, copy = (local.tenant(name).create_collection("places", columns) for name in ("acme", "copy"))
    source.put_many({"@1": values, "'+2": {}})
    file = tmp_path / f"out.{suffix}"
    assert engine("export", local.path, "acme", "places", file, "--json").json == {"records": 2}
    outcome = engine("import", local.path, file, "--tenant", "copy", "--collection", "places")
    assert list(copy.scan()) == list(source.scan()), outcome.err
    if suffix == "csv":
        assert '"\'@1","\'=cmd' in file.read_text()


@pytest.mark.parametrize("option", ["--near=52", "--radius=far", "--where=[1]", "--where={", "--within=1,2"])
def test_a_malformed_search_option_is_wrong_usage(load, folder, option):
    load(CLEAN)
    outcome = engine("search", folder, "acme", "places", option)
    assert (outcome.status, option.partition("=")[0] in outcome.err) == (2, True)


def test_a_column_that_may_not_be_what_it_seems_gets_a_note(load, folder):
    notes = load("id,price,day,size,n\na,$5,44280,1,４２\nb,$6,44281,2,1\nc,$7,44282,big,2\n", "--json").json["notes"]
    assert [note.split()[0] for note in notes] == ["price", "day", "size"] and "line 4 has 'big'" in notes[2]
    assert records(folder)["a"] == {"price": "$5", "day": 44280, "size": "1", "n": 42}


@pytest.mark.parametrize("kind", [{"type": "FEATURE"}, {}])
def test_a_feature_is_known_by_its_members(folder, tmp_path, kind):
    feature = kind | {"id": "a", "properties": {"size": 3}, "geometry": {"type": "Point", "coordinates": [8, 47]}}
    (file := tmp_path / "one.geojson").write_text(json.dumps({"features": [feature]}))
    assert engine("import", folder, file, "--tenant", "t", "--collection", "c").status == 0
    assert engine("export", folder, "t", "c", "-").json == {"id": "a", "size": 3, "geometry": {"lat": 47, "lon": 8}}
