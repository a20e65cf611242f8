"""What a tenant's writes must get past. Most tenants have no rules, and their writes go straight to the log.

Rules are the one row of a hidden table that is dropped and made anew on every change. A drop makes each handle in
every process look again before its next write.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Protocol

import msgpack

from keyrange.meta.names import SYSTEM, holds_records, is_data
from keyrange.tables.layer import Layer

RULES = SYSTEM + b"rules"

Sizes = tuple[int, int]


class Rules(NamedTuple):
    quota: Mapping[str, Any] | None = None
    analytics: bool = False
    # The name of a lock file, and the starts of the table keys whose writers wait for its holder.
    fence: str | None = None
    fenced: tuple[bytes, ...] = ()

    def encode(self) -> bytes:
        return bytes(msgpack.packb(self._asdict()))

    @classmethod
    def decode(cls, stored: bytes) -> "Rules":
        return cls(**msgpack.unpackb(stored, use_list=False))


NO_RULES = Rules()


class Warden(Protocol):
    """Holds tenants to their quotas."""

    def admit_write(
        self, prefix: bytes, quota: Mapping[str, Any], puts: dict[bytes, int], sizes: Callable[[], tuple[Sizes, Sizes]]
    ) -> Callable[[], object]:
        """Raises, or returns what to call if the write does not happen after all.

        `puts` are by table key. `sizes` gives the tenant's (records, bytes) without the write and with it.
        """

    def admit_search(self, prefix: bytes, quota: Mapping[str, Any]) -> None: ...

    def note_search(self, prefix: bytes, text: str | None, near: Any, hits: int, seconds: float) -> None: ...


def usage_of(tables: Iterable[tuple[bytes, Layer]]) -> Sizes:
    records = size = 0
    for key, layer in tables:
        if is_data(key):
            rows, table_size = layer.totals()
            records += rows if holds_records(key) else 0
            size += table_size
    return records, size
