"""What the other modules need of similarity.pyx."""

# Whether AVX-512 is used where the processor has it.
cdef bint may_be_wide

# The metrics. They are a chunk's variant, and so can never change.
cdef enum:
    COSINE = 0
    DOT = 1
    L2 = 2
