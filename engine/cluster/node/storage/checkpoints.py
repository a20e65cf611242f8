"""A shard's store as an archive in the object store, so that its stream can be trimmed."""

import os
import shutil
import tarfile
from collections.abc import Callable
from contextlib import suppress
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any

from nats.js.object_store import ObjectStore

from keyrange.checks import from_later_release
from keyrange.cluster.attempts import within
from keyrange.cluster.link import Link
from keyrange.cluster.loopthread import Work
from keyrange.cluster.node.state import State
from keyrange.cluster.registry import Document, Registry
from keyrange.errors import CorruptionError, UnavailableError
from keyrange.host.guards import Closing
from keyrange.keyfile.fs import TEMPORARY, Folder
from keyrange.maintenance.backup import backup
from keyrange.store import open as open_store

# A transfer's timeout grows with its size, as if it ran at this rate.
SLOWEST_BYTES_PER_SECOND = 1 << 20
NO_CHECKPOINT: Document = {"sequence": 0, "object": None, "bytes": 0}


class Checkpoints:
    """One shard's checkpoints. `scratch` is a folder on the same file system as the replica's, for renaming into it."""

    def __init__(self, link: Link, registry: Registry, shard: int, scratch: str, node: str) -> None:
        self._link, self._registry, self._shard, self._scratch = link, registry, shard, scratch
        self._key = f"snapshot.{shard}"

    def newest(self) -> Document:
        entry = self._registry.get(self._key)[0] or NO_CHECKPOINT
        if unknown := entry.keys() - NO_CHECKPOINT.keys():
            raise from_later_release(f"the field {min(unknown)!r} of the shard's checkpoint")
        return entry

    def ask_for(self, sequence: int) -> None:
        """Has another replica take a checkpoint of at least this sequence."""

    def stop(self) -> None:
        """Ends any transfer soon."""

    def take(self, state: State) -> None:
        """Archives and uploads the store while messages go on being applied."""
        pinned = state.pin()
        sequence, name = pinned.applied, f"shard-{self._shard:03}-{os.urandom(8).hex()}"
        with TemporaryDirectory(TEMPORARY, dir=self._scratch) as copy, TemporaryFile(dir=self._scratch) as archive:
            backup(state.engine, copy, pinned=pinned.files)
            with tarfile.open(fileobj=archive, mode="w") as packing:
                for file in sorted(os.listdir(copy)):
                    packing.add(os.path.join(copy, file), file)
            entry: Document = {"sequence": sequence, "object": name, "bytes": archive.tell()}
            archive.seek(0)
            try:
                self._transfer(lambda objects: objects.put(name, archive), entry["bytes"])
                # Read back before it is announced, since the stream will be trimmed on the strength of it.
                with open(os.devnull, "wb") as nowhere:
                    self._download(entry, nowhere)
            except UnavailableError:
                self._delete(name)
                raise
        self._announce(entry)

    def _announce(self, entry: Document) -> None:
        """Makes `entry` the newest checkpoint, unless there is one as new, and trims the stream."""
        older: list[Document] = []

        def if_newer(stored: Document | None) -> Document:
            if stored is not None and stored["sequence"] >= entry["sequence"]:
                return stored
            older[:] = [stored] if stored else []
            return entry

        if self._registry.change(self._key, if_newer)[0] != entry:
            self._delete(entry["object"])
        elif older:
            # Only up to the checkpoint before, so that a replica that is a little behind need not start over.
            stream, keep_from = self._link.names.stream(self._shard), older[0]["sequence"] + 1
            self._delete(older[0]["object"])
            self._link.insist(lambda _: self._link.jetstream.purge_stream(stream, seq=keep_from), "cannot trim")

    def restore(self, folder: str) -> None:
        """Replaces the folder with the newest checkpoint, or with an empty folder if there has been none."""
        entry = self.newest()
        with TemporaryDirectory(TEMPORARY, dir=self._scratch) as work:
            fresh = os.path.join(work, "fresh")
            os.mkdir(fresh)
            if entry["object"] is not None:
                self._unpack(entry, fresh)
            with suppress(FileNotFoundError):
                os.rename(folder, os.path.join(work, "old"))
            with Closing(Folder(self._scratch)) as scratch:
                scratch.rename(os.path.relpath(fresh, self._scratch), os.path.relpath(folder, self._scratch))
                scratch.sync()

    def _unpack(self, entry: Document, folder: str) -> None:
        with TemporaryFile(dir=self._scratch) as archive:
            self._download(entry, archive)
            archive.seek(0)
            with tarfile.open(fileobj=archive) as packed:
                for member in packed:
                    source = packed.extractfile(member) if member.isfile() else None
                    if source is None or member.name != os.path.basename(member.name):
                        raise from_later_release(f"{member.name!r} in the shard's checkpoint")
                    with open(os.path.join(folder, member.name), "xb") as file:
                        shutil.copyfileobj(source, file)
                        file.flush()
                        os.fsync(file.fileno())
        with Closing(Folder(folder)) as unpacked:
            unpacked.sync()
        with open_store(folder, readonly=True) as copy:
            if problems := copy.verify().problems:
                raise CorruptionError(f"checkpoint {entry['object']} is damaged: {problems[0].message}")

    def _download(self, entry: Document, file: IO[bytes]) -> None:
        """Writes the archive to `file`. nats-py checks its SHA-256."""
        destination: Any = file
        self._transfer(lambda objects: objects.get(entry["object"], writeinto=destination), entry["bytes"])

    def _delete(self, name: str) -> None:
        with suppress(UnavailableError):
            self._transfer(lambda objects: objects.delete(name), 0)

    def _transfer(self, step: Callable[[ObjectStore], Work[object]], size: int) -> None:
        async def work() -> None:
            objects = await self._link.jetstream.object_store(self._link.names.checkpoints)
            await within(self._link.timeout + size / SLOWEST_BYTES_PER_SECOND, step(objects))

        self._link.run(work, "the object store failed")
