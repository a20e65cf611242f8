"""Letting writes past a quota that they are sure to meet, without counting what the tenant holds.

A put adds at most one record, and at most its own bytes. So once the holdings have been counted exactly, the tenant
can put the difference to its limits before they need counting again. Every process takes the puts of all processes off
its own leeway, as it finds them in the log; the journal does so for the newest frames, under the write lock.
"""

cimport cython

from keyrange.keyfile.bytes cimport u32
from keyrange.layers.finder cimport latest
from keyrange.layers.logindex cimport LogIndex
from keyrange.layers.memtable cimport Memtable
from keyrange.log.frame cimport DIRECTORY, add_puts, position_of


cdef Puts logged_puts(LogIndex log, u64 tag) except *:
    """The tenant's, as far as the log has been followed."""
    cdef Memtable* directory
    log.memtable(tag, DIRECTORY, &directory)
    return Puts(0, 0) if directory == NULL else Puts(directory.puts, directory.put_bytes)


@cython.final
@cython.no_gc
cdef class Leeway:
    """One tenant's, under the limits `quota`. With `limits_size`, it clears no put until something is granted."""

    def __init__(self, follower, quota, long long largest_batch, bint limits_size):
        self.follower, self.quota, self.largest_batch, self.limits_size = follower, quota, largest_batch, limits_size

    def grant(self, TableFinder files not None, u64 tag, u64 position, long long records, long long size):
        """Says that at `position`, which is in the active log, the tenant had room for so many records and bytes."""
        cdef Puts since = Puts(0, 0), seen = logged_puts(files.active, tag)
        files.active.log.add_tenants_puts(tag, <u32>position, files.active.end, &since)
        self.log, self.seen, self.left = files.active.number, seen, Puts(records - since.count, size - since.size)

    cpdef bint clears(self, Batch batch) except -1:
        """Whether `batch` may be offered to the journal, which it then tells how much room it leaves to others."""
        cdef Puts own = Puts(0, 0)
        cdef u64 position
        add_puts(batch.payload(), &own)
        if own.count > self.largest_batch:
            return False
        if not (own.count and self.limits_size):
            return True
        cdef TableFinder files = latest(self.follower, &position)
        if not self.catch_up(files, batch.tag) or own.count > self.left.count or own.size > self.left.size:
            return False
        batch.room = Puts(self.left.count - own.count, self.left.size - own.size)
        batch.room_at = position_of(self.log, files.active.end)
        return True

    cdef bint catch_up(self, TableFinder files, u64 tag) except -1:
        """Takes off the puts that `files` has followed. False if some may have been flushed, or loaded, unseen."""
        cdef LogIndex log
        cdef Puts logged
        if not (<LogIndex>files.logs[0]).number <= self.log <= files.active.number:
            return False
        for log in files.logs:
            if log.number > self.log:
                if log.number in files.loads:
                    return False
                self.log, self.seen = log.number, Puts(0, 0)
            if log.number == self.log:
                logged = logged_puts(log, tag)
                self.left.count -= logged.count - self.seen.count
                self.left.size -= logged.size - self.seen.size
                self.seen = logged
        return True
