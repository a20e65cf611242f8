"""Loading a collection: first its records, and then, under a write barrier, what they change in each index."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any

from keyrange.checks import batch_too_large, encode_id
from keyrange.chunks.chunkset import chunks_of
from keyrange.chunks.tuning import LEAST_CHUNKED, MARKS_FOR_WRITERS
from keyrange.errors import InvalidInputError
from keyrange.indexing import unique
from keyrange.indexing.chunkloads import feed_chunks
from keyrange.indexing.chunkqueue import ask_for_chunks
from keyrange.indexing.indexchange import IndexChange, change_of
from keyrange.indexing.newentries import add_entries
from keyrange.keyfile.writing.sorter import Sorter
from keyrange.limits import MAX_BATCH
from keyrange.meta.rows import Identity
from keyrange.records.definition import RECORDS, STATE
from keyrange.records.reading import Reading
from keyrange.records.schema import Schema
from keyrange.search.contract import ChunkedIndex, Index
from keyrange.search.kinds import indexes_of
from keyrange.tables.accounts import Look, room_for_more
from keyrange.tables.counters import added, own_stripe
from keyrange.tables.loads.loading import Load

# A batch is held against the quota each time that it has grown by a quarter, plus this much.
UNCHECKED_BYTES = 1 << 20

RecordPairs = Iterable[tuple[str, Mapping[str, Any]]] | Mapping[str, Mapping[str, Any]]


def as_pairs(pairs: RecordPairs) -> Iterable[tuple[str, Mapping[str, Any]]]:
    return pairs.items() if isinstance(pairs, Mapping) else pairs


def encoded(schema: Schema, pairs: RecordPairs) -> Iterator[tuple[bytes, bytes]]:
    encode = schema.encode
    for id, record in as_pairs(pairs):
        try:
            row = encode_id(id), encode(record)
        except InvalidInputError as error:
            error.args = (f"record {id!r:.200}, {error}",)
            raise
        yield row


def encode_batch(schema: Schema, pairs: RecordPairs, look: Look | None = None) -> dict[bytes, bytes]:
    return batch_of(encoded(schema, pairs), look)


def batch_of(records: Iterable[tuple[bytes, bytes]], look: Look | None) -> dict[bytes, bytes]:
    """It is given up as soon as it is too large for a batch, or for the quota that `look` shows."""
    batch, size, checked = {}, 0, 0
    for id, stored in records:
        batch[id] = stored
        if (size := size + len(id) + len(stored)) > MAX_BATCH:
            raise batch_too_large()
        if size > checked + UNCHECKED_BYTES:
            checked = size + size // 4
            if look is not None:
                # Counted anew, since an id may have come twice.
                room_for_more(look, len(batch), sum(map(len, chain(batch, batch.values()))))
    return batch


class CollectionLoad:
    def __init__(self, load: Load, reading: Reading) -> None:
        self._load, self._start, self._identity = load, reading.start, reading.identity
        self._prefix, self._encoder = reading.scope.prefix, reading.schema
        self._key, self._id = reading.address(RECORDS)
        self._covers = reading.records.first() is not None

    def add(self, pairs: RecordPairs) -> None:
        def feed(sorter: Sorter) -> None:
            sorter.add_pairs(encoded(self._encoder, pairs))

        self._load.add_sorted(self._key, self._table(self._id), feed, filtered=self._covers)
        if self._load.rows_added(self._key):
            self._load.before_publishing(self._start, self._index)

    def _table(self, table_id: int) -> Identity:
        return self._identity._replace(id=table_id)

    def _records(self) -> Iterator[tuple[bytes, bytes]]:
        return self._load.added(self._key).rows(None)  # type: ignore[return-value]

    def _index(self) -> None:
        """Adds the indexes' entries and counters to the load. It runs under the write barrier."""
        reading = Reading(self._load.now(self._prefix), self._start, self._identity)
        # If the columns have changed since the records were encoded, they must meet the new limits.
        for _, stored in self._records() if reading.schema is not self._encoder else ():
            reading.schema.check(stored)
        now, then = reading.schema, self._encoder
        if (now.dropped, len(now.definition.fills)) != (then.dropped, len(then.definition.fills)):
            self._load.replace_added(self._key, ((id, now.renewed(stored)) for id, stored in self._records()))
        counters = []
        for index in indexes_of(reading.schema).all:
            key, table_id = reading.address(index.number)
            stored_entries = reading.layer(index.number)
            change = change_of(reading, index)
            feed, is_metered = partial(self._feed_index, reading, index, change), True
            is_chunked = index.ready and isinstance(index, ChunkedIndex)
            if index.ready and isinstance(index, ChunkedIndex) and self._is_worth_chunks(reading, index):
                # Chunks do not count for their size.
                feed, is_metered = partial(feed_chunks, reading, index, change, self._records()), False
            covers = stored_entries.first() is not None
            self._load.add_sorted(key, self._table(table_id), feed, filtered=covers, metered=is_metered)
            if is_chunked and covers:
                self._load.afterwards.append(partial(ask_for_chunks, self._load.engine, self._start, MARKS_FOR_WRITERS))
            if index.unique:
                self._require_unique(reading, index)
            if change.records or change.size:
                stripe = own_stripe(index.counter)
                counters.append((stripe, added(reading.get(STATE, stripe), change.records, change.size)))
        if counters:
            key, table_id = reading.address(STATE)
            self._load.add_sorted(key, self._table(table_id), lambda sorter: sorter.add_pairs(counters), filtered=True)

    def _is_worth_chunks(self, reading: Reading, index: Index) -> bool:
        """The first chunks of an index cost a mark for each record that it has already."""
        has_chunks = chunks_of(reading.layer(index.number)).version is not None
        return self._load.rows_added(self._key) >= max(LEAST_CHUNKED, 0 if has_chunks else reading.count())

    def _feed_index(self, reading: Reading, index: Index, change: IndexChange, sorter: Sorter) -> None:
        add, rows, older = sorter.add_row, change.rows, reading.records.first()
        if older is None and reading.layer(index.number).first() is None:
            records = self._load.added(self._key)
            change.records, change.size = add_entries(sorter, records, index.entries, index.size_in)
            return
        for id, stored in self._records():
            for entry, value in rows(id, None if older is None else older.get(id), stored):
                add(entry, value)

    def _require_unique(self, reading: Reading, index: Index) -> None:
        entries, records = (
            self._load.outcome(reading.scope, *reading.address(member)) for member in (index.number, RECORDS)
        )
        for id, stored in self._records():
            if (value := unique.value_of(index, stored)) is not None:
                unique.require_free(index, entries, records, id, value, ())
