"""The names of a store's files, and the keys under which tenants' tables are listed."""

import os

from keyrange.checks import encode_name

CATALOG = "Table.meta"
CONTROL = "control"
# A copy of the manifest, which lets Table.meta be rebuilt.
MANIFEST = "manifest"
# Room that is set aside for deleting on a full disk.
RESERVE = "reserve"
# Only version 0.1.0 made this.
LMDB_LOCK = CATALOG + "-lock"
PUBLISH_LOCK = "publish.lock"
MERGE_LOCK = "merge.lock"
# The folders in a sharded store: the store that holds its map, and the shards.
ROUTER, SHARD = "router", "shard-"
# The folder of lock files in a router.
GATES = "gates"
# What the names of the folders start with in which repairs keep damaged files, and their reports.
ORIGINALS = "damaged-"
# What a repair has found so far. While this file is there, the store is refused.
UNFINISHED_REPAIR = "unfinished-repair.json"
# An empty file in a cluster's replica from which a repair has left rows out. It outlasts the repair's report.
LOST_ROWS = "lost-rows"
# A standby's state; the lock of whoever changes that; and the lock of whoever fills a folder or follows for it.
STANDBY, STANDBY_LOCK, FOLLOWING_LOCK = "standby", "standby.lock", "following.lock"
# How the names of a standby's files end while they arrive, and then until their point is taken.
FETCHING, FETCHED = ".fetching", ".fetched"
# What tells a copy of a store from the original.
IDENTITY = "identity"
# While this file is there, a restore or a conversion is filling the folder, which is then refused as a store.
UNFINISHED_COPY = "unfinished-copy"
KEYFILE, SEGMENT, LOG = ".keyfile", ".segment", ".log"


# No UTF-8 text holds this byte, so tables whose names start with it cannot be named by users.
HIDDEN = b"\xff"
# No UTF-8 text holds this byte either. A collection's tables are named HIDDEN, its name, MEMBER, and the member's name.
MEMBER = b"\xfe"
# What the names of the engine's own tables start with: as a collection's would, if it had no name.
SYSTEM = HIDDEN + MEMBER
RECORDS, STATE, VERSIONS = MEMBER + b"records", MEMBER + b"state", MEMBER + b"versions"
# The key of a collection's stored columns in its STATE table.
DEFINITION = b"layout"
# This and a collection's name make the table that marks it as spread over the shards. See also `parts_prefix`.
SPREAD = SYSTEM + b"spread "
# These and a table's name make its companions, which go wherever it goes: the dictionaries of a compressed table, and
# the last key that `append` has given out.
DICTIONARIES, LAST_KEY = SYSTEM + b"dictionaries ", SYSTEM + b"appended "
# A tenant's changes, with a row for each commit.
HISTORY = SYSTEM + b"history"
# In a cluster's replica: the last message that a tenant has, and under STORE_PREFIX the notes of the stream.
APPLIED = SYSTEM + b"applied"
# The table of the store's own tenant that has a sharded store's map: in its router, and as a copy in its shards.
SHARD_MAP = SYSTEM + b"map"
# Sorts after every table's name, which may start with one 0xFF but never with two.
PAST_NAMES = b"\xff\xff"
# The tenant without a name, which holds what belongs to the store as a whole.
STORE_PREFIX = b"\0"


def is_sharded(path: str | os.PathLike[str]) -> bool:
    """Whether the folder holds a sharded store, and so is for `open_sharded` and not for `open`."""
    return os.path.exists(os.path.join(path, ROUTER, CATALOG))


def is_standby(path: str | os.PathLike[str]) -> bool:
    """Whether the folder holds a store that `Backups.follow` has made, and that opening for writing would promote."""
    return os.path.isfile(os.path.join(path, STANDBY))


def file_name(number: int, suffix: str) -> str:
    return f"{number:06d}{suffix}"


def file_number(name: str, *suffixes: str) -> int | None:
    """The number in `name`, if it is one of ours with one of these suffixes."""
    stem, dot, suffix = name.partition(".")
    if dot + suffix in suffixes and stem.isascii() and stem.isdigit() and len(stem) >= 6:
        return int(stem)
    return None


def is_passing_name(name: str, *suffixes: str) -> bool:
    """Whether it is 16 hex digits and one of these suffixes, as our temporary files and downloads are named."""
    stem, dot, suffix = name.partition(".")
    return dot + suffix in suffixes and len(stem) == 16 and set(stem) <= set("0123456789abcdef")


def name_of(file_id: int) -> str:
    """The name of a keyfile or segment. Its id is twice its number, plus 1 for a keyfile."""
    return file_name(file_id >> 1, KEYFILE if file_id & 1 else SEGMENT)


def id_of(name: str) -> int:
    return int(name.partition(".")[0]) << 1 | name.endswith(KEYFILE)


def tenant_prefix(tenant: str) -> bytes:
    """What the keys of this tenant's tables start with. The length keeps `a` apart from `ab`."""
    encoded = encode_name(tenant, "tenant")
    return len(encoded).to_bytes() + encoded


def parts_prefix(prefix: bytes) -> bytes:
    """The prefix of the hidden tenant that holds the parts of this one's spread collections: its name, then HIDDEN."""
    return bytes([prefix[0] + 1]) + prefix[1:] + HIDDEN


def tenant_name(prefix: bytes) -> str:
    return prefix[1:].removesuffix(HIDDEN).decode(errors="replace")


def is_tenant(prefix: bytes) -> bool:
    """Whether the prefix is a user's tenant's: neither the store's own nor a `parts_prefix`."""
    return prefix != STORE_PREFIX and not prefix.endswith(HIDDEN)


def prefix_of(key: bytes) -> bytes:
    return key[: 1 + key[0]]


def past_table(key: bytes) -> bytes:
    """The least table key above this one."""
    return key + b"\0"


def past_prefix(prefix: bytes) -> bytes:
    """A bound above the keys of this tenant's tables, and below later tenants'; above all for an empty prefix."""
    return prefix + PAST_NAMES


def is_hidden(key: bytes) -> bool:
    return key.startswith(HIDDEN, 1 + key[0])


def is_system(key: bytes) -> bool:
    """Whether the table is one of the engine's own, which hold rules, access keys, jobs and the like."""
    return key.startswith(SYSTEM, 1 + key[0])


def companion_key(key: bytes, kind: bytes) -> bytes:
    """`kind` is DICTIONARIES or LAST_KEY."""
    return key[: 1 + key[0]] + kind + key[1 + key[0] :]


def is_exported(key: bytes) -> bool:
    return not is_system(key) or key.startswith((DICTIONARIES, LAST_KEY), 1 + key[0])


def is_data(key: bytes) -> bool:
    """Whether the table counts as usage. A collection's state does not: its counters grow with the writing threads."""
    return not is_system(key) and not key.endswith(STATE)


def holds_records(key: bytes) -> bool:
    """Whether the table's rows count as records: it is a plain table, or a collection's table of records."""
    return not is_hidden(key) or key.endswith(RECORDS)


def is_member(key: bytes) -> bool:
    """Whether the table is one of a collection's."""
    return is_hidden(key) and not is_system(key)


def collection_starts(table_keys: set[bytes]) -> list[bytes]:
    """For each collection among these tables, the start that its tables' keys share, up to and including MEMBER."""
    return sorted({key[: key.rindex(MEMBER) + 1] for key in table_keys if is_member(key)})


def split_key(key: bytes) -> tuple[str, str]:
    """(tenant, table). A hidden table's name is shown behind a `$`."""
    end = 1 + key[0]
    table = key[end:].replace(HIDDEN, b"$").replace(MEMBER, b"/")
    return tenant_name(key[:end]), table.decode(errors="replace")


def describe(key: bytes) -> str:
    return "tenant {!r}, table {!r}".format(*split_key(key))


def subject_of(key: bytes) -> str:
    """As `describe`, but in users' terms for the hidden tables. `key` may also be the start of a collection's."""
    tenant, name = f"tenant {tenant_name(prefix_of(key))!r}", key[1 + key[0] :]
    if not name.startswith(HIDDEN):
        return describe(key)
    if is_system(key):
        kind, _, detail = name.removeprefix(SYSTEM).decode(errors="replace").partition(" ")
        return f"{tenant}, {_SETTINGS.get(kind, kind).format(detail)}"
    collection, _, member = (part.decode(errors="replace") for part in name[1:].rpartition(MEMBER))
    return f"{tenant}, {_MEMBERS.get(member, 'an index of ')}collection {collection!r}"


_MEMBERS = {"": "", "records": "", "state": "the columns of ", "versions": "the source versions of "}
_SETTINGS = {
    "rules": "its quota and analytics setting",
    "key": "its access key numbered {}",
    "jobs": "its list of jobs",
    "upload": "the upload of job {}",
    "analytics": "its search analytics",
    "history": "its history of changes",
    "dictionaries": "the dictionaries of table {!r}",
    "appended": "the last key that was appended to table {!r}",
    "spread": "the placement of collection {!r}",
    "moved": "the note that it has moved",
}
