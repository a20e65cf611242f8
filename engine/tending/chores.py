"""All that one table needs done, as a series of short steps."""

from collections.abc import Generator

from keyrange.changes.retention import trim_by_age
from keyrange.encoding.expiry import NEVER_EXPIRES
from keyrange.meta.names import HISTORY
from keyrange.meta.rows import Identity
from keyrange.tables.live import LiveScope
from keyrange.tending.recompressing import recompress
from keyrange.tending.sweeping import sweep

# Yields the number of writes after each step. It returns the time at which the table will need more, even if nobody
# writes to it. Between steps it holds no snapshot.
Chore = Generator[int, None, int]


def chore_for(scope: LiveScope, key: bytes, identity: Identity, *, is_asked: bool = False) -> Chore:
    """`is_asked` is for `reclaim` and `compact`, which also erase deleted rows from dictionaries."""
    if key == scope.prefix + HISTORY:
        return trim_by_age(scope)
    due = NEVER_EXPIRES
    if identity.ttl is not None:
        due = yield from sweep(scope, key)
    if identity.compress:
        yield from recompress(scope, key, is_asked=is_asked)
    return due
