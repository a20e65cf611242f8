"""Creating and dropping a collection, and changing its columns.

A change that must go through the records is first stored as pending. From then on writes keep its indexes and obey its
limits, while `advance` works through the older records. Queries see it only once that is done.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from itertools import count, islice
from typing import Any, NamedTuple

from keyrange.checks import require_flag
from keyrange.errors import ConflictError, InvalidInputError
from keyrange.indexing.compounds import Compound, CompoundEdit, compounds_of
from keyrange.indexing.writing import Writing
from keyrange.layers.scan import scan_rows
from keyrange.limits import MAX_COLUMN_NUMBERS, MAX_COLUMNS
from keyrange.meta.names import DEFINITION
from keyrange.meta.rows import Identity
from keyrange.records.columns import Column
from keyrange.records.definition import (
    COMPOUND,
    FIRST_INDEX,
    RECORDS,
    STATE,
    Arrangement,
    Definition,
    IndexPlan,
    SynonymGroups,
    stored_default,
)
from keyrange.records.members import PROGRESS, member_id, member_key, name_in, no_such_collection
from keyrange.records.reading import Reading
from keyrange.records.schema import Schema
from keyrange.search.contract import counter_of
from keyrange.search.kinds import indexes_of, is_unaffected, kind_to_build, serves_as, wanted_indexes
from keyrange.tables.counters import STRIPES
from keyrange.tables.directory import new_identity
from keyrange.tables.transaction import TransactionScope

ALTERABLE = "search", "index", "unique", "required", "default", "max_length", "metric", "weight", "language"
# A step of `advance` ends once it has read this many bytes of records.
BUILD_BYTES = 4 << 20

# From the columns by name, what they should become.
Edit = Callable[[dict[str, Column]], dict[str, Column]]


class Blueprint(NamedTuple):
    """What a collection is to have. `is_cautious` is as for `kind_to_build`."""

    columns: dict[str, Column]
    compounds: list[Compound]
    published: bool = True
    is_cautious: bool = False


def blueprint_of(columns: Iterable[Column], indexes: Iterable[Sequence[str]], published: bool) -> Blueprint:
    """From the arguments of `create_collection`."""
    require_flag(published, "published")
    named = by_name(columns)
    return Blueprint(named, compounds_of(indexes, named), published)


def by_name(columns: Iterable[Column]) -> dict[str, Column]:
    named: dict[str, Column] = {}
    for column in islice(columns, MAX_COLUMNS + 1):
        if not isinstance(column, Column):
            raise TypeError(f"a column must be a Column, not {type(column).__name__}")
        if column.name in named:
            raise InvalidInputError(f"there is a column {column.name!r} already")
        # A subclass may have more fields, or check less. Only a plain Column is stored.
        if type(column) is not Column:
            column = Column(**{field.name: getattr(column, field.name) for field in fields(Column)})
        named[column.name] = column
    if len(named) > MAX_COLUMNS:
        raise InvalidInputError(f"a collection is limited to {MAX_COLUMNS} columns")
    return named


def _existing(columns: dict[str, Column], name: str) -> Column:
    if not isinstance(name, str) or name not in columns:
        raise InvalidInputError(f"there is no column {name!r:.200}")
    return columns[name]


def adding(column: Column) -> Edit:
    return lambda columns: by_name([*columns.values(), column])


def altering(name: str, options: Mapping[str, Any]) -> Edit:
    if fixed := set(options) - set(ALTERABLE):
        raise InvalidInputError(f"{min(fixed)} cannot be altered; these can: {', '.join(ALTERABLE)}")
    return lambda columns: columns | {name: replace(_existing(columns, name), **options)}


def dropping(names: Iterable[str]) -> Edit:
    def edit(columns: dict[str, Column]) -> dict[str, Column]:
        gone = {_existing(columns, name).name for name in names}
        return {name: column for name, column in columns.items() if name not in gone}

    return edit


def _rearrange(definition: Definition, wanted: Blueprint, rebuild: bool) -> tuple[Definition, Arrangement, bool]:
    """Gives new columns and indexes their numbers, keeping the indexes that can stay.

    Returns the definition with those numbers used up, the new arrangement, and whether the existing records must be
    checked or indexed before that can be in force.
    """
    (old, existing, _), fills, columns = definition.current, list(definition.fills), wanted.columns
    numbers = {column.name: number for number, column in old.items()}
    for name in (name for name in columns if name not in numbers):
        numbers[name] = len(fills)
        fills.append(stored_default(columns[name]))
    if len(fills) > MAX_COLUMN_NUMBERS:
        raise InvalidInputError(f"a collection is limited to {MAX_COLUMN_NUMBERS} columns over its life")
    new = {numbers[name]: column for name, column in columns.items()}
    must_scan = any(_is_stricter(column, old.get(number)) for number, column in new.items())
    fresh, indexes = count(definition.next_index), []
    added = [IndexPlan(0, COMPOUND, tuple(numbers[name] for name in names), False) for names in wanted.compounds]
    for plan in wanted_indexes(new) + added:
        if not wanted.published and not plan.unique:
            continue
        # A new column without a default has nothing to index yet.
        filled = tuple(number for number in plan.columns if number in old or fills[number] is not None)
        same = (each for each in existing if serves_as(each, plan) and each.columns == filled and not rebuild)
        kept = next((each for each in same if each.unique >= plan.unique and is_unaffected(each, old, new)), None)
        if kept is None:
            kind = kind_to_build(plan, existing, renews=rebuild, is_cautious=wanted.is_cautious)
            indexes.append(plan._replace(kind=kind, number=next(fresh)))
        else:
            indexes.append(plan._replace(kind=kept.kind, number=kept.number))
        must_scan |= kept is None and bool(filled)
    arrangement = Arrangement(new, tuple(indexes), None if wanted.published else tuple(plan.columns for plan in added))
    return definition._replace(fills=fills, next_index=next(fresh)), arrangement, must_scan


def _is_stricter(column: Column, old: Column | None) -> bool:
    if old is None:
        return column.required and column.default is None
    shorter = column.max_length is not None and (old.max_length is None or column.max_length < old.max_length)
    return shorter or column.required > old.required


def index_numbers(definition: Definition) -> set[int]:
    return {plan.number for each in (definition.current, definition.pending) if each for plan in each.indexes}


def _store(scope: TransactionScope, start: bytes, state: Identity, old: set[int], definition: Definition) -> None:
    """Stores the definition, and creates and drops index members to match. `old` are the index numbers before."""
    new = index_numbers(definition)
    for number in sorted(new - old):
        scope.create(member_key(start, number), state._replace(id=member_id(state.id, number)))
    if old - new:
        scope.drop([member_key(start, number) for number in sorted(old - new)])
    rows: list[tuple[bytes, bytes | None]] = [
        (DEFINITION, definition.without_dropped_fills().encode()),
        (PROGRESS, None),
    ]
    rows += [(counter_of(number) + bytes([stripe]), None) for number in old - new for stripe in range(STRIPES)]
    scope.write([(member_key(start, STATE), state.id, rows)])


def _replace_definition(writing: Writing, definition: Definition) -> None:
    _store(writing.scope, writing.start, writing.identity, index_numbers(writing.schema.definition), definition)


def set_synonyms(writing: Writing, synonyms: SynonymGroups) -> None:
    """No index depends on them, so a change of columns that is under way goes on from where it is."""
    definition = writing.schema.definition._replace(synonyms=synonyms)
    writing.scope.write([(*writing.address(STATE), [(DEFINITION, definition.encode())])])


def create(
    scope: TransactionScope, start: bytes, wanted: Blueprint, exist_ok: bool, state: Identity | None = None
) -> None:
    if scope.identity(member_key(start, STATE)) is not None:
        require_same(name_in(start), Reading(scope, start).schema, wanted.columns, exist_ok)
        return
    create_as(start, first_definition(wanted), scope, state)


def first_definition(wanted: Blueprint) -> Definition:
    definition, arrangement, _ = _rearrange(Definition(Arrangement({}, ()), [], FIRST_INDEX), wanted, False)
    return definition._replace(current=arrangement)


def create_as(start: bytes, definition: Definition, scope: TransactionScope, state: Identity | None = None) -> None:
    """Creates a collection that is not there. Of another one's `definition`, a pending change is left out."""
    state = state or new_identity(None, None)
    for member in range(FIRST_INDEX):
        scope.create(member_key(start, member), state._replace(id=member_id(state.id, member)))
    _store(scope, start, state, set(), definition.without_pending())


def require_same(name: str, schema: Schema, columns: dict[str, Column], exist_ok: bool) -> None:
    if not exist_ok:
        raise InvalidInputError(f"there is a collection {name!r} already")
    stored = schema.by_name()
    if differing := [each for each in stored | columns if stored.get(each) != columns.get(each)]:
        raise InvalidInputError(f"collection {name!r} exists with other columns: {differing[0]!r} differs")


def drop(scope: TransactionScope, start: bytes) -> None:
    keys = sorted(key for key in scope.table_keys() if key.startswith(start))
    if not keys:
        raise no_such_collection(start)
    scope.drop(keys)


def being_changed(start: bytes) -> ConflictError:
    return ConflictError(f"the columns of {name_in(start)!r} are being changed; wait for that to end")


def begin(
    writing: Writing,
    edit: Edit,
    *,
    compounds: CompoundEdit = list,
    published: bool | None = None,
    rebuild: bool = False,
    is_cautious: bool = False,
    by_job: bool = False,
    name: str | None = None,
) -> str | None:
    """Starts a change of columns. Returns its name for `advance`, or None if it is in force at once.

    The name is random unless it is given. A given one is stored in either case, and shows that the change has begun.
    """
    definition = writing.schema.definition
    if definition.pending is not None:
        raise being_changed(writing.start)
    columns = edit(writing.schema.by_name())
    # An added index goes with any of its columns.
    kept = [names for names in definition.current.compounds() if columns.keys() >= set(names)]
    published = definition.current.is_published if published is None else published
    wanted = Blueprint(columns, compounds_of(compounds(kept), columns), published, is_cautious)
    definition, target, must_scan = _rearrange(definition, wanted, rebuild)
    if must_scan and next(scan_rows(writing.records), None) is None:
        writing.note_read(RECORDS)
        must_scan = False
    if not must_scan:
        _replace_definition(writing, definition._replace(current=target, change=name or definition.change))
        return None
    for number, column in target.columns.items():
        if number not in definition.current.columns and _is_stricter(column, None):
            error = InvalidInputError(
                f"column {column.name!r} is required, so it needs a default for the records that exist"
            )
            error.column = column.name
            raise error
    change = name or os.urandom(8).hex()
    definition = definition._replace(pending=target, change=change, by_job=by_job)
    if definition.only_drops():
        writing.scope.waive_quota()
    _replace_definition(writing, definition)
    return change


def advance(writing: Writing, change: str, most: int) -> int | None:
    """Takes up to `most` more records through the change. Returns how many, or None once it is in force."""
    definition = writing.schema.definition
    if definition.change != change:
        raise InvalidInputError("another process has given this change of the columns up")
    if definition.pending is None:
        return None
    if definition.only_drops():
        writing.scope.waive_quota()
    start, size = writing.get(STATE, PROGRESS) or b"", 0
    steps: dict[bytes, bytes] = {}
    for id, stored in islice(scan_rows(writing.records, start), most):
        try:
            writing.schema.check(stored)
        except InvalidInputError as error:
            error.args = (f"record {id.decode()!r}, {error}",)
            raise
        steps[id] = stored
        # A record that is older than a column has that column's value in the fills.
        if (size := size + len(stored) + len(writing.schema.fills)) > BUILD_BYTES:
            break
    if not steps:
        # Records that come later are written with the pending indexes anyway.
        _replace_definition(writing, definition._replace(current=definition.pending, pending=None, by_job=False))
        return None
    reached = max(steps) + b"\0"
    writing.note_read(RECORDS, start, reached)
    writing.build([index for index in indexes_of(writing.schema).all if not index.ready], steps, reached)
    return len(steps)


def abandon(writing: Writing, change: str, *, keeps_name: bool = False) -> None:
    definition = writing.schema.definition
    if definition.change == change and definition.pending is not None:
        writing.scope.waive_quota()
        _replace_definition(writing, definition.without_pending()._replace(change=change if keeps_name else None))
