"""The steps of a snapshot that every request takes: beginning, opening a table, binding it, and ending."""

from keyrange.encoding.codec cimport COMPRESSED
from keyrange.encoding.expiry cimport wall_clock
from keyrange.keyfile.bytes cimport u32
from keyrange.layers.binding cimport new_binding
from keyrange.layers.dependents cimport Dependents, join, leave
from keyrange.layers.finder cimport latest
from keyrange.tables.handle cimport encode_table_name, key_of, set_up

from keyrange.errors import ClosedError
from keyrange.meta.generation import ReplacedError
from keyrange.tables.finishing.dictionaries import dictionaries_at
from keyrange.tables.rules import NO_RULES, RULES, rules_in
from keyrange.tables.table import Table


cdef inline int leave_nothing_in(TableFinder files) except -1:
    """What a snapshot has looked up in a replaced file set would stay mapped while a neighbour's holds that set."""
    if files is not None and files.retired:
        files.forget_files()
    return 0


cdef class SnapshotCore(Dependent):
    """The compiled half of SnapshotScope. Unless it is `pinned`, it maps files only as it needs them, and may then
    raise ReplacedError.
    """

    def __init__(self, engine, bytes prefix not None, u64 tag, bint pinned=True):
        self.begin(engine, prefix, tag, pinned)

    def __del__(self):
        leave_nothing_in(self.files)

    cdef int begin(self, engine, bytes prefix, u64 tag, bint pinned) except -1:
        self.engine, self.prefix, self.tag, self.tables = engine, prefix, tag, {}
        self.clock = wall_clock()
        cdef TableFinder files = latest(engine.follower, &self.position)
        if pinned:
            try:
                self.pin = files.pin_for(prefix)
            except ReplacedError:
                files, self.position, self.pin = engine.follower.pinned(prefix)
        self.files, self.offset = files, <u32>self.position
        return 0

    cpdef int hand_out(self, guard) except -1:
        """Makes it a user's, which closing the store ends.

        `guard` comes before each read, and raises once their access key has been revoked.
        """
        self.is_users, self.guard = True, guard
        join(<Dependents?>self.engine.scopes, self)
        return 0

    def end(self):
        self.close()

    cdef int close(self) except -1:
        leave(self)
        return self.release()

    cdef int release(self) except -1:
        files, pin = self.files, self.pin
        self.files = self.pin = None
        while self.tables:
            (<Handle>self.tables.popitem()[1]).keep(None)
        leave_nothing_in(files)
        del files, pin
        return 0

    @property
    def fileset(self):
        return self.open_files()

    cdef TableFinder open_files(self):
        cdef TableFinder files = self.files
        if files is None or files.control.retired:
            self.engine.require_open()
            raise ClosedError(f"the {self.kind} has ended")
        if self.guard is not None:
            self.guard()
        return files

    def identity(self, bytes key not None):
        return self.identity_of(key)

    cdef object identity_of(self, bytes key):
        return TableFinder.identity(self.open_files(), key, self.tag, self.offset)

    def layer(self, bytes key not None, u64 table_id):
        """A table's layers, for reading without a handle. The caller must report what it reads to `note_read`."""
        return self.layer_of(key, table_id)

    cdef MemtableLayer stored_layer(self, bytes key, u64 table):
        return TableFinder.logged_table(self.open_files(), key, self.tag, table).at(self.offset)

    cdef MemtableLayer layer_of(self, bytes key, u64 table):
        return self.stored_layer(key, table)

    def note_read(self, table_id, bytes start not None, bytes stop):
        """Records that a range of keys was read."""
        self.note(table_id, (start, stop))

    cdef int note(self, table, read) except -1:
        """`read` is a key or (start, stop). It does nothing here: only a transaction checks for conflicts."""
        return 0

    def standing_rules(self):
        """The tenant's rules. They are not noted as a read, so a change of them makes no transaction conflict."""
        return self.stored_rules()

    cdef object stored_rules(self):
        cdef bytes key = self.prefix + <bytes>RULES
        identity = SnapshotCore.identity_of(self, key)
        return NO_RULES if identity is None else rules_in(self.stored_layer(key, identity[0]))

    def is_current(self):
        """Whether a read that started now would find the same of this tenant."""
        return self.is_unchanged()

    cdef bint is_unchanged(self) except -1:
        cdef TableFinder files = self.files
        cdef u64 committed = 0 if files is None else TableFinder.position(files)
        return committed != 0 and (committed == self.position or files.active.quiet_since(self.tag, self.offset))

    cdef Handle named(self, name, keys, values, create, ttl, compress):
        """`table`, for a name as users give it."""
        cdef bytes encoded = encode_table_name(name)
        cdef Handle table = self.found(self.prefix + encoded)
        if table is not None and table.has_types(keys, values, ttl, compress):
            return table
        return self.table(encoded, keys, values, create, ttl, compress)

    def find(self, bytes key not None):
        return self.found(key)

    cdef Handle found(self, bytes key):
        if self.guard is not None:
            self.guard()
        cdef Handle table = self.tables.get(key)
        if table is None and (identity := self.identity_of(key)) is not None:
            return self.handle_on(key, identity)
        return table

    def open(self, bytes key not None, identity):
        """The handle on a table that has this identity. It keeps the types that it was first opened with."""
        return self.handle_on(key, identity)

    cdef Handle handle_on(self, bytes key, identity):
        cdef Handle table = uninitialised(Table)
        set_up(table, self, key, self.tag, identity)
        table.guard, table.clock = self.guard, self.clock
        return self.tables.setdefault(key, table)

    def bind(self, Handle table not None):
        cdef Binding binding = self.binding_for(table)
        if table.value_kind & COMPRESSED:
            binding.dictionaries = dictionaries_at(self.open_files(), key_of(table), self.tag, self.offset)
        # Another thread may have ended the snapshot meanwhile.
        if self.files is not None:
            table.keep(binding)
        return binding

    cdef Binding binding_for(self, Handle table):
        logged = TableFinder.logged_table(self.open_files(), key_of(table), self.tag, table.table)
        return new_binding(logged, self.position, None, 0, True)
