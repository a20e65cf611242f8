"""Making a damaged store sound again, with all that can still be read and an account of the rest."""

import os
import time
from collections.abc import Iterator
from typing import NamedTuple

from keyrange.errors import CorruptionError, InvalidInputError
from keyrange.host.forks import Unforkable
from keyrange.host.guards import Closing
from keyrange.host.patience import Patience
from keyrange.instance.creation import open_folder
from keyrange.instance.engine import open_engine
from keyrange.instance.settings import LOG_SIZE, Settings
from keyrange.keyfile import Extent
from keyrange.keyfile.cursor import cursor_over
from keyrange.keyfile.envelope import REPAIR_ADVICE
from keyrange.keyfile.file import BLOCK_SIZE
from keyrange.keyfile.fs import Folder, storage_errors
from keyrange.keyfile.writing.rewrite import Merge
from keyrange.layers.layer import Layer
from keyrange.layers.loggedtable import LoggedTable
from keyrange.log.controlfile import stored_page
from keyrange.log.logfiles import HEADER, create_log, log_numbers
from keyrange.log.logreader import EVERYTHING
from keyrange.maintenance.logremains import LogRemains
from keyrange.maintenance.remains import FileRemains
from keyrange.maintenance.salvage import DamagedRange, ReadableLayer, live_rows
from keyrange.maintenance.verify import Problem, collections_in, inside, problem, verify
from keyrange.meta.catalog import write_catalog
from keyrange.meta.names import (
    CATALOG,
    CONTROL,
    KEYFILE,
    LMDB_LOCK,
    LOG,
    ROUTER,
    SEGMENT,
    SHARD,
    describe,
    file_name,
    file_number,
    prefix_of,
)
from keyrange.meta.rows import Identity, Manifest
from keyrange.meta.storefile import StoreFile, StoreFileWriter, new_store_file
from keyrange.tables.live import LiveScope


class RepairReport(NamedTuple):
    """`found` is empty if the store was sound. `originals` is the folder where the damaged files are kept."""

    found: list[Problem]
    lost: list[Problem]
    originals: str | None


def repair(path: str | os.PathLike[str]) -> RepairReport:
    """Rewrites a damaged store from what is readable. Needs room for a copy, and nobody to have it open."""
    folder = os.path.realpath(path)
    if not os.path.isdir(os.path.join(folder, ROUTER)):
        return _repair(folder)
    names = [name for name in sorted(os.listdir(folder)) if name == ROUTER or name.startswith(SHARD)]
    reports = {name: _repair(os.path.join(folder, name)) for name in names}
    return RepairReport(
        [each for name, report in reports.items() for each in inside(name, report.found)],
        [each for name, report in reports.items() for each in inside(name, report.lost)],
        ", ".join(report.originals for report in reports.values() if report.originals) or None,
    )


def _repair(path: str) -> RepairReport:
    found = _problems(path)
    if not found:
        return RepairReport([], [], None)
    with Closing(open_folder(path, Patience(), create=False)) as folder, storage_errors():
        if not folder.keep(folder.open(".", private=True)).try_lock():
            raise InvalidInputError("the store is open in some process; stop them all before repairing it")
        folder.model = folder.status(CATALOG) or folder.status(CONTROL) or folder.directory.status()
        rebuild = Rebuild(folder)
        originals = rebuild.run({each.file for each in found})
    return RepairReport(found, rebuild.losses + _mend_collections(path), originals)


def _mend_collections(path: str) -> list[Problem]:
    """Rebuilds indexes that do not match the records that are left. Returns what could not be saved."""
    lost = []
    with Closing(open_engine(path, Settings(auto_compact=False), create=False)) as engine:
        for start in collections_in(engine):
            with Unforkable():
                from keyrange.indexing.scrub import mend

            if (loss := mend(LiveScope(engine, prefix_of(start)), start)) is not None:
                lost.append(problem(f"{describe(start)}: {loss}", CATALOG, start))
    return lost


def _problems(path: str) -> list[Problem]:
    try:
        with Closing(open_engine(path, Settings(readonly=True), create=False)) as engine:
            return verify(engine).problems
    except CorruptionError as error:
        return [Problem.from_error(error)]


class Rebuild:
    """Writes one new keyfile, numbered above all others. If it is interrupted, it can simply be run again."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.losses: list[Problem] = []
        self._damaged = {CATALOG}
        self._files = FileRemains(folder, self.losses, self._damaged)
        known = self._files.manifest
        self._store_id = known.store_id if known else self._store_id_from_logs()
        first_log = known.first_log if known else 1
        if known is None or known.generation < self._files.last_number:
            first_log = max(first_log, min(log_numbers(folder), default=first_log))
        witnessed, generation = stored_page(folder, self._store_id).witnessed()
        if generation > max(self._files.last_number, known.generation if known else 0):
            self.losses.append(problem(f"the file of generation {generation} is missing, and lost", CATALOG))
        self._generation = max(generation, self._files.last_number, known.generation if known else 0) + 1
        self._logs = LogRemains(folder, first_log, witnessed, self.losses, self._damaged)

    def _store_id_from_logs(self) -> bytes:
        for number in log_numbers(self._folder):
            with Closing(self._folder.open(file_name(number, LOG))) as log:
                return bytes(HEADER.unpack(log.read(HEADER.size, 0).ljust(HEADER.size))[3])
        return os.urandom(16)

    def run(self, reported: set[str]) -> str:
        """Writes the new keyfile and Table.meta, and removes the old files. Returns the folder of damaged originals."""
        old = [name for name in self._folder.names() if file_number(name, KEYFILE, SEGMENT, LOG) is not None]
        name = file_name(self._generation, KEYFILE)
        manifest = Manifest(self._store_id, self._generation, self._logs.last_number + 1, 0, (name,))
        with new_store_file(self._folder, BLOCK_SIZE) as writer:
            writer.write_tables(self._sound_tables(writer))
            originals = self._keep_originals(self._damaged | reported)
            create_log(self._folder, self._store_id, manifest.first_log, LOG_SIZE, 0)
            writer.finish_as(name, manifest)
        self._folder.remove(LMDB_LOCK)
        write_catalog(self._folder, manifest, [StoreFile(self._folder, name)])
        for name in old:
            self._folder.remove(name)
        return originals

    def _keep_originals(self, names: set[str]) -> str:
        originals = f"damaged-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
        self._folder.make_subfolder(originals)
        with Closing(Folder(originals, inside=self._folder)) as kept, self._folder.directory.borrowed() as fd:
            for name in names & set(self._folder.names()):
                os.link(name, os.path.join(originals, name), src_dir_fd=fd, dst_dir_fd=fd)
            kept.sync()
        return kept.path

    def _identities(self) -> dict[bytes, Identity]:
        identities = {key: row.identity for key, row in self._files.tables.items()}
        changes = self._logs.writes.directory_changes(None, EVERYTHING)
        for key, listed in changes.items():
            if listed:
                identities[key] = Identity.decode(listed)
            else:
                identities.pop(key, None)
        for _, table_id, key in self._logs.writes.tables() if self.losses else ():
            if key and key not in identities and key not in changes:
                identities[key] = Identity(table_id, 0, 0)
                message = f"{describe(key)}: its types are lost, so its keys and values now read as bytes"
                self.losses.append(problem(message, CATALOG, key))
        return identities

    def _sound_tables(self, writer: StoreFileWriter) -> Iterator[tuple[bytes, Identity, Merge]]:
        """Yields the tables that merge as usual, and writes the damaged ones itself."""
        tags = {(key, table_id): tag for tag, table_id, key in self._logs.writes.tables()}
        for key, identity in sorted(self._identities().items()):
            row = self._files.tables.get(key)
            extents = row.extents if row is not None and row.identity == identity else ()
            logged = LoggedTable(self._logs.writes, tags.get((key, identity.id), 0), identity.id, None).at(EVERYTHING)
            try:
                ranges = [self._files.open_range(key, extent) for extent in extents]
                for each in ranges:
                    each.verify()
            except CorruptionError:
                self._salvage_table(writer, key, identity, logged, extents)
            else:
                yield key, identity, Merge([logged.rows(), *map(cursor_over, ranges)], True)

    def _salvage_table(
        self,
        writer: StoreFileWriter,
        key: bytes,
        identity: Identity,
        logged: Layer,
        extents: tuple[Extent, ...],
    ) -> None:
        layers: dict[Extent, DamagedRange] = {}
        for extent in extents:
            try:
                layers[extent] = DamagedRange(self._files.open_range(key, extent))
            except CorruptionError as error:
                older = "" if extent is extents[-1] else "; rows that it overwrote or deleted may be back"
                self._lose(f"{str(error).removesuffix(REPAIR_ADVICE)}, so all of it is lost{older}", extent, key)
        writer.sorter.begin(False)
        writer.sorter.add_pairs(live_rows([ReadableLayer(logged.rows().rows(None), logged.masks), *layers.values()]))
        writer.list_table(key, identity, *writer.sorter.finish())
        for extent, layer in layers.items():
            place = f"{extent.file}, {describe(key)}"
            for start, stop, rows in layer.holes:
                end = "the end" if stop is None else f"before {stop!r}"
                self._lose(f"{place}: {rows} rows with encoded keys from {start!r} to {end} are lost", extent, key)
            if layer.withheld:
                message = f"{layer.withheld} older rows among those keys are left out, as they may be outdated"
                self._lose(f"{place}: {message}", extent, key)

    def _lose(self, message: str, extent: Extent, key: bytes) -> None:
        self._damaged.add(extent.file)
        self.losses.append(problem(message, extent.file, key))
