cdef class Hit:
    cdef readonly str id
    cdef readonly dict record
    cdef readonly object distance_m
    cdef readonly object score
    cdef readonly bytes _key
