"""For a repair: bringing a tenant's history, and its tables' companions, into agreement with the rows that are left."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from keyrange.changes.retention import switch
from keyrange.layers.scan import scan_rows
from keyrange.meta.names import DICTIONARIES, HISTORY, LAST_KEY, companion_key
from keyrange.tables.finishing.dictionaries import dictionaries_at, header_size
from keyrange.tables.live import LiveScope
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tables.transaction import TransactionScope

DELETES_AT_ONCE = 10_000

Report = Callable[[bytes, str], None]


def unreadable_rows(now: SnapshotScope, key: bytes) -> Iterator[bytes]:
    """The keys of a compressed table's rows whose dictionary is not there."""
    if (identity := now.identity(key)) is not None and identity.compress:
        can_read, header = dictionaries_at(now.fileset, key, now.tag, now.offset).can_read, header_size(identity)
        yield from (row for row, stored in scan_rows(now.layer(key, identity.id)) if not can_read(stored[header]))


def mend_companions(scope: LiveScope, keys: set[bytes], is_harmed: bool, report: Report) -> None:
    """`is_harmed` says that the tenant may have lost something."""
    owned = {companion_key(key, kind) for key in keys for kind in (DICTIONARIES, LAST_KEY)}
    starts = scope.prefix + DICTIONARIES, scope.prefix + LAST_KEY
    if orphans := sorted(key for key in keys - owned if key.startswith(starts)):
        scope.atomic(lambda inside: inside.drop(orphans))
    for key in sorted(keys):
        is_harmed |= _delete_unreadable_rows(scope, key, report)
    if is_harmed and (scope.prefix + HISTORY in keys or scope.snapshot().rules().history is not None):
        scope.atomic(partial(_restart_history, report))


def _delete_unreadable_rows(scope: LiveScope, key: bytes, report: Report) -> bool:
    now, count = scope.snapshot(), 0
    unreadable = ((row, None) for row in unreadable_rows(now, key))
    while (identity := now.identity(key)) is not None and (some := list(islice(unreadable, DELETES_AT_ONCE))):
        scope.atomic(partial(TransactionScope.write, changes=[(key, identity.id, some)]))
        count += len(some)
    if count:
        report(key, f"{count:,} rows are lost with the dictionary that they were compressed with")
    return count > 0


def _restart_history(report: Report, scope: TransactionScope) -> None:
    """A reader of the old history would not learn of what was lost, so its cursor must fail."""
    seconds = scope.rules().history
    switch(seconds, scope, afresh=True)
    outcome = "it is stopped until it is set again" if seconds is None else "it starts anew"
    report(scope.prefix + HISTORY, f"it no longer tells all that happened, so {outcome}, and its cursors fail")
