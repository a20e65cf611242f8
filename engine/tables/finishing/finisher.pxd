from keyrange.keyfile.bytes cimport u64
from keyrange.log.batch cimport Batch


cdef class Finisher:
    # By table id: the size of the expiry that its values start with, and its Dictionaries.
    cdef dict compressed
    # By table id: what starts its entry in a row of history, the first time and then at each further time.
    cdef dict recorded
    cdef bytes history_key  # None if there is nothing to record.
    cdef u64 history_id
    cdef u64 last_stamp  # The history's, when this was made. The journal takes care of any since.
    cdef bytes first_entries
    cdef tuple unrecorded

    cpdef Batch finish(self, Batch batch)
    cdef int add_history(self, Batch finished, Batch batch) except -1
    cdef bint is_unrecorded(self, size_t offset) except -1
