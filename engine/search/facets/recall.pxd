"""The fields of Recall."""

from keyrange.chunks.chunk cimport Chunk
from keyrange.keyfile.bytes cimport u16
from keyrange.layers.layer cimport Layer
from keyrange.layers.loggedtable cimport MemtableLayer
from keyrange.records.fields cimport Field
from keyrange.search.facets.distinct cimport DistinctValues

# A record's *code* in a column: one of these, or the number of its value plus FIRST_CODE.
cdef enum:
    UNKNOWN = 0
    NO_VALUE = 1
    FIRST_CODE = 2


cdef class Recall:
    cdef ssize_t bound  # That of the records' layer which the codes are right for, or -1 while they are changed.
    cdef dict values  # By a column's number, its DistinctValues.
    cdef dict codes  # By a chunk's name and then a column's number, a bytearray with a u16 for each record.

    cdef DistinctValues values_of(self, int column)
    cdef bytearray codes_of(self, Chunk chunk, int column)
    cdef bint catch_up(self, MemtableLayer records, list chunks, Layer entries) except -1


cdef Recall recall_for(MemtableLayer records, list chunks, Layer entries)
cdef u16 code_for(DistinctValues values, Field* field) except? 0
