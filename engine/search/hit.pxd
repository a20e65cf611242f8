"""The declarations of hit.pyx."""

cdef class Hit:
    cdef readonly str id
    cdef readonly dict record
    cdef readonly object distance_m
    cdef readonly object score
    cdef public dict highlights
    cdef readonly bytes _key  # What `sort_key` returns.


cdef inline Hit new_hit(bytes sort_key):
    """A Hit made without calling `__init__`. The caller fills in the public fields."""
    cdef Hit hit = Hit.__new__(Hit)
    hit._key = sort_key
    return hit
