"""The models of requests. They check shape and size, and the store checks the rest.

Each stops at its first fault. Pydantic would otherwise describe them all, and a megabyte can hold 400,000.
Their examples run on the collection `cities` of the demo's tenant DE.
"""

from itertools import islice
from typing import Annotated, Any, Literal, TypeVar

from fastapi import Path
from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictFloat, StrictInt, model_validator

from keyrange import Box, Column, InvalidInputError, Point
from keyrange.jsonform import value_from_json
from keyrange.limits import MAX_BOX_LONGITUDE, MAX_COLUMNS, MAX_FACETS, MAX_ID, MAX_NAME, MAX_SYNONYM_TEXT, MAX_TEXT
from keyrange.service.bounds import MAX_PAGE, MAX_RECORDS_IN_BODY
from keyrange.service.replies import invalid

# No model has this many fields, so the first so many of a larger object include an unknown one.
MOST_FIELDS = 32

Item = TypeVar("Item")
Items = Annotated[list[Item], Field(fail_fast=True)]
CollectionName = Annotated[str, Path(examples=["cities"])]
Fields = dict[str, Any]
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME)]
Id = Annotated[str, Field(min_length=1, max_length=MAX_ID)]
Latitude = Annotated[float, Field(ge=-90, le=90)]
Longitude = Annotated[float, Field(ge=-180, le=180)]
Lng = Annotated[Longitude | None, Field(description="Another name for `lon`. Give one of the two.")]
BoxLongitude = Annotated[float, Field(ge=-MAX_BOX_LONGITUDE, le=MAX_BOX_LONGITUDE)]
Metres = Annotated[float, Field(ge=0, allow_inf_nan=False)]
PageSize = Annotated[int, Field(ge=0, le=MAX_PAGE)]
Text = Annotated[str, Field(max_length=MAX_TEXT)]
Format = Literal["json", "geojson"]

ATLANTIS = {"name": "Atlantis", "population": 1200, "location": {"lat": 54.2, "lon": 7.9}}
POPULOUS = {"population": {"gte": 1000}}


def _example(**fields: Any) -> ConfigDict:
    return ConfigDict(extra="forbid", json_schema_extra={"examples": [fields]})


def _point(given: "Position | Nearby", path: str) -> Point:
    if given.lon is not None and given.lng is not None:
        raise invalid(f"{path}lng", "give either lon or lng, not both")
    if (lon := given.lon if given.lng is None else given.lng) is None:
        raise invalid(f"{path}lon", "give either lon or lng")
    return Point(lat=given.lat, lon=lon)


class Input(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _with_few_fields(cls, given: Any) -> Any:
        if isinstance(given, dict) and len(given) > MOST_FIELDS:
            return {name: given[name] for name in (*islice(given, MOST_FIELDS), *cls.model_fields) if name in given}
        return given


class ColumnOptions(Input):
    model_config = _example(index=True)

    search: StrictBool = False
    index: StrictBool = False
    unique: StrictBool = False
    required: StrictBool = False
    default: Any = None
    max_length: StrictInt | None = None
    metric: Annotated[str | None, Field(json_schema_extra={"enum": [*Column.METRICS, None]})] = None
    weight: StrictInt | StrictFloat = 1
    language: Annotated[str | None, Field(json_schema_extra={"enum": [*Column.LANGUAGES, None]})] = None

    def given(self, column_type: str) -> Fields:
        options = {name: getattr(self, name) for name in self.model_fields_set}
        return options | ({"default": value_from_json(column_type, self.default)} if "default" in options else {})


class NewColumn(ColumnOptions):
    model_config = _example(name="rating", type="float", index=True)

    name: Name
    type: Annotated[str, Field(json_schema_extra={"enum": [*Column.TYPES]})]
    dims: StrictInt | None = None

    def column(self) -> Column:
        try:
            return Column(**self.given(self.type))
        except InvalidInputError as error:
            error.column = self.name
            raise


class NewCollection(Input):
    model_config = _example(
        name="places",
        columns=[
            {"name": "name", "type": "text", "search": True},
            {"name": "population", "type": "int", "index": True},
            {"name": "location", "type": "point"},
        ],
    )

    name: Name
    columns: Annotated[Items[NewColumn], Field(max_length=MAX_COLUMNS)]
    indexes: Annotated[Items[Items[Name]], Field(description="Indexes on several columns, each as their names.")] = []
    exist_ok: bool = False
    published: Annotated[StrictBool, Field(description="False builds no indexes, and refuses searches.")] = True


class Synonyms(Input):
    model_config = _example(synonyms=[["bakery", "bakehouse"], ["nyc", "new york"]])

    synonyms: Annotated[Items[Items[str]], Field(max_length=MAX_SYNONYM_TEXT // 2)]


class Entry(Input):
    model_config = _example(id="atlantis", record=ATLANTIS)

    id: Id
    record: Fields


class Batch(Input):
    model_config = _example(records=[{"id": "atlantis", "record": ATLANTIS}])

    records: Annotated[Items[Entry], Field(max_length=MAX_RECORDS_IN_BODY)]


class Ids(Input):
    model_config = _example(ids=["atlantis"])

    ids: Annotated[Items[Id], Field(max_length=MAX_RECORDS_IN_BODY)]


class Position(Input):
    model_config = _example(lat=52.5, lon=13.4)

    lat: Latitude
    lon: Longitude | None = None
    lng: Lng = None

    def point(self) -> Point:
        return _point(self, "near.")


class Bounds(Input):
    """`west` above `east` crosses the antimeridian. With `west` below `east`, they may lie beyond ±180."""

    model_config = _example(south=52, west=13, north=53, east=14)

    south: Latitude
    west: BoxLongitude
    north: Latitude
    east: BoxLongitude

    def box(self) -> Box:
        try:
            return Box(**self.model_dump())
        except InvalidInputError as error:
            raise invalid("box", error) from None


class Conditions(Input):
    model_config = _example(text="berlin", where=POPULOUS)

    text: Text | None = None
    match: Annotated[Literal["all", "any", "phrase"], Field(description='With `rank`, "any" is the default.')] = "all"
    prefix: Annotated[StrictBool, Field(description="The last word need only start a word.")] = False
    typos: StrictBool = False
    rank: Annotated[Literal["fusion"] | None, Field(description="Ranks by `text` and `vector` together.")] = None
    near: Position | None = None
    radius_m: Metres | None = None
    box: Bounds | None = None
    within: Annotated[Fields | str | None, Field(description="A GeoJSON geometry or a geohash.")] = None
    vector: Items[float] | None = None
    where: Fields | None = None
    geo_column: Name | None = None
    vector_column: Name | None = None
    exact: Annotated[StrictBool, Field(description="False uses the vector column's index, which is quicker.")] = True
    gazetteer: Annotated[
        Name | None, Field(description="A collection of place names. `text` is then split into where and what.")
    ] = None


class Search(Conditions):
    model_config = _example(text="berlin", near={"lat": 52.5, "lon": 13.4}, radius_m=5000, where=POPULOUS, limit=10)

    order_by: Items[str] | None = None
    facets: Annotated[Items[Name] | None, Field(max_length=MAX_FACETS, description="Columns to count by.")] = None
    total: StrictBool = False
    highlight: StrictBool = False
    analytics: Annotated[StrictBool, Field(description="False keeps the search out of the report.")] = True
    columns: Items[str] | None = None
    limit: PageSize = 10
    after: Annotated[str | None, Field(description="The `cursor` of the page before.")] = None
    format: Format = "json"


class Cells(Conditions):
    model_config = _example(precision=4)

    precision: Annotated[int, Field(ge=1, le=12)]


class Nearby(Input):
    model_config = ConfigDict(extra="forbid")

    lat: Annotated[Latitude, Field(examples=[52.5])]
    lon: Annotated[Longitude | None, Field(examples=[13.4])] = None
    lng: Lng = None
    radius_m: Metres | None = None
    text: Text | None = None
    prefix: bool = False
    typos: bool = False
    limit: PageSize = 10
    after: str | None = None
    format: Format = "json"

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: dict[str, str]) -> dict[str, str]:
        """A form sends the fields that were left empty, too."""
        return {name: value for name, value in given.items() if value}

    def point(self) -> Point:
        return _point(self, "")


class Listing(Input):
    limit: Annotated[int, Field(ge=1, le=MAX_PAGE)] = 100
    after: str | None = None


class Versioning(Input):
    source_version: Annotated[
        int | None, Field(ge=-(1 << 63), lt=1 << 63, description="Apply only if above the id's last.")
    ] = None


class Reporting(Input):
    top: Annotated[int, Field(ge=1, le=200)] = 20


class Upload(Input):
    model_config = _example(kind="upload", records=[{"id": "atlantis", "record": ATLANTIS}])

    kind: Literal["upload"]
    records: Items[Entry]


class DeleteWhere(Input):
    model_config = _example(kind="delete_where", where={"population": 0})

    kind: Literal["delete_where"]
    where: Fields


class UpdateWhere(Input):
    model_config = _example(kind="update_where", where={"population": None}, changes={"population": 0})

    kind: Literal["update_where"]
    where: Fields
    changes: Fields


class AddIndex(Input):
    model_config = _example(kind="add_index", column="name")

    kind: Literal["add_index"]
    column: Name
    index: Literal["index", "unique", "search"] = "index"


class DropColumns(Input):
    model_config = _example(kind="drop_columns", columns=["population"])

    kind: Literal["drop_columns"]
    columns: Items[Name]


NewJob = Upload | DeleteWhere | UpdateWhere | AddIndex | DropColumns
