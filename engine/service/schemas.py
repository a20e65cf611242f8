"""Routes for collections, their columns, and how they are searched."""

from typing import Annotated

from fastapi import APIRouter, Path, Response

from keyrange import Collection, Column, NotFoundError
from keyrange.jsonform import described
from keyrange.service.bodies import ColumnOptions, NewCollection, NewColumn, Synonyms
from keyrange.service.replies import reply
from keyrange.service.sessions import Caller, CollectionName

router = APIRouter(tags=["collections"])
ColumnName = Annotated[str, Path(examples=["population"])]


def _column(collection: Collection, name: str) -> Column:
    found = next((column for column in collection.columns if column.name == name), None)
    if found is None:
        raise NotFoundError(f"collection {collection.name!r} has no column {name!r:.200}")
    return found


@router.get("/collections")
def list_collections(caller: Caller) -> Response:
    return reply({"collections": caller.tenant.collections()})


@router.post("/collections", status_code=201)
def create_collection(caller: Caller, body: NewCollection) -> Response:
    columns = [each.column() for each in body.columns]
    created = caller.tenant.create_collection(
        body.name, columns, body.exist_ok, indexes=body.indexes, published=body.published
    )
    return reply(described(created), 201)


@router.get("/collections/{collection}")
def describe_collection(caller: Caller, collection: CollectionName) -> Response:
    return reply(described(caller.collection(collection)))


@router.delete("/collections/{collection}", status_code=204)
def drop_collection(caller: Caller, collection: CollectionName) -> None:
    caller.tenant.drop_collection(collection)


@router.post("/collections/{collection}/publish")
def publish(caller: Caller, collection: CollectionName) -> Response:
    """Answers once the indexes are built."""
    (target := caller.collection(collection)).publish()
    return reply(described(target))


@router.post("/collections/{collection}/unpublish")
def unpublish(caller: Caller, collection: CollectionName) -> Response:
    """Drops all indexes but the unique ones. Searches are then refused."""
    (target := caller.collection(collection)).unpublish()
    return reply(described(target))


@router.post("/collections/{collection}/reindex")
def reindex(caller: Caller, collection: CollectionName) -> Response:
    """Builds every index anew, the text index with the newest analyzer."""
    (target := caller.collection(collection)).reindex()
    return reply(described(target))


@router.put("/collections/{collection}/synonyms")
def set_synonyms(caller: Caller, collection: CollectionName, body: Synonyms) -> Response:
    (target := caller.collection(collection)).set_synonyms(body.synonyms)
    return reply(described(target))


@router.post("/collections/{collection}/columns", status_code=201)
def add_column(caller: Caller, collection: CollectionName, body: NewColumn) -> Response:
    """Answers once any index is built. A job does that in the background."""
    target = caller.collection(collection)
    target.add_column(body.column())
    return reply(described(target), 201)


@router.patch("/collections/{collection}/columns/{column:path}")
def alter_column(caller: Caller, collection: CollectionName, column: ColumnName, body: ColumnOptions) -> Response:
    target = caller.collection(collection)
    target.alter_column(column, **body.given(_column(target, column).type))
    return reply(described(target))


@router.delete("/collections/{collection}/columns/{column:path}", status_code=204)
def drop_column(caller: Caller, collection: CollectionName, column: ColumnName) -> None:
    target = caller.collection(collection)
    target.drop_columns(_column(target, column).name)
