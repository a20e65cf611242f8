"""The indexes that `add_index` makes, as users name them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice

from keyrange.checks import column_error
from keyrange.errors import InvalidInputError, NotFoundError
from keyrange.limits import MAX_ADDED_INDEXES, MAX_INDEX_COLUMNS
from keyrange.records.columns import FILED, Column

# The names of an index's columns.
Compound = tuple[str, ...]
# From a collection's such indexes, what they should become.
CompoundEdit = Callable[[list[Compound]], list[Compound]]


def compound_of(columns: str | Sequence[str]) -> Compound:
    names = (columns,) if isinstance(columns, str) else columns
    # A set has no order, which is what an index is about.
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"an index is a tuple of the names of its columns, not {columns!r:.60}")
    if not 0 < len(names) <= MAX_INDEX_COLUMNS or len(set(names)) < len(names):
        raise InvalidInputError(f"an index has 1 to {MAX_INDEX_COLUMNS} different columns, not {columns!r:.200}")
    return tuple(map(str.__str__, names))


def compounds_of(indexes: Iterable[Sequence[str]], columns: Mapping[str, Column]) -> list[Compound]:
    """Checked against the columns, and without repeats."""
    listed = list(islice(indexes, MAX_ADDED_INDEXES + 1)) if isinstance(indexes, Iterable) else None
    # A list of names could mean one index or several.
    if listed is None or any(isinstance(each, str) for each in listed):
        raise TypeError(f"indexes is a list with a tuple of names for each, as in [('a', 'b')]; not {indexes!r:.60}")
    compounds = [compound_of(each) for each in listed]
    if len(compounds) > MAX_ADDED_INDEXES:
        raise InvalidInputError(f"a collection is limited to {MAX_ADDED_INDEXES} added indexes")
    for names in compounds:
        for name in names:
            if name not in columns:
                raise column_error(name[:200], "there is no such column to index")
            if columns[name].type not in FILED:
                raise column_error(name, f"an added index is for {', '.join(FILED)} columns, not {columns[name].type}")
        # A record would have an entry for each combination of their tags.
        if sum(columns[name].type == "tags" for name in names) > 1:
            raise InvalidInputError(f"an index can have only one column of tags, and {names!r} has more")
    return list(dict.fromkeys(compounds))


def switching(compound: Compound, is_wanted: bool) -> CompoundEdit:
    """Adds or drops one. It may be there, or gone, already."""

    def edit(compounds: list[Compound]) -> list[Compound]:
        if not is_wanted:
            return [each for each in compounds if each != compound]
        return compounds if compound in compounds else [*compounds, compound]

    return edit


def no_such_index(collection: str, compound: Compound) -> NotFoundError:
    return NotFoundError(
        f"collection {collection!r} has no added index on {compound!r}; "
        "the index of a column with index=True goes with alter_column(name, index=False)"
    )
