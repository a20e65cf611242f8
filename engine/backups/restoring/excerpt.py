"""One tenant of a point, as a small standby that has only the tenant's ranges and frames.

The engine then reads it as it would the whole store, and an export of it is what is imported.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import msgpack

from keyrange.backups.frames import LOAD_MARK, chained, mark_of, tenants_frames
from keyrange.backups.location.contract import Location
from keyrange.backups.location.transfers import all_of, at_once
from keyrange.backups.packs import read_chunks, read_tenants_chunks
from keyrange.backups.point import CHUNK_SIZE, PIECE_SIZE, Contents, LogPiece, SavedFile, SavedPart
from keyrange.backups.restoring.fetching import Fetcher
from keyrange.compaction.compactor import Progress
from keyrange.errors import CorruptionError, InvalidInputError, NotFoundError
from keyrange.host.guards import Closing, holding
from keyrange.instance.engine import Engine
from keyrange.instance.fileset import tenant_tag
from keyrange.instance.settings import Settings
from keyrange.jobs.ledger import UPLOAD
from keyrange.keyfile.descriptor import Descriptor
from keyrange.keyfile.envelope import REPAIR_ADVICE
from keyrange.keyfile.file import Entry
from keyrange.keyfile.fs import Folder
from keyrange.keyfile.locks import scratch_folder
from keyrange.keyfile.syscalls import Mapping
from keyrange.keyfile.writing.building import KeyfileBuilder
from keyrange.keyfile.writing.rewrite import CopyBytes, Rewrite, write_ranges
from keyrange.log.logfiles import changed_header
from keyrange.log.logreader import HEADER_SIZE
from keyrange.meta.drafts import LOADED
from keyrange.meta.manifest import FileFacts, Manifest
from keyrange.meta.names import HISTORY, LOG, SPREAD, file_name, is_exported, name_of, tenant_name
from keyrange.meta.revision import with_files
from keyrange.meta.storefile import NOTE, StoreFile
from keyrange.shards.home import MOVED, ShardMap, shard_name
from keyrange.standby.catalog import write_empty_catalog
from keyrange.standby.state import HeldLog, StandbyPart, StandbyState, StateFile, commit_state
from keyrange.tables.live import LiveScope
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tenancy.transfer import write_export

EXPORT = "export"


class SpooledSpan(NamedTuple):
    """Bytes of one piece of a file, and where they go in the spool."""

    start: int
    stop: int
    place: int


def export_tenant_of(
    location: Location, contents: Contents, number: int, prefix: bytes, scratch: Folder, progress: Progress | None
) -> str:
    """Writes the tenant's export into `scratch`, and returns its path. `number` is the point's, for messages."""
    parts, subject = [""], f"tenant {tenant_name(prefix)!r} of point {number}"
    if contents.shard_map:
        parts = list(map(shard_name, ShardMap._make(contents.shard_map).places(prefix)))
    for name in parts:
        excerpt = Excerpt(location, contents.parts[name], prefix)
        with excerpt.opened(scratch, progress) as snapshot:
            try:
                if _export(snapshot(), scratch.path_of(EXPORT), subject):
                    return scratch.path_of(EXPORT)
            except CorruptionError as error:
                cause = str(error).removesuffix(REPAIR_ADVICE)
                raise CorruptionError(f"{subject} was damaged when it was saved: {cause}") from None
    raise NotFoundError(f"there is no {subject}")


def _export(now: SnapshotScope, path: str, subject: str) -> bool:
    """False if a reshard that was cut off has moved the tenant on."""
    if now.prefix + MOVED in (keys := now.table_keys()):
        return False
    if not keys:
        raise NotFoundError(f"there is no {subject}")
    if any(key.startswith(now.prefix + SPREAD) for key in keys):
        raise InvalidInputError(f"{subject} has a spread collection, so it comes back only with the whole store")
    write_export(now, list(filter(is_exported, keys)), path)
    return True


class Excerpt:
    def __init__(self, location: Location, saved: SavedPart, prefix: bytes) -> None:
        self._location, self._saved, self._prefix, self._tag = location, saved, prefix, tenant_tag(prefix)
        self._manifest = manifest = saved.read_manifest()
        self._regions = manifest.under(prefix)
        listed = {name_of(file) for region in self._regions for file in manifest.files_in(region)}
        self._files = {name: file for name, file in saved.files.items() if name in listed or name.endswith(LOADED)}
        # Without a trailer's word on what the file has, the tenant is as readable as it was in the store, and no more.
        self._needs_whole_files = not (listed <= self._files.keys() and all(f.index_head for f in self._files.values()))

    @holding
    def opened(self, scratch: Folder, progress: Progress | None) -> Iterator[Callable[[], SnapshotScope]]:
        with scratch_folder(scratch) as folder:
            if self._needs_whole_files:
                manifest, rows = self._fetch_whole_files(folder, progress), self._saved.rows
            else:
                manifest, rows = self._fetch_ranges(folder, progress), None
            part = StandbyPart(manifest.sealed, rows, {}, self._fetch_frames(folder))
            commit_state(folder, StandbyState(b"", 0, 0, {"": part}), ())
            write_empty_catalog(folder)
            own = Folder(".", inside=folder)
            with Closing(Engine(own, Settings(readonly=True), create=False, standby=StateFile(own))) as engine:
                yield LiveScope(engine, self._prefix).snapshot

    def _fetch_whole_files(self, folder: Folder, progress: Progress | None) -> Manifest:
        fetcher = Fetcher(self._location)
        for name, file in self._files.items():
            fetcher.add_file(file, folder, name)
        fetcher.run(progress)
        return self._own_manifest(self._manifest.facts)

    def _fetch_ranges(self, folder: Folder, progress: Progress | None) -> Manifest:
        listings = all_of((partial(self._entries_in, file) for file in self._files.values()), self._location.streams)
        found = {name: each for name, each in zip(self._files, listings, strict=True) if each or name.endswith(LOADED)}
        # The ranges arrive in any order, so they are gathered in a spool, one after the other.
        lengths = [entry.length for entries in found.values() for entry in entries]
        with Closing(folder.scratch()) as spool:
            self._fill(spool, found, progress)
            mapping, places = spool.map(sum(lengths)), accumulate(lengths, initial=0)
            for name, entries in found.items():
                self._write_file(folder, name, entries, mapping, places)
        ids = (file for file in self._manifest.file_ids if name_of(file) in found)
        return self._own_manifest({file: StoreFile(folder, name_of(file)).facts for file in ids})

    def _own_manifest(self, facts: dict[int, FileFacts]) -> Manifest:
        """With only the tenant's regions, and in those only the files that have `facts`."""
        old, regions = self._manifest, []
        for index, region in enumerate(old.regions):
            shares = zip(region.files, region.sizes, strict=True) if index in self._regions else ()
            regions.append(with_files(region, (each for each in shares if each[0] in facts), 0))
        kept = {file: facts[file] for region in regions for file in region.files}
        return Manifest.of(old.store_id, old.generation, old.first_log, old.next_file, regions, kept)

    def _entries_in(self, file: SavedFile) -> list[Entry]:
        listed = msgpack.Unpacker(max_buffer_size=0)
        for chunk in read_tenants_chunks(self._location, file.index_name, file.index_head, {mark_of(self._tag)}):
            listed.feed(chunk)
        own = (entry for entry in map(Entry._make, listed) if entry.name.startswith(self._prefix))
        # These are in no export, and can be far larger than the tenant's data.
        return [entry for entry in own if not entry.name.startswith((HISTORY, UPLOAD), len(self._prefix))]

    def _fill(self, spool: Descriptor, found: dict[str, list[Entry]], progress: Progress | None) -> None:
        spans, place = defaultdict[tuple[str, int], list[SpooledSpan]](list), 0
        for name, (_, offset, length, _) in ((name, entry) for name, entries in found.items() for entry in entries):
            for piece in range(offset // PIECE_SIZE, -(-(offset + length) // PIECE_SIZE)) if length else ():
                start, stop = max(offset - piece * PIECE_SIZE, 0), min(offset + length - piece * PIECE_SIZE, PIECE_SIZE)
                spans[name, piece].append(SpooledSpan(start, stop, place))
                place += stop - start
        calls = (
            partial(self._fetch_spans, self._files[name], piece, own, spool) for (name, piece), own in spans.items()
        )
        for done in accumulate(size for _, size in at_once(calls, self._location.streams)):
            if progress is not None:
                progress(done, place)

    def _fetch_spans(self, file: SavedFile, piece: int, spans: list[SpooledSpan], spool: Descriptor) -> int:
        indexes = [range(start // CHUNK_SIZE, -(-stop // CHUNK_SIZE)) for start, stop, _ in spans]
        wanted = set[int]().union(*indexes)
        chunks = read_chunks(self._location, file.piece_name(piece), file.piece_head(piece), lambda at, _: at in wanted)
        for (start, stop, place), own in zip(spans, indexes, strict=True):
            data = memoryview(b"".join(chunks[index] for index in own))
            spool.write(data[start % CHUNK_SIZE :][: stop - start], place)
        return sum(stop - start for start, stop, _ in spans)

    def _write_file(
        self, folder: Folder, name: str, entries: list[Entry], spool: Mapping, places: Iterator[int]
    ) -> None:
        copies: list[Rewrite] = [CopyBytes(spool, next(places), entry.length) for entry in entries]
        with Closing(folder.create(name)) as file, Closing(KeyfileBuilder(folder, file)) as builder:
            write_ranges(builder.ranges, copies)
            for entry, copy in zip(entries, copies, strict=True):
                builder.list(entry._replace(offset=copy.offset) if entry.detail else entry)
            builder.write_trailer(NOTE.pack(self._manifest.store_id, 0) + os.urandom(8))

    def _fetch_frames(self, folder: Folder) -> dict[int, HeldLog]:
        def frames_in(start: int, piece: LogPiece) -> list[tuple[int, bytes]]:
            marks = {mark_of(self._tag), LOAD_MARK}
            return tenants_frames(read_tenants_chunks(self._location, piece.name(start), piece.head, marks), self._tag)

        logs, end = {}, None
        for log in self._saved.logs:
            found = all_of((partial(frames_in, *span) for span in log.spans()), self._location.streams)
            frames = chained([frame for each in found for _, frame in sorted(each)], log.salt)
            with Closing(folder.create(file_name(log.number, LOG))) as file:
                file.write(changed_header(log.header, log.number, end) + frames, 0)
            logs[log.number] = HeldLog(log.salt, log.origin, end := HEADER_SIZE + len(frames))
        return logs
