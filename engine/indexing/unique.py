"""Checking that no two records have the same value in a unique column."""

from collections.abc import Container, Iterable

from keyrange.encoding.codec import successor
from keyrange.errors import UniqueError
from keyrange.layers.layer import Layer
from keyrange.layers.loggedtable import MemtableLayer
from keyrange.layers.scan import scan_rows
from keyrange.limits import INDEXED_SIZE
from keyrange.search.contract import Index
from keyrange.search.values.entries import filed_under, ordered_value


def value_of(index: Index, stored: bytes) -> bytes | None:
    return ordered_value(index.columns[0], index.types[0], index.fills, stored)


def bounds_of(index: Index, value: bytes) -> tuple[bytes, bytes | None]:
    start = filed_under(value, index.is_hashed)
    return start, successor(start)


def taken(index: Index, holder: bytes, claimant: bytes) -> UniqueError:
    error = UniqueError(
        f"column {index.label!r} is unique, and records {holder.decode()!r} and {claimant.decode()!r} "
        "would have the same value in it"
    )
    error.column = index.label
    return error


def require_free(
    index: Index, entries: MemtableLayer, records: Layer, id: bytes, value: bytes, leaving: Container[bytes]
) -> None:
    """Raises UniqueError if a record has `value`, other than `id` and those in `leaving`, which are being rewritten."""
    start, stop = bounds_of(index, value)
    for entry, _ in scan_rows(entries, start, stop):
        holder = entry[len(start) :]
        if holder == id or holder in leaving:
            continue
        # The index has only the start of a long value, and at most a hash of the rest.
        if len(start) < INDEXED_SIZE or value_of(index, records.get(holder) or b"") == value:
            raise taken(index, holder, id)


def claims(index: Index, records: Iterable[tuple[bytes, bytes | None]]) -> dict[bytes, bytes]:
    """The id of each value among these records. Raises UniqueError if two of them have the same."""
    claimed: dict[bytes, bytes] = {}
    for id, stored in records:
        value = None if stored is None else value_of(index, stored)
        if value is not None and claimed.setdefault(value, id) != id:
            raise taken(index, claimed[value], id)
    return claimed
