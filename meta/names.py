"""The names of a store's files, and the keys under which tenants' tables are listed."""

from keyrange.errors import InvalidInputError

CATALOG = "Table.meta"
CONTROL = "control"
PUBLISH_LOCK = "publish.lock"
MERGE_LOCK = "merge.lock"
KEYFILE, SEGMENT, LOG, TEMPORARY = ".keyfile", ".segment", ".log", ".tmp"

MAX_NAME = 200
# No UTF-8 text holds this byte, so tables whose names start with it cannot be named by users.
HIDDEN = b"\xff"
# Nor this one. It comes between a collection's name and each of its parts; the engine's own tables have no name
# before it.
PART = b"\xfe"
SYSTEM = HIDDEN + PART
RECORDS = PART + b"records"
# The tenant without a name, which holds what belongs to the store as a whole.
STORE_PREFIX = b"\0"


def file_name(number: int, suffix: str) -> str:
    return f"{number:06d}{suffix}"


def file_number(name: str, *suffixes: str) -> int | None:
    """The number in `name`, if it is one of ours with one of these suffixes."""
    stem, dot, suffix = name.partition(".")
    if dot + suffix in suffixes and stem.isascii() and stem.isdigit() and len(stem) >= 6:
        return int(stem)
    return None


def encode_name(name: str, kind: str) -> bytes:
    if not isinstance(name, str):
        raise TypeError(f"a {kind} name must be str, not {type(name).__name__}")
    try:
        encoded = name.encode()
    except UnicodeEncodeError:
        raise InvalidInputError(f"a {kind} name must be valid Unicode, without lone surrogates") from None
    if not 1 <= len(encoded) <= MAX_NAME:
        raise InvalidInputError(f"a {kind} name must be 1 to {MAX_NAME} bytes of UTF-8, not {len(encoded)}")
    return encoded


def tenant_prefix(tenant: str) -> bytes:
    """What the keys of this tenant's tables start with. The length keeps `a` apart from `ab`."""
    encoded = encode_name(tenant, "tenant")
    return bytes([len(encoded)]) + encoded


def prefix_of(key: bytes) -> bytes:
    return key[: 1 + key[0]]


def is_hidden(key: bytes) -> bool:
    return key.startswith(HIDDEN, 1 + key[0])


def is_system(key: bytes) -> bool:
    """Settings, jobs and the like, which are not the tenant's data and do not count as its usage."""
    return key.startswith(SYSTEM, 1 + key[0])


def holds_records(key: bytes) -> bool:
    return not is_hidden(key) or key.endswith(RECORDS)


def collection_starts(table_keys: set[bytes]) -> list[bytes]:
    """For each collection among these tables, what the keys of its own start with."""
    return sorted({key[: key.rindex(PART) + 1] for key in table_keys if is_hidden(key) and not is_system(key)})


def split_key(key: bytes) -> tuple[str, str]:
    """(tenant, table). A hidden table's name is shown behind a `$`."""
    end = 1 + key[0]
    table = key[end:].replace(HIDDEN, b"$").replace(PART, b"/")
    return key[1:end].decode(errors="replace"), table.decode(errors="replace")


def describe(key: bytes) -> str:
    return "tenant {!r}, table {!r}".format(*split_key(key))
