"""Telling a later release's write from a user's mistake, where both come as a term that a node does not know.

Such a term is a kind of value, a column's option or type, a quota's limit, or a filter's operator. A client refuses a
write that has one by the very check that nodes make, and marks every write that it does send as checked. So a node that
finds one in a checked write knows that the client is newer, and stops. Clients of version 0.1.0 check nothing, and any
user could make them send one, so an unchecked write has the outcome that it had in that version.
"""

from collections.abc import Sequence
from inspect import signature
from typing import Any

from keyrange.collections.calls import RECORD_CALLS
from keyrange.errors import InvalidInputError
from keyrange.records import wire
from keyrange.search.values.where import unknown_operators
from keyrange.tenancy.quota import RATES, SIZES

# For each call that takes a filter, its place among the arguments, of which the collection is the first.
WHERE_AT = {
    call.name: place
    for call in RECORD_CALLS
    for place, name in enumerate(signature(call.function).parameters)
    if name == "where"
}


def require_known_terms(header: Sequence[Any]) -> None:
    """For the [operation, tenant, arguments...] of a write, once unpacking it has checked its values and columns."""
    operation, _, *arguments = header
    if operation == "set_quota" and (limits := arguments[0].keys() - {*SIZES, *RATES}):
        raise wire.UnknownTermError(f"the limit {min(limits)!r} in a cluster")
    for operator in unknown_operators(arguments[WHERE_AT[operation]]) if operation in WHERE_AT else ():
        raise wire.UnknownTermError(f"the operator {operator!r:.40}")


def check_before_sending(packed_header: bytes) -> None:
    """Checks the header as a node will read it, since packing turns some values, such as shapes, into others.

    No error may be passed over here. It could be the host's, such as a time limit, and then an unfinished check would
    let a mistake go out marked as checked.
    """
    try:
        require_known_terms(wire.unpack(packed_header))
    except InvalidInputError:
        raise
    except ValueError as unreadable:
        raise InvalidInputError(str(unreadable)) from unreadable
