"""Numbering the different values of a column, in the order in which they come."""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memset

from keyrange.keyfile.bytes cimport append, compare, extend, head_of, u32
from keyrange.keyfile.checksum cimport checksum


@cython.final
cdef class DistinctValues:
    def __cinit__(self):
        self.make_slots(64)

    def __dealloc__(self):
        free(self.values.data)
        free(self.texts.data)
        free(self.slots.data)

    cdef ssize_t number_of(self, Field* field) except -1 nogil:
        cdef u64 hash = checksum(field.data, 0) if field.data.size > 8 else head_of(field.data)
        hash ^= <u64>field.integer
        hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15ULL
        cdef u32* slots = <u32*>self.slots.data
        cdef size_t mask = self.slots.size // 4 - 1, at = hash >> 32 & mask
        cdef DistinctValue* value
        while slots[at]:
            value = <DistinctValue*>self.values.data + slots[at] - 1
            if value.hash == hash and value.integer == field.integer:
                if compare(span(self.texts.data + value.start, value.size), field.data) == 0:
                    return slots[at] - 1
            at = (at + 1) & mask
        append(&self.texts, field.data)
        value = <DistinctValue*>extend(&self.values, sizeof(DistinctValue))
        value[0] = DistinctValue(hash, field.integer, self.texts.size - field.data.size, field.data.size)
        slots[at] = self.count = self.count + 1
        if 2 * self.count > mask:
            self.make_slots(4 * (mask + 1))
        return self.count - 1

    cdef int make_slots(self, size_t count) except -1 nogil:
        cdef size_t number, at
        extend(&self.slots, 4 * count - self.slots.size)
        cdef u32* slots = <u32*>memset(self.slots.data, 0, 4 * count)
        for number in range(self.count):
            at = (<DistinctValue*>self.values.data)[number].hash >> 32 & (count - 1)
            while slots[at]:
                at = (at + 1) & (count - 1)
            slots[at] = number + 1
        return 0
