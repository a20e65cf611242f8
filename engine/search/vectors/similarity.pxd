"""The numbers of the metrics. They are a chunk's variant, and so can never change."""

cdef enum:
    COSINE = 0
    DOT = 1
    L2 = 2
