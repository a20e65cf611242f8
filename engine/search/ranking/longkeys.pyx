"""Bounding the memory of a page's sort keys, each of which holds a copy of the values that it is ordered by."""

cimport cython
from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport Buffer, Slice, extend, slice_of
from keyrange.records.fields cimport Field, field_at
from keyrange.search.ranking.criterion cimport Criterion, Measures
from keyrange.search.tuning cimport COUNTER_RANK

from keyrange.errors import InvalidInputError


@cython.final
cdef class LongKeys(Criterion):
    """Passes every match, but raises once their values in these columns could take more than twice `room`.

    Keys within an equal share of the room fit however many come, since a page keeps only `wanted`. The longer ones
    together may take the room once more, so that a few of them refuse no search.
    """

    cdef Buffer numbers
    cdef bytes fills
    cdef Slice filled
    cdef size_t share, left

    def __init__(self, numbers, bytes fills not None, size_t room, size_t wanted):
        for number in numbers:
            (<int*>extend(&self.numbers, sizeof(int)))[0] = number
        self.fills, self.filled, self.rank = fills, slice_of(fills), COUNTER_RANK
        self.share, self.left = room // max(wanted, <size_t>1), room

    def __dealloc__(self):
        free(self.numbers.data)

    cdef bint passes(self, Slice record, Measures* measures) except -1 nogil:
        cdef Field field
        cdef size_t index, size = 0
        for index in range(self.numbers.size // sizeof(int)):
            field_at(record, self.filled, (<int*>self.numbers.data)[index], &field)
            size += field.data.size
        if size <= self.share:
            return True
        if size > self.left:
            with gil:
                raise InvalidInputError(
                    "the values are too long to order by at this limit; ask for fewer hits, or order by another column"
                )
        self.left -= size
        return True
