cdef bint has_claims() noexcept
