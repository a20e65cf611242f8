"""The loop that indexes a load into an empty collection."""

from keyrange.keyfile.bytes cimport bytes_of, slice_of, span
from keyrange.keyfile.cursor cimport Cursor
from keyrange.keyfile.writing.sorter cimport Sorter
from keyrange.search.tuning cimport CHECK_EVERY

from keyrange.host.patience import let_others_run


def add_entries(Sorter sorter not None, Cursor cursor not None, entries_of, size_in):
    """`entries_of` and `size_in` are an Index's. Returns what the records under `cursor` add to its counter."""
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
            let_others_run()
    return counted, total_size
