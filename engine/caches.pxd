cpdef list oldest_keys(dict cache)
cpdef object remember(dict cache, key, value, Py_ssize_t most)
