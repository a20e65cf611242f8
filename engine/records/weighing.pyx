"""The weight of a stored record: about the bytes that it would take as JSON or as Python objects, without decoding."""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memcpy

from keyrange.keyfile.bytes cimport Buffer, Slice, extend, slice_of, u64
from keyrange.keyfile.reader cimport FOUND
from keyrange.layers.layer cimport Layer, Probe, lookup
from keyrange.records.fields cimport BYTES, TEXT, Field, take_field, take_scalar

cdef enum:
    # What a record and each of its values weigh however small they are.
    PER_RECORD = 64
    PER_VALUE = 16
    # The weight of a stored byte: of a control character, which JSON spells in six; of bytes, which it has in base64;
    # and of any other type, where a few bytes can become an object.
    PER_CONTROL = 6
    PER_BINARY = 2
    PER_PACKED = 8

LEAST_RECORD_WEIGHT = PER_RECORD

ctypedef struct WeighedColumn:
    int number
    int type
    size_t factor
    size_t fill  # The weight of its value in a record that is older than the column.


cdef size_t text_weight(Slice text) noexcept:
    """It counts the control characters of eight bytes at a time, since a value can have many megabytes."""
    cdef u64 word = 0, ones = 0x0101010101010101ULL
    cdef size_t at = 0, controls = 0
    while at + 8 <= text.size:
        memcpy(&word, text.data + at, 8)
        # A control character has none of its three high bits set.
        controls += (~(word >> 5 | word >> 6 | word >> 7) & ones) * ones >> 56
        at += 8
    while at < text.size:
        controls += text.data[at] < 0x20
        at += 1
    return text.size + (PER_CONTROL - 1) * controls


cdef size_t value_weight(WeighedColumn* column, Field* field) noexcept:
    if column.type == TEXT:
        return column.factor * text_weight(field.data)
    return column.factor * field.data.size * (PER_BINARY if column.type == BYTES else PER_PACKED)


cdef size_t weigh_fields(Slice record, WeighedColumn* columns, size_t count, bint as_fills) except? 0:
    """With `as_fills`, it notes each value's weight as that of the column in older records."""
    cdef Field field
    cdef size_t index, weight, total = 0
    take_scalar(&record, &field)
    cdef Py_ssize_t stored = field.integer, taken = 0
    for index in range(count):
        while taken <= columns[index].number < stored:
            take_field(&record, &field)
            taken += 1
        weight = value_weight(columns + index, &field) if columns[index].number < stored else columns[index].fill
        if as_fills:
            columns[index].fill = weight
        total += weight
    return total


@cython.final
cdef class Scale:
    """Weighs the chosen `columns` of records. They are (number, name, type, factor), in the order of their numbers."""

    cdef Buffer columns  # `count` of WeighedColumn.
    cdef size_t count
    cdef size_t tare  # What every record weighs apart from its id and its values.

    def __init__(self, columns, bytes fills not None):
        self.tare = PER_RECORD
        for number, name, type, factor in columns:
            (<WeighedColumn*>extend(&self.columns, sizeof(WeighedColumn)))[0] = WeighedColumn(number, type, factor, 0)
            encoded = name.encode()
            self.count, self.tare = self.count + 1, self.tare + PER_VALUE + text_weight(slice_of(encoded))
        weigh_fields(slice_of(fills), <WeighedColumn*>self.columns.data, self.count, True)

    def __dealloc__(self):
        free(self.columns.data)

    def weigh(self, Layer records not None, bytes id not None):
        """0 if there is no such record."""
        cdef Probe probe
        probe.key, probe.hash = slice_of(id), 0
        if lookup(<void*>records, &probe) != FOUND:
            return 0
        cdef size_t values = weigh_fields(probe.value, <WeighedColumn*>self.columns.data, self.count, False)
        return self.tare + text_weight(slice_of(id)) + values
