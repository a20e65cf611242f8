"""Writing a damaged store anew. Nobody has it open, and if this is interrupted it can simply be run again."""

import os
from collections.abc import Callable, Iterator
from functools import cache, partial

from keyrange.errors import CorruptionError
from keyrange.host.guards import Closing
from keyrange.instance.settings import LOG_SIZE, VOLUME_SIZE
from keyrange.keyfile import Extent
from keyrange.keyfile.cursor import Cursor, cursor_over
from keyrange.keyfile.envelope import REPAIR_ADVICE
from keyrange.keyfile.file import BLOCK_SIZE
from keyrange.keyfile.fs import Folder
from keyrange.keyfile.merge import merge
from keyrange.keyfile.reader import Range
from keyrange.keyfile.writing.rewrite import Merge
from keyrange.layers.layer import Layer
from keyrange.layers.loggedtable import LoggedTable
from keyrange.layers.logindex import LogIndex
from keyrange.log.controlfile import stored_page
from keyrange.log.logfiles import HEADER, create_log, log_numbers
from keyrange.log.logreader import EVERYTHING
from keyrange.maintenance.listing import Listing
from keyrange.maintenance.logremains import Gap, LogRemains
from keyrange.maintenance.losses import Losses
from keyrange.maintenance.remains import FileRemains, Portion, read_catalog, read_copy
from keyrange.maintenance.salvage import DamagedRange, ReadableLayer, live_rows
from keyrange.meta.catalog import standing, write_catalog
from keyrange.meta.drafts import LOADED, new_drafts
from keyrange.meta.generation import Generation
from keyrange.meta.manifest import END, START, Manifest, Region
from keyrange.meta.names import CATALOG, KEYFILE, LMDB_LOCK, LOG, SEGMENT, file_name, file_number, subject_of
from keyrange.meta.revision import Revision, with_files
from keyrange.meta.rows import Identity
from keyrange.meta.volumes import VolumeWriter, Written

# What a table's rows are merged from: a memtable, or a range that may be damaged.
Source = Layer | Extent


def keep_originals(folder: Folder, names: set[str], originals: str) -> None:
    """Links the files into the subfolder `originals`."""
    folder.make_subfolder(originals)
    with Closing(Folder(originals, inside=folder)) as kept, folder.directory.borrowed() as fd:
        for name in names.intersection(folder.names()).difference(kept.names()):
            os.link(name, os.path.join(originals, name), src_dir_fd=fd, dst_dir_fd=fd)
        kept.sync()


def renewed_catalog(folder: Folder) -> Generation | None:
    """What Table.meta should hold, from the manifest and the trailers; None if those are not enough."""
    known = [each for each in (read_catalog(folder).manifest, read_copy(folder)) if each and each.format > 1]
    if len({each.store_id for each in known}) != 1:
        return None
    last = max(known, key=lambda each: each.generation)
    generation = max(last.generation, stored_page(folder, last.store_id).witnessed()[1]) + 1
    renewed = standing(
        folder,
        Manifest.of(last.store_id, generation, last.first_log, last.next_file, last.regions, last.facts, last.damage),
    )
    try:
        for file in last.file_ids:
            renewed.file(file).verify_trailer()
    except CorruptionError:
        return None
    return renewed


class Rebuild:
    """Writes new volumes, numbered above all other files. `losses` then says what could not be read."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.losses = Losses()
        self._files = files = FileRemains(folder, self.losses)
        known = files.manifest
        self._store_id = known.store_id if known else self._store_id_from_logs()
        first_log, last = (known.first_log, known.generation) if known else (1, 0)
        witnessed, generation = stored_page(folder, self._store_id).witnessed()
        if not files.is_certain:
            if known is None or known.format > 1 or last < files.last_number:
                first_log = max(first_log, min(log_numbers(folder), default=first_log))
            if generation > max(files.last_number, last) and (known is None or known.format == 1):
                self.losses.lose_listing(f"the file of generation {generation} is missing, and lost", CATALOG)
        self._generation = max(generation, files.last_number, last)
        self._next_file = max(files.last_number + 1, known.next_file if known else 0)
        self._logs = LogRemains(folder, first_log, witnessed, self.losses)
        in_files = {key: table.identity for key, table in files.tables.items()}
        self._tables = Listing(in_files, self._logs.stages, self.losses).tables

    def _store_id_from_logs(self) -> bytes:
        for number in log_numbers(self._folder):
            with Closing(self._folder.open(file_name(number, LOG))) as log:
                return bytes(HEADER.unpack(log.read(HEADER.size, 0).ljust(HEADER.size))[3])
        return os.urandom(16)

    def run(self, reported: set[str], originals: str, before_replacing: Callable[[], None]) -> None:
        """Writes the new files and Table.meta, and removes the old. The damaged ones are kept in `originals`."""
        folder, first_log = self._folder, self._logs.last_number + 1
        old = [name for name in folder.names() if file_number(name, KEYFILE, SEGMENT, LOG) or name.endswith(LOADED)]
        with (
            new_drafts(folder) as drafts,
            Closing(VolumeWriter(drafts, self._store_id, self._generation + 1, BLOCK_SIZE, VOLUME_SIZE)) as writer,
        ):
            self._write_tables(writer)
            written = writer.finish()
            keep_originals(folder, self.losses.damaged | reported, originals)
            before_replacing()
            create_log(folder, self._store_id, first_log, LOG_SIZE, 0)
            manifest = self._manifest_of(written, first_log)
        folder.sync()
        folder.remove(LMDB_LOCK)
        write_catalog(folder, standing(folder, manifest))
        for name in old:
            folder.remove(name)

    def _manifest_of(self, written: list[Written], first_log: int) -> Manifest:
        empty = Manifest.of(self._store_id, self._generation, first_log, self._next_file)
        revision = Revision(standing(self._folder, empty))
        starts = [START, *(each.start for each in written[1:]), END]
        revision.split(*starts)
        for each, start, stop in zip(written, starts, starts[1:], strict=False):
            file = revision.add_file(each.name, volume=True)
            for index in revision.between(start, stop):
                low = revision.regions[index].start
                size = revision.file(file).bytes_in(low, revision.stop(index))
                revision.regions[index] = with_files(Region(low), [(file, size)], 0)
        return revision.manifest()

    def _logged_sources(self) -> dict[tuple[bytes, int], list[Source]]:
        """By table key and id, what the logs and their loads have, newest first."""
        sources: dict[tuple[bytes, int], list[Source]] = {}
        for stage in reversed(self._logs.stages):
            if isinstance(stage, LogIndex):
                for tag, table_id, key in stage.tables():
                    layer = LoggedTable(stage, tag, table_id, None).at(EVERYTHING)
                    sources.setdefault((key, table_id), []).append(layer)
                continue
            for file in () if isinstance(stage, Gap) else reversed(stage):
                for key, offset, length, detail in (entry for entry in file.entries() if entry.detail):
                    sources.setdefault((key, Identity.decode(detail).id), []).append(Extent(file.name, offset, length))
        return sources

    def _portions(self, key: bytes, identity: Identity) -> Iterator[Portion]:
        """They cover all keys, since the logs may have rows where no file has any."""
        table = self._files.tables.get(key)
        reached: bytes | None = b""
        for portion in table.portions if table is not None and table.identity == identity else ():
            if reached is not None and reached < portion.start:
                yield Portion(reached, portion.start, ())
            yield portion
            reached = portion.stop
        if reached is not None:
            yield Portion(reached, None, ())

    def _write_tables(self, writer: VolumeWriter) -> None:
        logged = self._logged_sources()
        for key, identity in sorted(self._tables.items()):
            self._write_table(writer, key, identity, logged.get((key, identity.id), []))

    def _write_table(self, writer: VolumeWriter, key: bytes, identity: Identity, newer: list[Source]) -> None:
        sound = cache(partial(self._sound_range, key))

        def cursors(sources: list[Source]) -> list[Cursor] | None:
            """None if one of them is damaged."""
            opened = [sound(each) if isinstance(each, Extent) else each for each in sources]
            found = [cursor_over(each) if isinstance(each, Range) else each.rows() for each in opened if each]
            return found if len(found) == len(opened) else None

        portions = [(each, [*newer, *each.extents]) for each in self._portions(key, identity)]
        inputs = [(portion, sources, cursors(sources)) for portion, sources in portions]
        if all(found is not None for _, _, found in inputs):
            rows = Merge([], True)
            for portion, _, found in inputs:
                rows.extend(found or [], portion.start, portion.stop)
            writer.write_tables([(key, identity, rows)])
        else:
            pairs = (pair for each in inputs for pair in self._rows_of(key, *each))
            writer.write_sorted(key, identity, lambda sorter: sorter.add_pairs(pairs), False)

    def _sound_range(self, key: bytes, extent: Extent) -> Range | None:
        try:
            found = self._files.open_range(key, extent)
            found.verify()
        except CorruptionError:
            return None
        return found

    def _rows_of(
        self, key: bytes, portion: Portion, sources: list[Source], cursors: list[Cursor] | None
    ) -> Iterator[tuple[bytes, bytes]]:
        rows = self._salvaged(key, portion, sources) if cursors is None else merge(cursors).rows(portion.start)
        for row_key, value in rows:
            if value is not None and portion.start <= row_key and (portion.stop is None or row_key < portion.stop):
                yield row_key, value
            elif cursors is not None and value is not None:
                return

    def _salvaged(self, key: bytes, portion: Portion, sources: list[Source]) -> Iterator[tuple[bytes, bytes]]:
        layers: list[ReadableLayer] = []
        damaged: dict[Extent, DamagedRange] = {}
        for source in sources:
            if not isinstance(source, Extent):
                layers.append(ReadableLayer(source.rows().rows(None), source.masks))
                continue
            try:
                damaged[source] = DamagedRange(self._files.open_range(key, source))
                layers.append(damaged[source])
            except CorruptionError as error:
                older = "" if source is sources[-1] else "; rows that it overwrote or deleted may be back"
                self.losses.lose(
                    f"{str(error).removesuffix(REPAIR_ADVICE)}, so all of it is lost{older}", source.file, key
                )
                self.losses.lose_ids(key, portion.start, portion.stop)
        yield from live_rows(layers)
        for extent, layer in damaged.items():
            for hole in layer.holes:
                if (hole.stop is None or portion.start < hole.stop) and (
                    portion.stop is None or hole.start < portion.stop
                ):
                    self.losses.lose_hole(extent.file, key, self._tables[key], hole)
            if layer.withheld:
                message = f"{layer.withheld} older rows among those keys are left out, as they may be outdated"
                self.losses.lose(f"{extent.file}, {subject_of(key)}: {message}", extent.file, key)
