"""Telling when the function of a transaction has returned its work instead of doing it."""

import sys
from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType
from typing import Any

from keyrange.tables.optimistic import TransactionScope


def refuse_deferred(result: Any, scope: TransactionScope) -> None:
    """Raises if `result` would run only after the transaction has ended.

    A function that has done its writes may still return a coroutine or a generator that has no part in them.
    """
    kind = type(result)
    if kind is CoroutineType:
        if not scope.has_writes or _uses(result.cr_frame, scope):
            result.close()  # Or Python would warn that it was never awaited.
            raise _refusal("async")
    elif kind is AsyncGeneratorType:
        if not scope.has_writes or _uses(result.ag_frame, scope):
            raise _refusal("async")
    elif kind is GeneratorType:
        if _uses(result.gi_frame, scope):
            result.close()
            raise _refusal("a generator")
    elif _is_task(result) and _uses(getattr(result.get_coro(), "cr_frame", None), scope):
        result.cancel()
        raise _refusal("async")


def _is_task(result: object) -> bool:
    # Slow to import, and there is no task unless the host has imported it.
    return isinstance(result, getattr(sys.modules.get("asyncio"), "Task", ()))


def _refusal(kind: str) -> TypeError:
    return TypeError(
        f"the function given to transact() is {kind}, so it would run only after the transaction had ended; "
        "nothing was applied. Give it a plain function, and from async code call transact() in a thread"
    )


def _uses(frame: FrameType | None, scope: TransactionScope) -> bool:
    """Whether it was given the transaction or a handle from it: by name, in *arguments or as an attribute."""
    given = [] if frame is None else list(frame.f_locals.values())
    given += [each for value in given if type(value) is tuple for each in value]
    given += [each for value in given for each in getattr(value, "__dict__", {}).values()]
    # Asking a foreign object for an attribute could run its code, as a lazy proxy's.
    ours = (value for value in given if type(value).__module__.startswith("keyrange."))
    return any(getattr(value, "_scope", None) is scope for value in ours)
