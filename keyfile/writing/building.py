"""Writing a whole keyfile. file.py describes its bytes."""

import os
from collections.abc import Iterable
from typing import Self

from keyrange.errors import ClosedError, InvalidInputError
from keyrange.host.guards import Closing, GuardStack
from keyrange.host.patience import Patience, turn
from keyrange.keyfile.descriptor import Descriptor
from keyrange.keyfile.envelope import FORMAT_VERSION, seal
from keyrange.keyfile.file import BLOCK_SIZE, FOOTER, HEADER, HEADER_SIZE, MAGIC, PLACE, Entry, Extent
from keyrange.keyfile.fs import Folder
from keyrange.keyfile.writing.output import Output
from keyrange.keyfile.writing.rewrite import write_pairs
from keyrange.keyfile.writing.sorter import Sorter
from keyrange.keyfile.writing.writer import RangeWriter
from keyrange.limits import MAX_KEY

SORT_MEMORY = 96 << 20
SEALED_HEADER = seal(HEADER.pack(MAGIC, FORMAT_VERSION, 0))


class KeyfileBuilder:
    """Fills an empty `file`, spooling into `folder` if it must. For one thread, which closes it."""

    def __init__(
        self, folder: Folder, file: Descriptor, block_size: int = BLOCK_SIZE, sort_memory: int = SORT_MEMORY
    ) -> None:
        self.file = file
        self._entries: dict[bytes, bytes] = {}
        self.sorter = Sorter(RangeWriter(Output(file), folder, block_size), sort_memory)
        self.close = self.sorter.close
        self.ranges = self.sorter.writer
        self.output = self.ranges.output
        self.output.write(SEALED_HEADER)

    def start_another(self, file: Descriptor) -> None:
        """After the trailer, goes on in another empty file. A sort that is under way is not disturbed."""
        self.file, self._entries = file, {}
        self.output.switch(file)
        self.output.write(SEALED_HEADER)

    def write_sorted(self, pairs: Iterable[tuple[bytes, bytes]]) -> tuple[int, int]:
        """Sorts `pairs`, writes them as one range without a filter, and returns its (offset, length)."""
        self.sorter.begin(False)
        self.sorter.add_pairs(pairs)
        return self.sorter.finish()

    def list(self, entry: Entry) -> None:
        """Enters a range in the directory."""
        self._entries[entry.name] = PLACE.pack(entry.offset, entry.length) + entry.detail

    def finish(self, note: bytes) -> None:
        self.write_trailer(note)
        self.file.sync()

    def write_trailer(self, note: bytes) -> None:
        """Completes the file, and leaves syncing it to the caller."""
        directory = write_pairs(self.ranges, sorted(self._entries.items()))
        self.output.write(seal(note + FOOTER.pack(*directory)))
        self.output.flush()
        # A sort may have streamed further than its range finally reached.
        self.output.truncate(self.output.size)

    def rewind(self, size: int) -> None:
        """Cuts the file back to `size`, taking back a range that failed, and frees the room that its sorting took."""
        self.output.truncate(size)
        self.sorter.drop_runs()


class KeyfileWriter:
    """Writes a new keyfile. Leaving the `with` block finishes and syncs it; an error there removes it.

    Threads may share it, and take turns. An `add_range` that raises adds nothing, and the writer can go on.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, block_size: int = BLOCK_SIZE, sort_memory: int = SORT_MEMORY
    ) -> None:
        self.path = os.fspath(path)
        parent, self._name = os.path.split(os.fsdecode(path))
        with GuardStack() as on_failure:
            self._folder = Folder(parent or ".")
            on_failure.callback(self._folder.close)
            file = self._folder.keep(self._folder.create(self._name))
            on_failure.callback(lambda: self._folder.discard(self._name))
            self._builder = self._folder.keep(KeyfileBuilder(self._folder, file, block_size, sort_memory))
            on_failure.dismiss()
        # Where the last whole range ends, or None once the `with` block has ended.
        self._end: int | None = HEADER_SIZE

    def add_range(self, name: bytes, pairs: Iterable[tuple[bytes, bytes]]) -> Extent:
        """Writes `pairs`, in any order, as one range. The last of equal keys wins."""
        if not isinstance(name, bytes):
            raise TypeError(f"a range's name must be bytes, not {type(name).__name__}")
        if len(name) > MAX_KEY:
            raise InvalidInputError(f"a range's name is limited to {MAX_KEY} bytes, and this one has {len(name)}")
        with turn(self, f"the writer of {self.path}", Patience()):
            if self._end is None:
                raise ClosedError(f"the writer of {self.path} has ended")
            self._builder.rewind(self._end)
            offset, length = self._builder.write_sorted(pairs)
            self._end = offset + length
            self._builder.list(Entry(name, offset, length, b""))
        return Extent(self._name, offset, length)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with turn(self, f"the writer of {self.path}", Patience()), Closing(self._folder), GuardStack() as on_failure:
            end, self._end = self._end, None
            if end is not None:
                on_failure.callback(lambda: self._folder.discard(self._name))
                if kind is None:
                    self._builder.rewind(end)
                    self._builder.finish(b"")
                    on_failure.dismiss()
