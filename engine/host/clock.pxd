"""The system's coarse clock, which moves at least every 10 ms and takes a few nanoseconds to read."""

from libc.stdint cimport uint64_t

cdef extern from * nogil:
    """
    #include <time.h>
    #ifndef CLOCK_MONOTONIC_COARSE
    #define CLOCK_MONOTONIC_COARSE CLOCK_MONOTONIC
    #endif
    static inline uint64_t coarse_tick(void) {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
        return now.tv_sec * 1000ull + now.tv_nsec / 1000000;
    }
    """
    # In milliseconds.
    uint64_t coarse_tick()
