import io
import json
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

from keyrange import Column, InvalidInputError, Point

RING = [[0, 0], [2, 0], [2, 2], [0, 0]]
NOON = datetime(2024, 2, 1, 12, tzinfo=UTC)


def parquet(columns, geo=None, **options):
    table = pa.table(columns)
    if geo is not None:
        table = table.replace_schema_metadata({"geo": json.dumps({"primary_column": "geom", "columns": {"geom": geo}})})
    pq.write_table(table, out := io.BytesIO(), **options)
    return out.getvalue()


@pytest.mark.parametrize(
    ("array", "kind", "value"),
    [
        (pa.array(["NO"]), "text", "NO"),
        (pa.array([" 2024-02-01T12:00:00Z"]).dictionary_encode(), "text", " 2024-02-01T12:00:00Z"),
        (pa.array([None], pa.int8()), "int", None),
        (pa.array([2**64 - 1], pa.uint64()), "text", "18446744073709551615"),
        (pa.array([float("nan")]), "float", None),
        (pa.array([Decimal("12.50")]), "float", 12.5),
        (pa.array([Decimal(12)]), "int", 12),
        (pa.array([Decimal("12345678901234567.89")]), "text", "12345678901234567.89"),
        (pa.array([NOON], pa.timestamp("ns", "Asia/Tokyo")), "timestamp", NOON),
        (pa.array([date(2024, 2, 1)]), "timestamp", NOON.replace(hour=0)),
        (pa.array([time(9, 30)], pa.time64("ns")), "text", "09:30:00"),
        (pa.array([b"\xff"]), "bytes", b"\xff"),
        (pa.array([bytes(16)], pa.uuid()), "text", str(UUID(int=0))),
        (pa.array([["a", "b"]]), "tags", ["a", "b"]),
        (pa.array([["a", "a"]]), "json", ["a", "a"]),
        (pa.array([[0.5, 2]], pa.list_(pa.float32(), 2)), "vector", [0.5, 2]),
        (pa.array([[0.1, 2]], pa.list_(pa.float64(), 2)), "json", [0.1, 2]),
        (pa.array(['{"a": 1}'], pa.json_()), "json", {"a": 1}),
        (pa.array([[(1, "x")]], pa.map_(pa.int8(), pa.string())), "json", {"1": "x"}),
        (pa.array([{"at": NOON}], pa.struct([("at", pa.timestamp("ns", "UTC"))])), "json", {"at": NOON.isoformat()}),
    ],
    ids=lambda each: str(getattr(each, "type", "")),
)
def test_each_type_keeps_its_values(imported, array, kind, value):
    result = imported(parquet({"id": [7], "a": array}), "parquet")
    assert (result.types, result.records) == ({"a": kind}, {"7": {"a": value}})


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_texts_in_any_encoding(imported, encoding):
    texts = [f"shop {number}" for number in range(100)]
    assert (
        imported(parquet({"a": texts}, use_dictionary=False, column_encoding=encoding), "parquet").column("a") == texts
    )


def test_spark_s_times_of_any_century(imported):
    times = [NOON.replace(year=9999), NOON.replace(year=1500)]
    assert imported(parquet({"at": times}, flavor="spark"), "parquet").column("at") == times


def test_what_pandas_writes_in_its_own_way(imported):
    frame = pd.DataFrame({"id": [101, 102, 103], "month": pd.period_range("2020-01", periods=3, freq="M")})
    result = imported(frame.set_index("id").to_parquet(), "parquet")
    assert list(result.records) == ["101", "102", "103"] and "month has a type of its writer's own" in result.notes


def test_no_flipped_bit_ends_the_process(imported):
    content, refusals = parquet({"id": ["a", "b"]}, store_schema=False), 0
    for place in range(4, len(content)):
        try:
            imported(content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :], "parquet")
        except InvalidInputError:
            refusals += 1
    assert refusals > 50


def test_nanoseconds_are_noted(imported):
    result = imported(parquet({"at": pa.array([1001], pa.timestamp("ns", "UTC"))}), "parquet")
    assert result.column("at")[0].microsecond == 1 and "at has nanoseconds" in result.notes


def test_geoparquet(imported, refused, tenant):
    points = {"lat": [1.0, 1.0], "lon": [1.0, 1.0], "geom": [shapely.Point(13.4, 52.5).wkb, shapely.Point().wkb]}
    berlin = [Point(lat=52.5, lon=13.4), None]
    result = imported(
        parquet(points, {"encoding": "WKB", "crs": {"id": {"authority": "EPSG", "code": 4258}}}), "parquet"
    )
    assert (result.types, result.column("geom")) == ({"lat": "float", "lon": "float", "geom": "point"}, berlin)
    projected = parquet(points, {"encoding": "WKB", "crs": {"id": {"authority": "EPSG", "code": 3857}}})
    assert "EPSG:3857" in refused(projected, "parquet")

    existing = tenant.create_collection("c", [Column("at", "point")])
    assert imported(parquet({"geom": points["geom"]}, {"encoding": "WKB"}), "parquet", existing).column("at") == berlin
    assert imported(parquet({"geom": points["geom"]}), "parquet").column("location") == berlin
    assert "row 1: column 'geom'" in refused(parquet({"geom": [b"x"]}, {"encoding": "WKB"}), "parquet")

    assert (
        "no altitude" in imported(parquet({"geom": [shapely.Point(1, 2, 3).wkb]}, {"encoding": "WKB"}), "parquet").notes
    )

    nested = parquet({"geom": [[[{"x": x, "y": y} for x, y in RING]]]}, {"encoding": "polygon"})
    assert imported(nested, "parquet").column("geom") == [{"type": "Polygon", "coordinates": [RING]}]


def test_parquet_s_own_type_of_geometry(imported, tmp_path):
    duckdb.sql(
        f"COPY (SELECT 'POINT (1 2)'::GEOMETRY AS g) TO '{tmp_path / 'g'}' (FORMAT parquet, GEOPARQUET_VERSION NONE)"
    )
    assert imported((tmp_path / "g").read_bytes(), None).records == {"1": {"g": Point(lat=2, lon=1)}}


def test_a_damaged_file_is_refused(refused):
    content = parquet({"n": range(1000)}, write_page_checksum=True, compression=None, use_dictionary=False)
    for damaged in b"", b"a,b", content[:-9], content[:500] + b"\xff" + content[501:]:
        assert "no Parquet file, or a damaged one" in refused(damaged, "parquet")
    assert "two columns 'a'" in refused(parquet(pa.table([[1], [2]], ["a", "a"])), "parquet")


def test_a_file_that_expands_too_far_is_refused(refused):
    assert "expands to more than 1,024 MiB" in refused(parquet({"a": pa.nulls(40_000_000, pa.int8())}), "parquet")
    items = pa.ListArray.from_arrays([0, 9_000_000], pa.nulls(9_000_000, pa.float64()))
    assert "a list is limited" in refused(parquet({"a": items}), "parquet")
    repeated = pa.DictionaryArray.from_arrays([0] + [1] * 5000, ["x", "x" * (4 << 20)])
    for store_schema in False, True:
        content = parquet(
            {"a": repeated}, compression="zstd", store_schema=store_schema, dictionary_pagesize_limit=1 << 30
        )
        assert "expands to more than" in refused(content, "parquet")
