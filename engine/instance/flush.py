"""Turning sealed logs into segments, and publishing the load that follows them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial

from keyrange.compaction.claims import Lane, claiming, standing_claims
from keyrange.compaction.placing import place_on_top
from keyrange.compaction.policy import Sizes
from keyrange.counts import Counts
from keyrange.host.guards import Closing
from keyrange.instance.fileset import apply_listing
from keyrange.instance.loads import load_at_start
from keyrange.keyfile.writing.rewrite import Merge
from keyrange.layers.loggedtable import LoggedTable
from keyrange.layers.logindex import LogIndex
from keyrange.log.logfiles import MappedLog, missing_log, open_log, require_length, split_position
from keyrange.log.logreader import EVERYTHING, LogReader
from keyrange.log.logwriter import LogWriter
from keyrange.meta.catalog import Catalog
from keyrange.meta.drafts import LoadNote
from keyrange.meta.generation import Generation, ReplacedError
from keyrange.meta.names import prefix_of
from keyrange.meta.publisher import Publisher
from keyrange.meta.revision import Revision
from keyrange.meta.rows import Identity
from keyrange.meta.volumes import VolumeWriter

# How many logs one flush takes at most, if they have piled up.
LOGS_AT_ONCE = 64
# A tenant with this share of what is flushed gets a segment of its own, which no neighbour's erasure need rewrite.
OWN_SEGMENT_SHARE = 1 / 8


def flush_next(
    publisher: Publisher, log_writer: LogWriter, tail: int, sizes: Sizes, block_size: int, counts: Counts
) -> None:
    """Flushes the oldest logs before the position `tail`, unless another is doing that.

    They need not be durable: the segments will be before the logs are deleted.
    """
    folder, catalog = publisher.folder, publisher.catalog
    with claiming(folder, Lane.FLUSH) as drafts, suppress(ReplacedError):
        if any(claim.lane == Lane.FLUSH and claim.is_moving for claim in standing_claims(folder, drafts)):
            return
        generation = catalog.load()
        manifest = generation.manifest
        logs, load = _replay(catalog, generation, tail, sizes.volume)
        if logs:
            log_writer.secure(manifest.first_log + len(logs))
            with Closing(VolumeWriter(drafts, manifest.store_id, manifest.generation + 1, block_size)) as writer:
                Segments(catalog, generation, logs).write(writer, sizes)
                names = [each.name for each in writer.finish()]
            publish = partial(_publish, manifest.first_log, len(logs), names, load, sizes)
            if publisher.revise(lambda revision: drafts.stand and publish(revision)):
                counts.add("flushes")
                counts.add("bytes_flushed", writer.written)


def _publish(first: int, logs: int, names: list[str], load: LoadNote | None, sizes: Sizes, revision: Revision) -> bool:
    if revision.first_log != first:
        return False
    revision.first_log += logs
    if not names and load is None:
        revision.base.folder.sync()  # For the name of the log that is the first now. Adding any file does so too.
    place_on_top(revision, [revision.add_file(name, volume=False) for name in names], sizes)
    if load is not None:
        # Readers know these files by their present names until they see the new generation.
        files = [revision.add_file(name, volume=load.files > 1, keep_source=True) for name in load.names()]
        place_on_top(revision, files, sizes)
    return True


def _replay(catalog: Catalog, generation: Generation, tail: int, most: int) -> tuple[list[LogIndex], LoadNote | None]:
    """Replays logs, up to `most` bytes or the next load, into indexes that no reader shares and that need no GIL."""
    store_id, first = generation.manifest.store_id, generation.manifest.first_log
    last, last_end = split_position(tail)

    @cache
    def opened(number: int) -> MappedLog:
        if (log := open_log(catalog.folder, store_id, number)) is None:
            raise missing_log(number) if catalog.manifest().first_log == first else ReplacedError
        return log

    def whole(number: int) -> tuple[LogReader, int]:
        end = last_end if number == last else opened(number + 1).reader.previous_end
        require_length(opened(number), end)
        return opened(number).reader, end

    logs: list[LogIndex] = []
    size, load = 0, None
    for number in range(first, min(last, first + LOGS_AT_ONCE)):
        reader, end = whole(number)
        if load is not None or (logs and size + end > most):
            break
        logs.append(LogIndex(reader))
        logs[-1].apply_all(end)
        size, load = size + end, load_at_start(*whole(number + 1))
    return logs, load


class Segments:
    """Writes what some logs, oldest first, have done to the tables of `generation`."""

    def __init__(self, catalog: Catalog, generation: Generation, logs: Sequence[LogIndex]) -> None:
        self._catalog, self._generation = catalog, generation
        self._changes: dict[bytes, bytes] = {}
        # By table key and id, the logs that write to it, newest first, each with the tenant's tag.
        self._writes: dict[tuple[bytes, int], list[tuple[LogIndex, int]]] = {}
        self._put = Counter[int]()  # By tag, the bytes of each tenant's puts.
        for log in logs:
            self._put.update(log.put_by_tenants())
            self._changes |= log.directory_changes(None, EVERYTHING)
            for tag, table_id, key in log.tables():
                if key:
                    self._writes.setdefault((key, table_id), []).insert(0, (log, tag))

    def write(self, writer: VolumeWriter, sizes: Sizes) -> None:
        apart, segments = self._heavy_tenants(sizes), dict[bytes, list[bytes]]()
        for key in sorted({key for key, _ in self._writes}.union(self._changes)):
            segments.setdefault(prefix_of(key) if apart and prefix_of(key) in apart else b"", []).append(key)
        for keys in segments.values():
            writer.write_tables(self._rewrites(keys, writer))
            writer.cut()

    def _heavy_tenants(self, sizes: Sizes) -> set[bytes]:
        enough = max(sizes.least, OWN_SEGMENT_SHARE * self._put.total())
        heavy = {tag for tag, size in self._put.items() if size >= enough}
        if len(self._put) == 1 or not heavy:
            return set()
        return {prefix_of(key) for (key, _), logs in self._writes.items() if logs[0][1] in heavy}

    def _rewrites(self, keys: list[bytes], writer: VolumeWriter) -> Iterator[tuple[bytes, Identity, Merge]]:
        for key in keys:
            old = self._catalog.identity_despite_damage(self._generation, key)
            identity = apply_listing(old, self._changes.get(key))
            if identity is None:
                if old is not None:
                    writer.list_dropped(key)
                continue
            # Writes that raced with a drop have the old id, and so are left out of the segment.
            logs = self._writes.get((key, identity.id), ())
            if logs or identity != old:
                cursors = [LoggedTable(log, tag, identity.id, None).at(EVERYTHING).rows() for log, tag in logs]
                yield key, identity, Merge(cursors, identity != old)
