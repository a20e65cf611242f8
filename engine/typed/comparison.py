"""Where a value that was read back differs from the one given.

`==` would not do: it names no field, a class may lack it or leave fields out of it, and it takes True for 1.
"""

from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from keyrange.typed.fields import FieldProblem, parts_of, step_to

# These pairs of a given type and the type that it is read back as stand for the same values.
STAND_INS = {(int, float), (int, Decimal), (bytearray, bytes), (bytes, bytearray), (set, frozenset), (frozenset, set)}
# Most parts have one of these types, and need no closer look if `==` finds them equal.
SCALARS = {str, int, float, bool, bytes, type(None), UUID, date, datetime}
CHANGED = "it would not read back as it was written"


def difference(given: Any, read: Any) -> FieldProblem | None:
    if type(given) is not type(read) and not _stands_for(given, type(read)):
        return FieldProblem(f"it would read back as {type(read).__name__}, not {type(given).__name__}")
    if (given_parts := parts_of(given)) is None or (read_parts := parts_of(read)) is None:
        return None if _equal(given, read) else FieldProblem(CHANGED)
    for name, part in given_parts.items():
        if name not in read_parts:
            return FieldProblem("the class has no place for it", step_to(name))
        other = read_parts[name]
        if type(part) is type(other) and type(part) in SCALARS and part == other:
            continue
        if found := difference(part, other):
            return FieldProblem(found.problem, step_to(name) + found.path)
    if len(read_parts) > len(given_parts):
        return FieldProblem("it is missing", step_to(next(name for name in read_parts if name not in given_parts)))
    return None


def _stands_for(given: Any, kind: type) -> bool:
    if hasattr(kind, "__pydantic_generic_metadata__"):
        return _generic_origin(type(given)) is _generic_origin(kind)
    if hasattr(kind, "__dataclass_fields__") or hasattr(kind, "__struct_fields__"):
        return False
    # A subclass of a built-in type, such as a Counter or a StrEnum, equals the plain value that it is read back as.
    return (type(given), kind) in STAND_INS or (isinstance(given, kind) and type(given) is not bool)


def _generic_origin(kind: type) -> type:
    """pydantic makes a class for each `Model[X]`, and takes its instances for equal to those of `Model`."""
    return getattr(kind, "__pydantic_generic_metadata__", {}).get("origin") or kind


def _equal(given: Any, read: Any) -> bool:
    if isinstance(given, Decimal) and given.is_nan():
        return bool(read.is_nan())
    if isinstance(given, datetime) and given.utcoffset() is not None:
        # A time in the hour that repeats when clocks go back is unequal to every time of another zone.
        return bool(given.astimezone(UTC) == read)
    return bool(given == read or (given != given and read != read))
