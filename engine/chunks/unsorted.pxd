"""The declarations of unsorted.pyx."""

from keyrange.layers.layer cimport Layer


cdef tuple split_rows(Layer entries, bytes start, bytes stop)
