"""Turning a sealed log into a segment."""

from collections.abc import Iterator

from keyrange.errors import CorruptionError
from keyrange.instance.fileset import apply_listing
from keyrange.keyfile.fs import Folder
from keyrange.keyfile.writing.rewrite import Merge
from keyrange.layers.loggedtable import LoggedTable
from keyrange.layers.logindex import LogIndex
from keyrange.log.logfiles import missing_log, open_log, require_length
from keyrange.log.logreader import EVERYTHING
from keyrange.meta.catalog import Generation
from keyrange.meta.publisher import Publisher
from keyrange.meta.rows import CatalogRow, Identity
from keyrange.meta.storefile import StoreFileWriter


def flush_logs_before(publisher: Publisher, number: int) -> None:
    """Publishes a segment for each log below `number`, which must exist. The caller holds the publish lock."""
    while (generation := publisher.catalog.load()).manifest.first_log < number:
        with publisher.new_file() as writer:
            segment = SegmentBuilder(generation, _replay(publisher.folder, generation), writer)
            segment.write()
            publisher.publish(writer, first_log=generation.manifest.first_log + 1, garbage=segment.garbage)


def _replay(folder: Folder, generation: Generation) -> LogIndex:
    """Replays the generation's oldest log into an index that no reader shares, so that the work needs no GIL."""
    store_id, number = generation.manifest.store_id, generation.manifest.first_log
    sealed, following = open_log(folder, store_id, number), open_log(folder, store_id, number + 1)
    if sealed is None or following is None:
        raise missing_log(number if sealed is None else number + 1)
    require_length(sealed, following.reader.previous_end)
    index = LogIndex(sealed.reader)
    index.apply_all(following.reader.previous_end)
    return index


class SegmentBuilder:
    """Writes one log's tables as a segment. `garbage` then estimates the bytes of older files that it makes dead."""

    def __init__(self, generation: Generation, index: LogIndex, writer: StoreFileWriter) -> None:
        self._generation, self._index, self._writer = generation, index, writer
        self.garbage = 0

    def write(self) -> None:
        covering: list[tuple[bytes, CatalogRow, Merge]] = []
        self._writer.write_tables(self._rewrites(covering))
        for key, row, rewrite in covering:
            if rewrite.tombstones or rewrite.masks:
                self.garbage += self._deleted_bytes(key, row, rewrite)

    def _rewrites(self, covering: list[tuple[bytes, CatalogRow, Merge]]) -> Iterator[tuple[bytes, Identity, Merge]]:
        """The range to write for each table that the log changes. Those over older extents also go into `covering`."""
        changes = self._index.directory_changes(None, EVERYTHING)
        tags = {(key, table_id): tag for tag, table_id, key in self._index.tables() if key}
        for key in sorted({key for key, _ in tags} | set(changes)):
            old = self._generation.listed_row(key)
            identity = apply_listing(old.identity if old else None, changes.get(key))
            if old is not None and identity != old.identity:
                self.garbage += sum(extent.length for extent in old.extents)
                if identity is None:
                    self._writer.list_dropped(key)
                old = None
            if identity is None:
                continue
            # Writes that raced with a drop have the old id, and so are left out of the segment.
            tag = tags.get((key, identity.id))
            if tag is not None:
                rewrite = Merge([LoggedTable(self._index, tag, identity.id, None).at(EVERYTHING).rows()], old is None)
                if old is not None:
                    covering.append((key, old, rewrite))
                yield key, identity, rewrite
            elif old is None:
                yield key, identity, Merge([], True)

    def _deleted_bytes(self, key: bytes, row: CatalogRow, rewrite: Merge) -> int:
        """About how many bytes of `row`'s extents the new range deletes.

        A tombstone counts as a row of average size.
        """
        try:
            ranges = [self._generation.range(key, extent) for extent in row.extents]
            masks = rewrite.masks.bounds() if rewrite.masks else []
            masked = sum(each.measure(start, stop)[1] for each in ranges for start, stop in masks)
        except CorruptionError:
            # One tenant's damaged range must not keep everyone's log from being flushed.
            return 0
        rows, size = sum(each.rows for each in ranges), sum(each.live_bytes for each in ranges)
        return min(size, masked + rewrite.tombstones * size // max(rows, 1))
