"""Export, then import, gives the same records."""

import csv
import json
import shlex
import tempfile
from datetime import UTC
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import shapely
from commandline import engine
from hypothesis import given, settings
from hypothesis import strategies as st
from scale import SOAK

import keyrange
from keyrange import Column, Point
from keyrange.geo.tidying import wound

SUFFIXES = "csv", "tsv", "jsonl", "geojson", "parquet", "csv.gz"
LOOKALIKES = [
    *("", " ", " x ", "NO", "NA", "null", "true", "14", "14.0", "1,234", "2024-02-01", "2024-02-01T12:00:00+02:00"),
    *('"S"', "[]", '{"a": 1}', "POINT (1 2)", "48.8123, 2.3123", "=1", "'=1", "'", '"', "a,b\n1,2", "\r", "\0", "id"),
    *("Total", "Feature", "\ufeff"),
]
NAMES = ["id", "ID", "lat", "lon", "location", "geometry", "properties", "type", "BREITE", "LAENGE", "2020", "=a"]
texts = st.sampled_from(LOOKALIKES) | st.text(max_size=6)
floats = st.sampled_from([1.234, 3.0, 1e22, -0.0]) | st.floats(allow_nan=False, allow_infinity=False)
integers = st.integers(-(2**63), 2**63 - 1)
lats, lons = st.floats(-90, 90), st.floats(-180, 180)
documents = st.recursive(
    st.none() | st.booleans() | integers | floats | texts | st.just({"lat": 1.5, "lon": 200}),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NAMES) | texts, inner, max_size=3),
    max_leaves=4,
)


def geometries(*more):
    position = st.tuples(lons, lats, *more).map(list)
    line = st.lists(position, min_size=3, max_size=4)
    polygon = st.lists(line.map(lambda ring: [*ring, ring[0]]), min_size=1, max_size=2)
    kinds = {"Point": position, "LineString": line, "Polygon": polygon}
    kinds |= {f"Multi{kind}": st.lists(each, min_size=1, max_size=2) for kind, each in kinds.items()}
    one = st.one_of(st.fixed_dictionaries({"type": st.just(kind), "coordinates": each}) for kind, each in kinds.items())
    many = st.lists(one, min_size=1, max_size=2).map(lambda each: {"type": "GeometryCollection", "geometries": each})
    return one | many


VALUES = {
    "text": texts,
    "int": integers,
    "float": floats,
    "bool": st.booleans(),
    "timestamp": st.datetimes(timezones=st.just(UTC)),
    "bytes": st.binary(max_size=6),
    "tags": st.lists(texts, max_size=3),
    "json": documents,
    "point": st.builds(Point, lat=lats, lon=lons),
    "shape": geometries() | geometries(st.floats(-1e4, 1e4)),
    "vector": st.lists(st.floats(-1e6, 1e6, width=32), min_size=2, max_size=2),
}


@st.composite
def collections(draw):
    names = st.sampled_from(NAMES) | st.text(min_size=1, max_size=5).filter(lambda name: name[0] not in "$-")
    kinds = draw(
        st.dictionaries(
            names.filter(lambda name: not {*name} & {"\0", "\\"}), st.sampled_from(Column.TYPES), min_size=1
        )
    )
    record = st.fixed_dictionaries({name: st.none() | VALUES[kind] for name, kind in kinds.items()})
    columns = [Column(name, kind, dims=2 if kind == "vector" else None) for name, kind in kinds.items()]
    return columns, draw(st.dictionaries(texts.filter(bool), record, min_size=1, max_size=4))


def kinds_of(store, name):
    return [(column.name, column.type, column.dims) for column in store.tenant("t").collection(name).columns]


def copied(store, file, collection="copy"):
    """The records of `source`, by way of the file and with the flags that the export says to use."""
    exported = engine("export", store.path, "t", "source", file)
    assert exported.status == 0, exported.err
    flags = shlex.split(exported.err.partition("import with ")[2])
    types = dict(
        flag.encode("latin-1", "backslashreplace").decode("unicode_escape").rsplit("=", 1) for flag in flags[1::2]
    )
    keyrange.import_file(store.tenant("t"), collection, file, types=types if collection == "copy" else None)
    assert kinds_of(store, collection) == kinds_of(store, "source")
    return dict(store.tenant("t").collection(collection).scan())


@pytest.mark.parametrize("suffix", [*SUFFIXES, "arrow"])
@settings(max_examples=1000 if SOAK else 40)
@given(collections())
def test_any_records_come_back(suffix, collection):
    columns, records = collection
    with tempfile.TemporaryDirectory() as folder, keyrange.open(f"{folder}/store", sync=False) as store:
        source, same = (store.tenant("t").create_collection(name, columns) for name in ("source", "same"))
        source.put_many(records)
        expected = dict(source.scan())
        if suffix == "arrow":
            same.load(source.to_arrow())
            assert dict(same.scan()) == expected
            return
        for record in expected.values() if suffix == "geojson" else ():
            record |= {
                each.name: wound(record[each.name]) for each in columns if each.type == "shape" and record[each.name]
            }
        file = Path(folder, f"out.{suffix}")
        assert copied(store, file, "same") == expected
        assert copied(store, file) == expected


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    "records",
    [
        [{"latitude": 52.5, "longitude": 13.4, "at": Point(lat=52.5, lon=13.4)}],
        [{"lat": 52.5, "lon": 13.4}],
        [{"grade": "S", "country": "NO"}, {"grade": 0, "country": "NO"}],
        [{"zip": "10115", "name": " padded "}, {"zip": "", "name": None}],
    ],
)
def test_the_usual_ones_need_no_flag(store, tmp_path, suffix, records):
    kinds = {float: "float", Point: "point", str: "text"}
    columns = [Column(name, "json" if name == "grade" else kinds[type(value)]) for name, value in records[0].items()]
    source = store.tenant("t").create_collection("source", columns)
    source.put_many({str(number): record for number, record in enumerate(records)})
    assert engine("export", store.path, "t", "source", file := tmp_path / f"out.{suffix}").err == ""
    assert keyrange.import_file(store.tenant("t"), "copy", file).columns == columns
    assert list(store.tenant("t").collection("copy").scan()) == list(source.scan())


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_none_does_not_come_back_as_the_default(store, tmp_path, suffix):
    source, _ = (
        store.tenant("t").create_collection(name, [Column("n", "int", default=5)]) for name in ("source", "same")
    )
    source.put_many({"a": {"n": None}, "b": {}})
    assert copied(store, tmp_path / f"out.{suffix}", "same") == {"a": {"n": None}, "b": {"n": 5}}


def test_a_shape_that_wkt_cannot_hold(store, tmp_path):
    line = {"type": "LineString", "coordinates": [[0, 0], [1, 1, 5, 6]]}
    store.tenant("t").create_collection("source", [Column("way", "shape")]).put("a", {"way": line})
    assert copied(store, tmp_path / "out.csv") == {"a": {"way": line}}
    assert "record 'a', column 'way'" in engine("export", store.path, "t", "source", tmp_path / "out.parquet").err
    assert "spreadsheets open CSV" in engine("export", store.path, "t", "source", tmp_path / "out.xlsx").err
    assert sorted(each.name for each in tmp_path.iterdir()) == ["out.csv", "store"]


def test_polygons_are_wound_in_geojson_and_nowhere_else(store, tmp_path):
    clockwise, hole = [[0, 0], [0, 9], [9, 9], [9, 0], [0, 0]], [[1, 1], [2, 1], [2, 2], [1, 1]]
    tiny = [[170, 80], [170, 80 + 1e-9], [170 + 1e-9, 80], [170, 80]]
    polygons = {"type": "MultiPolygon", "coordinates": [[clockwise, hole], [tiny]]}
    source = store.tenant("t").create_collection("source", [Column("area", "shape")])
    source.put("a", {"area": (stored := {"type": "GeometryCollection", "geometries": [polygons]})})
    for suffix in "geojson", "jsonl", "csv", "parquet":
        assert engine("export", store.path, "t", "source", tmp_path / f"out.{suffix}").status == 0
    (feature,) = json.loads((tmp_path / "out.geojson").read_text())["features"]
    assert feature["geometry"]["geometries"][0]["coordinates"] == [[clockwise[::-1], hole[::-1]], [tiny[::-1]]]

    assert source.get("a")["area"] == json.loads((tmp_path / "out.jsonl").read_text())["area"] == stored
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    table = pq.read_table(tmp_path / "out.parquet")
    for shape in shapely.from_wkt(row["area"]), shapely.from_wkb(table["area"][0].as_py()):
        assert shape.equals_exact(shapely.geometry.shape(stored), 0)
    assert json.loads(table.schema.metadata[b"geo"])["primary_column"] == "area"
