from collections.abc import Callable
from typing import Any, TypeVar

from keyrange.instance.engine import Engine, Home

_Tenant = TypeVar("_Tenant")

class LiveCore:
    home: Home
    prefix: bytes
    tag: int
    permit: bytes | None
    readonly: bool
    only_engine: Engine | None
    def __init__(self, home: Home, prefix: bytes, *, permit: bytes | None = None, readonly: bool = False) -> None: ...
    def kept_collection(self, name: str) -> Any: ...
    def keep_collection(self, name: str, collection: object, stands: Callable[[], bool], weight: int) -> None: ...

class TenantCache:
    tenants: dict[str, Any]
    def __init__(self, most: int) -> None: ...
    def keep(self, name: str, tenant: _Tenant, scope: LiveCore) -> _Tenant: ...
    def clear(self) -> None: ...
