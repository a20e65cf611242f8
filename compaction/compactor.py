"""Merging files. One process at a time does it, without the GIL and without the write lock."""

from collections.abc import Callable, Iterator, Sequence

from keyrange.compaction.policy import first_to_merge
from keyrange.keyfile.cursor import cursor_over
from keyrange.keyfile.locks import exclusive, is_held_here
from keyrange.keyfile.writing.output import Output
from keyrange.keyfile.writing.rewrite import Copy, Merge, Rewrite
from keyrange.meta.catalog import Generation
from keyrange.meta.names import KEYFILE, MERGE_LOCK
from keyrange.meta.publisher import Publisher
from keyrange.meta.rows import Identity
from keyrange.meta.storefile import StoreFile, StoreFileWriter, listed_keys, listed_row

# Called with the bytes written so far, and the size of the files being merged.
Progress = Callable[[int, int], object]


def merge_due(generation: Generation) -> int | None:
    """The index of the first file that is due to be merged with all newer ones, or None."""
    return first_to_merge([file.size for file in generation.files], generation.manifest.garbage)


class Compactor:
    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self._cancelled = False
        self._output: Output | None = None

    def cancel(self) -> None:
        """Makes the merge under way, and any later one, raise ClosedError."""
        self._cancelled = True
        if (output := self._output) is not None:
            output.cancelled = True

    def is_merging_here(self) -> bool:
        """Whether this thread holds the merge lock, in a call that the present one has interrupted."""
        return is_held_here(self._publisher.folder, MERGE_LOCK)

    def merge_what_is_due(self, *, wait: bool) -> None:
        """Merges until nothing is due. Without `wait`, it leaves the work to whoever is merging already."""
        while not self._cancelled and merge_due(self._publisher.catalog.load()) is not None:
            with exclusive(self._publisher.folder, MERGE_LOCK, wait=wait) as ours:
                if not ours:
                    return
                generation = self._publisher.catalog.load()
                if (first := merge_due(generation)) is not None:
                    self._merge(generation, first, None)

    def merge_all(self, progress: Progress | None = None) -> None:
        """Merges all the files into one keyfile. If there is no segment, it only sweeps."""
        with exclusive(self._publisher.folder, MERGE_LOCK):
            generation = self._publisher.catalog.load()
            if any(not name.endswith(KEYFILE) for name in generation.manifest.files):
                self._merge(generation, 0, progress)
            else:
                with self._publisher.locked():
                    self._publisher.sweep()

    def _merge(self, generation: Generation, first: int, progress: Progress | None) -> None:
        older, inputs = generation.files[:first], generation.files[first:]
        with self._publisher.new_file() as writer:
            self._output = writer.output
            writer.output.cancelled = self._cancelled
            if progress is not None:
                total = sum(file.size for file in inputs)
                writer.output.progress = lambda written: progress(min(written, total), total)
            try:
                writer.write_tables(_rewrites(generation, older, inputs, writer))
                writer.sync_ranges()
                writer.output.progress = None
                with self._publisher.locked():
                    self._publisher.publish(
                        writer,
                        replaces=[file.name for file in inputs],
                        full=not older,
                        garbage=0 if older else -generation.manifest.garbage,
                    )
                    self._publisher.sweep()
            finally:
                self._output = None


def _rewrites(
    generation: Generation, older: Sequence[StoreFile], inputs: Sequence[StoreFile], writer: StoreFileWriter
) -> Iterator[tuple[bytes, Identity, Rewrite]]:
    """The range to write for each table in `inputs`.

    Drops and deletions are kept only where `older` files need them.
    """
    for key in listed_keys(inputs):
        row, below = listed_row(inputs, key), listed_row(older, key)
        if row is None:
            if below is not None:
                writer.list_dropped(key)
            continue
        oldest = below is None or below.identity != row.identity
        ranges = [generation.by_name[extent.file].fresh_range(key, extent) for extent in row.extents]
        filled = [each for each in ranges if each.rows or each.tombstones or each.masks] or ranges[:1]
        if len(filled) == 1 and not (oldest and (filled[0].tombstones or filled[0].masks)):
            yield key, row.identity, Copy(filled[0])
        else:
            yield key, row.identity, Merge([cursor_over(each) for each in filled], oldest)
