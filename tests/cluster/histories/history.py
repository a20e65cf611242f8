"""What happened in a run, as plain data. workload.py says what the operations and tables are."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

WRITES = frozenset({"increment", "append", "popitem", "put_many", "put"})
READS = frozenset({"read_counter", "read_log", "count_records", "get_record"})


class Call(NamedTuple):
    """`outcome` is "ok", "unknown" after an UnavailableError, "error" after any other, or "running".

    `allowed` is the seconds that the client's timeout gives it. The `result` of `increment`, `append` and `popitem` is
    the call's place among the calls of its kind that took effect, from 1.
    """

    id: str
    client: str
    tenant: str
    operation: str
    start: float
    allowed: float
    keys: Any = ()
    end: float = math.inf
    outcome: str = "running"
    result: Any = None

    @property
    def ok(self):
        return self.outcome == "ok"

    def __str__(self):
        return f"{self.operation} {self.id} ({self.start:.3f} to {self.end:.3f}, {self.outcome}: {self.result})"


class Window(NamedTuple):
    """A time in which each of `clients` had to write to every shard and read from it."""

    name: str
    clients: Any
    start: float
    end: float


class Contents(NamedTuple):
    """A tenant at the end."""

    counter: int
    log: dict
    popped: int
    recent: dict
    records: set


@dataclass
class History:
    """By tenant, `final` is what a new client read at the end, and `copies` what each node's folder held."""

    calls: list
    final: dict
    copies: dict
    windows: list = field(default_factory=list)

    def of(self, tenant, *operations):
        return [call for call in self.calls if call.tenant == tenant and call.operation in operations]
