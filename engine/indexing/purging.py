"""Taking the values of dropped columns out of the records that still have them.

A drop is in force as soon as the definition lacks the column, and no later write stores its values. The older records
are then rewritten, a step at a time. The definition says how many dropped columns that has been finished for, so work
that was cut off is noticed, and simply begun again.
"""

from functools import partial

from keyrange.encoding.codec import unpack_value
from keyrange.host.threads import give_way
from keyrange.indexing.changes import BUILD_BYTES
from keyrange.indexing.chunking import Chunker
from keyrange.indexing.stepsize import StepSize
from keyrange.indexing.writing import Writing
from keyrange.layers.scan import scan_rows
from keyrange.meta.names import DEFINITION
from keyrange.meta.rows import Identity
from keyrange.records.definition import RECORDS, STATE, Definition, stored_default
from keyrange.records.members import PAST_IDS, PROGRESS
from keyrange.records.reading import Reading
from keyrange.tables.live import LiveScope
from keyrange.tables.transaction import TransactionScope

# The most records that one step looks at.
BATCH = 2000


def advance(writing: Writing, dropped: int, start: bytes, most: int) -> bytes | None:
    """Purges up to `most` records from the id `start` on. Returns where to go on, or None once that is the end.

    `dropped` is how many columns had been dropped when the first step began.
    """
    writing.scope.waive_quota()
    rows, size, reached = list[tuple[bytes, bytes]](), 0, None
    for looked, (id, stored) in enumerate(scan_rows(writing.records, start)):
        if looked == most or size > BUILD_BYTES:
            reached = id
            break
        size += len(stored)
        if (purged := writing.schema.without_dropped(stored)) is not stored:
            writing.note_read(RECORDS, id, id + b"\0")
            rows.append((id, purged))
    writing.scope.unrecorded(lambda: writing.scope.write([(*writing.address(RECORDS), rows)]))
    if reached is None and (definition := writing.schema.definition).purged < dropped:
        _store_definition(writing, definition._replace(purged=dropped))
    return reached


def purge(scope: LiveScope, start: bytes, identity: Identity) -> None:
    """Purges the whole collection, if it needs that. Any number of callers may do so at once."""

    def step(reached: bytes, inside: TransactionScope) -> bytes | None:
        return advance(Writing(inside, start, identity), len(schema.dropped), reached, step_size.attempt(BATCH))

    schema, step_size = Reading(scope.snapshot(), start, identity).schema, StepSize()
    reached = b"" if schema.awaits_purge else None
    while reached is not None:
        reached = scope.atomic(partial(step, reached))
        step_size.committed()
        give_way()


def discreet_bookmark(reading: Reading, reached: bytes) -> bytes:
    """For work that will go on at the id `reached`: a place that is as good, and that gives no deleted id away."""
    if not reached or any(reading.records.get(id) is not None for id in (reached, reached.removesuffix(b"\0"))):
        return reached
    return next((id for id, _ in scan_rows(reading.records, reached)), PAST_IDS)


def _replace_unused_fills(scope: LiveScope, reading: Reading) -> None:
    """A column's first default stays as its fill, for older records. Once none is left, it gives way to today's."""
    definition = reading.schema.definition
    defaults = {number: stored_default(column) for number, column in definition.current.columns.items()}
    outdated = {number: now for number, now in defaults.items() if definition.fills[number] not in (None, now)}
    # No write stores a record that needs a fill, so one look at them all is enough.
    for _, stored in reading.scan(RECORDS) if outdated else ():
        if (size := len(unpack_value(stored))) <= max(outdated):
            outdated = {number: now for number, now in outdated.items() if number < size}
            if not outdated:
                return

    def store(inside: TransactionScope) -> None:
        writing = Writing(inside, reading.start, reading.identity)
        fills = [outdated.get(number, fill) for number, fill in enumerate(writing.schema.definition.fills)]
        _store_definition(writing, writing.schema.definition._replace(fills=fills))

    if outdated:
        scope.atomic(store)


def _store_definition(writing: Writing, definition: Definition) -> None:
    """Leaves a pending change where it is."""
    writing.scope.waive_quota()
    writing.scope.write([(*writing.address(STATE), [(DEFINITION, definition.without_dropped_fills().encode())])])


def erase_leftovers(scope: LiveScope, start: bytes) -> None:
    """Deletes what a collection still has of dropped columns, replaced defaults and deleted records."""

    def move_progress(inside: TransactionScope) -> None:
        writing = Writing(inside, start, reading.identity)
        if (reached := writing.get(STATE, PROGRESS)) and (moved := discreet_bookmark(writing, reached)) != reached:
            inside.waive_quota()
            inside.write([(*writing.address(STATE), [(PROGRESS, moved)])])

    reading = Reading(scope.snapshot(), start)
    if reading.schema.definition.pending is not None:
        scope.atomic(move_progress)
    if reading.schema.awaits_purge:
        purge(scope, start, reading.identity)
    _replace_unused_fills(scope, reading)
    Chunker(scope, start).update(1, thorough=True)
