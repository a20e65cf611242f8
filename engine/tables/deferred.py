"""Telling when the function of a transaction has returned its work instead of doing it."""

from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType
from typing import Any

from keyrange.tables.optimistic import TransactionScope

DEFERRING: frozenset[type] = frozenset({CoroutineType, AsyncGeneratorType, GeneratorType})


def refuse_deferred(result: Any, scope: TransactionScope) -> None:
    """Raises if `result`, which is of a DEFERRING type, would run only after the transaction has ended.

    A function that has done its writes may still return a coroutine or a generator that has no part in them.
    """
    if isinstance(result, CoroutineType):
        kind, deferred = "async", not scope.has_writes or _uses(result.cr_frame, scope)
    elif isinstance(result, AsyncGeneratorType):
        kind, deferred = "async", not scope.has_writes or _uses(result.ag_frame, scope)
    else:
        kind, deferred = "a generator", _uses(result.gi_frame, scope)
    if deferred:
        if not isinstance(result, AsyncGeneratorType):
            result.close()  # Or Python would warn that it was never awaited.
        raise TypeError(
            f"the function given to transact() is {kind}, so it would run only after the transaction had ended; "
            "nothing was applied. Give it a plain function, and from async code call transact() in a thread"
        )


def _uses(frame: FrameType | None, scope: TransactionScope) -> bool:
    """Whether it was given the transaction or a handle from it, by name or among its *arguments."""
    given = [] if frame is None else list(frame.f_locals.values())
    given += [each for value in given if type(value) is tuple for each in value]
    return any(getattr(value, "_scope", None) is scope for value in given)
