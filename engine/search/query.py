"""What a search asks for, checked against a collection: a clause from each kind of index that it uses, and an order."""

from collections.abc import Sequence
from typing import Any

from keyrange.checks import column_error
from keyrange.errors import InvalidInputError
from keyrange.limits import MAX_SORT_KEYS
from keyrange.records.columns import ORDERED
from keyrange.records.fields import TYPE_CODES
from keyrange.records.reading import Reading
from keyrange.records.schema import Schema
from keyrange.records.values import store_text
from keyrange.search.arguments import Conditions
from keyrange.search.contract import BEST_FIRST, NEAREST_FIRST, Clause, SortKey
from keyrange.search.kinds import indexes_of
from keyrange.search.ranking.sieve import DISTANCE_KEY, ID_KEY, SCORE_KEY

SPECIAL_KEYS = {"$distance": DISTANCE_KEY, "$score": SCORE_KEY, "$id": ID_KEY}


class Query:
    """`ranker` is the clause whose own order is the first key of `order`, if there is one."""

    __slots__ = "clauses", "indexes", "order", "ranker", "reading", "wants_chunks"

    def __init__(self, reading: Reading, conditions: Conditions) -> None:
        self.reading, self.indexes = reading, indexes_of(reading.schema)
        self.clauses: list[Clause] = []
        self.order: Sequence[SortKey] = ()
        self.ranker: Clause | None = None
        self.wants_chunks = False
        for make_clause in self.indexes.clause_makers:
            if (clause := make_clause(reading, conditions)) is not None:
                self.clauses.append(clause)
                self.wants_chunks |= clause.wants_chunks
                if clause.order is not None:
                    self.order, self.ranker = (clause.order,), clause
        if (order_by := conditions.order_by) is None:
            return
        if type(order_by) is str and (known := self.indexes.orders.get(order_by)) is not None:
            self.order, self.ranker = known, None
            return
        rankers = {clause.order: clause for clause in self.clauses}
        self.order = order = _sort_keys(reading.schema, order_by, rankers, conditions.text is not None)
        self.ranker = rankers.get(order[0]) if order else None
        if type(order_by) is str and "$" not in order_by:
            self.indexes.orders[order_by] = order


def _sort_keys(
    schema: Schema, order_by: Any, rankers: dict[SortKey | None, Clause], has_text: bool
) -> tuple[SortKey, ...]:
    names = [order_by] if isinstance(order_by, str) else order_by
    if not isinstance(names, list | tuple) or len(names) > MAX_SORT_KEYS:
        raise InvalidInputError(f"order_by must be a list of at most {MAX_SORT_KEYS} names")
    keys = []
    for signed in map(store_text, names):
        name, descending = signed.removeprefix("-"), signed.startswith("-")
        if name == "$distance" and NEAREST_FIRST not in rankers:
            raise InvalidInputError("ordering by $distance needs near")
        if name == "$score" and BEST_FIRST not in rankers:
            if has_text:
                continue  # It is blank, as in a search box that has just been emptied.
            raise InvalidInputError("ordering by $score needs text or a vector")
        if name in SPECIAL_KEYS:
            keys.append((SPECIAL_KEYS[name], 0, descending))
            continue
        number, column = schema.column(name)
        if column.type not in ORDERED:
            raise column_error(name, f"values of type {column.type} have no order")
        keys.append((number, TYPE_CODES[column.type], descending))
    # Ties go by id anyway.
    return tuple(keys[:-1] if keys[-1:] == [(ID_KEY, 0, False)] else keys)
