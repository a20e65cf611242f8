from keyrange.keyfile.bytes cimport compare, slice_of


cdef inline Py_ssize_t last_region_from(list first_tables, bytes key) noexcept:
    """The last region that starts at or before this table key. `first_tables` are the manifest's."""
    cdef Py_ssize_t low = 0, high = len(first_tables) - 1, middle
    while low < high:
        middle = (low + high + 1) >> 1
        if compare(slice_of(<bytes>first_tables[middle]), slice_of(key)) <= 0:
            low = middle
        else:
            high = middle - 1
    return low


cdef inline bint continues_table(list first_tables, Py_ssize_t region, bytes key) except -1:
    """Whether the table spans regions, and this is not its first."""
    return region > 0 and <bytes>first_tables[region - 1] == key
