"""How an opening asks about quotas and analytics, which are implemented above it, in tenancy/."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol


class Holdings(NamedTuple):
    """What a tenant, or one of its tables, keeps. The first two are its `usage()`."""

    records: int = 0
    bytes: int = 0
    # What its tables' existence and its collections' columns count for.
    structure: int = 0
    # The rows that hold ids' source versions, and their part of `bytes`.
    versions: int = 0
    version_bytes: int = 0


class Proposal(NamedTuple):
    """A write, as a quota sees it.

    `puts` has the number of puts by table key, with 0 for a table that is only created. `lone_versions` are deletes
    that store a version and remove no record. `holdings` gives the tenant's without the write and with it.
    """

    puts: dict[bytes, int]
    lone_versions: int
    holdings: Callable[[], tuple[Holdings, Holdings]]


class RuleEnforcer(Protocol):
    """Asked only about tenants that have a quota or analytics, so the others pay nothing for them."""

    def admit_write(self, prefix: bytes, quota: Mapping[str, Any], write: Proposal) -> Callable[[], object]:
        """Raises if the quota forbids the write. Otherwise returns what to call if it does not happen after all."""

    def admit_search(self, prefix: bytes, quota: Mapping[str, Any]) -> None: ...

    def refund_search(self, prefix: bytes, quota: Mapping[str, Any]) -> None: ...

    def note_search(self, prefix: bytes, text: str | None, near: Any, hits: int, seconds: float) -> None: ...
