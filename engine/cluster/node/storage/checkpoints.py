"""A shard's store as an archive in the object store, so that its stream can be trimmed.

Whoever restores takes a lease and then looks whether the checkpoint is still the newest. Whoever deletes or trims looks
at the newest checkpoint and then at the leases. So one of the two always sees the other.
"""

import os
import threading
from contextlib import suppress
from tempfile import TemporaryDirectory, TemporaryFile
from typing import NamedTuple

from keyrange.checks import from_later_release
from keyrange.cluster.link import Link
from keyrange.cluster.node.storage.archives import ShardArchive, unpack
from keyrange.cluster.node.storage.leases import READING, WRITING, Leases
from keyrange.cluster.node.storage.objects import Objects, Progress
from keyrange.cluster.node.storage.streams import info_of, trim_stream
from keyrange.cluster.registry import Document, Registry
from keyrange.errors import CorruptionError, Error, UnavailableError
from keyrange.host.guards import Closing
from keyrange.keyfile.fs import TEMPORARY, Folder

NO_CHECKPOINT: Document = {"sequence": 0, "object": None, "bytes": 0}


class Wish(NamedTuple):
    """For a checkpoint of at least this sequence, other than the object that has been found `damaged`."""

    sequence: int
    damaged: str | None = None

    def is_met_by(self, entry: Document) -> bool:
        return entry["object"] not in (None, self.damaged) and entry["sequence"] >= self.sequence

    def joined_with(self, other: "Wish | None") -> "Wish":
        return self if other is None else Wish(max(self.sequence, other.sequence), self.damaged or other.damaged)


class Checkpoints:
    """One shard's checkpoints. `scratch` is a folder on the same file system as the replica's, for renaming into it.

    The node passes `wish` on to the shard's holders until it is met.
    """

    def __init__(self, link: Link, registry: Registry, shard: int, scratch: str, node: str) -> None:
        self._link, self._registry, self._shard, self._scratch = link, registry, shard, scratch
        self._key, self._stopping = f"snapshot.{shard}", threading.Event()
        self._objects, self.leases = Objects(link, self._stopping), Leases(link, registry, shard, node)
        self.wish: Wish | None = None
        # The objects that this replica has last found damaged, and last uploaded.
        self._damaged: str | None = None
        self._published: str | None = None
        # How far the replica was when last looked at, while it catches up from a checkpoint.
        self._caught_up_to: int | None = None

    def newest(self) -> Document:
        entry = self._registry.get(self._key)[0] or NO_CHECKPOINT
        if unknown := entry.keys() - NO_CHECKPOINT.keys():
            raise from_later_release(f"the field {min(unknown)!r} of the shard's checkpoint")
        return entry

    def newest_sequence(self) -> int:
        """Also that of a checkpoint which only a later release can read."""
        return int((self._registry.get(self._key)[0] or NO_CHECKPOINT)["sequence"])

    def ask_for(self, sequence: int, damaged: str | None = None) -> None:
        """Has a sound replica take a checkpoint of at least this sequence soon, unless there is one. It never waits."""
        self.wish = Wish(sequence, damaged).joined_with(self.wish)

    def disown(self) -> None:
        """Asks for another checkpoint if the newest is this replica's own, which has turned out not to be sound."""
        if (name := self._published) is not None:
            self._published = None
            self.ask_for(0, name)

    def stop(self) -> None:
        """Ends any transfer soon."""
        self._stopping.set()

    def is_whole(self, entry: Document) -> bool:
        return entry["object"] is not None and self._objects.is_whole(entry["object"])

    def publish(self, archive: ShardArchive, progress: Progress = lambda _: None) -> Document | None:
        """Makes the archive the newest checkpoint, and returns the entry of the one before.

        Returns None if another node is uploading one, or has announced a newer one.
        """
        name = f"shard-{self._shard:03}-{os.urandom(8).hex()}"

        def renew(_: int) -> None:
            if not self.leases.renew(WRITING, name):
                raise UnavailableError("the upload stood still, and another node has begun one")

        def on_upload(size: int) -> None:
            renew(size)
            progress(size)

        try:
            if not self.leases.take(WRITING, name):
                return None
            try:
                archive.file.seek(0)
                self._objects.put(name, archive.file, on_upload)
                # Read back before it is announced, since the stream will be trimmed on the strength of it.
                self._objects.get(name, len, renew)
            except Error as error:
                with suppress(UnavailableError):
                    self._objects.delete(self._objects.named(name))
                # The replica would take a CorruptionError for damage to its own store.
                raise UnavailableError(str(error)) if isinstance(error, CorruptionError) else error from None
            self._published = name
            older = self._announce({"sequence": archive.sequence, "object": name, "bytes": archive.size})
        finally:
            self.leases.give_back(WRITING)
        self.delete_unless_read(name if older is None else older["object"])
        return older

    def _announce(self, entry: Document) -> Document | None:
        older = NO_CHECKPOINT

        def unless_older(stored: Document | None) -> Document:
            nonlocal older
            if stored is not None and (stored == entry or stored["sequence"] > entry["sequence"]):
                return stored
            older = stored or NO_CHECKPOINT
            return entry

        return older if self._registry.change(self._key, unless_older)[0] == entry else None

    def delete_unless_read(self, name: str | None) -> None:
        """A later sweep deletes it otherwise."""
        if name is not None and all(lease.object != name for lease in self.leases.live()):
            self._objects.delete(self._objects.named(name))

    def trim(self, through: int) -> None:
        """Removes the messages up to this sequence, but none that the newest checkpoint lacks or a lease keeps."""
        if through > 0 and self.is_whole(newest := self.newest()):
            kept = (lease.sequence for lease in self.leases.live() if lease.purpose == READING)
            trim_stream(self._link, self._shard, min([through, newest["sequence"], *kept]))

    def trim_uncovered(self, through: int, *, spares_readers: bool) -> None:
        """The last resort: removes messages that only the replicas have, and the checkpoint that is useless then."""
        kept = [lease.sequence for lease in self.leases.live() if lease.purpose == READING and spares_readers]
        trim_stream(self._link, self._shard, through := min([through, *kept]))
        if (newest := self.newest())["sequence"] < through:
            self.delete_unless_read(newest["object"])

    def restore(self, folder: str) -> None:
        """Replaces the folder with the newest checkpoint, or with an empty folder while the stream is whole.

        If the stream could not be followed from there, it leaves the folder alone, asks for a checkpoint, and raises.
        """
        self._caught_up_to = None
        try:
            entry = self._lease_newest()
            with TemporaryDirectory(TEMPORARY, dir=self._scratch) as work:
                os.mkdir(fresh := os.path.join(work, "fresh"))
                if entry["object"] is not None:
                    self._fetch(entry, fresh)
                self._require_joining(entry)
                with suppress(FileNotFoundError):
                    os.rename(folder, os.path.join(work, "old"))
                with Closing(Folder(self._scratch)) as scratch:
                    scratch.rename(os.path.relpath(fresh, self._scratch), os.path.relpath(folder, self._scratch))
                    scratch.sync()
        except Exception:
            self.leases.give_back(READING)
            raise
        self._caught_up_to = entry["sequence"]

    def _lease_newest(self) -> Document:
        leased = None
        while (entry := self.newest()) != leased:
            self._require_joining(entry)
            if entry["object"] is not None and entry["object"] == self._damaged:
                raise self._ask_instead(entry, "is damaged")
            self.leases.give_back(READING)
            self.leases.renew(READING, entry["object"], entry["sequence"])
            leased = entry
        return entry

    def _require_joining(self, entry: Document) -> None:
        info, sequence = info_of(self._link, self._link.names.stream(self._shard)), entry["sequence"]
        if info is None or info["state"]["last_seq"] < sequence:
            raise UnavailableError(
                "NATS has lost the shard's stream or its end; stop the nodes and run `engine rebuild`"
            )
        if (first := info["state"]["first_seq"]) > sequence + 1:
            self.ask_for(first - 1)
            found = f"the newest checkpoint ends at {sequence}" if entry["object"] else "there is no checkpoint"
            raise UnavailableError(f"the stream starts at {first}, but {found}; another replica is asked for one")

    def _ask_instead(self, entry: Document, problem: str) -> UnavailableError:
        self.ask_for(entry["sequence"], entry["object"])
        return UnavailableError(f"checkpoint {entry['object']} {problem}; another replica is asked for a new one")

    def _fetch(self, entry: Document, folder: str) -> None:
        def note_progress(_: int = 0) -> None:
            self.leases.renew(READING, entry["object"], entry["sequence"])

        with TemporaryFile(dir=self._scratch) as file:
            try:
                self._objects.get(entry["object"], file.write, note_progress)
                unpack(file, folder, note_progress)
            except CorruptionError as error:
                self._damaged = entry["object"]
                raise self._ask_instead(entry, f"cannot be used ({error})") from None

    def note_following(self, applied: int, *, is_level: bool) -> None:
        """After a restore, keeps the messages that the replica needs next, for as long as it makes progress."""
        if (before := self._caught_up_to) is None:
            return
        if is_level:
            self._caught_up_to = None
            self.leases.give_back(READING)
        elif applied > before:
            self._caught_up_to = applied
            self.leases.renew(READING, None, applied)
