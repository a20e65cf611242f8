"""Address: where the calls of one handle go."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from keyrange.checks import batch_too_large
from keyrange.cluster.client.remote import RemoteShard
from keyrange.cluster.protocol import Addressee
from keyrange.errors import InvalidInputError
from keyrange.limits import MAX_BATCH
from keyrange.records import wire
from keyrange.tenancy.access import read_only_key


class Address(NamedTuple):
    """A tenant on a shard, and the arguments that every call there starts with.

    `permit` is the name of an access key's hidden table. With one, a replica takes a call only while that key is valid,
    and a write only if it may write. `readonly` keeps the writes that would be refused out of the stream.
    """

    shard: RemoteShard
    prefix: bytes
    leading: tuple[Any, ...] = ()
    permit: bytes | None = None
    readonly: bool = False

    @property
    def addressee(self) -> Addressee:
        # A list goes in format 2, so that no node of version 0.1.0 answers without heeding the key or the columns.
        has_columns = any(len(target) > 2 for target in self.leading)
        return [self.prefix, self.permit] if has_columns or self.permit is not None else self.prefix

    def showing(self, columns: Iterable[str]) -> "Address":
        """For a collection's address: the same, as though it had no other columns."""
        return self._replace(leading=([*self.leading[0][:2], sorted(columns)],))

    def require_valid_key(self, *, to_write: bool = False) -> None:
        """Asks a replica about the access key, if there is one. For a write, that has every revocation so far."""
        if self.permit is not None:
            if to_write:
                self.require_writable()
                self.shard.catch_up()
            self.shard.read("check_key", self.addressee, (), None)

    def require_writable(self) -> None:
        if self.readonly:
            raise read_only_key()

    def of(self, name: str | bytes, id: int) -> "Address":
        return self._replace(leading=([name, id],))

    def read(self, operation: str, *arguments: Any, timeout: float | None = None) -> Any:
        return self.shard.read(operation, self.addressee, (*self.leading, *arguments), timeout)

    def read_latest(self, operation: str, *arguments: Any) -> Any:
        """As `read`, but from a replica that has every write that any client has finished."""
        self.shard.catch_up()
        return self.read(operation, *arguments)

    def iterate(self, operation: str, *arguments: Any) -> Iterator[Any]:
        return self.shard.iterate(operation, self.addressee, (*self.leading, *arguments))

    def write(self, operation: str, *arguments: Any, items: Iterable[Any] = ()) -> Any:
        self.require_writable()
        packed, size = [], 0
        for item in map(wire.pack, items):
            if (size := size + len(item)) > MAX_BATCH:
                raise batch_too_large()
            packed.append(item)
        return self.shard.write(operation, self.addressee, (*self.leading, *arguments), packed)

    def load(self, operation: str, *arguments: Any, items: Iterable[Any]) -> Any:
        self.require_writable()
        return self.shard.write(operation, self.addressee, (*self.leading, *arguments), map(wire.pack, items))


def not_offered(what: str) -> InvalidInputError:
    return InvalidInputError(f"a connected store does not offer {what}; docs/shards.md lists what it leaves out")
