"""Making a dictionary from a table's own values, and putting it into use.

A table gets its first from the write that brings it to FIRST_TRAINING bytes, and a load trains on its first rows.
Later ones are made in the background, by tending/recompressing.py.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from xxhash import xxh3_128_digest

from keyrange.encoding.compression import FIRST_DICTIONARY, LAST_DICTIONARY, Dictionaries, train
from keyrange.errors import UnavailableError
from keyrange.layers.loggedtable import LoggedTable, MemtableLayer
from keyrange.layers.logindex import LogIndex
from keyrange.layers.scan import scan_rows
from keyrange.log.logreader import EVERYTHING
from keyrange.meta.names import DICTIONARIES, companion_key, describe
from keyrange.meta.rows import Identity
from keyrange.tables.accounts import allowance_of, before_and_after
from keyrange.tables.directory import new_identity
from keyrange.tables.finishing.dictionaries import UNTRAINED, Training, header_size
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tables.transaction import TransactionScope
from keyrange.tables.tuning import FIRST_TRAINING

# At most this many rows are samples, with at most this many bytes of each value, and of all their keys.
SAMPLES, SAMPLE_SIZE, SAMPLED_KEYS_SIZE = 2000, 2048, 48 << 10
# A dictionary has this share of its table's size, within these bounds.
DICTIONARY_SHARE, SMALLEST_DICTIONARY, LARGEST_DICTIONARY = 1 / 32, 2048, 32 << 10
# A table is trained anew once it has this many times the rows. Unless that is asked for, it ends at this size.
GROWTH, WELL_TRAINED = 4, 16 << 20

Row = tuple[bytes, bytes]


class Trained(NamedTuple):
    """A new dictionary, or None for too few samples; and the fields of Training that tell of it."""

    content: bytes | None
    rows: int = 0
    size: int = 0
    sampled: tuple[bytes, ...] = ()
    digest: bytes = b""


def sample_of(stored: bytes, identity: Identity, dictionaries: Dictionaries) -> bytes:
    return dictionaries.expanded(stored[header_size(identity) :])[:SAMPLE_SIZE]


def has_samples(layer: MemtableLayer, identity: Identity, training: Training, dictionaries: Dictionaries) -> bool:
    """Whether the table still has all the rows that its current dictionary was made from."""
    rows = list(map(layer.get, training.sampled))
    samples = (sample_of(row, identity, dictionaries) for row in rows if row is not None)
    return not rows or digest_of(samples) == training.digest


def digest_of(samples: Iterable[bytes]) -> bytes:
    return xxh3_128_digest(b"".join(map(xxh3_128_digest, samples)))


def is_outgrown(training: Training, rows: int, *, is_asked: bool = False) -> bool:
    return rows >= GROWTH * training.rows and (is_asked or training.size < WELL_TRAINED)


def _evenly_spaced(rows: Iterator[Row], count: int) -> Iterator[Row]:
    return islice(rows, 0, None, max(1, -(-count // SAMPLES)))


def train_on(rows: Iterator[Row], count: int, identity: Identity, dictionaries: Dictionaries) -> Trained:
    """From some of `count` stored rows."""
    return _train_on_chosen(_evenly_spaced(rows, count), count, identity, dictionaries)


def _train_on_chosen(rows: Iterable[Row], count: int, identity: Identity, dictionaries: Dictionaries) -> Trained:
    samples, keys_size = dict[bytes, bytes](), 0
    for key, stored in rows:
        samples[key] = sample_of(stored, identity, dictionaries)
        keys_size += len(key)
    kept = dict(islice(samples.items(), 0, None, 1 + keys_size // SAMPLED_KEYS_SIZE))
    values = list(kept.values())
    size = sum(map(len, values)) * count // max(1, len(values))
    if size < FIRST_TRAINING // 4:
        return Trained(None)
    content = train(values, int(min(max(size * DICTIONARY_SHARE, SMALLEST_DICTIONARY), LARGEST_DICTIONARY)))
    return Trained(None, count, size) if content is None else Trained(content, count, size, (*kept,), digest_of(values))


def training_step(
    now: SnapshotScope, key: bytes, identity: Identity, pending: LogIndex | None = None
) -> Callable[[TransactionScope], None]:
    """Chooses the samples, which may take a long scan. Returns the transaction that trains on them and installs that.

    The transaction reads them again, so it cannot commit pieces of a row that has been erased meanwhile. `pending` has
    the rows of a put that is about to go in.
    """

    def rows_in(scope: SnapshotScope, table_id: int) -> MemtableLayer:
        stored = scope.layer(key, table_id)
        return stored if pending is None else LoggedTable(pending, scope.tag, table_id, stored.first()).at(EVERYTHING)

    count = rows_in(now, identity.id).totals()[0]
    chosen = [row_key for row_key, _ in _evenly_spaced(scan_rows(rows_in(now, identity.id)), count)]

    def step(scope: TransactionScope) -> None:
        if (present := scope.identity(key)) is None or not present.same_table(identity):
            return
        layer, dictionaries = rows_in(scope, present.id), training_in(scope, key).dictionaries(key)
        rows = ((each, stored) for each in chosen if (stored := layer.get(each)) is not None)
        trained = _train_on_chosen(rows, count, identity, dictionaries)
        scope.heed_silent_writes()
        for each in trained.sampled:
            scope.note_read(present.id, each, each + b"\0")
        if trained.rows or pending is None:
            install(key, identity, trained, scope)

    return step


def training_in(scope: SnapshotScope, key: bytes) -> Training:
    """In a transaction this counts as a read, so that it conflicts with any change of the dictionaries."""
    table = scope.find(companion_key(key, DICTIONARIES))
    return UNTRAINED if table is None or (stored := table.get(b"")) is None else Training.decode(stored)


def store_training(scope: TransactionScope, key: bytes, training: Training) -> None:
    companion = companion_key(key, DICTIONARIES)
    scope.drop([companion])
    if training != UNTRAINED:
        scope.create(companion, new_identity(None, None)).put(b"", training.encode())
    # A commit compresses with the dictionary that it finds, and starts again if the rules have changed since.
    scope.set_rules(scope.rules())


def install(key: bytes, identity: Identity, trained: Trained, scope: TransactionScope) -> Training:
    """Has new values written with a new dictionary. The old ones stay, for the rows that have them."""
    if (present := scope.identity(key)) is None or not present.same_table(identity):
        return UNTRAINED
    old = training_in(scope, key)
    new = trained_anew(old, trained if _has_room(scope, trained) else Trained(None, trained.rows, trained.size))
    if new != old:
        store_training(scope, key, new)
    return new


def trained_anew(old: Training, trained: Trained) -> Training:
    numbers = [*range(old.last_number + 1, LAST_DICTIONARY + 1), *range(LAST_DICTIONARY + 1)]
    number = next((each for each in numbers if each >= FIRST_DICTIONARY and each not in old.by_number), None)
    if trained.content is None or number is None:
        return Training(old.by_number, 0, trained.rows, trained.size, (), b"", not old.by_number, old.last_number)
    return Training(old.by_number | {number: trained.content}, number, *trained[1:], False, number)


def _has_room(scope: TransactionScope, trained: Trained) -> bool:
    """Dictionaries count against a tenant's allowance, and must leave half of that for its tables."""
    if (allowance := allowance_of(scope.rules().quota or {})) is None:
        return True
    held = before_and_after(SnapshotScope(scope.engine, scope.prefix, scope.tag), ())[0]
    return held.structure + len(trained.content or b"") + sum(map(len, trained.sampled)) <= allowance // 2


def first_rows(rows: Iterator[Row]) -> list[Row]:
    """Takes as many as a load needs to train on."""
    taken, size = list[Row](), 0
    for row in rows:
        taken.append(row)
        if (size := size + len(row[0]) + len(row[1])) > WELL_TRAINED + WELL_TRAINED // 8 or len(taken) >= 100 * SAMPLES:
            break
    return taken


def keep_dictionary(scope: TransactionScope, key: bytes, used: Training) -> None:
    """For the end of a load: brings back the dictionary that it has used, if the table has moved on to another."""
    now, content = training_in(scope, key), used.by_number[used.current]
    if now.by_number.get(used.current, content) != content:
        raise UnavailableError(f"{describe(key)} was compressed anew again and again, so nothing was loaded")
    if now.current != used.current:
        store_training(scope, key, now._replace(by_number=now.by_number | {used.current: content}, is_settled=False))
