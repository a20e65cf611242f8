"""One save: read the newest point, take the store at one moment, send what that point lacks, and add the next."""

import errno
import os
from collections.abc import Iterator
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
from keyrange.errors import InvalidInputError, StorageError
from keyrange.host.patience import Retries
from keyrange.instance.background import logger
from keyrange.instance.engine import Engine, Home
from keyrange.keyfile.envelope import REPAIR_ADVICE
from keyrange.maintenance.health import as_problem, known_damage
from keyrange.maintenance.verify import Problem, inside
from keyrange.meta.generation import ReplacedError
from keyrange.standby.identity import identity_of

PROBLEMS_KEPT = 100


class Parent(NamedTuple):
    """The newest point, with the names of those of its objects that must not be relied on."""

    head: PointHead
    contents: Contents
    unusable: set[str]


class Saver:
    """`engine` is the one that has the store's identity: a plain store's own, or the router."""

    def __init__(self, series: Series, reuse: Reuse, home: Home, engine: Engine, take_over: bool) -> None:
        self._series, self._location, self._reuse = series, series.location, reuse
        self._home, self._take_over = home, take_over
        self._identity = identity_of(engine.folder, engine.store_id)
        self._sent = 0

    def save(self, progress: Progress | None) -> BackupPoint:
        retries = Retries(self._home.folder.patience, "adding a point")
        while True:
            shelf = self._series.newest()
            number = shelf.numbers[-1] + 1 if shelf.numbers else shelf.floor + 1
            sender = Sender(self._location, number)
            try:
                if (point := self._attempt(shelf, sender, progress)) is not None:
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
        last, parent = self._last_point(shelf)
        if last is None:
            self._require_conditional_writes()
        elif last.store != self._identity and not self._take_over:
            raise self._refusal("holds the backups of another store, or of the one that this was copied from")
        if parent is None and self._series.newest().numbers[-1:] != shelf.numbers[-1:]:
            return None  # It was not damaged, but pruned.
        taken = capture(self._home)
        if parent is not None:
            self._require_successor(taken, parent.contents)
        contents, problems = self._send_parts(taken, parent, sender, progress)
        base, base_size, patched, patch = self._send_contents(contents, parent, sender)
        location, time = (
            (os.urandom(16), taken.time) if last is None else (last.location, max(taken.time, last.time + 1))
        )
        sent, kept = self._sent + sender.sent, problems[:PROBLEMS_KEPT]
        head = PointHead(location, self._identity, sender.point, time, sent, kept, base, base_size, patched, patch)
        if (added := self._series.add(head)) is None:
            return None
        # What the store has set aside is reported too, though the location may have those bytes from a better day.
        places = {each[1:] for each in problems}
        problems += (each for each in _known_problems(taken) if each[1:] not in places)
        for each in problems[:PROBLEMS_KEPT]:
            logger().warning("point %d was saved from a damaged store: %s", head.number, each)
        return replace(added.shown(), problems=problems)

    def _last_point(self, shelf: Shelf) -> tuple[PointHead | None, Parent | None]:
        """The newest head that can be read; and the newest point, unless that is damaged and all must be sent anew."""
        if (last := self._series.first_readable(shelf.numbers[-1:])) is None:
            last = self._series.first_readable(reversed(self._series.listed().numbers)) if shelf.numbers else None
            return None if last is None else last.head, None
        try:
            contents = self._series.contents(last.head)
        except ObjectDamage:
            return last.head, None
        return last.head, Parent(last.head, contents, self._reuse.unusable(shelf, last.head, contents))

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

    def _require_successor(self, taken: Capture, earlier: Contents) -> None:
        """A copy that was made by other means has its store's identity, and shows only by having fallen behind."""
        if bool(earlier.shard_map) != (taken.shard_map is not None):
            kind = "sharded" if earlier.shard_map else "plain"
            raise InvalidInputError(f"{self._location.address} holds the backups of a {kind} store; name another")
        for name, part in taken.parts.items() if not self._take_over else ():
            if (saved := earlier.parts.get(name)) is None or saved.read_manifest().store_id != part.engine.store_id:
                continue
            last, logs = saved.logs[-1], zip(part.fileset.logs, part.fileset.log_ends(part.position), strict=True)
            is_same = all(continues(log.log, end, last) for log, end in logs if log.number == last.number)
            if not is_same or part.fileset.active.number < last.number:
                raise self._refusal("has writes that this store lacks, as if it were an outdated copy")

    def _send_parts(
        self, taken: Capture, parent: Parent | None, sender: Sender, progress: Progress | None
    ) -> tuple[Contents, list[Problem]]:
        earlier, unusable = (parent.contents.parts, parent.unusable) if parent else ({}, set[str]())
        shard_map, problems = tuple(taken.shard_map or ()), list[Problem]()
        for name, error in taken.unreadable.items():
            # One shard's damage must not end the backups of the others.
            if parent is None or name not in earlier or parent.contents.shard_map != shard_map:
                raise error
            cause = str(error).removesuffix(REPAIR_ADVICE)
            problems.append(Problem(f"{name} cannot be read, so the point has it as it was last saved: {cause}", name))
        uploads = {name: PartUpload(sender, part, earlier.get(name), unusable) for name, part in taken.parts.items()}
        sender.run(progress)
        parts = {name: earlier[name] for name in taken.unreadable}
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
