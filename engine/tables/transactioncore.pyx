"""The steps of a transaction that every request takes: noting reads, keeping writes, and the usual commit."""

from keyrange.encoding.codec cimport COMPRESSED
from keyrange.keyfile.bytes cimport Slice, bytes_of, slice_of
from keyrange.layers.binding cimport Binding, new_binding
from keyrange.layers.finder cimport TableFinder
from keyrange.layers.loggedtable cimport MemtableLayer, new_logged_table
from keyrange.layers.scan cimport Scan
from keyrange.log.batch cimport new_batch
from keyrange.log.control cimport last_write_of, shared_load
from keyrange.log.frame cimport DIRECTORY, PAST_EVERY_LOG
from keyrange.log.journal cimport DONE
from keyrange.log.readset cimport ReadSet, any_write_after
from keyrange.log.tuning cimport WALKED_UNDER_LOCK
from keyrange.tables.handle cimport key_of

from keyrange.errors import ClosedError, Error
from keyrange.log.batch import directory_batch
from keyrange.meta.rows import Identity
from keyrange.tables.directory import dropped
from keyrange.tables.rules import NO_RULES, RULES


cdef tuple bounds_of(read):
    if type(read) is bytes:
        return read, <bytes>read + b"\0"
    return read.covered() if type(read) is Scan else read


cdef class TransactionCore(SnapshotCore):
    """The compiled half of TransactionScope."""

    def __init__(self, engine, bytes prefix not None, u64 tag, home):
        self.begin_writing(engine, prefix, tag, home)

    cdef int begin_writing(self, engine, bytes prefix, u64 tag, home) except -1:
        self.journal = engine.journal
        if self.journal.attention:
            engine.require_writable()
        self.home, self._frame, self.unindexed, self.looked_up = home, new_batch(tag, 512), [], []
        self._reads = {DIRECTORY: self.looked_up}
        return self.begin(engine, prefix, tag, True)

    cdef int release(self) except -1:
        SnapshotCore.release(self)
        # New objects, since a handler that closes the store may have interrupted a loop over the old ones.
        reads, own_tables = self._reads, self.own_tables
        self._reads, self.own_tables = {}, None
        del reads, own_tables
        return 0

    @property
    def has_writes(self):
        """Whether anything was written. Creating a table does not count, since opening one to read it may do that."""
        return self._frame.count > self._creates

    @property
    def _writes(self):
        return self.writes()

    cdef LogIndex writes(self):
        if self.indexed is None:
            self.indexed = LogIndex()
        cdef list batches = self.unindexed
        if batches:
            self.unindexed = []
            for batch in batches:
                self.indexed.add(batch)
        return self.indexed

    cdef object identity_of(self, bytes key):
        cdef Slice own
        stored = SnapshotCore.identity_of(self, key)
        self.looked_up.append(key)
        if (self._creates or self._frame.drops) and self.writes().lists(self.tag, slice_of(key), PAST_EVERY_LOG, &own):
            return Identity.decode(bytes_of(own)) if own.size else None
        return stored

    cdef LoggedTable own_table(self, bytes key, u64 table):
        """The transaction's writes to the table, over its stored layers; None if there are none."""
        if not (self._frame.count and self.writes().mentions(self.tag, table)):
            return None
        self.open_files()
        cdef dict tables = self.own_tables
        if tables is None:
            tables = self.own_tables = {}
        if table not in tables:
            tables[table] = new_logged_table(self.indexed, self.tag, table, self.stored_layer(key, table).first())
        return tables[table]

    cdef MemtableLayer layer_of(self, bytes key, u64 table):
        cdef LoggedTable own = self.own_table(key, table)
        return self.stored_layer(key, table) if own is None else own.at(PAST_EVERY_LOG)

    cdef Binding binding_for(self, Handle table):
        self.require_open(table)
        cdef LoggedTable own = self.own_table(key_of(table), table.table)
        if own is None:
            return SnapshotCore.binding_for(self, table)
        return new_binding(own, PAST_EVERY_LOG, None, 0, True)

    cdef int require_open(self, Handle table) except -1:
        self.open_files()
        if self.tables.get(key_of(table)) is not table:
            raise dropped(key_of(table))
        return 0

    cdef Handle handle_on(self, bytes key, identity):
        cdef Handle table = SnapshotCore.handle_on(self, key, identity)
        table.reads = self._reads.setdefault(identity[0], [])
        return table

    def change_directory(self, list changes not None):
        """Creates and drops tables. Each change is (table key, encoded identity or None to drop)."""
        self.add(directory_batch(self.tag, changes))
        for key, identity in changes:
            if identity is not None:
                self._creates += 1
            elif key in self.tables:
                (<Handle>self.tables.pop(key)).keep(None)

    cdef int note(self, table, read) except -1:
        (<list>self._reads.setdefault(table, [])).append(read)
        return 0

    def read_bounds(self):
        """By table id, the (start, stop) of all that was read."""
        return {table: [bounds_of(read) for read in reads] for table, reads in list(self._reads.items())}

    def write_batch(self, Batch batch not None):
        """Adds `batch` to the transaction's writes. Open handles may not see it."""
        self.add(batch)

    def commit(self, Handle table not None, Batch batch not None):
        self.require_open(table)
        self._compresses |= table.value_kind & COMPRESSED != 0
        self.add(batch)
        table.keep(None)

    cdef int add(self, Batch batch) except -1:
        if batch.count:
            if self.is_committing:
                # The frame is being read without the GIL, and growing it would move it.
                raise ClosedError("the transaction has ended")
            self._frame.add_batch(batch)
            self.unindexed.append(batch)
        return 0

    def atomic(self, function):
        cdef size_t before = self._frame.count
        self.unfinished += 1
        try:
            result = function(self)
        except BaseException as error:
            if isinstance(error, Error) or self._frame.count == before:
                self.unfinished -= 1
            raise
        self.unfinished -= 1
        return result

    def run(self, function):
        """Calls `function(self)`, commits and ends. It returns the function's result, or raises ConflictError."""
        try:
            result = function(self)
            self.commit_all()
            return result
        finally:
            self.close()

    cdef int commit_all(self) except -1:
        if self.unfinished:
            raise ClosedError("a write in this transaction was interrupted halfway, so none of it was applied")
        if self.guard is not None:
            self.guard()
        self.is_committing = True
        # Counters are read as they are at the commit, and on shards a new table must keep its tenant from moving.
        if self._counts or (self._creates and self.home is not self.engine) or not self.commit_at_once():
            self._commit_carefully()
        if self.after_commit is not None:
            self.after_commit()
        return 0

    cdef bint commit_at_once(self) except -1:
        """Commits under the rules that the snapshot has, if one try will do. False leaves everything as it was."""
        cdef TableFinder files = self.open_files()
        cdef ReadSet reads
        cdef bint is_quiet = last_write_of(files.control.words, self.tag) <= self.position or self.is_unchanged()
        if not self._frame.count:
            return is_quiet
        if is_quiet:
            reads = any_write_after(self.tag, self.position)
        elif shared_load(&files.control.words.tail) > self.position + WALKED_UNDER_LOCK:
            return False
        else:
            bounds = self.read_bounds()
            bounds[DIRECTORY].append(bounds_of(self.prefix + RULES))
            reads = ReadSet([self.tag], self.position, bounds)
        rules = self.stored_rules()
        try:
            if rules is not NO_RULES and not self._is_cleared(rules):
                return False
            frame = self._frame if rules is NO_RULES and not self._compresses else self._finished(self, rules)
            return self.journal.try_append(frame, reads) == DONE
        finally:
            self._frame.room_at = 0
