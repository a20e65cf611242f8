"""The loop over a record's values. Most are stored as they come, and need no call of their column's storer."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.math cimport isfinite

from keyrange.geo.point cimport Point
from keyrange.records.fields cimport FLOAT, INT, POINT, TEXT

from keyrange.errors import InvalidInputError

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)


cdef object stored_form(int kind, object store, object value):
    cdef int overflow = 0
    cdef double[2] position
    if kind == INT and type(value) is int:
        PyLong_AsLongLongAndOverflow(value, &overflow)
        return store(value) if overflow else value
    if kind == POINT and type(value) is Point:
        position[0], position[1] = (<Point>value).lat, (<Point>value).lon
        return PyBytes_FromStringAndSize(<char*>position, sizeof(position))
    if kind == TEXT and type(value) is str and PyUnicode_IS_ASCII(value):
        return value
    if value is None or (kind == FLOAT and type(value) is float and isfinite(<double>value)):
        return value
    return store(value)


def stored_values(dict record not None, dict storers not None, list blank not None, refuse):
    """The record's values in their stored forms, by column number, on a copy of the defaults in `blank`.

    `storers` has (number, type or -1 if the storer must be asked, storer) by name. `refuse(name, error)` raises.
    """
    cdef list values = blank.copy()
    for name, value in record.items():
        found = storers.get(name)
        if found is None:
            refuse(name, None)
        number, kind, store = <tuple>found
        try:
            values[number] = stored_form(kind, store, value)
        except InvalidInputError as error:
            refuse(name, error)
    return values
