"""The loop that indexes a load into an empty collection."""

from keyrange.keyfile.bytes cimport bytes_of, slice_of, span
from keyrange.keyfile.cursor cimport Cursor
from keyrange.keyfile.writing.sorter cimport Sorter
from keyrange.search.tuning cimport CHECK_EVERY


def add_entries(Sorter sorter not None, Cursor cursor not None, entries_of, size_in, breathe):
    """`entries_of` and `size_in` are an Index's. Returns what the records under `cursor` add to its counter.

    `breathe` is any Python function: calling one lets other threads and signal handlers run.
    """
    cdef size_t counted = 0, total_size = 0, done = 0
    cdef list entries
    cursor.seek(span(NULL, 0))
    while cursor.valid:
        entries = entries_of(bytes_of(cursor.key), bytes_of(cursor.value))
        for entry in entries:
            sorter.add(slice_of(<bytes?>entry), slice_of(b""))
        if size_in is not None and entries:
            counted, total_size = counted + 1, total_size + <size_t>size_in(entries[0])
        cursor.step()
        done += 1
        if done % CHECK_EVERY == 0:
            breathe()
    return counted, total_size
