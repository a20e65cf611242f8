"""A tenant's export: one keyfile with a range for each table, named without the tenant.

The tenant's settings, access keys, jobs and history are not included.
"""

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgpack

from keyrange.checks import from_later_release
from keyrange.chunks.keys import list_rows
from keyrange.encoding.codec import successor
from keyrange.errors import CorruptionError, InvalidInputError, NotFoundError
from keyrange.host.guards import Closing, holding
from keyrange.indexing.chunking import has_remains
from keyrange.indexing.relisting import made_chunks
from keyrange.keyfile import Extent
from keyrange.keyfile.envelope import REPAIR_ADVICE, require_known_format
from keyrange.keyfile.file import Entry, MappedKeyfile, map_keyfile
from keyrange.keyfile.fs import Folder, temporary_name
from keyrange.keyfile.reader import Range
from keyrange.keyfile.writing.building import KeyfileBuilder
from keyrange.keyfile.writing.rewrite import Copy, Merge, Rewrite, write_ranges
from keyrange.layers.logindex import LogIndex
from keyrange.layers.scan import scan_rows
from keyrange.log.batch import DIRECTORY_ID
from keyrange.meta.names import (
    DEFINITION,
    SPREAD,
    STORE_PREFIX,
    collection_starts,
    id_of,
    is_exported,
    tenant_name,
)
from keyrange.meta.rows import Identity
from keyrange.records.definition import RECORDS, STATE, Definition
from keyrange.records.members import member_key, name_in
from keyrange.records.reading import Reading
from keyrange.search.contract import COUNTERS, ChunkedIndex
from keyrange.search.kinds import INDEX_TYPES, indexes_of
from keyrange.tables.live import LiveScope
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tenancy.sifting import sifted_tables

KIND, FORMAT = "keyrange tenant", 1

Rows = Iterable[tuple[bytes, bytes | None]]


class TableRows(NamedTuple):
    """One table of an export: its name without the tenant, and its rows as they are stored, in order."""

    name: bytes
    identity: Identity
    rows: Rows


def table_copies(now: SnapshotScope, keys: Iterable[bytes]) -> list[tuple[bytes, Identity, Rewrite]]:
    """A Rewrite for each table: a byte-for-byte Copy if it is a single range, and otherwise a Merge."""
    copies: list[tuple[bytes, Identity, Rewrite]] = []
    for key in sorted(keys):
        if (identity := now.identity(key)) is not None:
            inputs = now.layer(key, identity.id).merge_inputs()
            rewrite = Copy(inputs) if isinstance(inputs, Range) else Merge(inputs, True)
            rewrite.timed = identity.ttl is not None
            copies.append((key, identity, rewrite))
    return copies


def export_tenant(scope: LiveScope, path: str) -> None:
    keys = exported_keys(now := scope.snapshot())
    require_regular_file(path)
    write_export(now, keys, path)


def exported_keys(now: SnapshotScope) -> list[bytes]:
    """The tables that the tenant's export has. Raises if it can have none."""
    keys, name = now.table_keys(), tenant_name(now.prefix)
    if not keys:
        raise NotFoundError(f"there is no tenant {name!r}")
    if any(key.startswith(now.prefix + SPREAD) for key in keys):
        raise InvalidInputError(f"tenant {name!r} has a spread collection; `engine export` writes its records")
    return list(filter(is_exported, keys))


def require_regular_file(path: str) -> None:
    if os.path.lexists(path) and not os.path.isfile(path):
        raise InvalidInputError(f"{path} is not a regular file")


def write_export(now: SnapshotScope, keys: list[bytes], path: str) -> None:
    """Replaces the file at `path` only once the new one is whole."""
    _require_sound(now, keys)
    filtered = _filtered_tables(now, keys)
    copies = table_copies(now, (key for key in keys if key not in filtered))
    with _new_export(tenant_name(now.prefix), path) as builder:
        write_ranges(builder.ranges, [rewrite for _, _, rewrite in copies])
        places = {key: (rewrite.offset, rewrite.length) for key, _, rewrite in copies}
        for key in keys:
            if (identity := now.identity(key)) is not None:
                place = places.get(key) or _write_rows(builder, filtered[key], identity)
                builder.list(Entry(key.removeprefix(now.prefix), *place, identity.encode()))


def exported_tables(now: SnapshotScope, keys: list[bytes]) -> Iterator[TableRows]:
    """What `write_export` would write, row by row, for a file that is to be made elsewhere."""
    _require_sound(now, keys)
    filtered = _filtered_tables(now, keys)
    for key in sorted(keys):
        if (identity := now.identity(key)) is not None:
            rows = filtered[key] if key in filtered else scan_rows(now.layer(key, identity.id))
            yield TableRows(key.removeprefix(now.prefix), identity, rows)


def write_tables(tables: Iterable[TableRows], tenant: str, path: str) -> None:
    """As `write_export`, from rows."""
    with _new_export(tenant, path) as builder:
        for name, identity, rows in tables:
            builder.list(Entry(name, *_write_rows(builder, rows, identity), identity.encode()))


@holding
def _new_export(tenant: str, path: str) -> Iterator[KeyfileBuilder]:
    (parent, target), draft = os.path.split(os.path.abspath(path)), f".export-{temporary_name()}"
    with (
        Closing(Folder(parent)) as folder,
        folder.draft(draft) as file,
        Closing(KeyfileBuilder(folder, file)) as builder,
    ):
        builder.output.overlapped = True
        yield builder
        builder.finish(msgpack.packb({"kind": KIND, "format": FORMAT, "tenant": tenant}))
        folder.rename(draft, target)
        folder.sync()


def _filtered_tables(now: SnapshotScope, keys: list[bytes]) -> dict[bytes, Rows]:
    """The rows of the tables that are not exported as they are stored."""
    filtered = dict(pair for start in collection_starts(set(keys)) for pair in _filtered_members(Reading(now, start)))
    for key in keys:
        if (identity := now.identity(key)) is not None and (identity.ttl is not None or identity.compress):
            filtered.update(sifted_tables(now, key, identity))
    return filtered


def _write_rows(builder: KeyfileBuilder, rows: Rows, identity: Identity) -> tuple[int, int]:
    builder.sorter.begin(False, identity.ttl is not None)
    for row in rows:
        builder.sorter.add_row(*row)
    return builder.sorter.finish()


def _require_sound(now: SnapshotScope, keys: list[bytes]) -> None:
    """Checks afresh every byte that the tables have.

    Copying checks nothing, and merging trusts the blocks that this process has read before.
    """
    fileset = now.fileset
    for log in fileset.logs:
        replayed = LogIndex(log.log)
        replayed.follow(log.end)
        replayed.mentions(now.tag, DIRECTORY_ID)
    for key in keys:
        row, loads = fileset.row(key), (file for files in fileset.loads.values() for file in files)
        entries = [(file, entry) for file in loads if (entry := file.entry(key)) is not None]
        if row is not None:
            # By the table's own extents, since another file of its region may have a damaged trailer.
            for name, offset, length in fileset.extents(key, row.identity.id):
                entries.append(
                    (fileset.generation.file(id_of(name)), Entry(key, offset, length, row.identity.encode()))
                )
        identity = now.identity(key)
        for file, entry in entries:
            if identity is not None and entry.detail == identity.encode():
                file.fresh_range(entry).verify()


def _filtered_members(reading: Reading) -> Iterator[tuple[bytes, Rows]]:
    """The members that are not exported as they are, each with its rows: nothing that was deleted may leave."""
    schema = reading.schema
    definition = schema.definition._replace(purged=len(schema.dropped)).without_dropped_fills()
    # The rest of the state is about jobs, or a bookmark that a change of columns can do without.
    counters = reading.scan(STATE, COUNTERS, successor(COUNTERS))
    yield reading.address(STATE)[0], [*counters, (DEFINITION, definition.encode())]
    if schema.awaits_purge:
        yield reading.address(RECORDS)[0], ((id, schema.without_dropped(row)) for id, row in reading.scan(RECORDS))
    for index in indexes_of(schema).chunked:
        if has_remains(reading, index):
            yield reading.address(index.number)[0], _chunked_anew(reading, index)


def _chunked_anew(reading: Reading, index: ChunkedIndex) -> Iterator[tuple[bytes, bytes | None]]:
    chunks = []
    for listed, rows, _ in made_chunks(index, reading.scan(RECORDS)):
        chunks.append(listed)
        yield from rows
    yield from list_rows(chunks)


class Export:
    """A file that `export_tenant` wrote. Opening one checks every byte of it."""

    def __init__(self, path: str) -> None:
        try:
            file = map_keyfile(path)
            self.tenant = self._read_note(file)
            file.verify_trailer()
            self.tables = [
                (name, Identity.decode(detail), file.open_range(Extent(file.name, offset, length)))
                for name, offset, length, detail in file.entries()
            ]
            for _, _, rows in self.tables:
                rows.verify()
        except CorruptionError as error:
            raise CorruptionError(f"{str(error).removesuffix(REPAIR_ADVICE)}; nothing was imported") from None
        if not all(name and is_exported(STORE_PREFIX + name) for name, _, _ in self.tables):
            raise InvalidInputError(f"{file.name} holds tables that no export has")

    def require_known_collections(self) -> None:
        """Raises for a collection that this release could store, but not open."""
        tables = {STORE_PREFIX + name: rows for name, _, rows in self.tables}
        for start in collection_starts(set(tables)):
            if (state := tables.get(member_key(start, STATE))) is None or not (stored := state.get(DEFINITION)):
                raise InvalidInputError(f"the export lacks the columns of collection {name_in(start)!r}")
            definition = Definition.decode(stored)
            for plan in (*definition.current.indexes, *(definition.pending.indexes if definition.pending else ())):
                if plan.kind not in INDEX_TYPES:
                    raise from_later_release(f"the kind of index {plan.kind!r}")

    def _read_note(self, file: MappedKeyfile) -> str:
        try:
            note = msgpack.unpackb(file.note)
        except ValueError:
            note = None
        if not isinstance(note, dict) or note.get("kind") != KIND:
            raise InvalidInputError(f"{file.name} is not a tenant's export")
        require_known_format(note["format"], 0, file.name)
        return str(note["tenant"])


def verify_export(path: str | os.PathLike[str]) -> str:
    """Checks every byte of a file that `export_tenant` wrote, and returns the name of the tenant in it."""
    return Export(os.fspath(path)).tenant
