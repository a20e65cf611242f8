"""Routes for records."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Body, Path, Query

from keyrange import InvalidInputError, NotFoundError
from keyrange.jsonform import from_json
from keyrange.service.answers import BatchOutcome, DeletionOutcome, RecordList, VersionedRecord, WriteOutcome
from keyrange.service.bodies import ATLANTIS, Batch, CollectionName, Entry, Fields, Ids, Listing, Versioning
from keyrange.service.bounds import FILLED_BYTES, PAGE_BYTES
from keyrange.service.endpoints import Call, Endpoints, Need
from keyrange.service.replies import too_large
from keyrange.service.sessions import Source, weight_of

routes = Endpoints("records", "/collections/{collection}")

KnownId = Annotated[str, Path(examples=["2950159"])]
NewId = Annotated[str, Path(examples=["atlantis"])]
# Starts a cursor that holds the last id. No search's cursor has this character.
AFTER_ID = "~"
# What a column of a record weighs even without a value. It may still have an entry in an index.
VALUE_BYTES = 16


def _require_room_for_defaults(call: Call, target: Source, records: Sequence[Fields]) -> None:
    size = len(records) * sum(target.defaults.values())
    size -= sum(target.defaults.get(name, 0) for record in records for name in record)
    if size > FILLED_BYTES and len(records) > 1:
        raise too_large("what the columns' defaults add to one batch", FILLED_BYTES)
    call.require_room(size + len(records) * len(target.names) * VALUE_BYTES)


def pairs_of(call: Call, target: Source, entries: Sequence[Entry]) -> Iterator[tuple[str, Fields]]:
    _require_room_for_defaults(call, target, [entry.record for entry in entries])
    return ((entry.id, from_json(target.types, entry.record)) for entry in entries)


def _holding(call: Call, collection: str, ids: Sequence[str]) -> Source:
    """The collection, for a call that reads these records or replaces them, and so takes as long as they are large."""
    source = call.source(collection)
    # A bad id is left for the call itself to refuse, which can say more about it.
    with suppress(InvalidInputError):
        call.require_room(source.handle.size_of(ids))
    return source


def _scanned(call: Call, source: Source, query: Listing) -> dict[str, Any]:
    """For a collection that is not published, and so gives no search's cursors."""
    try:
        last = query.after and bytes.fromhex(query.after.removeprefix(AFTER_ID)).decode()
    except ValueError:
        raise InvalidInputError("after is not a cursor of this listing") from None
    if call.is_remote:
        # A cluster's scan decodes each record before it can be weighed.
        call.require_heavy_tier()
    records: list[dict[str, Any]] = []
    size = 0
    for id, record in source.handle.scan(after=last):
        # On a cluster the record has come already, and weighing it there would take a round trip.
        size += weight_of(record) if call.is_remote else source.handle.size_of([id])
        if len(records) == query.limit or (records and size > PAGE_BYTES):
            return {"records": records, "cursor": AFTER_ID + records[-1]["id"].encode().hex()}
        call.require_room(size)
        records.append({"id": id, "record": record})
    return {"records": records, "cursor": None}


@routes.add("GET /records", Need.READ, RecordList)
def list_records(call: Call, collection: CollectionName, query: Annotated[Listing, Query()]) -> dict[str, Any]:
    """In the order of ids. Large records make a page shorter than `limit`."""
    source = call.source(collection)
    if (query.after or "").startswith(AFTER_ID) or (query.after is None and not source.handle.published):
        return _scanned(call, source, query)
    page = source.handle.search(
        columns=source.names, limit=query.limit, after=query.after, analytics=False, **call.page_bounds()
    )
    return {"records": [{"id": hit.id, "record": hit.record} for hit in page], "cursor": page.cursor}


@routes.add("POST /records", Need.WRITE, BatchOutcome)
def put_records(call: Call, collection: CollectionName, body: Batch) -> dict[str, Any]:
    """One atomic batch."""
    target = _holding(call, collection, [entry.id for entry in body.records])
    target.handle.put_many(pairs_of(call, target, body.records))
    return {"records": len(body.records)}


@routes.add("POST /deletions", Need.WRITE, DeletionOutcome)
def delete_records(call: Call, collection: CollectionName, body: Ids) -> dict[str, Any]:
    """One atomic batch."""
    return {"deleted": _holding(call, collection, body.ids).handle.delete_many(body.ids)}


@routes.add("GET /records/{id:path}", Need.READ, VersionedRecord)
def get_record(call: Call, collection: CollectionName, id: KnownId) -> dict[str, Any]:
    source = _holding(call, collection, [id]).handle
    record = source.get(id)
    if record is None:
        raise NotFoundError(f"collection {collection!r} has no record {id!r}")
    return {"id": id, "record": record, "source_version": source.source_version(id)}


@routes.add("PUT /records/{id:path}", Need.WRITE, WriteOutcome)
def put_record(
    call: Call,
    collection: CollectionName,
    id: NewId,
    query: Annotated[Versioning, Query()],
    body: Annotated[Fields, Body(examples=[ATLANTIS])],
) -> dict[str, Any]:
    target = _holding(call, collection, [id])
    _require_room_for_defaults(call, target, [body])
    return {"applied": target.handle.put(id, from_json(target.types, body), query.source_version)}


@routes.add("PATCH /records/{id:path}", Need.WRITE)
def update_record(
    call: Call,
    collection: CollectionName,
    id: KnownId,
    body: Annotated[Fields, Body(examples=[{"population": 3_700_000}])],
) -> None:
    """Sets the columns that are named."""
    target = _holding(call, collection, [id])
    target.handle.update(id, from_json(target.types, body))


@routes.add("DELETE /records/{id:path}", Need.WRITE, WriteOutcome)
def delete_record(
    call: Call, collection: CollectionName, id: NewId, query: Annotated[Versioning, Query()]
) -> dict[str, Any]:
    return {"applied": _holding(call, collection, [id]).handle.delete(id, query.source_version)}
