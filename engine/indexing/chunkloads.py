"""A large load's rows for a chunked index. Its records go straight into new chunks, and never have loose entries."""

from collections.abc import Iterable, Iterator

from keyrange.chunks.chunkset import chunks_of
from keyrange.chunks.keys import MARKS
from keyrange.chunks.tuning import MARKS_PER_TURN
from keyrange.indexing.indexchange import IndexChange
from keyrange.indexing.relisting import made_chunks, relisting_rows
from keyrange.keyfile.writing.sorter import Sorter
from keyrange.records.definition import RECORDS
from keyrange.records.reading import Reading
from keyrange.search.contract import ChunkedIndex


def feed_chunks(
    reading: Reading, index: ChunkedIndex, change: IndexChange, records: Iterable[tuple[bytes, bytes]], sorter: Sorter
) -> None:
    """`records` come in the order of their ids. Those that they replace become dead in the older chunks."""
    entries = reading.layer(index.number)
    found, new = chunks_of(entries), []
    chunks = found.chunks
    # From now on only marked records may have loose entries. The sorter lets a later row of a key win.
    for id, stored in reading.scan(RECORDS) if found.version is None else ():
        if digest := index.digest(stored):
            sorter.add_row(MARKS + id, (digest ^ index.place_digest(stored)).to_bytes(8))

    def unmarked() -> Iterator[tuple[bytes, bytes]]:
        nonlocal chunks
        replaced: list[bytes] = []
        for id, stored in records:
            old = reading.records.get(id)
            # A mark would make it dead in the new chunk too, so it is written as a put would be.
            if found.has_loose and (entries.get(MARKS + id) is not None or (old and found.version is None)):
                for row in change.rows(id, old, stored):
                    sorter.add_row(*row)
                continue
            if old is not None:
                change.count(index.entries(id, old), [])
                replaced.append(id)
            if len(replaced) == MARKS_PER_TURN:
                chunks, replaced = [chunk.without(entries, replaced) for chunk in chunks], []
            yield id, stored
        chunks = [chunk.without(entries, replaced) for chunk in chunks]

    is_empty = entries.first() is None and reading.records.first() is None
    for listed, rows, size in made_chunks(index, records if is_empty else unmarked()):
        new.append(listed)
        if index.size_in is not None:
            change.records, change.size = change.records + listed.records, change.size + size
        for row in rows:
            sorter.add_row(*row)
    for row in relisting_rows(chunks, new):
        sorter.add_row(*row)
