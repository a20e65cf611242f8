"""Counting a search's matches by their values in some columns, without decoding those."""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memset

from keyrange.keyfile.bytes cimport Buffer, Slice, append, compare, extend, head_of, slice_of, span, u32, u64
from keyrange.keyfile.checksum cimport checksum
from keyrange.limits cimport MAX_FACETS
from keyrange.records.decoder cimport value_of
from keyrange.records.fields cimport TAGS, TEXT, Field, field_at, take_scalar
from keyrange.search.ranking.criterion cimport Criterion, Measures
from keyrange.search.tuning cimport COUNTER_RANK

# One value of one column. A text's or a tag's bytes are in `texts`.
ctypedef struct FacetValue:
    u64 hash
    long long integer
    size_t start
    u32 size
    u32 column
    size_t count


@cython.final
cdef class FacetCounter(Criterion):
    """It is tested last, so it sees only matches, and passes all. `columns` are (number, type)."""

    cdef int[MAX_FACETS] numbers, types
    cdef size_t column_count
    cdef bytes owned_fills
    cdef Slice fills
    cdef Buffer values, texts
    cdef Buffer slots  # A hash table of u32: a value's place, plus one.

    def __init__(self, columns, bytes fills not None):
        self.owned_fills, self.fills, self.rank = fills, slice_of(fills), COUNTER_RANK
        for number, type in columns:
            if self.column_count == MAX_FACETS:
                raise ValueError("too many columns")
            self.numbers[self.column_count], self.types[self.column_count] = number, type
            self.column_count += 1
        self.make_slots(256)

    def __dealloc__(self):
        free(self.values.data)
        free(self.texts.data)
        free(self.slots.data)

    def counts(self):
        """For each column, how many matches have each value."""
        cdef list found = [{} for _ in range(self.column_count)]
        cdef FacetValue* value
        cdef Field field
        cdef size_t index
        for index in range(self.values.size // sizeof(FacetValue)):
            value = <FacetValue*>self.values.data + index
            field = Field(False, value.integer, span(self.texts.data + value.start, value.size))
            decoded = value_of(TEXT if self.types[value.column] == TAGS else self.types[value.column], &field)
            # -0.0 and 0.0 are stored apart.
            found[value.column][decoded] = found[value.column].get(decoded, 0) + value.count
        return found

    cdef bint passes(self, Slice record, Measures* measures) except -1 nogil:
        cdef Field field, tag
        cdef size_t column
        for column in range(self.column_count):
            field_at(record, self.fills, self.numbers[column], &field)
            if self.types[column] != TAGS and not field.null:
                self.add(column, &field)
            while self.types[column] == TAGS and field.data.size:
                take_scalar(&field.data, &tag)
                self.add(column, &tag)
        return True

    cdef int add(self, size_t column, Field* field) except -1 nogil:
        cdef u64 hash = checksum(field.data, 0) if field.data.size > 8 else head_of(field.data)
        hash = (hash ^ hash >> 29 ^ <u64>field.integer ^ <u64>field.integer >> 31 ^ column) * 0x9E3779B97F4A7C15ULL
        cdef u32* slots = <u32*>self.slots.data
        cdef size_t mask = self.slots.size // 4 - 1, at = hash >> 32 & mask
        cdef FacetValue* value
        while slots[at]:
            value = <FacetValue*>self.values.data + slots[at] - 1
            if value.hash == hash and value.column == column and value.integer == field.integer:
                if compare(span(self.texts.data + value.start, value.size), field.data) == 0:
                    value.count += 1
                    return 0
            at = (at + 1) & mask
        value = <FacetValue*>extend(&self.values, sizeof(FacetValue))
        value[0] = FacetValue(hash, field.integer, self.texts.size, field.data.size, column, 1)
        append(&self.texts, field.data)
        slots[at] = self.values.size // sizeof(FacetValue)
        return self.make_slots(4 * (mask + 1)) if 2 * <size_t>slots[at] > mask else 0

    cdef int make_slots(self, size_t count) except -1 nogil:
        cdef size_t index, at
        self.slots.size = 0
        cdef u32* slots = <u32*>memset(extend(&self.slots, 4 * count), 0, 4 * count)
        for index in range(self.values.size // sizeof(FacetValue)):
            at = (<FacetValue*>self.values.data)[index].hash >> 32 & (count - 1)
            while slots[at]:
                at = (at + 1) & (count - 1)
            slots[at] = index + 1
        return 0
