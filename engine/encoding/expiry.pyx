"""Times as rows and changes store them: microseconds since 1970, by the system's clock."""

from keyrange.encoding.tuples cimport in_utc
from keyrange.keyfile.rangeformat cimport NEVER
from keyrange.limits cimport MAX_SECONDS

import time
from datetime import UTC, datetime, timedelta

from keyrange.checks import seconds_in

cdef extern from *:
    """
    static __thread uint64_t fixed_time;
    """
    u64 fixed_time

NEVER_EXPIRES = NEVER
cdef object EPOCH = datetime(1970, 1, 1, tzinfo=UTC), MICROSECOND = timedelta(microseconds=1)
cdef dict time_module = vars(time)


cpdef u64 wall_clock() except 0:
    if fixed_time:
        return fixed_time
    # It is looked up at each call, so that a test can put a clock of its own in the place of `time.time`.
    cdef double seconds = time_module["time"]()
    return <u64>(seconds * 1e6 + 0.5) if seconds > 1e-6 else 1


def fix_clock(u64 now):
    """Makes `wall_clock` give this time on the calling thread, or the system's again for 0."""
    global fixed_time
    fixed_time = now


cpdef u64 expiry_after(u64 now, object ttl) except 0:
    """`ttl` is as users give it: seconds, a timedelta, or the aware datetime at which the row expires."""
    cdef double seconds = ttl if type(ttl) is float or (type(ttl) is int and 0 < ttl < 1 << 30) else 0
    if not 0 < seconds <= MAX_SECONDS:
        if isinstance(ttl, datetime):
            return max(1, (in_utc(ttl) - EPOCH) // MICROSECOND)
        seconds = seconds_in(ttl, "ttl")
    return NEVER if seconds > MAX_SECONDS else now + <u64>(seconds * 1e6 + 0.5)


def moment_of(u64 microseconds):
    return None if microseconds == NEVER else EPOCH + <object>microseconds * MICROSECOND
