"""Running what a client has named, and stopping at what this release does not know.

Replicas stay equal only if each write has the same outcome on all of them. A node that refused a write which a newer
node applies would differ from it for good, unnoticed. So whatever only a later release could have sent raises
StorageError, which is a fault of this node and not an outcome of the write: the replica waits to be upgraded.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from keyrange.checks import from_later_release
from keyrange.cluster.protocol import Message
from keyrange.cluster.terms import require_known_terms
from keyrange.meta.rows import KEY_TYPES, VALUE_TYPES
from keyrange.records.wire import UnknownTermError


class Operation(NamedTuple):
    """`run` takes up to `arguments` from the client, after those that the node passes itself.

    A write runs in one transaction, which also records the sequence of its message; unless it `is_repeatable`, which
    means that running it again changes nothing. With `takes_items`, rows of at most two fields follow the arguments in
    the message. One that `removes` can leave a tenant without any table.

    A read `is_long` if its time can grow with the tenant's data. One that `is_timed` is also given the `seconds` for
    which its client still waits, or None.
    """

    run: Callable[..., Any]
    arguments: int
    takes_items: bool = False
    is_repeatable: bool = False
    removes: bool = False
    is_long: bool = False
    is_timed: bool = False

    @property
    def is_streamed(self) -> bool:
        """Whether it takes its items as they are read, which a transaction, that may start again, cannot."""
        return self.is_repeatable and self.takes_items


class IncomingWrite(NamedTuple):
    """`new_id` is for a table or collection that the write creates. `items` are the rows after its arguments."""

    new_id: int
    items: Iterable[Any]
    is_from_first_release: bool
    sequence: int


def parameters_of(function: Callable[..., Any]) -> int:
    return function.__code__.co_argcount


def as_write(run: Callable[..., Any], **options: bool) -> Operation:
    """`run` takes the tenant's scope, the IncomingWrite, and then the client's arguments."""
    return Operation(run, parameters_of(run) - 2, **options)


def as_read(run: Callable[..., Any], **options: bool) -> Operation:
    """`run` takes a snapshot of the tenant, and then the client's arguments."""
    return Operation(run, parameters_of(run) - 1, **options)


def known(operations: Mapping[str, Operation], name: str, arguments: Sequence[Any]) -> Operation:
    if name not in operations:
        raise from_later_release(f"the operation {name!r}")
    if len(arguments) > operations[name].arguments:
        raise from_later_release(f"the last argument of the operation {name!r}")
    return operations[name]


def known_items(operation: Operation, name: str, items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        if not operation.takes_items or len(item) > 2:
            raise from_later_release(f"what follows the operation {name!r}")
        yield item


def known_header(message: Message, values: Iterator[Any]) -> list[Any]:
    """Takes the [operation, tenant, arguments...] of a write from its values."""
    try:
        header: list[Any] = next(values)
        if message.is_checked:
            require_known_terms(header)
    except UnknownTermError as unknown:
        if message.is_checked:
            raise from_later_release(unknown.term) from None
        raise
    return header


def require_known_types(keys: int, values: int) -> None:
    if keys >= len(KEY_TYPES) or values >= len(VALUE_TYPES):
        raise from_later_release("the type of a table's keys or values")
