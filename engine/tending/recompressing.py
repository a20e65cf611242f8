"""Giving a compressed table a new dictionary, rewriting its rows with that, and deleting the old ones.

That is done when the table has outgrown its dictionary; and for erasing, when a row that went into it has gone.
"""

import errno
from collections.abc import Iterator
from functools import partial
from itertools import islice

from keyrange.errors import StorageError
from keyrange.host.patience import Retries
from keyrange.indexing.stepsize import StepSize
from keyrange.instance.engine import Engine
from keyrange.layers.scan import scan_rows
from keyrange.log.batch import rows_batch
from keyrange.meta.names import DICTIONARIES, companion_key
from keyrange.meta.rows import Identity
from keyrange.tables.finishing.dictionaries import dictionaries_at, header_size
from keyrange.tables.live import LiveScope
from keyrange.tables.training import has_samples, is_outgrown, store_training, training_in, training_step
from keyrange.tables.transaction import TransactionScope, wait_at_barrier
from keyrange.tables.tuning import FIRST_TRAINING

# A step takes at most this many rows, and ends once it has this many bytes.
ROWS_PER_STEP, BYTES_PER_STEP = 500, 1 << 20


class OvertakenError(Exception):
    """Another process, or a load, has changed the dictionaries. Rows that had been passed may need rewriting again."""


def recompress(scope: LiveScope, key: bytes, *, is_asked: bool) -> Iterator[int]:
    """Yields the number of rewritten rows after each step."""
    while (identity := _train_if_due(scope, key, is_asked)) is not None:
        if (version := _unsettled_version(scope, key)) is None:
            return
        reached: bytes | None = b""
        step_size = StepSize()
        try:
            while reached is not None:
                rewritten, reached = scope.atomic(partial(_step, key, identity, version, reached, step_size))
                step_size.committed()
                yield rewritten
            scope.atomic(partial(_settle, key, version))
        except OvertakenError:
            continue
        return


def _train_if_due(scope: LiveScope, key: bytes, is_asked: bool) -> Identity | None:
    """Returns the table's identity, or None if it is no longer a compressed one."""
    now = scope.snapshot()
    if (identity := now.identity(key)) is None or not identity.compress:
        return None
    training, layer = training_in(now, key), now.layer(key, identity.id)
    dictionaries = dictionaries_at(now.fileset, key, now.tag, now.offset)
    # The estimate is never much too low, and spares most looks the cost of counting.
    is_due = is_outgrown(training, layer.estimate(b"", None), is_asked=is_asked)
    if is_due:
        rows, size = layer.totals()
        is_due = is_outgrown(training, rows, is_asked=is_asked) and size >= FIRST_TRAINING // 2
    if is_due or (is_asked and not has_samples(layer, identity, training, dictionaries)):
        scope.atomic(training_step(now, key, identity))
    return identity


def _unsettled_version(scope: LiveScope, key: bytes) -> Identity | None:
    """The identity of the companion table, which is new after every change of the dictionaries."""
    retries = Retries(scope.home.folder.patience, "compressing a table anew")
    while not training_in(now := scope.snapshot(), key).is_settled:
        if (barrier := now.rules().barrier) is None:
            return now.identity(companion_key(key, DICTIONARIES))
        # A load may have put its dictionary back, for rows that a pass which began now would not see.
        retries.count()
        wait_at_barrier(now.engine, now.prefix, barrier)
    return None


def _require_room(engine: Engine) -> None:
    """Rewritten rows take room until the old ones are folded away, and must not take what other tenants need."""
    if engine.upkeep.is_short_of_room():
        raise StorageError(errno.ENOSPC, "No space left to spare for compressing it anew", engine.folder.path)


def _require_version(scope: TransactionScope, key: bytes, version: Identity) -> None:
    if (present := scope.identity(companion_key(key, DICTIONARIES))) is None or not present.same_table(version):
        raise OvertakenError


def _step(
    key: bytes, identity: Identity, version: Identity, start: bytes, step_size: StepSize, scope: TransactionScope
) -> tuple[int, bytes | None]:
    _require_version(scope, key, version)
    if (present := scope.identity(key)) is None or not present.same_table(identity):
        raise OvertakenError
    dictionaries, header = dictionaries_at(scope.fileset, key, scope.tag, scope.offset), header_size(identity)
    rows, size, reached = list[tuple[bytes, bytes]](), 0, None
    for row_key, stored in islice(scan_rows(scope.layer(key, present.id), start), step_size.attempt(ROWS_PER_STEP)):
        reached, size = row_key + b"\0", size + len(stored)
        if not dictionaries.is_current(stored[header]):
            value = dictionaries.expanded(stored[header:])
            size += len(value)
            if (anew := stored[:header] + dictionaries.compressed(value)) != stored:
                scope.note_read(present.id, row_key, reached)
                rows.append((row_key, anew))
        if size > BYTES_PER_STEP:
            break
    if rows:
        _require_room(scope.engine)
        scope.write_silently(rows_batch(scope.tag, [(key, present.id, rows)]))
    return len(rows), reached


def _settle(key: bytes, version: Identity, scope: TransactionScope) -> None:
    _require_version(scope, key, version)
    training = training_in(scope, key)
    kept = {number: content for number, content in training.by_number.items() if number == training.current}
    store_training(scope, key, training._replace(by_number=kept, is_settled=True))
