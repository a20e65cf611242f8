"""Refusing a second transaction that writes from inside the function given to `transact`.

It would commit again with each retry. A signal handler or finalizer that merely interrupts the function may write.
"""

import sys
import weakref
from collections.abc import Callable
from functools import partial
from types import CellType, FrameType
from typing import TypeVar

from keyrange.errors import InvalidInputError
from keyrange.host.forks import Unforkable
from keyrange.host.guards import Claim, is_claimed
from keyrange.meta.names import tenant_name

Argument = TypeVar("Argument")
Result = TypeVar("Result")
# A tenant, through whichever handle or opening: the identity of the store's folder, and the tenant's prefix.
TenantId = tuple[tuple[int, int], bytes]
# inspect.CO_GENERATOR; that module is slow to import.
_GENERATOR_FLAG = 0x20


def call_as_transaction(subject: TenantId, function: Callable[[Argument], Result], argument: Argument) -> Result:
    """Calls `function`. `_is_called_from` looks for this frame, and reads `subject` from it by name."""
    with Claim(subject):
        return function(argument)


def refuse_nested(subject: TenantId) -> None:
    """Raises if the tenant's `transact` is among the callers. Called before a commit of writes; reads do no harm."""
    # The claim is a quick test that spares most commits the walk up the call stack.
    if is_claimed(subject) and _is_called_from(subject):
        raise InvalidInputError(
            f"a transaction of tenant {tenant_name(subject[1])!r} cannot run inside its transact() and write: it "
            "would commit by itself, again for each retry of the outer one; use the Transaction that the outer "
            "function was given"
        )


def _is_called_from(subject: TenantId) -> bool:
    """Whether this tenant's `transact` is on the call stack, which is separate for each greenlet.

    The walk stops at a signal handler or a finalizer, since a retry would not run those again.
    """
    frame: FrameType | None = sys._getframe(1)  # noqa: SLF001 - It is documented, despite its name.
    while frame is not None and not _is_intruder(frame):
        if frame.f_code is call_as_transaction.__code__ and frame.f_locals["subject"] == subject:
            return True
        frame = frame.f_back
    return False


def _is_intruder(frame: FrameType) -> bool:
    """Whether Python started this frame in the middle of other code. It does not mark those, so this is a guess."""
    return _is_finalizer(frame) or _is_signal_handler(frame)


def _given(frame: FrameType) -> list[object]:
    """The frame's variables, and the items of those that are tuples, such as `*args`."""
    given = list(frame.f_locals.values())
    return given + [each for value in given if type(value) is tuple for each in value]


def _is_finalizer(frame: FrameType) -> bool:
    if frame.f_code.co_name == "__del__" or frame.f_code is weakref.finalize.__call__.__code__:
        return True
    if frame.f_code.co_flags & _GENERATOR_FLAG and isinstance(sys.exception(), GeneratorExit):
        return True
    # A weak reference's callback is given the reference, which is dead by then.
    return any(type(each) is weakref.ref and each() is None for each in _given(frame))


def _is_signal_handler(frame: FrameType) -> bool:
    # A handler is given the frame that it has interrupted. One that has deleted that argument is known by its code.
    if any(each is frame.f_back for each in _given(frame)):
        return True
    with Unforkable():
        import signal  # Slow to import, and needed only inside a nested transaction.

    return any(_runs(frame, signal.getsignal(number)) for number in signal.valid_signals())


def _runs(frame: FrameType, handler: object) -> bool:
    """Whether `frame` is a call of `handler`."""
    while isinstance(handler, partial):
        handler = handler.func
    function = handler if hasattr(handler, "__code__") else type(handler).__call__
    if getattr(function, "__code__", None) is not frame.f_code:
        return False
    # All the functions that one decorator has wrapped share their code, and differ only in what they enclose.
    enclosed = zip(frame.f_code.co_freevars, getattr(function, "__closure__", None) or (), strict=True)
    return all(cell == CellType() or frame.f_locals.get(name) is cell.cell_contents for name, cell in enclosed)
