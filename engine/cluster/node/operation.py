"""Running what a client has named, and stopping at what this release does not know.

Replicas stay equal only if each write has the same outcome on all of them. A node that refused a write which a newer
node applies would differ from it for good, unnoticed. So whatever only a later release could have sent raises
StorageError, which is a fault of this node and not an outcome of the write: the replica waits to be upgraded.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from keyrange.checks import from_later_release
from keyrange.meta.rows import KEY_TYPES, VALUE_TYPES
from keyrange.tenancy.quota import SIZES


class Operation(NamedTuple):
    """`run` takes up to `arguments` from the client, after those that the node passes itself.

    With `takes_items`, pairs follow them in the message.
    """

    run: Callable[..., Any]
    arguments: int
    takes_items: bool = False


def parameters_of(function: Callable[..., Any]) -> int:
    return function.__code__.co_argcount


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


def require_known_limits(quota: Mapping[str, Any] | None) -> None:
    """Stops at any limit but a size. Rates cannot be enforced here: they need a clock, and replicas would disagree."""
    if unknown := set(quota or ()) - set(SIZES):
        raise from_later_release(f"the limit {min(unknown)!r} in a cluster")


def require_known_types(keys: int, values: int) -> None:
    if keys >= len(KEY_TYPES) or values >= len(VALUE_TYPES):
        raise from_later_release("the type of a table's keys or values")
