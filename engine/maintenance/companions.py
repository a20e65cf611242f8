"""For a repair: bringing a tenant's history, and its tables' companions, into agreement with the rows that are left."""

from collections.abc import Callable
from functools import partial
from itertools import islice

from keyrange.changes.retention import switch
from keyrange.layers.scan import scan_rows
from keyrange.meta.names import DICTIONARIES, HISTORY, LAST_KEY, companion_key
from keyrange.meta.rows import Identity
from keyrange.tables.finishing.dictionaries import dictionaries_at
from keyrange.tables.live import LiveScope
from keyrange.tables.training import header_size
from keyrange.tables.transaction import TransactionScope

DELETES_AT_ONCE = 10_000

Report = Callable[[bytes, str], None]


def mend_companions(scope: LiveScope, keys: set[bytes], is_harmed: bool, report: Report) -> None:
    """`is_harmed` says that the tenant may have lost something."""
    if not is_harmed:
        return
    now = scope.snapshot()
    owned = {companion_key(key, kind) for key in keys for kind in (DICTIONARIES, LAST_KEY)}
    starts = scope.prefix + DICTIONARIES, scope.prefix + LAST_KEY
    if orphans := sorted(key for key in keys - owned if key.startswith(starts)):
        scope.atomic(lambda inside: inside.drop(orphans))
    for key in sorted(keys):
        if (identity := now.identity(key)) is not None and identity.compress:
            _delete_unreadable_rows(scope, key, identity, report)
    if scope.prefix + HISTORY in keys or now.rules().history is not None:
        scope.atomic(partial(_restart_history, report))


def _delete_unreadable_rows(scope: LiveScope, key: bytes, identity: Identity, report: Report) -> None:
    now, header, count = scope.snapshot(), header_size(identity), 0
    can_read = dictionaries_at(now.fileset, key, now.tag, now.offset).can_read
    rows = scan_rows(now.layer(key, identity.id))
    unreadable = ((row_key, None) for row_key, stored in rows if not can_read(stored[header]))
    while some := list(islice(unreadable, DELETES_AT_ONCE)):
        scope.atomic(partial(TransactionScope.write, changes=[(key, identity.id, some)]))
        count += len(some)
    if count:
        report(key, f"{count:,} rows are lost with the dictionary that they were compressed with")


def _restart_history(report: Report, scope: TransactionScope) -> None:
    """A reader of the old history would not learn of what was lost, so its cursor must fail."""
    seconds = scope.rules().history
    switch(seconds, scope, afresh=True)
    outcome = "it is stopped until it is set again" if seconds is None else "it starts anew"
    report(scope.prefix + HISTORY, f"it no longer tells all that happened, so {outcome}, and its cursors fail")
