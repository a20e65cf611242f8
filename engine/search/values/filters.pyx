"""Tests of a stored record, without decoding it. Each belongs to one query."""

cimport cython
from libc.math cimport INFINITY
from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport Buffer, Slice, append, bytes_of, compare, contents, extend, slice_of
from keyrange.keyfile.intervals cimport Intervals, intervals_of
from keyrange.limits cimport INDEXED_SIZE, MAX_INDEX_COLUMNS
from keyrange.records.fields cimport TAGS, Field, append_ordered, field_at, take_scalar
from keyrange.search.ranking.criterion cimport Criterion, Measures, seconds_now
from keyrange.search.ranking.sieve cimport PRESENT
from keyrange.search.tuning cimport FILTER_RANK

from keyrange.errors import InvalidInputError
from keyrange.records.fields import ordered

# Under a timeout, a filter of many tests looks at the clock after about this many, which take ten times as long.
cdef size_t TESTS_PER_LOOK = 8


cdef class Filter(Criterion):
    cdef size_t tests  # Its cost, in tests of one column.

    def __cinit__(self):
        self.rank, self.tests = FILTER_RANK, 1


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


def equals(list columns not None, bytes fills not None, dict where not None):
    """The filter of a `where` whose `columns` are (number, type, storer). None unless values are short and plain."""
    cdef Equals filter = Equals.__new__(Equals)
    cdef list values = list(where.values())
    if len(values) != len(columns) or len(values) > MAX_INDEX_COLUMNS:
        return None
    filter.fills, filter.filled, filter.owned = fills, slice_of(fills), values
    for value in values:
        if value is None or type(value) is dict:
            return None
        number, kind, store = <tuple>columns[filter.count]
        try:
            value = values[filter.count] = ordered(kind, store(value))
        except InvalidInputError:
            return None
        if len(value) >= INDEXED_SIZE:
            return None
        filter.numbers[filter.count], filter.types[filter.count] = number, kind
        filter.values[filter.count] = slice_of(<bytes?>value)
        filter.count += 1
    return filter


@cython.final
cdef class Equals(Filter):
    cdef int[MAX_INDEX_COLUMNS] numbers, types
    cdef Slice[MAX_INDEX_COLUMNS] values  # In their ordered forms.
    cdef size_t count
    cdef list owned
    cdef bytes fills
    cdef Slice filled
    cdef Buffer value

    def __dealloc__(self):
        free(self.value.data)

    def keys(self, list places not None, bint has_nulls, endings):
        """Intervals of an index's entries: the values at these places, and then each of the `endings`."""
        cdef size_t place
        self.value.size = 0
        for place in places:
            if place >= self.count:
                raise IndexError(place)
            if has_nulls:
                extend(&self.value, 1)[0] = PRESENT
            append(&self.value, self.values[place])
        cdef bytes start = bytes_of(contents(&self.value))
        return [(start + low, start + high) for low, high in endings]

    cdef bint passes(self, Slice record, Measures* measures) except -1 nogil:
        cdef Field field
        cdef size_t index
        for index in range(self.count):
            field_at(record, self.filled, self.numbers[index], &field)
            if field.null:
                return False
            self.value.size = 0
            append_ordered(&self.value, self.types[index], &field)
            if compare(contents(&self.value), self.values[index]):
                return False
        return True


@cython.final
cdef class Not(Filter):
    cdef Filter inner

    def __init__(self, Filter inner not None):
        self.inner, self.tests, self.is_slow = inner, inner.tests, inner.is_slow

    cdef bint passes(self, Slice record, Measures* measures) except -1 nogil:
        self.inner.deadline = self.deadline
        return not self.inner.passes(record, measures)


@cython.final
cdef class Combined(Filter):
    """Passes if all of the filters do, or with `any` if one does."""

    cdef list filters
    cdef Buffer pointers
    cdef bint any
    cdef size_t untimed  # The tests since it last looked at the clock.

    def __init__(self, filters, bint any):
        self.filters, self.any, self.tests = list(filters), any, 0
        for each in self.filters:
            (<void**>extend(&self.pointers, sizeof(void*)))[0] = <void*><Filter?>each
            self.tests += (<Filter>each).tests

    def __dealloc__(self):
        free(self.pointers.data)

    cdef bint passes(self, Slice record, Measures* measures) except -1 nogil:
        cdef size_t index
        cdef void** filters = <void**>self.pointers.data
        cdef bint is_timed = self.tests >= TESTS_PER_LOOK and 0 < self.deadline < INFINITY
        for index in range(self.pointers.size // sizeof(void*)):
            if is_timed:
                self.keep_time(<Filter>filters[index])
            if (<Filter>filters[index]).passes(record, measures) == self.any:
                return self.any
        return not self.any

    cdef int keep_time(self, Filter following) except -1 nogil:
        following.deadline = self.deadline
        self.untimed += following.tests
        if self.untimed >= TESTS_PER_LOOK:
            self.untimed = 0
            if seconds_now() > self.deadline:
                self.pause()
        return 0


@cython.final
cdef class Asking(Filter):
    """Passes if the Python function `question`, given the stored record, returns true."""

    cdef object question

    def __init__(self, question):
        self.question, self.tests, self.is_slow = question, TESTS_PER_LOOK, True

    cdef bint passes(self, Slice record, Measures* measures) except -1 nogil:
        with gil:
            return bool(self.question(bytes_of(record)))
