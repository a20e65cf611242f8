"""A collection's columns and indexes as they are stored. docs/format.md has the fields."""

import errno
from dataclasses import fields
from typing import Any, NamedTuple

from keyrange.checks import from_later_release
from keyrange.encoding.codec import pack_value, unpack_value
from keyrange.errors import StorageError
from keyrange.records.columns import LANGUAGES, METRICS, TYPES, Column, read_back, storer

FORMAT = 1
# Version 0.1.0 requires this field. The analyzer that a text index goes by is told by its kind.
ANALYZER = 1
# The numbers of a collection's members. STATE holds its definition and counters, RECORDS the records by id, and
# VERSIONS each id's last source_version. Indexes are numbered from FIRST_INDEX on.
STATE, RECORDS, VERSIONS, FIRST_INDEX = range(4)
# The kind of the indexes that are asked for by `add_index`, and not by a column.
COMPOUND = "compound"
# Column options that are stored only where they are set, since a cluster's clients and nodes of 0.1.0 refuse them.
LATER_OPTIONS = "weight", "language"

SynonymGroups = tuple[tuple[str, ...], ...]


class IndexPlan(NamedTuple):
    """One index: its member's number, the `kind` of an Index in search/kinds.py, and its columns' numbers."""

    number: int
    kind: str
    columns: tuple[int, ...]
    unique: bool


class Arrangement(NamedTuple):
    """A set of columns by number, and the indexes that they ask for.

    An unpublished collection has only its unique indexes. `unbuilt` then has the columns of its added ones.
    """

    columns: dict[int, Column]
    indexes: tuple[IndexPlan, ...]
    unbuilt: tuple[tuple[int, ...], ...] | None = None

    @property
    def is_published(self) -> bool:
        return self.unbuilt is None

    def compounds(self) -> list[tuple[str, ...]]:
        """The names of the columns of each such index."""
        listed = self.unbuilt or (plan.columns for plan in self.indexes if plan.kind == COMPOUND)
        return [tuple(self.columns[number].name for number in numbers) for numbers in listed]

    def encode(self) -> dict[str, Any]:
        stored = {
            "columns": [[number, encode_column(column)] for number, column in self.columns.items()],
            "indexes": [[plan.number, plan.kind, list(plan.columns), plan.unique] for plan in self.indexes],
        }
        return stored if self.unbuilt is None else stored | {"unbuilt": list(map(list, self.unbuilt))}

    @classmethod
    def decode(cls, stored: dict[str, Any]) -> "Arrangement":
        return cls(
            {number: decode_column(options) for number, options in stored["columns"]},
            tuple(
                IndexPlan(number, kind, tuple(columns), unique) for number, kind, columns, unique in stored["indexes"]
            ),
            tuple(map(tuple, stored["unbuilt"])) if "unbuilt" in stored else None,
        )


class Definition(NamedTuple):
    """All that is stored about a collection's columns and indexes.

    `pending` replaces `current` once every record has been checked and indexed for it. `change` is a random name for
    that work, and `by_job` says that a job is doing it. `fills` has, for every column number ever given out, the value
    of records that are older than the column. `purged` is how many dropped columns are known to be in no record.
    """

    current: Arrangement
    fills: list[Any]
    next_index: int
    pending: Arrangement | None = None
    change: str | None = None
    by_job: bool = False
    purged: int = 0
    synonyms: SynonymGroups = ()

    def dropped(self) -> list[int]:
        """The numbers that no column has any more. They only ever get more."""
        kept = self.current.columns.keys() | (self.pending.columns if self.pending else ())
        return [number for number in range(len(self.fills)) if number not in kept]

    def without_dropped_fills(self) -> "Definition":
        dropped = set(self.dropped())
        return self._replace(fills=[None if number in dropped else fill for number, fill in enumerate(self.fills)])

    def without_pending(self) -> "Definition":
        return self._replace(pending=None, change=None, by_job=False)

    def only_drops(self) -> bool:
        """Whether a change is pending that drops columns, and leaves the others as they are."""
        if self.pending is None or len(self.pending.columns) == len(self.current.columns):
            return False
        return all(self.current.columns.get(number) == column for number, column in self.pending.columns.items())

    def encode(self) -> bytes:
        arrangements = {"current": self.current.encode(), "pending": self.pending and self.pending.encode()}
        stored = {"format": FORMAT, "analyzer": ANALYZER} | self._asdict() | arrangements
        del stored["synonyms"]
        return pack_value(stored | {"synonyms": list(map(list, self.synonyms))} if self.synonyms else stored)

    @classmethod
    def decode(cls, encoded: bytes) -> "Definition":
        stored = unpack_value(encoded)
        if (stored.pop("format"), stored.pop("analyzer")) != (FORMAT, ANALYZER):
            raise StorageError(errno.ENOTSUP, "this collection was written by a later release; upgrade keyrange")
        if unknown := stored.keys() - cls._fields:
            raise from_later_release(f"the collection's setting {min(unknown)!r}")
        current, pending = stored.pop("current"), stored.pop("pending")
        stored["synonyms"] = tuple(map(tuple, stored.get("synonyms", ())))
        return cls(Arrangement.decode(current), pending=pending and Arrangement.decode(pending), **stored)


def stored_default(column: Column) -> Any:
    return None if column.default is None else storer(column)(column.default)


def encode_column(column: Column) -> dict[str, Any]:
    options = {field.name: getattr(column, field.name) for field in fields(Column)}
    for name in LATER_OPTIONS:
        if options[name] == getattr(Column, name):
            del options[name]
    return options | {"default": stored_default(column)}


def unknown_in_column(options: dict[str, Any]) -> str | None:
    """Names the first thing in an encoded column that this release does not know."""
    if unknown := options.keys() - {field.name for field in fields(Column)}:
        return f"the column option {min(unknown)!r}"
    if options["type"] not in TYPES or options["metric"] not in (None, *METRICS):
        return f"the type or the metric of column {options['name']!r}"
    if options.get("language") not in (None, *LANGUAGES):
        return f"the language of column {options['name']!r}"
    return None


def decode_column(options: dict[str, Any]) -> Column:
    if (unknown := unknown_in_column(options)) is not None:
        raise from_later_release(unknown)
    return Column(**options | {"default": read_back(options["type"], pack_value([options["default"]]))})
