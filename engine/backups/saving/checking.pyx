"""Verifying many ranges for one release of the GIL. Beside a busy thread, getting it back takes 5 ms each time."""

from cpython.tuple cimport PyTuple_GET_ITEM
from cpython.ref cimport PyObject
from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport Buffer, extend
from keyrange.keyfile.reader cimport Range

from keyrange.errors import CorruptionError


def damage_among(tuple ranges not None):
    """By index, the error of each range that `Range.verify` would refuse."""
    cdef Buffer listed = Buffer(NULL, 0, 0)
    cdef Py_ssize_t index, count = len(ranges)
    cdef PyObject** pointers
    errors = {}
    try:
        pointers = <PyObject**>extend(&listed, (count + 1) * sizeof(PyObject*))
        for index in range(count):
            if not isinstance(ranges[index], Range):
                raise TypeError("only ranges can be verified")
            pointers[index] = PyTuple_GET_ITEM(ranges, index)
        index = 0
        while index < count:
            try:
                with nogil:
                    while index < count:
                        index += 1
                        (<Range>pointers[index - 1]).check_index()
                        (<Range>pointers[index - 1]).check_rows()
            except CorruptionError as error:
                errors[index - 1] = error
    finally:
        free(listed.data)
    return errors
