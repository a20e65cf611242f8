"""Starting and stopping a history, and deleting its oldest rows."""

from collections.abc import Callable
from functools import partial

from keyrange.changes.change import codec_for, schema_from
from keyrange.changes.rows import DELETE_KIND, PUT_KIND
from keyrange.changes.stream import HistoryRow, StoredChange, Stream, stream_in
from keyrange.encoding.expiry import NEVER_EXPIRES, wall_clock
from keyrange.meta.names import DEFINITION, HIDDEN, HISTORY, RECORDS, STATE
from keyrange.meta.rows import Identity
from keyrange.tables.directory import new_identity
from keyrange.tables.finishing.history import STAMP_SIZE, TIME_SIZE, EntryKind
from keyrange.tables.live import LiveScope
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tables.transaction import TransactionScope


def switch(seconds: float | None, scope: TransactionScope, *, afresh: bool = False) -> None:
    """Has the tenant's changes kept for that long, or none at all. `afresh` makes every earlier cursor fail."""
    rules, key = scope.rules(), scope.prefix + HISTORY
    exists = scope.identity(key) is not None
    if exists and (seconds is None or afresh or rules.history is None):
        scope.drop([key])
        exists = False
    if seconds is not None and not exists:
        scope.create(key, new_identity(None, None)).put(bytes(STAMP_SIZE), wall_clock().to_bytes(TIME_SIZE, "little"))
    # Also when it is made afresh with the same rules, since that is how other writers come to look.
    if rules.history is not None or seconds is not None:
        scope.set_rules(rules._replace(history=seconds, history_parts=0 if seconds is None else rules.history_parts))


def _trim_through(last: HistoryRow, identity: Identity, scope: TransactionScope) -> None:
    """Leaves of `last` a stub, and nothing before it."""
    table, stamp = scope.find(scope.prefix + HISTORY), last.stamp.to_bytes(STAMP_SIZE)
    present = scope.identity(scope.prefix + HISTORY)
    # Another process may have trimmed further. A stub put back before that place would hide the gap.
    if table is not None and present is not None and present.same_table(identity) and stamp in table:
        scope.waive_quota()
        table.delete_range(stop=stamp)
        table.put(stamp, last.time.to_bytes(TIME_SIZE, "little"))


def _trim(scope: LiveScope, last_to_go: Callable[[Stream], HistoryRow | None]) -> Stream | None:
    now = scope.snapshot()
    seconds = now.standing_rules().history
    if seconds is None or (stream := stream_in(now, seconds)) is None:
        return None
    if (last := last_to_go(stream)) is not None and not last.is_stub:
        scope.atomic(partial(_trim_through, last, stream.identity))
    return stream


def trim_by_age(scope: LiveScope) -> int:
    """Returns the time at which there will be more to trim."""
    if (stream := _trim(scope, Stream.last_outdated)) is None or not stream.cutoff:
        return NEVER_EXPIRES
    if (oldest := stream.row_from(stream.last_outdated().stamp + 1)) is None:
        return NEVER_EXPIRES
    # A row from the future goes with a later one, so the wait is never longer than the history's seconds.
    return min(stream.age_from(oldest), stream.now.clock) + stream.now.clock - stream.cutoff


def erase_deleted(scope: LiveScope) -> None:
    """Trims through the last change that tells of anything which the tenant no longer has.

    Taking out only those would have readers miss them unawares. This way a reader that is behind gets an error.
    """

    def last_with_deleted(stream: Stream) -> HistoryRow | None:
        gone = (each.stamp for each in stream.all_changes() if not _still_holds(stream.now, each))
        return None if (stamp := max(gone, default=None)) is None else stream.row_from(stamp)

    _trim(scope, last_with_deleted)


def _still_holds(now: SnapshotScope, change: StoredChange) -> bool:
    """Whether the tenant still has all the data that is in the change."""
    if change.code & 0xFF in (EntryKind.DROP, EntryKind.RELOAD):
        return True
    if change.kind not in (PUT_KIND, DELETE_KIND):
        return not (change.key or change.value)
    key = now.prefix + (change.name if change.definition is None else HIDDEN + change.name + RECORDS)
    if (identity := now.identity(key)) is None or (stored := now.open_raw(key, identity).get(change.key)) is None:
        return False
    if change.definition is not None:
        return stored == change.value and _has_defaults_of(now, change)
    return change.kind == DELETE_KIND or stored == codec_for(change.code).without_header(change.value)


def _has_defaults_of(now: SnapshotScope, change: StoredChange) -> bool:
    """A change of a record comes with its collection's columns, whose defaults are data too."""
    state = now.find(now.prefix + HIDDEN + change.name + STATE)
    if state is None or change.definition is None:
        return False
    then, present = schema_from(change.definition).definition, schema_from(state[DEFINITION]).definition
    defaults = {number: column.default for number, column in present.current.columns.items()}
    columns = (then.pending.columns if then.pending else {}) | then.current.columns
    return then.fills == present.fills[: len(then.fills)] and all(
        column.default is None or column.default == defaults.get(number) for number, column in columns.items()
    )
