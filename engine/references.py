"""Pickling a handle as a reference: how to open its store, and how to find the handle there.

All that a process unpickles of one store shares one opening, which is kept for the next task of a pool's worker. Its
handles cannot be counted, since scans and snapshots outlive them. So such an opening is never closed, only let go of,
and ends when it is freed. Nothing here takes a lock, which a fork could inherit held.
"""

import atexit
import copyreg
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from keyrange.host.forks import fork_depth
from keyrange.host.patience import tidy_up

Referent = TypeVar("Referent")
# A function, and the arguments with which it gives the handle again.
Recipe = tuple[Callable[..., Any], tuple[Any, ...]]

# Beyond this many, the opening that was unpickled longest ago is let go of.
KEPT_OPENINGS = 16


class Reference:
    """Stands between a handle and its recipe, because `copy` goes the way that `pickle` does.

    A copy stops here, and so stays in the handle's own opening. Only a pickle asks for the recipe.
    """

    def __init__(self, handle: object, recipe_for: Callable[[Any], Recipe] | None = None) -> None:
        self.handle, self._recipe_for = handle, recipe_for

    def __deepcopy__(self, _memo: object) -> "Reference":
        return self

    def __reduce__(self) -> Recipe:
        assert self._recipe_for is not None
        return follow, self._recipe_for(self.handle)


def follow(function: Callable[..., object], arguments: tuple[Any, ...]) -> Reference:
    return Reference(function(*arguments))


def referent(reference: Reference) -> object:
    return reference.handle


def by_reference(handle: Referent, recipe_for: Callable[[Referent], Recipe]) -> Recipe:
    """What the handle's `__reduce__` returns."""
    return referent, (Reference(handle, recipe_for),)


def pickle_by_reference(kind: type[Referent], recipe_for: Callable[[Referent], Recipe]) -> None:
    """For a class of a lower layer, which cannot know how stores are opened. It does not cover subclasses."""
    copyreg.pickle(kind, lambda handle: by_reference(handle, recipe_for))


class SharedOpening(ABC):
    """A store that was opened for unpickled handles."""

    # Whether it releases all that it holds when it is freed, and so can be let go of.
    ends_when_freed = True

    @abstractmethod
    def is_current(self) -> bool:
        """Whether opening the store again would find the same one."""

    @abstractmethod
    def settle(self) -> None:
        """Makes all that was written through it durable, and leaves it open."""

    @abstractmethod
    def close(self) -> None: ...


class StoreOrigin(NamedTuple):
    """How to open a store again. Equal origins share an opening."""

    reopen: Callable[..., SharedOpening]
    arguments: tuple[Any, ...]


_openings: dict[StoreOrigin, SharedOpening] = {}
# Their order is kept apart, so that no thread finds an opening missing while another moves it to the end.
_last_used: dict[StoreOrigin, None] = {}
# The fork depths at which `_settle_all` has been registered.
_settling_depths: set[int] = set()


def shared_opening(origin: StoreOrigin) -> Any:
    """This process's opening for the handles from `origin`."""
    _settle_at_exit()
    opening = _openings.get(origin)
    if opening is None or not opening.is_current():
        _make_room()
        opened = origin.reopen(*origin.arguments)
        if (opening := _openings.setdefault(origin, opened)) is not opened:
            opened.close()  # Another thread has come first.
    _last_used.pop(origin, None)
    _last_used[origin] = None
    return opening


def let_go(origin: StoreOrigin) -> None:
    """Stops keeping the origin's opening, if there is one. Its handles go on working."""
    _last_used.pop(origin, None)
    if (opening := _openings.pop(origin, None)) is not None:
        # A failed sync is recorded in the store, whose next write raises it.
        tidy_up(opening.settle)


def _make_room() -> None:
    for origin, opening in _openings.copy().items():
        if not opening.is_current():
            let_go(origin)
    kept = [origin for origin in _last_used.copy() if (each := _openings.get(origin)) and each.ends_when_freed]
    for origin in kept[: 1 - KEPT_OPENINGS]:
        let_go(origin)


def _settle_at_exit() -> None:
    if fork_depth() not in _settling_depths:
        _settling_depths.add(fork_depth())
        atexit.register(_settle_all)
        # Workers from a fork or a fork server skip `atexit`, and run only the finalizers that they have made.
        if (workers := sys.modules.get("multiprocessing.util")) is not None:
            workers.Finalize(None, _settle_all, exitpriority=0)
            # A new worker forgets its finalizers once more, after it has unpickled its first arguments.
            workers.register_after_fork(_settle_all, lambda settle: workers.Finalize(None, settle, exitpriority=0))


def _settle_all() -> None:
    """It closes nothing, since other threads and later exit handlers may still use their handles."""
    for opening in _openings.copy().values():
        tidy_up(opening.settle)
