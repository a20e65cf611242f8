"""The public Rights: what an access key allows."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Rights:
    """What a tenant's handle may do. None is no restriction, and the defaults are those of a handle without a key."""

    readonly: bool = False
    search_only: bool = False
    collections: tuple[str, ...] | None = None
    columns: tuple[str, ...] | None = None
    expires: datetime | None = None

    @property
    def is_narrow(self) -> bool:
        """Whether the key is for collections alone, and so has no tables, snapshots or facts about the tenant."""
        return self.search_only or self.collections is not None or self.columns is not None


ALL_RIGHTS = Rights()
