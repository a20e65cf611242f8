"""Loading a collection: first its records, and then, under a write barrier, what they change in each index."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from keyrange.checks import batch_too_large, encode_id
from keyrange.errors import InvalidInputError
from keyrange.indexing import unique
from keyrange.indexing.indexchange import IndexChange
from keyrange.indexing.newentries import add_entries
from keyrange.keyfile.writing.sorter import Sorter
from keyrange.limits import MAX_BATCH
from keyrange.meta.rows import Identity
from keyrange.records.definition import RECORDS, STATE
from keyrange.records.reading import Reading
from keyrange.records.schema import Schema
from keyrange.search.contract import Index
from keyrange.search.kinds import indexes_of
from keyrange.tables.accounts import room_for_more
from keyrange.tables.counters import added, own_stripe
from keyrange.tables.loading import Load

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


def encode_batch(schema: Schema, pairs: RecordPairs) -> dict[bytes, bytes]:
    batch, size = {}, 0
    for id, stored in encoded(schema, pairs):
        batch[id] = stored
        if (size := size + len(id) + len(stored)) > MAX_BATCH:
            raise batch_too_large()
    return batch


def updated_batch(
    reading: Reading, records: Iterable[tuple[bytes, bytes]], changes: Mapping[str, Any]
) -> dict[bytes, bytes]:
    """The records with some columns set. It is given up as soon as it is too large for a batch, or for the quota."""
    batch, size, scope = {}, 0, reading.scope
    most_records, most_bytes = room_for_more(scope.snapshot, 0, 0)
    for id, stored in records:
        batch[id] = changed = reading.schema.changed(stored, changes)
        if (size := size + len(id) + len(changed)) > MAX_BATCH:
            raise batch_too_large()
        if len(batch) > most_records or size > most_bytes:
            more_records, more_bytes = room_for_more(scope.snapshot, len(batch), size)
            most_records, most_bytes = len(batch) + more_records, size + more_bytes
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
        if reading.schema.dropped != self._encoder.dropped:
            purged = ((id, reading.schema.without_dropped(stored)) for id, stored in self._records())
            self._load.replace_added(self._key, purged)
        counters = []
        for index in indexes_of(reading.schema).all:
            key, table_id = reading.address(index.number)
            stored_entries = reading.layer(index.number)
            change = IndexChange(index, None if index.ready else stored_entries)
            feed = partial(self._feed_index, reading, index, change)
            self._load.add_sorted(key, self._table(table_id), feed, filtered=stored_entries.first() is not None)
            if index.unique:
                self._require_unique(reading, index)
            if change.records or change.size:
                stripe = own_stripe(index.counter)
                counters.append((stripe, added(reading.get(STATE, stripe), change.records, change.size)))
        if counters:
            key, table_id = reading.address(STATE)
            self._load.add_sorted(key, self._table(table_id), lambda sorter: sorter.add_pairs(counters), filtered=True)

    def _feed_index(self, reading: Reading, index: Index, change: IndexChange, sorter: Sorter) -> None:
        add, rows, older = sorter.add_row, change.rows, reading.records.first()
        if older is None:
            records = self._load.added(self._key)
            change.records, change.size = add_entries(sorter, records, index.entries, index.size_in, lambda: None)
            return
        for id, stored in self._records():
            for entry, value in rows(id, older.get(id), stored):
                add(entry, value)

    def _require_unique(self, reading: Reading, index: Index) -> None:
        entries, records = (
            self._load.outcome(reading.scope, *reading.address(member)) for member in (index.number, RECORDS)
        )
        for id, stored in self._records():
            if (value := unique.value_of(index, stored)) is not None:
                unique.require_free(index, entries, records, id, value, ())
