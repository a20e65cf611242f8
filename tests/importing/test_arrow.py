import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import keyrange
from keyrange import Column, InvalidInputError, Point
from keyrange.arrow import pairs
from keyrange.testing import strategies

RECORD = {
    "text": "é",
    "int": 2**40,
    "float": 1.5,
    "bool": False,
    "timestamp": datetime(2024, 2, 1, 3, 4, 5, 6, tzinfo=UTC),
    "bytes": b"\xff",
    "tags": ["a", "b"],
    "json": {"a": [1, None]},
    "point": Point(lat=52.5, lon=13.4),
    "shape": {"type": "LineString", "coordinates": [[0.1, 1.0], [2.0, 3.0]]},
    "vector": [0.5, 2.0],
}
COLUMNS = [Column(name, name, dims=2 if name == "vector" else None) for name in RECORD]
LIBRARIES = {
    "pyarrow": lambda reader: reader.read_all(),
    "pandas": lambda reader: reader.read_pandas().iloc[::-1].sample(frac=1, random_state=1),
    "polars": pl.DataFrame,
    "duckdb": lambda reader: duckdb.connect().from_arrow(reader),
}


@dataclass
class Invoice:
    total: Decimal
    due: date


@pytest.fixture
def shops(tenant):
    shops = tenant.create_collection("shops", COLUMNS)
    shops.put_many({"a": RECORD, "b": {}, "c": {"int": 7, "json": "S"}})
    return shops


@pytest.mark.parametrize("library", LIBRARIES)
def test_records_go_through_each_library_and_back(tenant, shops, library):
    copy = tenant.create_collection("copy", COLUMNS)
    copy.load(LIBRARIES[library](shops.to_arrow()))
    assert list(copy.scan()) == list(shops.scan())


def test_a_reader_is_of_one_moment_and_of_what_was_asked(shops):
    reader = shops.to_arrow({"int": {"gt": 100}}, ["point", "text"])
    shops.delete("a")
    assert reader.read_all().to_pylist() == [{"id": "a", "point": {"lat": 52.5, "lon": 13.4}, "text": "é"}]
    assert shops.to_arrow({"int": 0}).read_all().schema.names == ["id", *RECORD]
    with pytest.raises(InvalidInputError, match="'size'"):
        shops.to_arrow(columns=["size"])


def test_on_any_store_and_with_a_column_called_id(anywhere, acme):
    things = acme.create_collection("things", [Column("id", "int"), Column("code", "int")])
    things.load(pa.table({"code": [7], "id": [1]}), id="code")
    rows = things.to_arrow().read_all()
    assert rows.to_pylist() == [{"$id": "7", "id": 1, "code": 7}]
    copy, counts = acme.create_collection("copy", things.columns), acme.table("counts", keys="int", values="msgpack")
    anywhere.load([(copy, rows), (counts, pa.table({"key": [1], "value": [2]}))])
    assert (list(copy.scan()), counts.to_arrow().read_all().to_pylist()) == (
        list(things.scan()),
        [{"key": 1, "value": 2}],
    )


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"code": ["x"]}, "no column 'id' for the ids"),
        ({"id": ["x", None]}, "row 2, column 'id'"),
        ({"id": ["x"], "size": [1]}, "column 'size': the collection has no such column"),
        ({"id": ["x", "y"], "int": [1, 1.5]}, "record 'y', column 'int'"),
        ({"id": ["x"], "float": [2**53 + 1]}, "would lose digits"),
        ({"id": ["x"], "float": [Decimal("12345678901234567.89")]}, "would lose digits"),
        ({"id": ["x"], "timestamp": [datetime(2024, 1, 1)]}, "time zone"),
        ({"id": ["x"], "timestamp": pa.array([1], pa.timestamp("ns", "UTC"))}, "nanoseconds"),
        ({"id": ["x"], "point": [shapely.Point(1, 2, 3).wkb]}, "no altitude"),
        ({"id": ["x"], "json": ["S"]}, "expected JSON"),
        ({"id": ["x"], "shape": [b"x"]}, "row 1, column 'shape'"),
    ],
)
def test_what_does_not_fit_is_named_and_nothing_is_loaded(shops, data, cause):
    with pytest.raises(InvalidInputError, match=cause):
        shops.load(pa.table(data))
    assert len(shops) == 3


def test_what_data_frames_hold_in_their_own_way(shops):
    shops.load(pd.DataFrame({"id": [101, 102, 103], "int": [1, 2, 3]}).set_index("id"))
    assert shops.get("103")["int"] == 3
    for frame in (
        pd.DataFrame({"id": ["x"], "int": [pd.Period("2020-01")]}),
        pd.DataFrame({"id": ["x"], "int": [2**70]}),
        pl.DataFrame({"id": ["x"], "bytes": [UUID(int=1)]}),
    ):
        with pytest.raises(InvalidInputError):
            shops.load(frame)


def test_batches_are_bounded_by_size_as_well_as_by_rows(tenant):
    pages, blobs = tenant.create_collection("pages", [Column("text", "text")]), tenant.table("blobs", values="msgpack")
    pages.load((str(number), {"text": "x" * (4 << 20)}) for number in range(10))
    blobs.load((bytes([number]), {"text": "x" * (4 << 20)}) for number in range(10))
    assert [len(batch) for batch in pages.to_arrow()] == [len(batch) for batch in blobs.to_arrow()] == [4, 4, 2]


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("keys", "key"),
    [("bytes", b"\xff"), ("str", "é"), ("int", 2**70), ("uuid", UUID(int=5)), ("tuple", (1, b"a", 1.0))],
)
def test_a_table_goes_through_each_library_and_back(tenant, library, keys, key):
    source, copy = (tenant.table(name, keys=keys, values="msgpack") for name in ("source", "copy"))
    source[key] = {"user": "ada", "tags": ["a"], "at": RECORD["timestamp"]}
    assert source.to_arrow().schema.field("value").type.field("user").type == pa.string()
    copy.load(LIBRARIES[library](source.to_arrow()))
    assert repr(list(copy.items())) == repr(list(source.items()))


records = st.fixed_dictionaries({}, optional={"a": st.none() | st.integers(-9, 9), "b": st.lists(st.floats(-9, 9))})


@given(st.lists(strategies.values("msgpack")) | st.lists(records) | st.lists(st.lists(records)))
def test_any_values_come_back(values):
    rows = list(enumerate(values))
    reader = pairs.to_arrow(lambda: iter(rows), "int", "msgpack")
    assert list(pairs.from_arrow(reader, "int", "msgpack")) == rows


def test_a_value_that_the_schema_has_no_place_for_is_not_cut_down():
    scans = iter([[("k", {"a": 1, "b": 2})], [("k", {"a": 1})]])
    with pytest.raises(keyrange.ConflictError):
        pairs.to_arrow(lambda: iter(next(scans)), "str", "msgpack").read_all()


def test_a_typed_table_checks_what_it_loads(tenant):
    invoices, invoice = tenant.table("invoices", keys=int, values=Invoice), Invoice(Decimal("1.10"), date(2024, 2, 1))
    invoices.load(pa.table({"key": [1], "value": [vars(invoice)]}))
    assert invoices[1] == invoice
    assert invoices.to_arrow().read_all()["value"].to_pylist() == [{"total": "1.10", "due": "2024-02-01"}]
    for data in {"key": [2], "value": [{"total": "x"}]}, {"key": [2], "total": [1]}:
        with pytest.raises(InvalidInputError):
            invoices.load(pa.table(data))
    assert list(invoices) == [1]


def test_a_series_is_still_a_mapping(table):
    table.load(pd.Series({b"k": b"v"}))
    assert dict(table) == {b"k": b"v"}


@pytest.mark.parametrize(
    ("call", "extra"),
    [("tenant.table('t').to_arrow()", "arrow"), ("import_file(tenant, 'c', BytesIO(), format='xlsx')", "xlsx")],
)
def test_a_missing_extra_is_named(folder, call, extra):
    program = (
        "import sys; sys.modules.update(pyarrow=None, openpyxl=None, shapely=None); from io import BytesIO; "
        f"from keyrange import open, import_file; tenant = open({folder!r}).tenant('a'); "
        f"import_file(tenant, 'd', BytesIO(b'geo;n\\n48.5, 2.5;1'), format='csv'); {call}"
    )
    assert (
        f'pip install ".[{extra}]"'
        in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    )
