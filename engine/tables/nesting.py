"""Telling a transaction that `transact`'s function has started from one that has only interrupted that function."""

import sys
import weakref
from collections.abc import Callable
from types import FrameType
from typing import TypeVar

from keyrange.errors import InvalidInputError
from keyrange.host.guards import Claim, is_claimed
from keyrange.meta.names import tenant_name

Argument = TypeVar("Argument")
Result = TypeVar("Result")
# A tenant, through whichever handle or opening: the identity of the store's folder, and the tenant's prefix.
Subject = tuple[tuple[int, int], bytes]


def call_as_transaction(subject: Subject, function: Callable[[Argument], Result], argument: Argument) -> Result:
    with Claim(subject):
        return function(argument)


def refuse_nested(subject: Subject) -> None:
    # The claim only spares all other calls the walk up the stack.
    if is_claimed(subject) and _is_called_from(subject):
        raise InvalidInputError(
            f"a transaction of tenant {tenant_name(subject[1])!r} cannot run inside its transact(): it would commit by "
            "itself, again for each retry of the outer one; use the Transaction that the outer function was given"
        )


def _is_called_from(subject: Subject) -> bool:
    """Another greenlet has a stack of its own. A signal handler or a finalizer is not run again by a retry."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not _is_intruder(frame):
        if frame.f_code is call_as_transaction.__code__ and frame.f_locals["subject"] == subject:
            return True
        frame = frame.f_back
    return False


def _is_intruder(frame: FrameType) -> bool:
    if frame.f_code.co_name == "__del__" or frame.f_code is weakref.finalize.__call__.__code__:
        return True
    # A signal handler is given the frame that it has interrupted.
    given = list(frame.f_locals.values())
    given += [each for value in given if type(value) is tuple for each in value]
    return any(each is frame.f_back for each in given)
