"""Results in users' own FastAPI routes and pydantic models."""

import subprocess
import sys
from datetime import UTC, datetime
from typing import Any

import numpy
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from pydantic import BaseModel, TypeAdapter

from keyrange import Box, Column, Hit, Page, Point

HERE, HERE_JSON = Point(lat=1, lon=2), {"lat": 1.0, "lon": 2.0}
EDGES = {"south": 0.0, "west": 1.0, "north": 2.0, "east": 3.0}
LINE = {"type": "LineString", "coordinates": [[0.0, 0.0], [1.0, 1.0]]}
WHEN = datetime(2030, 1, 31, 12, tzinfo=UTC)


class Trip(BaseModel):
    start: Point
    end: Point | None = None
    area: Box | None = None
    found: Page | None = None


@pytest.fixture
def shops(store):
    types = {"at": "point", "street": "shape", "opened": "timestamp", "logo": "bytes"}
    columns = [*(Column(*each) for each in types.items()), Column("meaning", "vector", dims=2)]
    shops = store.tenant("acme").create_collection("shops", columns)
    record = {"at": HERE, "street": LINE, "opened": WHEN, "logo": b"\xff\xfe", "meaning": numpy.array([1, 0.5])}
    shops.put_many({"1": record, "2": record | {"logo": None}})
    return shops


def returned(value, annotation=None):
    app = FastAPI()
    app.get("/", response_model=annotation)(lambda: value)
    client = TestClient(app)
    assert client.get("/openapi.json").status_code == 200
    return client.get("/").json()


def check_record(record, logo):
    assert datetime.fromisoformat(record.pop("opened")) == WHEN
    assert record == {"at": HERE_JSON, "street": LINE, "logo": logo, "meaning": [1.0, 0.5]}


@pytest.mark.parametrize("annotation", [None, list[Hit], list[Any], Any])
def test_a_page_is_a_list_of_hits_with_named_fields(shops, annotation):
    page = shops.search(near=HERE, geo_column="at", columns=[column.name for column in shops.columns], limit=1)
    (hit,) = returned(page, annotation)
    check_record(hit.pop("record"), "//4=")
    assert hit == {"id": "1", "distance_m": 0.0, "score": None}
    assert page[0].record["logo"] == b"\xff\xfe"


@pytest.mark.parametrize("annotation", [None, dict, dict[str, Any], dict[str, Any] | None])
def test_a_record(shops, annotation):
    check_record(returned(shops.get("2"), annotation), None)


def test_points_boxes_and_hits_by_themselves():
    hit = {"id": "1", "record": {"logo": "/w=="}, "distance_m": None, "score": None}
    for value, expected in (HERE, HERE_JSON), (Box(**EDGES), EDGES), (Hit("1", {"logo": b"\xff"}), hit):
        assert returned(value) == returned(value, type(value)) == expected


def test_an_annotated_page_brings_its_cursor(shops):
    first = returned(shops.search(limit=1), Page)
    second = returned(shops.search(limit=1, after=first["cursor"]), Page)
    assert [hit["id"] for hit in first["hits"] + second["hits"]] == ["1", "2"] and second["cursor"] is None
    parsed = TypeAdapter(Page).validate_python(first)
    assert (type(parsed), parsed[0].id, parsed.cursor) == (Page, "1", first["cursor"])
    assert returned(Page(), Page) == {"hits": [], "cursor": None}


def test_a_model_takes_gives_and_describes_them(shops):
    app = FastAPI()

    @app.post("/")
    def plan(trip: Trip) -> Trip:
        return Trip(start=trip.start, end=trip.start, area=Box(**EDGES), found=shops.search(limit=0))

    client = TestClient(app)
    expected = {"start": HERE_JSON, "end": HERE_JSON, "area": EDGES, "found": {"hits": [], "cursor": None}}
    assert client.post("/", json={"start": HERE_JSON}).json() == expected
    for wrong in {"lat": 91, "lon": 0}, {"lat": 1}, [1, 2]:
        assert client.post("/", json={"start": wrong}).status_code == 422
    schemas = app.openapi()["components"]["schemas"]
    assert {name.partition("-")[0]: each["required"] for name, each in schemas.items() if "Error" not in name} == {
        "Trip": ["start"],
        "Point": ["lat", "lon"],
        "Box": list(EDGES),
        "Hit": ["id", "record", "distance_m", "score"],
        "Page": ["hits", "cursor"],
    }


@pytest.mark.filterwarnings("error")
def test_a_dump_to_python_keeps_the_objects(shops):
    page = shops.search()
    assert Trip(start=HERE, found=page).model_dump() == {"start": HERE, "end": None, "area": None, "found": page}
    assert TypeAdapter(Any).dump_python({"at": HERE, "hit": page[0]}) == {"at": HERE, "hit": page[0]}


def test_named_tuples_have_names_as_dicts(store):
    usage = store.tenant("acme").usage()
    assert (returned(usage), returned(usage._asdict())) == ([0, 0], {"records": 0, "bytes": 0})


def test_nothing_imports_pydantic_unasked():
    program = """
import inspect, sys
from keyrange import Hit, Page, Point
for value in Point(lat=1, lon=2), Hit("1", {}), Page():
    inspect.getmembers(value), inspect.getmembers(type(value))
print([name for name in sys.modules if name.startswith(("pydantic", "fastapi"))])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_a_route_can_leave_fields_out(shops):
    app, hidden = FastAPI(), {"record": {"logo", "street", "opened", "meaning"}, "score": True, "distance_m": True}
    app.get("/hit", response_model=Hit, response_model_include={"id"})(lambda: shops.search()[0])
    app.get("/page", response_model=Page, response_model_exclude={"hits": {"__all__": hidden}})(lambda: shops.search())
    client = TestClient(app)
    assert client.get("/hit").json() == {"id": "1"}
    assert client.get("/page").json()["hits"] == [{"id": id, "record": {"at": HERE_JSON}} for id in "12"]


def test_a_page_brings_its_total_facets_and_highlights(store):
    cafes = store.tenant("acme").create_collection(
        "cafes", [Column("name", "text", search=True), Column("logo", "bytes")]
    )
    cafes.put("1", {"name": "Cafe", "logo": b"\xff"})
    app = FastAPI()

    @app.get("/")
    def find() -> Page:
        return cafes.search("cafe", total=True, facets=["logo"], highlight=True)

    answer = TestClient(app).get("/").json()
    assert (answer["total"], answer["facets"]) == (1, {"logo": {"/w==": 1}})
    assert answer["hits"][0]["highlights"] == {"name": [[0, 4]]}
    assert TypeAdapter(Page).validate_python(answer).total == 1
