from typing import TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")

def remember(cache: dict[_Key, _Value], key: _Key, value: _Value, most: int) -> _Value: ...
