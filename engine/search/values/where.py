"""`where`, as a filter of records and as the index scans that could find its matches."""

from collections.abc import Iterator, Mapping
from math import ceil, floor, isfinite
from typing import Any

from keyrange.checks import column_error, misfit
from keyrange.encoding.codec import pack_value, successor
from keyrange.errors import InvalidInputError
from keyrange.limits import MAX_CONDITIONS, MAX_LISTED_VALUES, MAX_WHERE_DEPTH
from keyrange.records.columns import ORDERED, Column, read_back, storer
from keyrange.records.fields import TYPE_CODES, ordered
from keyrange.records.schema import Schema
from keyrange.records.values import STORERS, store_text
from keyrange.search.tuning import PLANNED_TAGS
from keyrange.search.values.filters import Among, Asking, Combined, Filter, Not
from keyrange.search.values.indexes import ValueIndex
from keyrange.search.values.intervals import ALL, ValueRanges, intersection, onwards, starting_with

RANGES = "lt", "lte", "gt", "gte"
# Every operator of any type of column. A cluster takes no write whose filter has another.
OPERATORS = {*RANGES, "eq", "ne", "in", "prefix", "any", "all"}
CONNECTIVES, NEGATION = ("$or", "$and"), "$not"

# Index scans that together find every match.
Scans = list[tuple[ValueIndex, ValueRanges]]
# A column's number, the values that a match may have there, and whether it may have none. Of tags, one must be so.
Requirement = tuple[int, ValueRanges, bool]


def require_where(where: Any) -> None:
    """For a call that changes its matches, where a forgotten filter must not stand for all the records."""
    if where is None:
        raise InvalidInputError("where is needed; {} matches every record")


def filter_for(schema: Schema, where: Any) -> Filter:
    """For a caller that tests records itself, and so needs no index."""
    return Compiler(schema, {}).all_of(where, 0)[0]


def unknown_operators(where: Any) -> Iterator[Any]:
    """Those that no column takes."""
    return (operator for operator in operators_in(where) if operator not in OPERATORS and operator != NEGATION)


def operators_in(where: Any, depth: int = 0) -> Iterator[Any]:
    """All but the CONNECTIVES, found without a schema. Whatever is malformed is left to the Compiler."""
    for name, condition in where.items() if isinstance(where, Mapping) and depth <= MAX_WHERE_DEPTH else ():
        if name in CONNECTIVES:
            for branch in condition if isinstance(condition, list | tuple) else ():
                yield from operators_in(branch, depth + 1)
        elif isinstance(name, str) and name.startswith("$"):
            yield name
            yield from operators_in(condition, depth + 1) if name == NEGATION else ()
        elif isinstance(condition, Mapping):
            yield from (f"{NEGATION} in a column" if each == NEGATION else each for each in condition)


def _listed(operand: Any, operator: str) -> list[Any]:
    if not isinstance(operand, list | tuple | set | frozenset):
        raise misfit(operand, f"a list after {operator!r}")
    if len(operand) > MAX_LISTED_VALUES:
        raise InvalidInputError(f"a list in where is limited to {MAX_LISTED_VALUES:,} values")
    return list(operand)


def _unknown(operator: Any, known: str) -> InvalidInputError:
    return InvalidInputError(f"{operator!r:.40} is not one of its operators, which are {known}")


def _combined(filters: list[Filter], any: bool = False) -> Filter:
    return filters[0] if len(filters) == 1 else Combined(filters, any)


class Compiler:
    """`indexes` are those on a single column, by its number.

    It gathers in `required` what every match must meet. `is_complete` says that meeting those is all it takes.
    """

    __slots__ = "_conditions", "_indexes", "_schema", "is_complete", "required"

    def __init__(self, schema: Schema, indexes: Mapping[int, ValueIndex]) -> None:
        self._schema, self._indexes, self._conditions, self.is_complete = schema, indexes, 0, True
        self.required: list[Requirement] = []

    def all_of(self, where: Any, depth: int) -> tuple[Filter, list[Scans]]:
        """The filter, and the ways to find its matches, of which any one finds them all."""
        if type(where) is not dict and not isinstance(where, Mapping):
            raise InvalidInputError(f"where must be a dict of conditions, not {where!r:.60}")
        self._conditions += len(where) or 1
        if depth > MAX_WHERE_DEPTH or self._conditions > MAX_CONDITIONS:
            raise InvalidInputError(f"where is limited to {MAX_CONDITIONS} conditions, nested {MAX_WHERE_DEPTH} deep")
        filters: list[Filter] = []
        ways: list[Scans] = []
        for name, condition in where.items():
            if name in CONNECTIVES:
                self._add_branches(name, _listed(condition, name), depth + 1, filters, ways)
            elif name == NEGATION:
                # What its conditions require, and the indexes that find them, say nothing of the other records.
                before = len(self.required)
                filters.append(Not(self.all_of(condition, depth + 1)[0]))
                self.required[before:], self.is_complete = (), False
            else:
                self._add_column(name, condition, filters, ways)
        return _combined(filters), ways

    def _add_branches(self, name: str, wheres: list[Any], depth: int, filters: list[Filter], ways: list[Scans]) -> None:
        before = len(self.required)
        branches = [self.all_of(where, depth) for where in wheres]
        filters.append(_combined([filter for filter, _ in branches], any=name == "$or"))
        if name == "$and":
            ways += [way for _, own in branches for way in own]
            return
        self.required[before:], self.is_complete = (), False
        if all(own for _, own in branches):
            ways.append([scan for _, own in branches for scan in own[0]])

    def _add_column(self, name: Any, condition: Any, filters: list[Filter], ways: list[Scans]) -> None:
        number, column = self._schema.column(name)
        operations = condition if type(condition) is dict or isinstance(condition, Mapping) else {"eq": condition}
        index = self._indexes.get(number)
        try:
            if not operations:
                raise InvalidInputError("its condition has no operator")
            if column.type in ORDERED:
                bounds, nulls = _scalar_bounds(column.type, operations)
                filters.append(Among(number, TYPE_CODES[column.type], self._schema.fills, bounds, nulls))
                self.required.append((number, bounds, nulls))
                if index is not None and not nulls:
                    ways.append([(index, bounds)])
                return
            for operator, operand in operations.items():
                before = len(self.required)
                if operand is None and operator in ("eq", "ne"):
                    is_null = self._is_null(number)
                    filters.append(is_null if operator == "eq" else Not(is_null))
                elif column.type == "tags" and not (operator in ("eq", "ne") and not isinstance(operand, str)):
                    self._add_tags(number, operator, operand, filters, ways)
                else:
                    filters.append(self._equality(column, operator, operand))
                self.is_complete &= len(self.required) > before
        except InvalidInputError as error:
            raise column_error(name, error) from None

    def _is_null(self, number: int) -> Filter:
        return Among(number, 0, self._schema.fills, [], True)

    def _add_tags(self, number: int, operator: Any, operand: Any, filters: list[Filter], ways: list[Scans]) -> None:
        type = TYPE_CODES["tags"]
        if operator in ("eq", "ne", "prefix"):
            # An ordered text ends with two zeros, which a prefix must not have.
            tag = ordered(type, store_text(operand))
            needs = [starting_with([tag[:-2] if operator == "prefix" else tag])]
        elif operator in ("any", "in", "all"):
            tags = [ordered(type, store_text(tag)) for tag in _listed(operand, operator)]
            needs = [starting_with([tag]) for tag in set(tags)] if operator == "all" else [starting_with(tags)]
        else:
            raise _unknown(operator, "eq, ne, any, all, in and prefix")
        found: list[Filter] = [Among(number, type, self._schema.fills, bounds, False) for bounds in needs]
        if operator == "ne":
            filters.append(Not(found[0]))
            return
        filters += found or [Not(self._is_null(number))]
        self.required += [(number, bounds, False) for bounds in needs]
        if (index := self._indexes.get(number)) is not None:
            ways += [[(index, bounds)] for bounds in needs[:PLANNED_TAGS]]

    def _equality(self, column: Column, operator: Any, operand: Any) -> Filter:
        """A filter for a column whose values have no order. It decodes each record's value and compares that."""
        if operator not in ("eq", "ne", "in"):
            raise _unknown(operator, "eq, ne and in")
        store, decoder = storer(column, limited=False), self._schema.decoder([column.name])
        operands = _listed(operand, operator) if operator == "in" else [operand]
        wanted = [None if each is None else read_back(column.type, pack_value([store(each)])) for each in operands]
        if column.type == "tags":
            wanted = [tags and sorted(tags) for tags in wanted]

        def is_wanted(stored: bytes) -> bool:
            value = decoder(stored)[column.name]
            return (sorted(value) if value and column.type == "tags" else value) in wanted

        return Not(Asking(is_wanted)) if operator == "ne" else Asking(is_wanted)


def _scalar_bounds(type: str, operations: Mapping[Any, Any]) -> tuple[ValueRanges, bool]:
    """The values that pass all the operations, and whether a null does."""
    bounds, nulls, code, store = ALL, True, TYPE_CODES[type], STORERS[type]
    for operator, operand in operations.items():
        if operator in RANGES:
            if type == "int" and isinstance(operand, float) and isfinite(operand):
                operand = ceil(operand) if operator in ("lt", "gte") else floor(operand)
            value = ordered(code, store(operand))
            edge = value if operator in ("lt", "gte") else successor(value)
            passing, nulls = [(b"", edge)] if operator[0] == "l" else onwards(edge), False
        elif operator == "eq" or operator == "in":
            operands = [operand] if operator == "eq" else _listed(operand, operator)
            passing = starting_with([ordered(code, store(each)) for each in operands if each is not None])
            nulls = nulls and any(each is None for each in operands)
        elif operator == "ne" and operand is None:
            passing, nulls = [(b"", None)], False
        elif operator == "ne":
            value = ordered(code, store(operand))
            passing = [(b"", value), *onwards(successor(value))]
        elif operator == "prefix" and type in ("text", "bytes"):
            passing, nulls = starting_with([ordered(code, store(operand))[:-2]]), False
        else:
            raise _unknown(operator, f"eq, ne, lt, lte, gt, gte{', prefix' * (type in ('text', 'bytes'))} and in")
        bounds = intersection(bounds, passing)
    return bounds, nulls
