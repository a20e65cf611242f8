"""Access keys. A secret is `kr1.<tenant>.<number>.<random>`; without the last part it is the key's id.

Each key is a hidden table of its tenant, so dropping it stops the key's handles in every process.
"""

import base64
import hashlib
import hmac
import re
import secrets
import time
from collections.abc import Iterable
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any, NamedTuple

from keyrange.checks import encode_name
from keyrange.errors import NotFoundError, ReadOnlyError
from keyrange.instance.engine import Home
from keyrange.meta.names import SYSTEM, prefix_of, tenant_prefix
from keyrange.meta.rows import Identity
from keyrange.tables.directory import new_id, revoked
from keyrange.tables.live import LiveScope
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tables.transaction import TransactionScope
from keyrange.tenancy.rights import Rights

KEY = SYSTEM + b"key "
FORM = re.compile(r"kr1\.([\w-]{2,267})\.([0-9a-f]{16})(?:\.[\w-]{43})?", re.ASCII)

KeyRow = dict[str, Any]


class _AccessKeyFields(NamedTuple):
    id: str
    readonly: bool
    created: datetime
    label: str | None


class AccessKey(_AccessKeyFields):
    """An access key as it is listed. The secret is not stored, and so is not here.

    The rest of its Rights are attributes and not fields, since programs unpack the tuple.
    """

    search_only: bool = False
    collections: tuple[str, ...] | None = None
    columns: tuple[str, ...] | None = None
    expires: datetime | None = None

    def __repr__(self) -> str:
        shown = self._asdict() | vars(self)
        return f"AccessKey({', '.join(f'{name}={value!r}' for name, value in shown.items())})"


def _restrictions(rights: Rights) -> dict[str, Any]:
    """The rights that a key's row has only if they restrict it."""
    return {name: value for name, value in asdict(rights).items() if value and name != "readonly"}


def rights_in(row: KeyRow) -> Rights:
    collections, columns = (tuple(row[name]) if name in row else None for name in ("collections", "columns"))
    return Rights(row["readonly"], row.get("search_only", False), collections, columns, row.get("expires"))


def _key_in(row: KeyRow) -> AccessKey:
    key = AccessKey._make(row[name] for name in AccessKey._fields)
    vars(key).update(_restrictions(rights_in(row)))
    return key


def unknown_key() -> NotFoundError:
    """One error for every bad key, so that it tells a guesser nothing. It never quotes the secret."""
    return NotFoundError("there is no such access key")


def digest_of(secret: str) -> bytes:
    # 256 random bits cannot be guessed, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).digest()


def locate(key: str) -> tuple[bytes, bytes]:
    """The tenant's prefix and the name of the key's hidden table, from a secret or an id."""
    if not isinstance(key, str):
        raise TypeError(f"an access key must be str, not {type(key).__name__}")
    found = FORM.fullmatch(key)
    if found is None:
        raise unknown_key()
    try:
        return tenant_prefix(base64.urlsafe_b64decode(found[1] + "==").decode()), KEY + found[2].encode()
    except ValueError:
        raise unknown_key() from None


def is_key(table_key: bytes) -> bool:
    return table_key.startswith(KEY, len(prefix_of(table_key)))


def key_id(table_key: bytes) -> str:
    prefix = prefix_of(table_key)
    tenant = base64.urlsafe_b64encode(prefix[1:]).decode().rstrip("=")
    return f"kr1.{tenant}.{table_key.removeprefix(prefix + KEY).decode()}"


def new_key(prefix: bytes, rights: Rights, label: str | None) -> tuple[str, bytes, KeyRow]:
    """A secret, and the name and the row of the hidden table that will make it valid."""
    if label is not None:
        encode_name(label, "label")
    name = KEY + secrets.token_hex(8).encode()
    id = key_id(prefix + name)
    secret = f"{id}.{secrets.token_urlsafe(32)}"
    row = AccessKey(id, rights.readonly, datetime.now(UTC), label)._asdict() | {"sha256": digest_of(secret)}
    row |= {name: list(value) if isinstance(value, tuple) else value for name, value in _restrictions(rights).items()}
    return secret, name, row


def store_key(scope: TransactionScope, name: bytes, row: KeyRow, id: int | None = None) -> None:
    """`id` is for the table, where that must not be random."""
    scope.create(scope.prefix + name, Identity(id or new_id(), 0, 1)).put(b"", row)


def create(scope: LiveScope, rights: Rights, label: str | None) -> str:
    secret, name, row = new_key(scope.prefix, rights, label)
    scope.atomic(lambda inside: store_key(inside, name, row))
    return secret


def key_rows(now: SnapshotScope) -> list[KeyRow]:
    tables = (now.find(key) for key in now.table_keys() if is_key(key))
    return [table[b""] for table in tables if table]


def keys_in(rows: Iterable[KeyRow]) -> list[AccessKey]:
    return sorted(map(_key_in, rows), key=lambda key: key.created)


def listed(scope: LiveScope) -> list[AccessKey]:
    return keys_in(key_rows(scope.snapshot()))


def _row_of(now: SnapshotScope, name: bytes) -> KeyRow | None:
    table = now.find(now.prefix + name) if name.startswith(KEY) else None
    return None if table is None else table.get(b"")


def _has_expired(row: KeyRow, seconds: float) -> bool:
    return "expires" in row and seconds >= row["expires"].timestamp()


def matching_row(now: SnapshotScope, name: bytes, digest: bytes) -> KeyRow:
    """The row of the key whose table has that name, if its secret has that digest. It may have expired."""
    if (row := _row_of(now, name)) is None or not hmac.compare_digest(row["sha256"], digest):
        raise unknown_key()
    return row


def authenticate(home: Home, secret: str) -> tuple[LiveScope, Rights]:
    """The scope holds to `readonly` and `expires`. The narrower rights are for the caller to hold it to."""
    prefix, name = locate(secret)
    row = matching_row(LiveScope(home, prefix).snapshot(), name, digest_of(secret))
    if _has_expired(row, time.time()):
        raise unknown_key()
    rights = rights_in(row)
    scope = LiveScope(home, prefix, permit=prefix + name, readonly=rights.readonly)
    scope.expires = rights.expires
    return scope, rights


def read_only_key() -> ReadOnlyError:
    return ReadOnlyError("this access key is read-only")


def require_valid(now: SnapshotScope, name: bytes, seconds: float, *, to_write: bool) -> None:
    """Raises unless the key whose table has that name allows a call at that Unix time."""
    if (row := _row_of(now, name)) is None or _has_expired(row, seconds):
        raise revoked()
    if to_write and row["readonly"]:
        raise read_only_key()


def drop_key(scope: TransactionScope, name: bytes) -> None:
    if not name.startswith(KEY) or scope.identity(scope.prefix + name) is None:
        raise unknown_key()
    scope.drop([scope.prefix + name])


def revoke(home: Home, key: str) -> None:
    prefix, name = locate(key)
    scope = LiveScope(home, prefix)
    scope.atomic(lambda inside: drop_key(inside, name))
    confirm_revoked(scope, [prefix + name])


def confirm_revoked(scope: LiveScope, table_keys: list[bytes]) -> None:
    """Sees to it that no power cut and no damage undoes the drop of these keys unnoticed, whatever the settings.

    Damage to a log's last frame looks like a torn write, and is passed over. So the drop is synced and then made again:
    the second frame shows that the first was whole, and stands in for it.
    """
    engine = scope.home.engine_for(scope.prefix)
    engine.sync()
    scope.atomic(lambda inside: inside.drop(table_keys))
    engine.sync()
