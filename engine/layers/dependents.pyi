from typing import Generic, TypeVar

_Value = TypeVar("_Value")

class Dependents:
    def release_some(self) -> bool: ...

class Kept(Generic[_Value]):
    value: _Value | None
    def keep(self, value: _Value, ring: Dependents) -> None: ...
    def clear(self) -> None: ...
