"""Saving a plain or a sharded store, whose files are on this machine."""

from collections.abc import Iterator

from keyrange.backups.location.contract import Location
from keyrange.backups.point import Contents
from keyrange.backups.saving.capture import Capture, capture
from keyrange.backups.saving.logs import continues
from keyrange.backups.saving.parts import PartUpload, problems_in
from keyrange.backups.saving.sender import Sender
from keyrange.backups.saving.source import Basis, Parent, SavingSource, SentStore, refusal
from keyrange.compaction.compactor import Progress
from keyrange.errors import CorruptionError
from keyrange.instance.engine import Engine, Home
from keyrange.keyfile.envelope import REPAIR_ADVICE
from keyrange.maintenance.health import as_problem, known_damage
from keyrange.maintenance.verify import Problem, inside
from keyrange.meta.names import SHARD
from keyrange.shards.home import Shards
from keyrange.standby.identity import identity_of


class LocalSource(SavingSource):
    """`engine` is the one that has the store's identity: a plain store's own, or the router."""

    def __init__(self, location: Location, home: Home, engine: Engine) -> None:
        self._location, self._home = location, home
        self.identity, self.folder = identity_of(engine.folder, engine.store_id), home.folder.identity[1]
        self.is_sharded, self.patience = isinstance(home, Shards), home.folder.patience

    def send(self, sender: Sender, basis: Basis, progress: Progress | None) -> SentStore:
        taken = capture(self._home)
        if basis.predecessor is not None:
            self._require_successor(taken, basis.predecessor)
        return SentStore(*self._send_parts(taken, basis, sender, progress), taken.time, _known_problems(taken))

    def _require_successor(self, taken: Capture, parent: Parent) -> None:
        """A copy made by hand has its store's identity. In another folder, it must show that it lacks nothing."""
        for name, part in taken.parts.items():
            saved, fileset = parent.contents.parts.get(name), part.fileset
            if saved is None or saved.read_manifest().store_id != fileset.generation.manifest.store_id:
                continue
            last, logs = saved.logs[-1], zip(fileset.logs, fileset.log_ends(part.position), strict=True)
            same = [continues(log.log, end, last) for log, end in logs if log.number == last.number]
            if not all(same) or fileset.active.number < last.number:
                raise refusal(self._location, "has writes that this store lacks, as if it were an outdated copy")
            if not same and parent.head.folder != self.folder:
                raise refusal(
                    self._location, "was saved to from another folder, and may have writes that this one lacks"
                )

    def _send_parts(
        self, taken: Capture, basis: Basis, sender: Sender, progress: Progress | None
    ) -> tuple[Contents, list[Problem]]:
        parent, rechecks = basis.parent, basis.rechecks_damage
        earlier, unusable = (parent.contents.parts, parent.unusable) if parent else ({}, set[str]())
        shard_map, problems = tuple(taken.shard_map or ()), list[Problem]()
        uploads, unreadable = dict[str, PartUpload](), dict(taken.unreadable)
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
                or parent.contents.is_cluster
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


def _known_problems(taken: Capture) -> Iterator[Problem]:
    for name, part in taken.parts.items():
        yield from inside(name, list(map(as_problem, known_damage(part.engine, part.fileset.generation))))
