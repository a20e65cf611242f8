"""Routes for collections, their columns, and how they are searched."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Annotated, Any

from fastapi import Path

from keyrange import Collection, Column, NotFoundError
from keyrange.jsonform import described
from keyrange.service.answers import CollectionDescription, CollectionNames
from keyrange.service.bodies import CollectionName, ColumnOptions, NewCollection, NewColumn, Synonyms
from keyrange.service.bounds import DEFAULTS_BYTES
from keyrange.service.endpoints import Call, Endpoints, Need, Tier
from keyrange.service.replies import too_large
from keyrange.service.sessions import weight_of

routes = Endpoints("collections", "/collections")

DEFAULTS = "what a collection's defaults take together"
FIRST_DEFAULTS = "the sum of the defaults that columns were added with, which stay until those columns are dropped,"

ColumnName = Annotated[str, Path(examples=["timezone"])]


def _column(collection: Collection, name: str) -> Column:
    found = next((column for column in collection.columns if column.name == name), None)
    if found is None:
        raise NotFoundError(f"collection {collection.name!r} has no column {name!r:.200}")
    return found


def _to_describe(call: Call, collection: str) -> Collection:
    source = call.source(collection)
    call.require_room(sum(source.defaults.values()))
    return source.handle


def _require_small_defaults(present: Mapping[str, int], columns: Iterable[Column], what: str = DEFAULTS) -> None:
    """Every worker that opens a collection keeps its defaults in memory. `present` has the weights of those so far."""
    wanted = {**present, **{column.name: weight_of(column.default) for column in columns}}
    if sum(wanted.values()) > max(DEFAULTS_BYTES, sum(present.values())):
        raise too_large(what, DEFAULTS_BYTES)


@routes.add("GET", Need.SEARCH, CollectionNames)
def list_collections(call: Call) -> dict[str, Any]:
    return {"collections": call.tenant.collections()}


@routes.add("POST", Need.WRITE, CollectionDescription, 201)
def create_collection(call: Call, body: NewCollection) -> dict[str, Any]:
    columns = [each.column() for each in body.columns]
    _require_small_defaults({}, columns)
    return described(
        call.tenant.create_collection(body.name, columns, body.exist_ok, indexes=body.indexes, published=body.published)
    )


@routes.add("GET /{collection}", Need.SEARCH, CollectionDescription)
def describe_collection(call: Call, collection: CollectionName) -> dict[str, Any]:
    return described(_to_describe(call, collection))


@routes.add("DELETE /{collection}", Need.WRITE)
def drop_collection(call: Call, collection: Annotated[str, Path(examples=["scratch"])]) -> None:
    call.tenant.drop_collection(collection)


@routes.add("POST /{collection}/unpublish", Need.WRITE, CollectionDescription, tier=Tier.HEAVY)
def unpublish(call: Call, collection: CollectionName) -> dict[str, Any]:
    """Drops all indexes but the unique ones. Searches are then refused."""
    (target := call.source(collection).handle).unpublish()
    return described(target)


@routes.add("POST /{collection}/publish", Need.WRITE, CollectionDescription, tier=Tier.HEAVY)
def publish(call: Call, collection: CollectionName) -> dict[str, Any]:
    """Answers once the indexes are built."""
    (target := call.source(collection).handle).publish()
    return described(target)


@routes.add("POST /{collection}/reindex", Need.WRITE, CollectionDescription, tier=Tier.HEAVY)
def reindex(call: Call, collection: CollectionName) -> dict[str, Any]:
    """Builds every index anew, the text index with the newest analyzer."""
    (target := call.source(collection).handle).reindex()
    return described(target)


@routes.add("PUT /{collection}/synonyms", Need.WRITE, CollectionDescription)
def set_synonyms(call: Call, collection: CollectionName, body: Synonyms) -> dict[str, Any]:
    (target := _to_describe(call, collection)).set_synonyms(body.synonyms)
    return described(target)


@routes.add("POST /{collection}/columns", Need.WRITE, CollectionDescription, 201, Tier.HEAVY)
def add_column(call: Call, collection: CollectionName, body: NewColumn) -> dict[str, Any]:
    """Answers once any index is built. A job does that in the background."""
    target, column = call.source(collection), body.column()
    _require_small_defaults(target.defaults, [column])
    first_defaults = {name: weight_of(each) for name, each in target.handle.first_defaults.items()}
    _require_small_defaults(first_defaults, [column], FIRST_DEFAULTS)
    target.handle.add_column(column)
    return described(target.handle)


@routes.add("PATCH /{collection}/columns/{column:path}", Need.WRITE, CollectionDescription, tier=Tier.HEAVY)
def alter_column(call: Call, collection: CollectionName, column: ColumnName, body: ColumnOptions) -> dict[str, Any]:
    target = call.source(collection)
    present = _column(target.handle, column)
    options = body.given(present.type)
    if "default" in options:
        _require_small_defaults(target.defaults, [replace(present, **options)])
    target.handle.alter_column(column, **options)
    return described(target.handle)


@routes.add("DELETE /{collection}/columns/{column:path}", Need.WRITE, tier=Tier.HEAVY)
def drop_column(call: Call, collection: CollectionName, column: ColumnName) -> None:
    target = call.source(collection).handle
    target.drop_columns(_column(target, column).name)
