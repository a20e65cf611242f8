"""Reading: one collection at one position, with its schema and the layers of its members.

It is compiled because every write makes one, and so does every read after a write.
"""

from keyrange.keyfile.bytes cimport u64
from keyrange.layers.loggedtable cimport MemtableLayer
from keyrange.tables.snapshotcore cimport SnapshotCore

from keyrange.errors import CorruptionError, NotFoundError
from keyrange.layers.scan import scan_rows
from keyrange.meta.names import DEFINITION
from keyrange.meta.rows import MOVE_BITS
from keyrange.records.abridging import abridged
from keyrange.records.definition import FIRST_INDEX, RECORDS, STATE
from keyrange.records.members import MEMBER_NAMES, member_key, name_in, no_such_collection
from keyrange.records.schema import schema_of
from keyrange.tables.rules import NO_RULES


cdef class Reading:
    """A collection as `scope` sees it. `start` is what the keys of its members start with.

    `known` is the identity that a handle was opened on. If the name has since gone to a new collection, this raises.
    With `shown`, its schema has only the columns of those names.
    """

    cdef readonly SnapshotCore scope
    cdef readonly bytes start
    cdef readonly object identity
    cdef readonly object schema
    cdef readonly object rules
    cdef readonly MemtableLayer records
    cdef u64 state_id
    cdef bint is_tracked
    cdef dict layers
    cdef dict counters

    def __init__(self, SnapshotCore scope not None, bytes start not None, known=None, frozenset shown=None):
        self.scope, self.start, self.is_tracked, self.layers = scope, start, scope.tracks_reads, {}
        identity = scope.identity_of(self.key_of(STATE))
        if identity is None and known is None:
            raise no_such_collection(start)
        if identity is None or (known is not None and identity != known and not identity.same_table(known)):
            raise NotFoundError(f"collection {name_in(start)!r} has been dropped; this handle stays dead")
        self.identity, self.state_id = identity, identity[0]
        definition = self.value_in(STATE, DEFINITION)
        if definition is None:
            raise CorruptionError(f"the columns of collection {name_in(start)!r} are lost; it can only be dropped")
        self.schema, self.records, self.rules = schema_of(definition), self.layer_of(RECORDS), scope.stored_rules()
        if shown is not None:
            self.schema = abridged(self.schema, shown)
        if self.rules is not NO_RULES and self.is_tracked:
            scope.last_definition = self.key_of(RECORDS), definition

    cdef bytes key_of(self, member):
        return self.start + <bytes>MEMBER_NAMES[member] if member < FIRST_INDEX else member_key(self.start, member)

    cdef u64 id_of(self, u64 member) except? 0:
        """As `member_id`."""
        return self.state_id ^ member << <u64>MOVE_BITS

    def address(self, member):
        return self.key_of(member), self.id_of(member)

    def layer(self, member):
        return self.layer_of(member)

    cdef MemtableLayer layer_of(self, member):
        layer = self.layers.get(member)
        if layer is None:
            layer = self.layers[member] = self.scope.layer_of(self.key_of(member), self.id_of(member))
        return <MemtableLayer>layer

    def note_read(self, member, bytes start not None=b"", bytes stop=None):
        if self.is_tracked:
            self.scope.note(self.id_of(member), (start, stop))

    def get(self, member, bytes key not None):
        return self.value_in(member, key)

    cdef bytes value_in(self, member, bytes key):
        if self.is_tracked:
            self.scope.note(self.id_of(member), key)
        return self.layer_of(member).get(key)

    def count(self):
        self.note_read(RECORDS)
        return self.records.totals()[0]

    def counted(self, bytes counter not None):
        """An index's counter: how many records it has, and their total size."""
        if self.counters is None:
            self.counters = {}
        totals = self.counters.get(counter)
        if totals is None:
            totals = self.counters[counter] = self.scope.counted(self.key_of(STATE), self.state_id, counter)
        return totals

    def scan(self, member, bytes start not None=b"", bytes stop=None):
        self.note_read(member, start, stop)
        return scan_rows(self.layer_of(member), start, stop)
