"""Access keys. A secret is `kr1.<tenant>.<number>.<random>`; without the last part it is the key's id.

Each key is a hidden table of its tenant, so dropping it stops the key's handles in every process.
"""

import base64
import hashlib
import hmac
import re
import secrets
import time
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any, NamedTuple

from keyrange.checks import encode_name
from keyrange.errors import NotFoundError, ReadOnlyError
from keyrange.instance.engine import Home
from keyrange.meta.names import SYSTEM, prefix_of, tenant_prefix
from keyrange.tables.directory import revoked
from keyrange.tables.live import LiveScope
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tables.transaction import TransactionScope
from keyrange.tenancy.rights import Rights

KEY = SYSTEM + b"key "
FORM = re.compile(r"kr1\.([\w-]{2,267})\.([0-9a-f]{16})(?:\.[\w-]{43})?", re.ASCII)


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


def _rights_in(row: dict[str, Any]) -> Rights:
    collections, columns = (tuple(row[name]) if name in row else None for name in ("collections", "columns"))
    return Rights(row["readonly"], row.get("search_only", False), collections, columns, row.get("expires"))


def _key_in(row: dict[str, Any]) -> AccessKey:
    key = AccessKey._make(row[name] for name in AccessKey._fields)
    vars(key).update(_restrictions(_rights_in(row)))
    return key


def _unknown() -> NotFoundError:
    """One error for every bad key, so that it tells a guesser nothing. It never quotes the secret."""
    return NotFoundError("there is no such access key")


def _digest(secret: str) -> bytes:
    # 256 random bits cannot be guessed, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).digest()


def _locate(key: str) -> tuple[bytes, bytes]:
    """The tenant's prefix and the name of the key's hidden table, from a secret or an id."""
    if not isinstance(key, str):
        raise TypeError(f"an access key must be str, not {type(key).__name__}")
    found = FORM.fullmatch(key)
    if found is None:
        raise _unknown()
    try:
        return tenant_prefix(base64.urlsafe_b64decode(found[1] + "==").decode()), KEY + found[2].encode()
    except ValueError:
        raise _unknown() from None


def is_key(table_key: bytes) -> bool:
    return table_key.startswith(KEY, len(prefix_of(table_key)))


def key_id(table_key: bytes) -> str:
    prefix = prefix_of(table_key)
    tenant = base64.urlsafe_b64encode(prefix[1:]).decode().rstrip("=")
    return f"kr1.{tenant}.{table_key.removeprefix(prefix + KEY).decode()}"


def create(scope: LiveScope, rights: Rights, label: str | None) -> str:
    if label is not None:
        encode_name(label, "label")
    number = secrets.token_hex(8)
    id = key_id(scope.prefix + KEY + number.encode())
    secret = f"{id}.{secrets.token_urlsafe(32)}"
    row = AccessKey(id, rights.readonly, datetime.now(UTC), label)._asdict() | {"sha256": _digest(secret)}
    row |= {name: list(value) if isinstance(value, tuple) else value for name, value in _restrictions(rights).items()}
    scope.atomic(lambda inside: inside.table(KEY + number.encode(), "bytes", "msgpack", True).put(b"", row))
    return secret


def listed(scope: LiveScope) -> list[AccessKey]:
    now = scope.snapshot()
    tables = (now.find(key) for key in now.table_keys() if is_key(key))
    rows = (table[b""] for table in tables if table)
    return sorted(map(_key_in, rows), key=lambda key: key.created)


def authenticate(home: Home, secret: str) -> tuple[LiveScope, Rights]:
    """The scope holds to `readonly` and `expires`. The narrower rights are for the caller to hold it to."""
    prefix, name = _locate(secret)
    table = LiveScope(home, prefix).snapshot().find(prefix + name)
    row = None if table is None else table.get(b"")
    if row is None or not hmac.compare_digest(row["sha256"], _digest(secret)):
        raise _unknown()
    rights = _rights_in(row)
    if _has_expired(rights, time.time()):
        raise _unknown()
    scope = LiveScope(home, prefix, permit=prefix + name, readonly=rights.readonly)
    scope.expires = rights.expires
    return scope, rights


def read_only_key() -> ReadOnlyError:
    return ReadOnlyError("this access key is read-only")


def require_valid(now: SnapshotScope, name: bytes, seconds: float) -> Rights:
    """The rights of the key whose table has that name, unless it is revoked or has expired by that Unix time."""
    table = now.find(now.prefix + name) if name.startswith(KEY) else None
    if table is None or _has_expired(rights := _rights_in(table[b""]), seconds):
        raise revoked()
    return rights


def _has_expired(rights: Rights, seconds: float) -> bool:
    return rights.expires is not None and seconds >= rights.expires.timestamp()


def revoke(home: Home, key: str) -> None:
    prefix, name = _locate(key)

    def drop(scope: TransactionScope) -> None:
        if scope.identity(prefix + name) is None:
            raise _unknown()
        scope.drop([prefix + name])

    scope = LiveScope(home, prefix)
    scope.atomic(drop)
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
