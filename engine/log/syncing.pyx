"""Making the log durable. Rotating syncs nothing, so that may take in several logs and the folder's names for them.

These functions wait for the disk. Call them without the GIL or the write lock, and with the descriptors borrowed.
"""

from libc.errno cimport ENOENT
from posix.unistd cimport close

from keyrange.keyfile.syscalls cimport check, try_sync
from keyrange.log.control cimport shared_load, shared_raise, shared_store
from keyrange.log.frame cimport LOG_HEADER, position_of
from keyrange.log.syncturns cimport end_turn, take_turn

from keyrange.meta.names import LOG, file_name


cdef int sync_to(Control control, LogFolder folder, WriteLock lock, KnownLog known, u64 end) except -1 nogil:
    """Raises `synced` to `end` at least, unless it raises StorageError.

    One thread syncs everything appended so far; those that waited for it find their work done.
    """
    cdef int error = 0
    if not take_turn(&lock.syncs, &control.words.synced, end, &control.words.tail):
        return 0
    cdef u64 synced = shared_load(&control.words.synced), tail = lock.syncs.covers
    if synced < end:
        lock.syncs.taken += 1
        error = shared_load(&control.words.failed) or sync_logs(folder, known, synced >> 32, tail >> 32)
        if error == 0:
            shared_raise(&control.words.synced, tail)
    return end_sync(control, lock, error, tail >> 32)


cdef int sync_header(Control control, LogFolder folder, WriteLock lock, KnownLog known, u64 number) except -1 nogil:
    """Syncs one log, unless `synced` is past its header. That position stays, as earlier logs may not be durable."""
    if not take_turn(&lock.syncs, &control.words.synced, position_of(number, LOG_HEADER), &control.words.synced):
        return 0
    lock.syncs.taken += 1
    cdef int error = shared_load(&control.words.failed) or sync_logs(folder, known, number, number)
    return end_sync(control, lock, error, number)


cdef int end_sync(Control control, WriteLock lock, int error, u64 number) except -1 nogil:
    """Ends the turn, and raises for an `error` from `sync_logs`."""
    if error > 0:
        shared_store(&control.words.failed, error)
    end_turn(&lock.syncs)
    if error:
        with gil:
            control.save()
            check(abs(error), file_name(number, LOG))
    return 0


cdef int sync_unrecorded(Control control, LogFolder folder, KnownLog known) except -1 nogil:
    """Syncs up to the tail without storing into the page, for when that would raise SIGBUS."""
    cdef u64 synced = shared_load(&control.words.synced), tail = shared_load(&control.words.tail)
    cdef int error = sync_logs(folder, known, synced >> 32, tail >> 32)
    if error:
        with gil:
            check(abs(error), file_name(tail >> 32, LOG))
    return 0


cdef int sync_logs(LogFolder folder, KnownLog known, u64 first, u64 last) noexcept nogil:
    """Returns 0, the errno of a failed sync, or minus that of a failed open, which has lost no data."""
    cdef u64 number
    cdef int fd, error
    for number in range(first, last + 1):
        fd = known.fd if number == known.number else folder.open_log(number)
        if fd == -ENOENT:
            continue  # It has been synced and flushed meanwhile.
        if fd < 0:
            return fd
        error = try_sync(fd)
        if number != known.number:
            close(fd)
        if error:
            return error
    if first == last:
        return 0
    fd = folder.open_listing()
    if fd < 0:
        return fd
    error = folder.sync_listing(fd)
    close(fd)
    return error
