"""Address: where the calls of one handle go."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from keyrange.checks import batch_too_large
from keyrange.cluster.client.remote import RemoteShard
from keyrange.errors import InvalidInputError
from keyrange.limits import MAX_BATCH
from keyrange.records import wire


class Address(NamedTuple):
    """A tenant on a shard, and the arguments that every call there starts with."""

    shard: RemoteShard
    prefix: bytes
    leading: tuple[Any, ...] = ()

    def of(self, name: str | bytes, id: int) -> "Address":
        return self._replace(leading=([name, id],))

    def read(self, operation: str, *arguments: Any, timeout: float | None = None) -> Any:
        return self.shard.read(operation, self.prefix, (*self.leading, *arguments), timeout)

    def read_latest(self, operation: str, *arguments: Any) -> Any:
        """As `read`, but from a replica that has every write that any client has finished."""
        self.shard.catch_up()
        return self.read(operation, *arguments)

    def iterate(self, operation: str, *arguments: Any) -> Iterator[Any]:
        return self.shard.iterate(operation, self.prefix, (*self.leading, *arguments))

    def write(self, operation: str, *arguments: Any, items: Iterable[Any] = ()) -> Any:
        packed, size = [], 0
        for item in map(wire.pack, items):
            if (size := size + len(item)) > MAX_BATCH:
                raise batch_too_large()
            packed.append(item)
        return self.shard.write(operation, self.prefix, (*self.leading, *arguments), packed)

    def load(self, operation: str, *arguments: Any, items: Iterable[Any]) -> Any:
        return self.shard.write(operation, self.prefix, (*self.leading, *arguments), map(wire.pack, items))


def not_offered(what: str) -> InvalidInputError:
    return InvalidInputError(f"a connected store does not offer {what}; docs/shards.md lists what it leaves out")
