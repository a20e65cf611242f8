"""What every kind of index has in common: from a record, its entries."""

import struct
from collections.abc import Callable
from functools import partial

from keyrange.encoding.codec import unpack_value
from keyrange.geo.geojson import bounds_of
from keyrange.geo.point import covering_cells
from keyrange.layers.layer import Layer
from keyrange.records.columns import Column
from keyrange.records.definition import IndexPlan
from keyrange.records.entries import point_entries, stored_bytes, text_entries, text_length, value_entries
from keyrange.records.fields import TYPE_CODES

# A shape with more parts is covered as one.
COVERED_PARTS = 64


def counter_of(index: int) -> bytes:
    return b"count" + index.to_bytes(4)


def _shape_entries(number: int, fills: bytes, id: bytes, stored: bytes) -> list[bytes]:
    """For a few cells around each part: the cell's first geohash, its level, and the id."""
    shape = stored_bytes(number, fills, stored)
    boxes = [] if shape is None else bounds_of(unpack_value(shape), COVERED_PARTS)
    return list({struct.pack(">QB", *cell) + id for box in boxes for cell in covering_cells(*box)})


class Index:
    """`entries(id, stored record)` gives a record's keys, all different."""

    entries: Callable[[bytes, bytes], list[bytes]]

    def __init__(self, plan: IndexPlan, columns: dict[int, Column], fills: bytes, ready: bool) -> None:
        self.number, self.kind, self.columns, self.unique = plan
        self.ready, self.fills = ready, fills
        self.label = ", ".join(columns[number].name for number in self.columns)
        self.type = TYPE_CODES[columns[self.columns[0]].type]
        self.many = columns[self.columns[0]].type == "tags"
        # A text index counts its records and their terms under this name.
        self.counter = counter_of(self.number)
        self.searched = b"".join(struct.pack("<HH", each, TYPE_CODES[columns[each].type]) for each in self.columns)
        if self.kind == "text":
            self.entries = partial(text_entries, self.searched, fills)
        elif self.kind == "value":
            self.entries = partial(value_entries, self.columns[0], self.type, fills)
        else:
            self.entries = partial(point_entries if self.kind == "point" else _shape_entries, self.columns[0], fills)


class IndexChange:
    """Turns changes of records into rows of one index, and adds up what they do to its counter."""

    def __init__(self, index: Index, stored: Layer | None) -> None:
        """`stored` is needed for an index being built, which may not have a record yet."""
        self._index, self._stored, self._counts = index, stored, index.kind == "text"
        self.records = self.terms = 0

    def rows(self, id: bytes, old: bytes | None, new: bytes | None) -> list[tuple[bytes, bytes | None]]:
        before = [] if old is None else self._index.entries(id, old)
        after = [] if new is None else self._index.entries(id, new)
        if before and self._stored is not None and self._stored.get(before[0]) is None:
            before = []
        if self._counts:
            self.records += bool(after) - bool(before)
            self.terms += (text_length(after[0]) if after else 0) - (text_length(before[0]) if before else 0)
        if not before:
            return [(entry, b"") for entry in after]
        kept = set(before).intersection(after)
        gone: list[tuple[bytes, bytes | None]] = [(entry, None) for entry in before if entry not in kept]
        return gone + [(entry, b"") for entry in after if entry not in kept]
