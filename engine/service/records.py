"""Routes for records."""

from itertools import islice
from typing import Annotated, Any

from fastapi import APIRouter, Body, Path, Query, Response

from keyrange import Collection, InvalidInputError, NotFoundError
from keyrange.jsonform import from_json, spelled_types
from keyrange.service.bodies import BERLIN, MAX_PAGE, Batch, Fields, Ids
from keyrange.service.replies import reply
from keyrange.service.searches import SECONDS
from keyrange.service.sessions import Caller, CollectionName

router = APIRouter(prefix="/collections/{collection}", tags=["records"])
RecordId = Annotated[str, Path(examples=["2950159"])]
RecordBody = Annotated[Fields, Body(examples=[BERLIN])]
SourceVersion = Annotated[
    int | None, Query(ge=-(1 << 63), lt=1 << 63, description="Apply only if above the id's last.")
]
# Starts a cursor that holds the last id. No search's cursor has this character.
AFTER_ID = "~"


def typed(collection: Collection, fields: Fields | None) -> Any:
    return from_json(spelled_types(collection.columns), fields)


def _scanned(source: Collection, limit: int, after: str | None) -> Response:
    """For a collection that is not published, and so gives no search's cursors."""
    try:
        last = after and bytes.fromhex(after.removeprefix(AFTER_ID)).decode()
    except ValueError:
        raise InvalidInputError("after is not a cursor of this listing") from None
    rows = list(islice(source.scan(after=last), limit + 1))
    cursor = AFTER_ID + rows[limit - 1][0].encode().hex() if len(rows) > limit else None
    return reply({"records": [{"id": id, "record": record} for id, record in rows[:limit]], "cursor": cursor})


@router.get("/records")
def list_records(
    caller: Caller,
    collection: CollectionName,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 100,
    after: str | None = None,
) -> Response:
    """In the order of ids."""
    source = caller.collection(collection)
    if (after or "").startswith(AFTER_ID) or (after is None and not source.published):
        return _scanned(source, limit, after)
    page = source.search(columns=[column.name for column in source.columns], limit=limit, after=after, timeout=SECONDS)
    return reply({"records": [{"id": hit.id, "record": hit.record} for hit in page], "cursor": page.cursor})


@router.post("/records")
def put_records(caller: Caller, collection: CollectionName, body: Batch) -> Response:
    """One atomic batch."""
    target = caller.collection(collection)
    types = spelled_types(target.columns)
    target.put_many((entry.id, from_json(types, entry.record)) for entry in body.records)
    return reply({"records": len(body.records)})


@router.post("/deletions")
def delete_records(caller: Caller, collection: CollectionName, body: Ids) -> Response:
    """One atomic batch."""
    return reply({"deleted": caller.collection(collection).delete_many(body.ids)})


@router.get("/records/{id:path}")
def get_record(caller: Caller, collection: CollectionName, id: RecordId) -> Response:
    source = caller.collection(collection)
    record = source.get(id)
    if record is None:
        raise NotFoundError(f"collection {collection!r} has no record {id!r}")
    return reply({"id": id, "record": record, "source_version": source.source_version(id)})


@router.put("/records/{id:path}")
def put_record(
    caller: Caller, collection: CollectionName, id: RecordId, record: RecordBody, source_version: SourceVersion = None
) -> Response:
    target = caller.collection(collection)
    return reply({"applied": target.put(id, typed(target, record), source_version)})


@router.patch("/records/{id:path}", status_code=204)
def update_record(caller: Caller, collection: CollectionName, id: RecordId, changes: RecordBody) -> None:
    """Sets the columns that are named."""
    target = caller.collection(collection)
    target.update(id, typed(target, changes))


@router.delete("/records/{id:path}")
def delete_record(
    caller: Caller, collection: CollectionName, id: RecordId, source_version: SourceVersion = None
) -> Response:
    return reply({"applied": caller.collection(collection).delete(id, source_version)})
