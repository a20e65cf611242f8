"""A shard's store as one file, a tar of its backup, and back."""

import os
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, NamedTuple

from keyrange.checks import from_later_release
from keyrange.cluster.node.state import PinnedState
from keyrange.errors import CorruptionError
from keyrange.host.guards import Closing
from keyrange.instance.engine import Engine
from keyrange.keyfile.fs import TEMPORARY, Folder
from keyrange.maintenance.backup import backup
from keyrange.store import open as open_store

COPIED_AT_ONCE = 8 << 20


class ShardArchive(NamedTuple):
    """The store as of the message `sequence`."""

    file: IO[bytes]
    size: int
    sequence: int


@contextmanager
def archived(engine: Engine, pinned: PinnedState, scratch: str) -> Iterator[ShardArchive]:
    """Messages may be applied meanwhile. Raises CorruptionError if the store is damaged."""
    with TemporaryFile(dir=scratch) as file:
        with TemporaryDirectory(TEMPORARY, dir=scratch) as copy:
            backup(engine, copy, pinned=pinned.files)
            with tarfile.open(fileobj=file, mode="w") as packing:
                for name in sorted(os.listdir(copy)):
                    packing.add(os.path.join(copy, name), name)
        sequence = pinned.applied
        # The pin would keep the store's old files on disk for as long as the upload takes.
        del pinned
        yield ShardArchive(file, file.tell(), sequence)


def unpack(file: IO[bytes], folder: str, progress: Callable[[], None]) -> None:
    """Fills an empty folder, and syncs and verifies it."""
    file.seek(0)
    try:
        with tarfile.open(fileobj=file) as packed:
            for member in packed:
                source = packed.extractfile(member) if member.isfile() else None
                if source is None or member.name != os.path.basename(member.name):
                    raise from_later_release(f"{member.name!r} in the shard's checkpoint")
                with open(os.path.join(folder, member.name), "xb") as copy:
                    while data := source.read(COPIED_AT_ONCE):
                        copy.write(data)
                        progress()
                    copy.flush()
                    os.fsync(copy.fileno())
    except tarfile.TarError as error:
        raise CorruptionError(f"the shard's checkpoint is damaged: {error}") from None
    with Closing(Folder(folder)) as unpacked:
        unpacked.sync()
    with open_store(folder, readonly=True) as store:
        if problems := store.verify(progress=lambda *_: progress()).problems:
            raise CorruptionError(f"the shard's checkpoint is damaged: {problems[0].message}")
