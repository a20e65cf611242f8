from keyrange.keyfile.bytes cimport Slice, u64
from keyrange.layers.dependents cimport Dependents
from keyrange.layers.layer cimport Layer
from keyrange.layers.loggedtable cimport LoggedTable
from keyrange.layers.logindex cimport LogIndex
from keyrange.log.control cimport Control


cdef class FoundTable:
    cdef readonly LoggedTable logged
    cdef bint in_files  # Whether the generation's files have the table under the id that was asked for.
    cdef object stored  # Its StoredTable, if it has parts that are opened one by one; otherwise None.

    cpdef int open(self, bytes key=*) except -1
    cdef bint is_whole(self) except -1


cdef class TableFinder:
    cdef readonly Control control
    cdef readonly u64 number
    cdef readonly tuple logs
    cdef readonly LogIndex active
    cdef readonly dict loads
    cdef readonly Dependents dependents
    cdef list first_tables  # For each region, the table key at which it starts.
    cdef dict known  # By table key, the identities that this opening has come across.
    cdef dict regions  # By index, a region's files; None for one with a file that cannot be read.
    cdef dict identities  # By table key, what the generation's files say.
    cdef dict found  # By table key, a FoundTable.
    cdef bint retired

    cpdef u64 position(self) except? 0
    cdef list files_of(self, Py_ssize_t region)
    cdef list files_with(self, bytes key)
    cdef object pin_for(self, bytes prefix)
    cdef bint is_logged(self, bytes key, u64 tag, u64 offset, Slice* identity) except -1
    cpdef object identity(self, bytes key, u64 tag, u64 offset)
    cdef object stored_identity(self, bytes key)
    cdef object decoded(self, bytes key, Slice identity)
    cdef FoundTable standing(self, bytes key, u64 tag, u64 table, u64 offset)
    cpdef FoundTable find(self, bytes key, u64 tag, u64 table)
    cdef FoundTable layered(self, bytes key, u64 tag, u64 table)
    cpdef LoggedTable logged_table(self, bytes key, u64 tag, u64 table)
    cdef Layer stored_layers(self, bytes key, u64 table, FoundTable found)


cdef inline TableFinder latest(follower, u64* position):
    """`Follower.now`, without the Python call unless the file set must be renewed."""
    cdef TableFinder files = follower.fileset
    position[0] = 0 if files is None else TableFinder.position(files)
    if not position[0]:
        files, position[0] = follower.now()
    return files
