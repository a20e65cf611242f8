"""What one tenant of the model holds. Its handles keep nothing themselves, so a copy of this is a snapshot."""

import copy
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from math import inf
from typing import Any, NamedTuple
from uuid import UUID, uuid4

from keyrange.changes.change import Change, Kind
from keyrange.errors import InvalidInputError, QuotaExceededError
from keyrange.testing.modelhistory import ModelHistory
from keyrange.testing.modelkeys import key_order

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

# Gives the seconds since 1970. None stands for whatever `time.time` is at each call.
Clock = Callable[[], float] | None


def seconds_of(span: float | timedelta) -> float:
    seconds = span.total_seconds() if isinstance(span, timedelta) else float(span)
    if not seconds > 0:
        raise InvalidInputError(f"expected more than 0 seconds, not {span!r}")
    return seconds


class ModelRow(NamedTuple):
    key: Any
    value: Any
    expires: datetime | None = None

    def is_live(self, now: datetime) -> bool:
        return self.expires is None or now < self.expires


@dataclass
class ModelRows:
    """One table. Expired rows stay until a reclaim, so they come back if the clock does."""

    by_order: dict[Any, ModelRow] = field(default_factory=dict)
    last_appended: int = 0
    # It tells the table from a later one of the same name.
    id: UUID = field(default_factory=uuid4)


class ModelData:
    def __init__(self, clock: Clock = None) -> None:
        self.tables: dict[str, ModelRows] = {}
        # The arguments that each table was made with, by its id.
        self.options: dict[UUID, dict[str, Any]] = {}
        self.history: ModelHistory | None = None
        self.max_records: int | None = None
        self._clock = clock
        self._fixed_time: datetime | None = None
        # The changes of the commit that is under way.
        self._pending: list[Change] | None = None

    def now(self) -> datetime:
        return self._fixed_time or EPOCH + timedelta(seconds=(self._clock or time.time)())

    def expiry_after(self, ttl: float | timedelta | datetime) -> datetime | None:
        if isinstance(ttl, datetime):
            return ttl.astimezone(UTC)
        return None if (seconds := seconds_of(ttl)) == inf else self.now() + timedelta(seconds=seconds)

    def snapshot(self) -> "ModelData":
        twin = copy.copy(self)
        vars(twin).update(
            tables=self._copied_tables(),
            options=dict(self.options),
            history=self.history and self.history.copy(),
            _fixed_time=self.now(),
            _pending=None,
        )
        return twin

    def _copied_tables(self) -> dict[str, ModelRows]:
        return {name: replace(rows, by_order=dict(rows.by_order)) for name, rows in self.tables.items()}

    @contextmanager
    def commit(self, *, may_fail: bool = False) -> Iterator[None]:
        """Makes one commit of the writes in the block, which has a fixed clock. In another's block it joins that.

        Undoing takes a copy of every table. So unless it `may_fail`, the block must not raise once it has written.
        """
        if self._pending is not None:
            yield
            return
        before = self._copied_tables() if may_fail or self.max_records is not None else self.tables
        fixed_time, self._fixed_time, self._pending = self._fixed_time, self.now(), []
        try:
            try:
                yield
            finally:
                changes, self._fixed_time, self._pending = self._pending, fixed_time, None
            self._admit(before)
        except BaseException:
            self.tables = before
            raise
        if self.history is not None and changes:
            self.history.add_commit(sorted(changes, key=lambda change: change.kind != "drop"), self.now())

    def _admit(self, before: dict[str, ModelRows]) -> None:
        if self.max_records is not None:
            now = self.now()
            used, wanted = (
                sum(row.is_live(now) for rows in tables.values() for row in rows.by_order.values())
                for tables in (before, self.tables)
            )
            # A tenant that is over a lowered quota may still write what does not add to it.
            if wanted > max(used, self.max_records):
                raise QuotaExceededError(f"the tenant is limited to max_records={self.max_records}")

    def note(self, name: str, kind: Kind, key: Any = None, value: Any = None, expires: datetime | None = None) -> None:
        """Adds a change to the commit that is under way."""
        assert self._pending is not None
        if kind == "drop":
            self._pending[:] = [each for each in self._pending if each.name != name or each.kind == "drop"]
        self._pending.append(Change("", EPOCH, name, kind, key, value, expires))

    def delete_expired(self) -> None:
        now = self.now()
        for rows in self.tables.values():
            rows.by_order = {order: row for order, row in rows.by_order.items() if row.is_live(now)}

    def has_lost(self, change: Change) -> bool:
        """Whether the change tells of a key or a value that the tenant no longer has."""
        if change.kind not in ("put", "delete"):
            return change.key is not None or change.value is not None
        rows = self.tables.get(change.name)
        row = None if rows is None else rows.by_order.get(key_order(change.key))
        # By their reprs, since 1, 1.0 and True are equal, and NaN is not equal to itself.
        return row is None or (change.kind == "put" and repr(row.value) != repr(change.value))
