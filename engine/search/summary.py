"""What a search can tell of all its matches beside a page of them: their total, and their facets."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

from keyrange.checks import column_error
from keyrange.records.columns import FILED
from keyrange.records.fields import TYPE_CODES
from keyrange.records.schema import Record, Schema
from keyrange.search.arguments import Weights
from keyrange.search.deadline import in_batches, sorted_in_time
from keyrange.search.hit import Hit

# By column, how many matches have each value.
Facets = dict[str, dict[Any, int]]


class Summary(NamedTuple):
    total: int
    facets: Facets


# Up to `limit` hits, the weights that scored them, whether there are more, and a summary if one was asked for.
Found = tuple[list[Hit], Weights | None, bool, Summary | None]


def facet_columns(schema: Schema, names: Iterable[str]) -> list[tuple[int, int]]:
    """The number and the type's code of each."""
    found = [schema.column(name) for name in names]
    for _, column in found:
        if column.type not in FILED:
            raise column_error(column.name, f"facets are for {', '.join(FILED)} columns, not {column.type}")
    return [(number, TYPE_CODES[column.type]) for number, column in found]


def summary_of(records: Sequence[Record], names: Iterable[str]) -> Summary:
    def values(name: str) -> Iterable[Any]:
        for value in map(itemgetter(name), records):
            yield from value if isinstance(value, list) else () if value is None else (value,)

    return Summary(len(records), {name: Counter(values(name)) for name in names})


def summed_counts(parts: Iterable[Mapping[Any, int]], deadline: float | None) -> dict[Any, int]:
    sums: dict[Any, int] = {}
    for batch in in_batches(chain.from_iterable(part.items() for part in parts), deadline):
        for value, count in batch:
            sums[value] = sums.get(value, 0) + count
    return sums


def summed(parts: Sequence[Summary], deadline: float | None) -> Summary:
    facets = {name: summed_counts((part.facets[name] for part in parts), deadline) for name in parts[0].facets}
    return Summary(sum(part.total for part in parts), facets)


def commonest_first(counts: Mapping[Any, int], deadline: float | None) -> dict[Any, int]:
    """Ties go by value."""
    # -0.0 equals 0.0, and whichever came first has become the key for both.
    rows = ((-count, value + 0.0 if type(value) is float else value) for value, count in counts.items())
    return {value: -negated for negated, value in sorted_in_time(rows, deadline)}
