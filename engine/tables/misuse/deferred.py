"""Refusing a function given to `transact` that returns a coroutine, generator or future instead of doing its work."""

import sys
from collections.abc import Iterable
from itertools import islice
from types import AsyncGeneratorType, BuiltinMethodType, CoroutineType, FrameType, GeneratorType, MethodType
from typing import Any

from keyrange.tables.scope import scope_of
from keyrange.tables.transaction import TransactionScope

# How many items of a container are searched for the transaction. One could hold every row that was read.
ITEMS_LOOKED_AT = 100


def refuse_deferred(result: Any, transaction: object, scope: TransactionScope) -> None:
    """Raises TypeError if `result` is work that would run only after `transaction` has ended.

    `scope` is the transaction's. A function that has used its transaction may still return a coroutine or a generator
    that makes no use of it.
    """
    kind = type(result)
    if kind is CoroutineType or kind is AsyncGeneratorType:
        if not scope.was_used or _uses(result, transaction, scope):
            _call_off(result)
            raise _refusal("async")
    elif (kind is GeneratorType or _is_future(result)) and _uses(result, transaction, scope):
        _call_off(result)
        raise _refusal("a generator" if kind is GeneratorType else "async")


def _refusal(kind: str) -> TypeError:
    return TypeError(
        f"the function given to transact() is {kind}, so it would run only after the transaction had ended; "
        "nothing was applied. Give it a plain function, and from async code call transact() in a thread"
    )


def _is_future(value: object) -> bool:
    # asyncio is slow to import, and no future can exist unless the application has imported it.
    return issubclass(type(value), getattr(sys.modules.get("asyncio"), "Future", ()))


def _call_off(work: Any) -> None:
    """Cancels or closes refused work, since Python warns of a coroutine that is neither awaited nor closed."""
    if _is_future(work):
        work.cancel()
    elif type(work) is not AsyncGeneratorType:
        work.close()


def _uses(work: object, transaction: object, scope: TransactionScope) -> bool:
    """Whether `work` holds the transaction or a handle from it, itself or in work that it wraps, as `gather` does."""
    seen, unseen = {id(work): work}, [work]
    while unseen:
        for value in _held_by(unseen.pop(), scope):
            # Asking a foreign object for an attribute could run its code, as a lazy proxy's.
            is_ours = str(type(value).__module__).startswith("keyrange.")
            if value is transaction or (is_ours and scope_of(value) is scope):
                return True
            if id(value) not in seen:
                seen[id(value)] = value
                unseen.append(value)
    return False


def _held_by(work: Any, scope: TransactionScope) -> Iterable[object]:
    kind = type(work)
    if kind is CoroutineType:
        return _given_to(work.cr_frame, scope)
    if kind is AsyncGeneratorType:
        return _given_to(work.ag_frame, scope)
    if kind is GeneratorType:
        return _given_to(work.gi_frame, scope)
    if kind is MethodType or kind is BuiltinMethodType:
        return [work.__self__]
    if _is_future(work):
        return [work.get_coro()] if hasattr(work, "get_coro") else getattr(work, "_children", ())
    return ()


def _given_to(frame: FrameType | None, scope: TransactionScope) -> list[object]:
    """What a suspended frame holds: its variables, the first items of those that are containers, and attributes."""
    # Once the transaction has been used, a generator expression is assumed only to reformat what was read.
    if frame is None or (scope.was_used and frame.f_code.co_name == "<genexpr>"):
        return []
    given = list(frame.f_locals.values())
    given += [each for value in given for each in islice(_items_of(value, scope), ITEMS_LOOKED_AT)]
    attributes = [pair for value in given for pair in _attributes_of(value).items()]
    # An object may keep a transaction that it has finished with. So if the transaction was used, only the attributes
    # that the frame's code names count.
    return given + [value for name, value in attributes if not scope.was_used or name in frame.f_code.co_names]


def _items_of(value: object, scope: TransactionScope) -> Iterable[object]:
    if type(value) is tuple:
        return value
    # A function that has done its work may hand on a list or dict of results that also holds the transaction.
    if scope.used_rows:
        return ()
    if type(value) is dict:
        return value.values()
    return value if type(value) is list else ()


def _attributes_of(value: object) -> dict[str, object]:
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except AttributeError:
        return {}
