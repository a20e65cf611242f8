"""The one way in which a dict that serves as a cache is kept from growing without end."""

from cpython.dict cimport PyDict_Next
from cpython.ref cimport PyObject

cdef enum:
    # A full cache loses one in this many of its entries, but no more than the second number, which takes a millisecond.
    EVICTED_SHARE = 8
    MOST_EVICTED = 512


cpdef list oldest_keys(dict cache):
    """Those to evict from a full cache. Finding the oldest costs as much as finding several, so they go together."""
    cdef list keys = []
    cdef Py_ssize_t place = 0, count = min(1 + len(cache) // EVICTED_SHARE, <Py_ssize_t>MOST_EVICTED)
    cdef PyObject* key
    # Nothing in this loop can start a collection, whose finalizers might change the cache under an iterator.
    while len(keys) < count and PyDict_Next(cache, &place, &key, NULL):
        keys.append(<object>key)
    return keys


cpdef object remember(dict cache, key, value, Py_ssize_t most):
    """Stores `value` and returns it. A cache that has `most` entries first loses its oldest.

    An LRU cache would make every hit pay for bookkeeping and need a lock, where a plain dict's hits need neither.
    This is compiled so that calling it from other compiled code runs no signal handler.
    """
    if len(cache) >= most:
        for old in oldest_keys(cache):
            cache.pop(old, None)
    cache[key] = value
    return value
