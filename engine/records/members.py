"""The keys and ids of the hidden tables that a collection is made of."""

from keyrange.checks import encode_name
from keyrange.errors import NotFoundError
from keyrange.meta.names import HIDDEN, MEMBER, prefix_of, tenant_name
from keyrange.meta.rows import MOVE_BITS
from keyrange.records.definition import FIRST_INDEX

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
