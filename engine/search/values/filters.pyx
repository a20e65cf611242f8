"""Tests of a stored record, without decoding it. Each belongs to one query."""

cimport cython
from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport Buffer, Slice, bytes_of, contents, extend, slice_of
from keyrange.keyfile.intervals cimport Intervals, intervals_of
from keyrange.records.fields cimport TAGS, Field, append_ordered, field_at, take_scalar
from keyrange.search.ranking.criterion cimport Criterion, Measures
from keyrange.search.tuning cimport FILTER_RANK


cdef class Filter(Criterion):
    def __cinit__(self):
        self.rank = FILTER_RANK


@cython.final
cdef class Among(Filter):
    """Passes if the ordered form of the column's value, or of any tag, is within `bounds`. A null passes if `nulls`."""

    cdef int number, type
    cdef bytes fills
    cdef Intervals intervals
    cdef bint nulls
    cdef Slice filled
    cdef Buffer value

    def __init__(self, int number, int type, bytes fills not None, bounds, bint nulls):
        self.number, self.type, self.fills, self.filled = number, type, fills, slice_of(fills)
        self.intervals, self.nulls = intervals_of(bounds), nulls

    def __dealloc__(self):
        free(self.value.data)

    cdef bint holds(self, Field* field) except -1 nogil:
        self.value.size = 0
        append_ordered(&self.value, self.type, field)
        return self.intervals.covering(contents(&self.value)) != NULL

    cdef bint passes(self, Slice record, Measures* measures) except -1 nogil:
        cdef Field field, tag
        field_at(record, self.filled, self.number, &field)
        if field.null or self.intervals.count == 0:
            return field.null and self.nulls
        if self.type != TAGS:
            return self.holds(&field)
        while field.data.size:
            take_scalar(&field.data, &tag)
            if self.holds(&tag):
                return True
        return False


@cython.final
cdef class Not(Filter):
    cdef Filter inner

    def __init__(self, Filter inner not None):
        self.inner = inner

    cdef bint passes(self, Slice record, Measures* measures) except -1 nogil:
        return not self.inner.passes(record, measures)


@cython.final
cdef class Combined(Filter):
    """Passes if all of the filters do, or with `any` if one does."""

    cdef list filters
    cdef Buffer pointers
    cdef bint any

    def __init__(self, filters, bint any):
        self.filters, self.any = list(filters), any
        for each in self.filters:
            (<void**>extend(&self.pointers, sizeof(void*)))[0] = <void*><Filter?>each

    def __dealloc__(self):
        free(self.pointers.data)

    cdef bint passes(self, Slice record, Measures* measures) except -1 nogil:
        cdef size_t index
        for index in range(self.pointers.size // sizeof(void*)):
            if (<Filter>(<void**>self.pointers.data)[index]).passes(record, measures) == self.any:
                return self.any
        return not self.any


@cython.final
cdef class Asking(Filter):
    """Passes if the Python function `question`, given the stored record, returns true."""

    cdef object question

    def __init__(self, question):
        self.question = question

    cdef bint passes(self, Slice record, Measures* measures) except -1 nogil:
        with gil:
            return bool(self.question(bytes_of(record)))
