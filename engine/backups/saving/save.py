"""One save: read the newest point, take the store at one moment, send what that point lacks, and add the next."""

import errno
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import msgspec
from xxhash import xxh3_64_hexdigest

from keyrange.backups.location.contract import ObjectDamage
from keyrange.backups.packs import pack
from keyrange.backups.point import BackupPoint, Contents, PointHead, data_name
from keyrange.backups.saving.capture import Capture, capture
from keyrange.backups.saving.logs import continues
from keyrange.backups.saving.parts import PartUpload, problems_in
from keyrange.backups.saving.reuse import Reuse
from keyrange.backups.saving.sender import Sender
from keyrange.backups.series import PROBE, Series, Shelf, patch_for
from keyrange.compaction.compactor import Progress
from keyrange.errors import CorruptionError, InvalidInputError, StorageError, UnavailableError
from keyrange.host.guards import Closing
from keyrange.host.patience import Retries
from keyrange.instance.background import logger
from keyrange.instance.engine import Engine, Home
from keyrange.keyfile.envelope import REPAIR_ADVICE
from keyrange.maintenance.health import as_problem, known_damage
from keyrange.maintenance.verify import Problem, inside
from keyrange.meta.generation import ReplacedError
from keyrange.meta.names import SHARD
from keyrange.standby.identity import identity_of

PROBLEMS_KEPT = 100


class Parent(NamedTuple):
    """The newest point that can be read. `unusable` names those of its objects that the next must not list."""

    head: PointHead
    contents: Contents
    unusable: set[str]


class Saver:
    """`engine` is the one that has the store's identity: a plain store's own, or the router."""

    def __init__(self, series: Series, reuse: Reuse, home: Home, engine: Engine, take_over: bool) -> None:
        self._series, self._location, self._reuse = series, series.location, reuse
        self._home, self._take_over = home, take_over
        self._identity, self._folder = identity_of(engine.folder, engine.store_id), home.folder.identity[1]
        self._sent = 0

    def save(self, progress: Progress | None) -> BackupPoint:
        retries, has_saved = Retries(self._home.folder.patience, "adding a point"), self._reuse.saver == self._identity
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
            raise self._refusal("holds the backups of another store, or of the one that this was copied from")
        taken = capture(self._home)
        if parent is not None:
            self._require_successor(taken, parent)
        # Only the objects of the newest point are safe from a prune, so without that one all is sent anew.
        parent = None if is_damaged else parent
        contents, problems = self._send_parts(taken, parent, sender, progress)
        stored_contents = self._send_contents(contents, parent, sender)
        head = PointHead(
            os.urandom(16) if last is None else last.location,
            self._identity,
            self._folder,
            sender.point,
            taken.time,
            last.rising_since if last is not None and last.time <= taken.time else sender.point,
            self._sent + sender.sent,
            problems[:PROBLEMS_KEPT],
            *stored_contents,
        )
        if (added := self._series.add(head)) is None:
            return None
        # What the store has set aside is reported too, though the location may have those bytes from a better day.
        places = {each[1:] for each in problems}
        problems += (each for each in _known_problems(taken) if each[1:] not in places)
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

    def _refusal(self, cause: str) -> InvalidInputError:
        return InvalidInputError(
            f"{self._location.address} {cause}; name another location, or save with take_over (--take-over) "
            "if this store is to take that one's place"
        )

    def _require_successor(self, taken: Capture, parent: Parent) -> None:
        """A copy made by hand has its store's identity. In another folder, it must show that it lacks nothing."""
        if bool(parent.contents.shard_map) != (taken.shard_map is not None):
            kind = "sharded" if parent.contents.shard_map else "plain"
            raise InvalidInputError(f"{self._location.address} holds the backups of a {kind} store; name another")
        for name, part in taken.parts.items() if not self._take_over else ():
            saved, fileset = parent.contents.parts.get(name), part.fileset
            if saved is None or saved.read_manifest().store_id != fileset.generation.manifest.store_id:
                continue
            last, logs = saved.logs[-1], zip(fileset.logs, fileset.log_ends(part.position), strict=True)
            same = [continues(log.log, end, last) for log, end in logs if log.number == last.number]
            if not all(same) or fileset.active.number < last.number:
                raise self._refusal("has writes that this store lacks, as if it were an outdated copy")
            if not same and parent.head.folder != self._folder:
                raise self._refusal("was saved to from another folder, and may have writes that this one lacks")

    def _send_parts(
        self, taken: Capture, parent: Parent | None, sender: Sender, progress: Progress | None
    ) -> tuple[Contents, list[Problem]]:
        earlier, unusable = (parent.contents.parts, parent.unusable) if parent else ({}, set[str]())
        shard_map, problems = tuple(taken.shard_map or ()), list[Problem]()
        uploads, unreadable = dict[str, PartUpload](), dict(taken.unreadable)
        # Files may have been mended only while the store was closed.
        rechecks = self._take_over or self._reuse.saver != self._identity
        for name, part in taken.parts.items():
            try:
                uploads[name] = PartUpload(sender, part, earlier.get(name), unusable, rechecks_damage=rechecks)
            except CorruptionError as error:
                unreadable[name] = error
        for name, failure in unreadable.items():
            # One shard's damage must not end the backups of the others.
            if (
                parent is None
                or name not in earlier
                or not name.startswith(SHARD)
                or parent.contents.shard_map != shard_map
            ):
                raise failure
            cause = str(failure).removesuffix(REPAIR_ADVICE)
            problems.append(Problem(f"{name} cannot be read, so the point has it as it was last saved: {cause}", name))
        sender.run(progress)
        parts = {name: earlier[name] for name in unreadable}
        for name, upload in uploads.items():
            parts[name] = upload.saved()
            problems += inside(name, list(problems_in(parts[name])))
        return Contents(dict(sorted(parts.items())), shard_map), problems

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


def _known_problems(taken: Capture) -> Iterator[Problem]:
    for name, part in taken.parts.items():
        yield from inside(name, list(map(as_problem, known_damage(part.engine, part.fileset.generation))))
