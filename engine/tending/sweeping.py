"""Deleting a table's expired rows. Until then reads pass them over, so this only gives their room back."""

from collections.abc import Generator
from functools import partial

from keyrange.encoding.expiry import NEVER_EXPIRES
from keyrange.indexing.stepsize import StepSize
from keyrange.layers.expired import find_expired
from keyrange.log.batch import deletes_batch
from keyrange.tables.live import LiveScope
from keyrange.tables.transaction import TransactionScope

DELETES_PER_STEP = 2000


def sweep(scope: LiveScope, key: bytes) -> Generator[int, None, int]:
    """Yields the number of deletes after each step. Returns a time before which none of the other rows expires."""
    reached: bytes | None = b""
    due, step_size = NEVER_EXPIRES, StepSize()
    while reached is not None:
        deletes, reached, upcoming = scope.atomic(partial(_step, key, reached, step_size))
        step_size.committed()
        due = min(due, upcoming)
        yield deletes
    return due


def _step(key: bytes, start: bytes, step_size: StepSize, scope: TransactionScope) -> tuple[int, bytes | None, int]:
    if (identity := scope.identity(key)) is None or identity.ttl is None:
        return 0, None, NEVER_EXPIRES
    most = step_size.attempt(DELETES_PER_STEP)
    # A run is one interval, with which any put in it conflicts. So a step that keeps losing looks at fewer rows too.
    found, reached, upcoming = find_expired(scope.layer(key, identity.id), scope.clock, start, most)
    for first, stop in found:
        scope.note_read(identity.id, first, stop or first + b"\0")
    if found:
        scope.write_silently(deletes_batch(scope.tag, key, identity.id, found))
    return len(found), reached, upcoming
