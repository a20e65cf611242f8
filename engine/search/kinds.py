"""The list of the kinds of index, and a schema's indexes as made from it."""

from collections.abc import Callable, Sequence

from keyrange.checks import from_later_release
from keyrange.records.columns import Column
from keyrange.records.definition import IndexPlan
from keyrange.records.schema import Schema, schema_caches
from keyrange.search.arguments import Conditions, Statistics, Weights
from keyrange.search.contract import ChunkedIndex, Index, IndexKind, SortKey
from keyrange.search.geo.kind import GeoKind
from keyrange.search.text.abridged import AbridgedTextKind
from keyrange.search.text.kind import TextKind
from keyrange.search.values.kind import ValueKind
from keyrange.search.vectors.kind import VectorKind

# If several clauses of a search have an order of their own, that of the latest in this list counts.
KINDS: list[type[IndexKind]] = [TextKind, GeoKind, VectorKind, ValueKind]
INDEX_TYPES = {index.kind: index for kind in KINDS for index in kind.index_types}


def wanted_indexes(columns: dict[int, Column]) -> list[IndexPlan]:
    """The indexes that the columns ask for, in the order of the columns. They have no numbers yet."""
    plans = [IndexPlan(0, kind, *wanted) for kind, index in INDEX_TYPES.items() for wanted in index.wanted(columns)]
    places = {number: place for place, number in enumerate(columns)}
    return sorted(plans, key=lambda plan: (INDEX_TYPES[plan.kind].spans_columns, places[plan.columns[0]]))


def kind_to_build(wanted: IndexPlan, existing: Sequence[IndexPlan], *, renews: bool, is_cautious: bool) -> str:
    """The newest, unless that could change answers. Then it takes `renews`, or that there has been no such index.

    With `is_cautious` not even those suffice: the index must be like those of other replicas, or of other parts.
    """
    index = INDEX_TYPES[wanted.kind]
    if not index.decides_answers or (renews and not is_cautious):
        return wanted.kind
    first = index.succeeds if is_cautious and index.succeeds else wanted.kind
    return next((each.kind for each in existing if serves_as(each, wanted)), first)


def serves_as(existing: IndexPlan, wanted: IndexPlan) -> bool:
    """Whether an index is of the kind that is wanted, or of the one that this has succeeded."""
    return existing.kind in (wanted.kind, INDEX_TYPES[wanted.kind].succeeds)


def is_unaffected(existing: IndexPlan, before: dict[int, Column], after: dict[int, Column]) -> bool:
    """Whether the index's entries stay the same when its columns' options change so."""
    options_of = INDEX_TYPES[existing.kind].options_of
    return options_of(existing.columns, before) == options_of(existing.columns, after)


def weigher_for(conditions: Conditions) -> Callable[[Statistics], Weights] | None:
    """A search has one set of weights, so only one of its kinds can need statistics."""
    for kind in KINDS:
        if (weigh := kind.weigher(conditions)) is not None:
            return weigh
    return None


class Indexes:
    """A schema's indexes. `all` is for the writer, and has those being built too. The rest is for searches."""

    def __init__(self, schema: Schema) -> None:
        current, pending = schema.definition.current, schema.definition.pending
        # An index's entries can depend on columns that it does not cover, and so on ones that the schema hides.
        stored = schema.unabridged.current
        ready = [_index(plan, stored.columns, schema.fills, True) for plan in current.indexes]
        # Only the text index stays in an abridged schema when it loses some of its columns.
        text_kind = TextKind if set(current.indexes) <= set(stored.indexes) else AbridgedTextKind
        chosen = [text_kind if kind is TextKind else kind for kind in KINDS]
        kinds = [kind(schema, [each for each in ready if type(each) in kind.index_types]) for kind in chosen]
        self.text = next(kind for kind in kinds if isinstance(kind, TextKind))
        # Bound once, since every search calls them all.
        self.clause_makers = [maker for kind in kinds for maker in kind.clause_makers()]
        # By column number, the kind that can walk the records in that column's order.
        self.ordering = {number: kind for kind in kinds for number in kind.ordered_columns()}
        # By an `order_by` that is one column's name, its sort keys. Searches fill it in.
        self.orders: dict[str, tuple[SortKey, ...]] = {}
        self.chunked = [index for index in ready if isinstance(index, ChunkedIndex)]
        self.all = list(ready)
        if pending is not None:
            building = (plan for plan in pending.indexes if all(plan.number != each.number for each in ready))
            self.all += [_index(plan, pending.columns, schema.fills, False) for plan in building]
        self.any_is_slow = any(index.is_slow for index in self.all)
        # The names of the columns whose values some index has. One that is being built needs to see every write.
        covered = {number for index in self.all for number in index.columns}
        self.covered = {name for name, (number, _) in schema.columns.items() if number in covered or pending}


def _index(plan: IndexPlan, columns: dict[int, Column], fills: bytes, ready: bool) -> Index:
    if plan.kind not in INDEX_TYPES:
        raise from_later_release(f"the kind of index {plan.kind!r}")
    return INDEX_TYPES[plan.kind](plan, columns, fills, ready)


indexes_of = schema_caches.cached(Indexes)
