"""The values that facets have found in the records of some chunks, by the records' numbers there.

A text index knows nothing of other columns' changes. So this belongs to the records' table in one log: it forgets the
records that are written there, and ends with the next flush.
"""

cimport cython

from keyrange.keyfile.bytes cimport u32
from keyrange.log.frame cimport DELETE_RANGE, key_of, kind_of
from keyrange.search.tuning cimport LONGEST_RECALLED, MOST_FORGOTTEN


cdef Recall recall_for(MemtableLayer records, list chunks, Layer entries):
    """None for a snapshot that is behind other readers. `chunks` are all those of the index, which has `entries`."""
    cdef Recall recall = records.logged.facets
    if recall is not None and recall.bound > <ssize_t>records.bound:
        return None
    if recall is None or not recall.catch_up(records, chunks, entries):
        recall = Recall.__new__(Recall)
        recall.bound, recall.values, recall.codes = records.bound, {}, {}
        records.logged.facets = recall
    return recall


cdef u16 code_for(DistinctValues values, Field* field) except? 0:
    if field.null:
        return NO_VALUE
    if values.count + FIRST_CODE > 0xFFFF or field.data.size > LONGEST_RECALLED:
        return UNKNOWN
    return FIRST_CODE + values.number_of(field)


@cython.final
cdef class Recall:
    cdef DistinctValues values_of(self, int column):
        cdef DistinctValues values = self.values.get(column)
        return self.values.setdefault(column, DistinctValues()) if values is None else values

    cdef bytearray codes_of(self, Chunk chunk, int column):
        cdef dict by_column = self.codes.setdefault(chunk.start, {})
        cdef bytearray codes = by_column.get(column) or by_column.setdefault(column, bytearray(2 * chunk.records))
        if <size_t>len(codes) != 2 * <size_t>chunk.records:
            raise ValueError("the codes are those of another chunk")
        return codes

    cdef bint catch_up(self, MemtableLayer records, list chunks, Layer entries) except -1:
        """Forgets the records that have been written since. False if starting afresh is the better way."""
        cdef ssize_t first = self.bound, number
        cdef size_t start
        cdef u32 entry
        cdef Chunk chunk
        cdef list arrays
        if first == <ssize_t>records.bound:
            return True
        if first < 0 or records.bound - first > MOST_FORGOTTEN:
            return False
        self.bound = -1
        # The codes of other chunks could not be kept right.
        self.codes = {chunk.start: self.codes[chunk.start] for chunk in chunks if chunk.start in self.codes}
        for chunk in chunks:
            if chunk.start not in self.codes:
                continue
            chunk.open_ids(entries)
            arrays = [self.codes_of(chunk, column) for column in list(self.codes[chunk.start])]
            for entry in range(first, records.bound):
                if kind_of(records.memtable.entries[entry].operation) >= DELETE_RANGE:
                    return False
                start = 0
                number = chunk.number_of(key_of(records.memtable.entries[entry].operation), &start)
                for codes in arrays if number >= 0 else ():
                    (<u16*><char*><bytearray>codes)[number] = UNKNOWN
        self.bound = records.bound
        return True
