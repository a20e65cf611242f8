from keyrange.keyfile.bytes cimport u64
from keyrange.keyfile.descriptor cimport Descriptor
from keyrange.log.batch cimport Batch
from keyrange.log.control cimport Control, PageWords
from keyrange.log.draft cimport LogDraft
from keyrange.log.frame cimport Frame
from keyrange.log.logfolder cimport LogFolder
from keyrange.log.logreader cimport LogReader
from keyrange.log.readset cimport ReadSet
from keyrange.log.syncing cimport KnownLog
from keyrange.log.tuning cimport ADMISSION_SLOTS
from keyrange.log.writelock cimport WriteLock

cpdef enum Outcome:
    DONE = 0
    CONFLICT = 1  # A newer frame touches the read set, or has outdated the batch's `checked_at` or `room`.
    OTHER_LOG = 2  # The log has rotated since this journal, or this read set, last looked.
    FULL = 3  # The frame does not fit in the log.
    # The page has moved or lacks room on the disk; a sync has failed; `attention` is set; or this process has no usable
    # WriteLock yet.
    UNWELL = 4
    BUSY = 5  # Another writer has had the lock for some milliseconds.
    DIRTY = 6  # The last holder of the lock died or failed halfway.
    OWN_LOG = 7  # The batch is large or marks a load, and so must be the first frame of a new log.
    UNADMITTED = 8  # The batch would take its tenant past `allowance`.
    OVERTAKEN = 9  # The log that a draft was to seal has been sealed by another writer.
    WRITE_FAILED = 100  # Plus the errno. Raising would run Python code under the lock, and the caller may find room.


cdef class OpenLog:
    cdef readonly LogReader reader
    cdef Descriptor file
    cdef int fd


cdef class Journal:
    cdef PageWords* words
    cdef Control control
    cdef LogFolder folder
    cdef readonly bint sync  # Whether an append syncs its frame before it makes it visible.
    cdef u64 notice_tag
    # Another thread may replace these two whenever the GIL is lost, so each call takes them into local variables.
    cdef readonly WriteLock lock
    cdef readonly OpenLog log
    # Makes `append` refuse: the store is closed or read-only, or has a background error to raise.
    cdef public bint attention
    # A weak reference to `Engine.commit`. A strong one would keep a dropped engine's files open until a collection.
    cdef public object slow_commit
    cdef public u64 large_frame  # The size above which a batch gets a log of its own.
    cdef public u64 allowance  # How many bytes a tenant may append before it must be admitted again.
    cdef u64[ADMISSION_SLOTS] unadmitted  # By tag, the bytes appended since the last admission. The GIL guards it.
    # How far zeroing ahead is likely to pay: frames that gain by it add their size, and the others take theirs off.
    cdef u64 zeroing_credit
    cdef u64 written_at  # One more than the fork depth of the process that last appended; 0 if none has.

    cpdef int append(self, Batch batch, ReadSet reads) except -1
    cpdef int try_append(self, Batch batch, ReadSet reads) except -1
    cdef bint is_unwell(self, WriteLock lock) noexcept
    cdef int borrow(self, WriteLock lock, OpenLog log) except -1
    cdef void give_back(self, WriteLock lock, OpenLog log) noexcept
    cdef int append_carefully(self, WriteLock lock, OpenLog log, Batch batch, ReadSet reads) except -1
    cdef int show(self, WriteLock lock, KnownLog known, int outcome, u64 end) except -1 nogil
    cdef int place_and_unlock(self, WriteLock lock, OpenLog log, Batch batch, ReadSet reads, u64* end) except -1 nogil
    cdef int obstacle(self, OpenLog log, Batch batch, ReadSet reads) except -1 nogil
    cdef bint has_room(self, OpenLog log, Batch batch) except -1 nogil
    cdef int place(self, OpenLog log, Batch batch, ReadSet reads, u64* end) except -1 nogil
    cdef int switch_to(self, LogDraft draft, OpenLog log, ReadSet reads, u64* end) except -1 nogil
    cdef void move_tail(self, Batch batch, u64 start, u64 end, u64 checksum) noexcept nogil
    cdef void zero_ahead(self, OpenLog log, Batch batch, u64 end) noexcept nogil
