"""Reading: one collection at one position, with its schema and the layers of its members."""

from collections.abc import Iterator

from keyrange.checks import encode_name
from keyrange.errors import CorruptionError, NotFoundError
from keyrange.layers.loggedtable import MemtableLayer
from keyrange.layers.scan import scan_rows
from keyrange.meta.names import DEFINITION, HIDDEN, MEMBER, prefix_of, tenant_name
from keyrange.meta.rows import MOVE_BITS, Identity
from keyrange.records.definition import FIRST_INDEX, RECORDS, STATE
from keyrange.records.schema import schema_of
from keyrange.tables.snapshot import SnapshotScope

MEMBER_NAMES, INDEX = (b"state", b"records", b"versions"), b"index "
# The key in the state member of the id at which a pending change of columns goes on.
PROGRESS = b"progress"
# Sorts after every id, since no UTF-8 has this byte.
PAST_IDS = b"\xff"


def collection_start(prefix: bytes, name: str) -> bytes:
    """What the keys of a collection's tables start with."""
    return prefix + HIDDEN + encode_name(name, "collection") + MEMBER


def name_in(start: bytes) -> str:
    return start[len(prefix_of(start)) + 1 : -1].decode()


def member_key(start: bytes, member: int) -> bytes:
    return start + (MEMBER_NAMES[member] if member < FIRST_INDEX else INDEX + b"%d" % member)


def index_number(start: bytes, key: bytes) -> int:
    """The number in the key of an index's table; 0 for any other member's."""
    return int(key.removeprefix(start + INDEX)) if key.startswith(start + INDEX) else 0


def member_id(state_id: int, member: int) -> int:
    """A member's table id. It is derived from the state member's, so that only that one has to be looked up."""
    return state_id ^ member << MOVE_BITS


def no_such_collection(start: bytes) -> NotFoundError:
    return NotFoundError(f"tenant {tenant_name(prefix_of(start))!r} has no collection {name_in(start)!r}")


class Reading:
    """A collection as `scope` sees it. `start` is what the keys of its members start with.

    `known` is the identity that a handle was opened on. If the name has since gone to a new collection, this raises.
    """

    __slots__ = "_counters", "_layers", "_tracked", "identity", "records", "rules", "schema", "scope", "start"

    def __init__(self, scope: SnapshotScope, start: bytes, known: Identity | None = None) -> None:
        identity = scope.identity(start + MEMBER_NAMES[STATE])
        if identity is None and known is None:
            raise no_such_collection(start)
        if identity is None or (known is not None and identity != known and not identity.same_table(known)):
            raise NotFoundError(f"collection {name_in(start)!r} has been dropped; this handle stays dead")
        self.scope, self.start, self.identity = scope, start, identity
        self._tracked = scope.tracks_reads
        self._layers: dict[int, MemtableLayer] = {}
        definition = self.get(STATE, DEFINITION)
        if definition is None:
            raise CorruptionError(f"the columns of collection {name_in(start)!r} are lost; it can only be dropped")
        self.schema = schema_of(definition)
        self.records = self.layer(RECORDS)
        self.rules = scope.standing_rules()
        self._counters: dict[bytes, tuple[int, int]] = {}

    def address(self, member: int) -> tuple[bytes, int]:
        return member_key(self.start, member), member_id(self.identity.id, member)

    def layer(self, member: int) -> MemtableLayer:
        layer = self._layers.get(member)
        if layer is None:
            layer = self._layers[member] = self.scope.layer(*self.address(member))
        return layer

    def note_read(self, member: int, start: bytes = b"", stop: bytes | None = None) -> None:
        if self._tracked:
            self.scope.note_read(member_id(self.identity.id, member), start, stop)

    def get(self, member: int, key: bytes) -> bytes | None:
        if self._tracked:
            self.note_read(member, key, key + b"\0")
        return self.layer(member).get(key)

    def count(self) -> int:
        self.note_read(RECORDS)
        return self.records.totals()[0]

    def counted(self, counter: bytes) -> tuple[int, int]:
        """An index's counter: how many records it has, and their total size."""
        totals = self._counters.get(counter)
        if totals is None:
            totals = self._counters[counter] = self.scope.counted(*self.address(STATE), counter)
        return totals

    def scan(self, member: int, start: bytes = b"", stop: bytes | None = None) -> Iterator[tuple[bytes, bytes]]:
        self.note_read(member, start, stop)
        return scan_rows(self.layer(member), start, stop)
