"""The one way in which a dict that serves as a cache is kept from growing without end."""


def remember(dict cache not None, key, value, Py_ssize_t most):
    """Stores `value` and returns it. A cache that has `most` entries is emptied first.

    An LRU cache would make every hit pay for bookkeeping and need a lock, where a plain dict's hits need neither.
    This is compiled so that calling it from other compiled code runs no signal handler.
    """
    if len(cache) >= most:
        cache.clear()
    cache[key] = value
    return value
