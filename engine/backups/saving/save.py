"""One save: read the newest point, take the store at one moment, send what that point lacks, and add the next."""

import errno
import os
from contextlib import suppress
from dataclasses import replace

import msgspec
from xxhash import xxh3_64_hexdigest

from keyrange.backups.location.contract import ObjectDamage
from keyrange.backups.packs import pack
from keyrange.backups.point import BackupPoint, Contents, PointHead, data_name
from keyrange.backups.saving.reuse import Reuse
from keyrange.backups.saving.sender import Sender
from keyrange.backups.saving.source import Basis, Parent, SavingSource, refusal
from keyrange.backups.series import PROBE, Series, Shelf, patch_for
from keyrange.compaction.compactor import Progress
from keyrange.errors import InvalidInputError, StorageError, UnavailableError
from keyrange.host.guards import Closing
from keyrange.host.patience import Retries
from keyrange.instance.background import logger
from keyrange.meta.generation import ReplacedError

PROBLEMS_KEPT = 100


class Saver:
    def __init__(self, series: Series, reuse: Reuse, source: SavingSource, take_over: bool) -> None:
        self._series, self._location, self._reuse = series, series.location, reuse
        self._source, self._identity, self._take_over = source, source.identity, take_over
        self._sent = 0

    def save(self, progress: Progress | None) -> BackupPoint:
        retries, has_saved = Retries(self._source.patience, "adding a point"), self._reuse.saver == self._identity
        while True:
            shelf = self._series.newest()
            if has_saved and not (shelf.numbers or self._take_over):
                raise UnavailableError(
                    f"the points that were saved to {self._location.address} are not there; is its disk mounted? "
                    "A new Backups, or a new command, would begin again"
                )
            number = shelf.numbers[-1] + 1 if shelf.numbers else shelf.floor + 1
            sender = Sender(self._location, number)
            try:
                with self._location.saving(), Closing(sender):
                    point = self._attempt(shelf, sender, progress)
                if point is not None:
                    self._reuse.saver = self._identity
                    return point
            except ReplacedError:
                pass
            except StorageError as error:
                # Another save may have won, and a prune has then deleted what this one was writing.
                if error.errno != errno.ENOENT or self._series.newest().floor < number:
                    raise
            self._sent += sender.sent
            retries.count()

    def _attempt(self, shelf: Shelf, sender: Sender, progress: Progress | None) -> BackupPoint | None:
        parent = self._parent(shelf)
        is_damaged = parent is None or parent.head.number != sender.point - 1
        readable = self._series.first_readable(reversed(shelf.expected)) if is_damaged else None
        last = readable.head if readable else parent.head if parent else None
        if is_damaged and self._series.newest().numbers[-1:] != shelf.numbers[-1:]:
            return None  # It was not damaged, but pruned.
        if last is None:
            self._require_conditional_writes()
        elif last.store != self._identity and not self._take_over:
            raise refusal(self._location, "holds the backups of another store, or of the one that this was copied from")
        if parent is not None and bool(parent.contents.shard_map) != self._source.is_sharded:
            kind = (
                "cluster"
                if parent.contents.is_cluster
                else "sharded store"
                if parent.contents.shard_map
                else "plain store"
            )
            raise InvalidInputError(f"{self._location.address} holds the backups of a {kind}; name another")
        # Only the objects of the newest point are safe from a prune, so without that one all is sent anew.
        predecessor, parent = None if self._take_over else parent, None if is_damaged else parent
        # Files may have been mended only while the store was closed.
        rechecks = self._take_over or self._reuse.saver != self._identity
        contents, problems, time, set_aside = self._source.send(sender, Basis(parent, predecessor, rechecks), progress)
        stored_contents = self._send_contents(contents, parent, sender)
        head = PointHead(
            os.urandom(16) if last is None else last.location,
            self._identity,
            self._source.folder,
            sender.point,
            time,
            last.rising_since if last is not None and last.time <= time else sender.point,
            self._sent + sender.sent,
            problems[:PROBLEMS_KEPT],
            *stored_contents,
        )
        if (added := self._series.add(head)) is None:
            return None
        # What the store has set aside is reported too, though the location may have those bytes from a better day.
        places = {each[1:] for each in problems}
        problems += (each for each in set_aside if each[1:] not in places)
        for each in problems[:PROBLEMS_KEPT]:
            logger().warning("point %d was saved from a damaged store: %s", head.number, each)
        return replace(added.shown(), problems=problems)

    def _parent(self, shelf: Shelf) -> Parent | None:
        for number in reversed(shelf.expected):
            with suppress(ObjectDamage):
                contents = self._series.contents(head := self._series.point(number).head)
                return Parent(head, contents, self._reuse.unusable(shelf, head, contents))
        return None

    def _require_conditional_writes(self) -> None:
        self._location.create(PROBE, b"")
        if self._location.create(PROBE, b""):
            message = "it overwrites objects that it was asked only to create, so two saves could damage each other"
            raise StorageError(errno.ENOTSUP, message, self._location.address)

    def _send_contents(self, contents: Contents, parent: Parent | None, sender: Sender) -> tuple[str, int, int, bytes]:
        """Returns the last four fields of the point's head."""
        encoded = msgspec.msgpack.encode(contents)
        # A manifest has keys as its regions' bounds. A base is never kept beyond one, or an erased key could stay.
        if parent is not None and _manifests(parent.contents) == _manifests(contents):
            head = parent.head
            patch = patch_for(encoded, self._series.base(head))
            # Patches grow with each point. Once they have cost as much as a new base does, that is the cheaper way on.
            if head.patched <= head.base_size and head.base not in parent.unusable:
                return head.base, head.base_size, head.patched + len(patch), patch
        name = data_name(sender.point, f"{xxh3_64_hexdigest(encoded)}.base")
        return name, sender.send(name, pack(name, [encoded]).data), 0, patch_for(encoded, encoded)


def _manifests(contents: Contents) -> list[bytes]:
    return [part.manifest for part in contents.parts.values()]
