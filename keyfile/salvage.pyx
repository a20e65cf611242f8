"""Reading what is left of a range whose index is sound but whose blocks may not be."""

from keyrange.keyfile.bytes cimport Slice, bytes_of, slice_of, u64
from keyrange.keyfile.checksum cimport checksum
from keyrange.keyfile.reader cimport Block, Range, Row, filter_is_sound, may_hold, read_row


def blocks(Range source not None):
    """(start, stop, live rows) of each block, from the index alone."""
    cdef Slice fence
    cdef size_t index
    starts, rows = [], []
    for index in range(source.footer.blocks):
        source.fence_key(index, &fence)
        starts.append(bytes_of(source.prefix) + bytes_of(fence))
        rows.append(source.fence(index).rows_before)
    rows.append(source.footer.rows)
    return [
        (start, stop, rows[number + 1] - rows[number])
        for number, (start, stop) in enumerate(zip(starts, starts[1:] + [None]))
    ]


def block_rows(Range source not None, size_t index):
    """(key, value or None) for each row; raises CorruptionError if the block is damaged."""
    cdef Block block
    cdef Row row
    if index >= source.footer.blocks:
        raise IndexError(index)
    source.open_block(index, &block)
    prefix, rows = bytes_of(block.prefix), []
    for index in range(block.rows):
        if not read_row(&block, index, &row):
            source.damaged("a row lies outside its block")
        rows.append((prefix + bytes_of(row.suffix), None if row.deleted else bytes_of(row.value)))
    return rows


def filter_admits(Range source not None, bytes key not None):
    """Asks the range's Bloom filter: False only if the range certainly has no row or tombstone for `key`."""
    cdef u64 hash = checksum(slice_of(key), 0)
    if source.filter == NULL:
        return True
    return may_hold(source.filter, source.footer.filter_words, hash) or not filter_is_sound(source, hash)
