"""An attribute that is computed when it is first read."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class computed_once(Generic[Value]):
    """As `functools.cached_property`, less the lock that it has before Python 3.12.

    That one lock serves every instance, and an exception from a signal handler or a fork can leave it held for good.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        value: Value = instance.__dict__.setdefault(self._compute.__name__, self._compute(instance))
        return value
