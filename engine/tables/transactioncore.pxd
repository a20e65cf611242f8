from keyrange.keyfile.bytes cimport u64
from keyrange.layers.loggedtable cimport LoggedTable
from keyrange.layers.logindex cimport LogIndex
from keyrange.log.batch cimport Batch
from keyrange.log.journal cimport Journal
from keyrange.tables.handle cimport Handle
from keyrange.tables.snapshotcore cimport SnapshotCore


cdef class TransactionCore(SnapshotCore):
    cdef readonly object home
    cdef Journal journal
    cdef readonly Batch _frame  # The writes, as they will be appended.
    # The same, indexed so that reads can see them. Most transactions never read after writing, so that is put off.
    cdef LogIndex indexed
    cdef list unindexed
    # By table id, the LoggedTables over `indexed`. Each remembers its counts and masks from one write to the next.
    cdef dict own_tables
    # By table id, the keys, (start, stop) and Scans that were read. Looking a table up is a read of the directory.
    cdef readonly dict _reads
    cdef list looked_up
    cdef readonly size_t _creates
    # What to add to counters at the commit, by table key, table id and counter name; or None.
    cdef public dict _counts
    cdef public object after_commit  # A function to call once the writes are in, or None. It must not raise.
    # How many writes of several steps have begun and not finished. A signal handler's exception can leave one half
    # done, and the transaction must then not commit.
    cdef size_t unfinished
    cdef bint is_committing
    cdef readonly bint _compresses  # Whether it has written to a compressed table.

    cdef int begin_writing(self, engine, bytes prefix, u64 tag, home) except -1
    cdef LogIndex writes(self)
    cdef LoggedTable own_table(self, bytes key, u64 table)
    cdef int require_open(self, Handle table) except -1
    cdef int add(self, Batch batch) except -1
    cdef int commit_all(self) except -1
    cdef bint commit_at_once(self) except -1
