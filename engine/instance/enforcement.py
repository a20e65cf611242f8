"""How an opening asks about quotas and analytics, which are implemented above it, in tenancy/."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

# A tenant's (records, bytes).
Sizes = tuple[int, int]


class RuleEnforcer(Protocol):
    """Asked only about tenants that have a quota or analytics, so the others pay nothing for them."""

    def admit_write(
        self, prefix: bytes, quota: Mapping[str, Any], puts: dict[bytes, int], sizes: Callable[[], tuple[Sizes, Sizes]]
    ) -> Callable[[], object]:
        """Raises if the quota forbids the write. Otherwise returns what to call if it does not happen after all.

        `puts` has the number of puts by table key. `sizes` gives the tenant's sizes without the write and with it.
        """

    def admit_search(self, prefix: bytes, quota: Mapping[str, Any]) -> None: ...

    def note_search(self, prefix: bytes, text: str | None, near: Any, hits: int, seconds: float) -> None: ...
