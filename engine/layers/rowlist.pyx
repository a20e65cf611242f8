"""A memtable's rows as a list of their places in the log, for long work that gives up the GIL."""

cimport cython
from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport Buffer, Slice, compare, extend, span

ctypedef struct Listed:
    Slice key
    Slice value
    bint deleted


cdef Cursor list_rows(Cursor source):
    """A cursor over a list of all the rows of `source`, which can be moved without the GIL.

    `source` must go forwards. Only pointers are copied, so its keys must stay where they are, as a memtable's do.
    """
    cdef ListedCursor listed = ListedCursor.__new__(ListedCursor)
    listed.source, listed.masks = source, source.masks
    source.seek(span(NULL, 0))
    while source.valid:
        (<Listed*>extend(&listed.listed, sizeof(Listed)))[0] = Listed(source.key, source.value, source.deleted)
        source.step()
    return listed


@cython.final
cdef class ListedCursor(Cursor):
    cdef Cursor source  # Keeps alive the memory that the rows point into.
    cdef Buffer listed
    cdef size_t next

    def __dealloc__(self):
        free(self.listed.data)

    cdef int seek(self, Slice target) except -1 nogil:
        cdef size_t low = 0, high = self.listed.size // sizeof(Listed) if target.data != NULL else 0, middle
        while low < high:
            middle = (low + high) >> 1
            if compare((<Listed*>self.listed.data)[middle].key, target) < 0:
                low = middle + 1
            else:
                high = middle
        self.next = low
        return self.step()

    cdef int step(self) except -1 nogil:
        cdef Listed* row = <Listed*>self.listed.data + self.next
        self.valid = self.next < self.listed.size // sizeof(Listed)
        if self.valid:
            self.key, self.value, self.deleted = row.key, row.value, row.deleted
            self.next += 1
        return 0
