"""A model tenant's changes, in a list. A cursor names the history and counts the changes before it."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Self
from uuid import uuid4

from keyrange.changes.change import Change
from keyrange.errors import InvalidInputError, NotFoundError


@dataclass
class ModelHistory:
    seconds: float
    name: str = field(default_factory=lambda: uuid4().hex)
    changes: list[Change] = field(default_factory=list)
    # How many changes there were after each commit, and how many of the first have been deleted.
    commit_ends: list[int] = field(default_factory=list)
    trimmed: int = 0

    def copy(self) -> "ModelHistory":
        return replace(self, changes=list(self.changes), commit_ends=list(self.commit_ends))

    def cursor(self, count: int | None = None) -> str:
        return f"{self.name}-{len(self.changes) if count is None else count}"

    def add_commit(self, changes: Iterable[Change], now: datetime) -> None:
        for change in changes:
            self.changes.append(replace(change, cursor=self.cursor(len(self.changes) + 1), time=now))
        self.commit_ends.append(len(self.changes))

    def first_kept(self, now: datetime) -> int:
        first = self.trimmed
        while first < len(self.changes) and (now - self.changes[first].time) / timedelta(seconds=1) > self.seconds:
            first += 1
        return first

    def trim(self, now: datetime, must_go: Callable[[Change], bool] = lambda _: False) -> None:
        """Deletes the outdated changes, and all up to the end of the last commit that has one which must go."""
        self.trimmed = self.first_kept(now)
        for index in reversed(range(self.trimmed, len(self.changes))):
            if must_go(self.changes[index]):
                self.trimmed = min(end for end in self.commit_ends if end > index)
                return

    def after(self, cursor: str | None, now: datetime) -> "ModelChanges":
        first = self.first_kept(now)
        name, _, count = (self.cursor(first) if cursor is None else cursor).partition("-")
        if not count.isdecimal():
            raise InvalidInputError(f"{cursor!r} is not a cursor of the model's changes")
        if name != self.name or not first <= int(count) <= len(self.changes):
            raise NotFoundError("the history does not have this cursor")
        return ModelChanges(self.changes, int(count), self.cursor(int(count)))


class ModelChanges:
    """For `for` and `async for`. `cursor` is after the last change that it has given, or else where it began."""

    def __init__(self, changes: list[Change], start: int, cursor: str) -> None:
        self._changes, self._next, self.cursor = changes, start, cursor

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Change:
        if self._next == len(self._changes):
            raise StopIteration
        change = self._changes[self._next]
        self._next, self.cursor = self._next + 1, change.cursor
        return replace(change, value=copy.deepcopy(change.value))

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Change:
        if (change := next(self, None)) is None:
            raise StopAsyncIteration
        return change
