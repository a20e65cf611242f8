"""What a search can tell of all its matches beside a page of them: their total, and their facets."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from keyrange.checks import column_error
from keyrange.records.columns import FILED
from keyrange.records.fields import TYPE_CODES
from keyrange.records.schema import Record, Schema
from keyrange.search.arguments import Weights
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


def summed(parts: Sequence[Summary]) -> Summary:
    facets: dict[str, Counter[Any]] = {name: Counter() for name in parts[0].facets}
    for part in parts:
        for name, counts in part.facets.items():
            facets[name].update(counts)
    return Summary(sum(part.total for part in parts), dict(facets))


def commonest_first(counts: Mapping[Any, int]) -> dict[Any, int]:
    """Ties go by value."""
    if type(next(iter(counts), None)) is float:
        # -0.0 equals 0.0, and whichever came first has become the key for both.
        counts = {value + 0.0: count for value, count in counts.items()}
    return dict(sorted(sorted(counts.items()), key=itemgetter(1), reverse=True))
