"""Routes for collections and their columns."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Path, Response

from keyrange import Collection, Column, NotFoundError
from keyrange.service.bodies import ColumnOptions, NewCollection, NewColumn
from keyrange.service.replies import reply
from keyrange.service.sessions import Caller, CollectionName

router = APIRouter(tags=["collections"])
ColumnName = Annotated[str, Path(examples=["population"])]


def _described(collection: Collection) -> dict[str, Any]:
    return {
        "name": collection.name,
        "records": len(collection),
        "columns": list(map(asdict, collection.columns)),
        "indexes": collection.indexes,
    }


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
    return reply(
        _described(caller.tenant.create_collection(body.name, columns, body.exist_ok, indexes=body.indexes)), 201
    )


@router.get("/collections/{collection}")
def describe_collection(caller: Caller, collection: CollectionName) -> Response:
    return reply(_described(caller.collection(collection)))


@router.delete("/collections/{collection}", status_code=204)
def drop_collection(caller: Caller, collection: CollectionName) -> None:
    caller.tenant.drop_collection(collection)


@router.post("/collections/{collection}/columns", status_code=201)
def add_column(caller: Caller, collection: CollectionName, body: NewColumn) -> Response:
    """Answers once any index is built. A job does that in the background."""
    target = caller.collection(collection)
    target.add_column(body.column())
    return reply(_described(target), 201)


@router.patch("/collections/{collection}/columns/{column:path}")
def alter_column(caller: Caller, collection: CollectionName, column: ColumnName, body: ColumnOptions) -> Response:
    target = caller.collection(collection)
    target.alter_column(column, **body.given(_column(target, column).type))
    return reply(_described(target))


@router.delete("/collections/{collection}/columns/{column:path}", status_code=204)
def drop_column(caller: Caller, collection: CollectionName, column: ColumnName) -> None:
    target = caller.collection(collection)
    target.drop_columns(_column(target, column).name)
