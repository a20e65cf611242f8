"""Making a collection usable again once a repair has left its tables at odds with each other."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

from keyrange.encoding.codec import unpack_value
from keyrange.errors import CorruptionError, Error, InvalidInputError, NotFoundError, UniqueError
from keyrange.indexing import changes, scrub
from keyrange.indexing.building import Builder
from keyrange.indexing.writing import Writing
from keyrange.layers.loggedtable import MemtableLayer
from keyrange.layers.scan import scan_rows
from keyrange.meta.names import DEFINITION
from keyrange.records.columns import Column
from keyrange.records.definition import RECORDS, STATE, VERSIONS, Definition
from keyrange.records.members import index_number, member_id, member_key
from keyrange.records.reading import Reading
from keyrange.records.schema import Schema
from keyrange.tables.live import LiveScope
from keyrange.tables.transaction import TransactionScope

# Is told each loss, in words, before the change that makes it.
Report = Callable[[str], None]
VERSIONS_AT_ONCE = 10_000


def readable(scope: LiveScope, start: bytes) -> Reading | None:
    """None if the collection is not there, or its columns are lost."""
    with suppress(CorruptionError, NotFoundError):
        return Reading(scope.snapshot(), start)
    return None


def mend(scope: LiveScope, start: bytes, keys: list[bytes], report: Report) -> None:
    """`keys` are those of the collection's tables."""
    if (reading := readable(scope, start)) is None:
        report("its columns are lost, and so its records; it has been dropped")
        scope.atomic(lambda inside: changes.drop(inside, start))
        return
    if wrong := scrub.wrong_members(reading, keys):
        if wrong.get(member_key(start, RECORDS)) is not None:
            report("its records are lost")
        # A member's id follows from its number, so a new index under a used number would get the old one's entries.
        definition, used = reading.schema.definition, [index_number(start, key) for key in wrong]
        _store_definition(scope, start, definition._replace(next_index=max(definition.next_index - 1, *used) + 1))
        scope.atomic(partial(_replace_members, reading, wrong))
        reading = Reading(scope.snapshot(), start)
    if (missing := widest(reading.records) - len(reading.schema.definition.fills)) > 0:
        report(f"the addition of {missing} of its columns is lost, and so their values")
        definition = reading.schema.definition
        _store_definition(scope, start, definition._replace(fills=definition.fills + [None] * missing))
    if next(scrub.mismatches(scope.snapshot(), start), None) is not None:
        abandon_change(scope, start, report)
        change_as_far_as_possible(scope, start, reading.schema.by_name(), report, rebuild=True)


def widest(records: MemtableLayer, start: bytes = b"") -> int:
    """The most column numbers that any stored record has."""
    return max((len(unpack_value(stored)) for _, stored in scan_rows(records, start)), default=0)


def _replace_members(reading: Reading, wrong: dict[bytes, int | None], scope: TransactionScope) -> None:
    scope.drop(sorted(key for key in wrong if scope.identity(key) is not None))
    for key, table_id in wrong.items():
        if table_id is not None:
            scope.create(key, reading.identity._replace(id=table_id))


def _store_definition(scope: LiveScope, start: bytes, definition: Definition) -> None:
    def store(inside: TransactionScope) -> None:
        key, records = member_key(start, STATE), inside.identity(member_key(start, RECORDS))
        if (state := inside.identity(key)) is None:
            assert records is not None
            inside.create(key, state := records._replace(id=member_id(records.id, RECORDS)))
        inside.write([(key, state.id, [(DEFINITION, definition.encode())])])

    scope.atomic(store)


def abandon_change(scope: LiveScope, start: bytes, report: Report) -> None:
    """Gives up a pending change of columns. A job that was making it begins again."""
    definition = Reading(scope.snapshot(), start).schema.definition
    if definition.pending is not None:
        if not definition.by_job:
            report("a change of its columns that had not been finished is undone")
        scope.atomic(lambda inside: changes.abandon(Writing(inside, start), definition.change or ""))


def change_as_far_as_possible(
    scope: LiveScope, start: bytes, columns: dict[str, Column], report: Report, *, rebuild: bool = False
) -> None:
    """Gives the collection these columns, less the limits that its records break."""
    builder = Builder(scope, start, Reading(scope.snapshot(), start).identity)
    while True:
        try:
            builder.change(partial(lambda wanted, _: wanted, columns), rebuild=rebuild, is_cautious=True)
            return
        except (InvalidInputError, UniqueError) as error:
            column = columns.get(error.column or "")
            if column is None or (looser := _without_limit(column, error)) == column:
                raise
            limit = "unique" if isinstance(error, UniqueError) else "required or limited in length"
            report(f"outdated records are back, so column {column.name!r} is no longer {limit}: {error}")
            columns = columns | {column.name: looser}


def _without_limit(column: Column, error: Error) -> Column:
    if isinstance(error, UniqueError):
        return replace(column, unique=False, index=True)
    return replace(column, required=False, max_length=None)


def adopt_definition(scope: LiveScope, start: bytes, definition: Definition) -> None:
    """Gives a collection whose own columns are lost or outdated those of another."""
    _store_definition(scope, start, definition.without_pending()._replace(purged=0))


def fits_all(scope: LiveScope, start: bytes, schema: Schema) -> bool:
    """Whether the collection has a table of records, all of which could have been stored under `schema`."""
    now, key = scope.snapshot(), member_key(start, RECORDS)
    identity = now.identity(key)
    return identity is not None and all(_fits(schema, row) for _, row in scan_rows(now.layer(key, identity.id)))


def _fits(schema: Schema, stored: bytes) -> bool:
    """Whether each value is just what the column with its number would store."""
    values = unpack_value(stored)
    try:
        again = unpack_value(schema.encode(schema.whole(stored)))
    except (Error, ValueError, TypeError, OverflowError):
        return False
    unknown = schema.dropped if schema.awaits_purge else ()
    same = (type(value) is type(again[n]) and value == again[n] for n, value in enumerate(values) if n not in unknown)
    return len(values) <= len(again) and all(same)


def forget_versions(scope: LiveScope, start: bytes, low: bytes, high: bytes | None, report: Report) -> None:
    """Deletes the source versions of absent ids in an interval that has lost records.

    They would make the collection ignore those records when their source sends them again.
    """
    if (reading := readable(scope, start)) is None:
        return
    absent = (id for id, _ in reading.scan(VERSIONS, low, high) if reading.records.get(id) is None)
    while rows := [(id, None) for id in islice(absent, VERSIONS_AT_ONCE)]:
        report("the source versions of absent ids among the lost ones are deleted, so that those can be put again")
        scope.atomic(partial(lambda rows, inside: inside.write([(*reading.address(VERSIONS), rows)]), rows))
