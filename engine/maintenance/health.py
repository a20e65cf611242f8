"""What is known to be wrong with a store, from its manifest and from what this process has met."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from keyrange.compaction.policy import STALL_FILES
from keyrange.errors import CorruptionError
from keyrange.instance.engine import Engine
from keyrange.maintenance.verify import Problem, inside, problem
from keyrange.meta.generation import Generation
from keyrange.meta.manifest import Damage
from keyrange.meta.names import name_of

# More sealed logs than this are a backlog.
MANY_LOGS = 8


class Health(NamedTuple):
    """A problem that concerns no one file has an empty `file`.

    `counts` has the number of problems of each kind that occurs: "damage", "failure", "backlog" or "low_disk". It names
    no tenant. `serving` is False only if no tenant at all can be read.
    """

    problems: list[Problem]
    counts: dict[str, int]
    serving: bool

    @property
    def ok(self) -> bool:
        return not self.problems


def located(engine: Engine, problems: list[Problem]) -> list[Problem]:
    return inside(engine.subfolder, problems)


def known_damage(engine: Engine, generation: Generation) -> list[Damage]:
    """What merges have set aside, and what this process has met in reading or verifying files that still count."""
    manifest = generation.manifest
    met = (
        Damage(file_id, key, message)
        for file_id, file in generation.mapped.copy().items()
        for key, message in file.found_damage.copy().items()
    )
    return list(
        {
            each[:2]: each
            for each in (*met, *engine.upkeep.found_damage, *manifest.damage)
            if each.file in (generation.files_in(manifest.span(each.table)) if each.table else manifest.file_ids)
        }.values()
    )


def as_problem(damage: Damage) -> Problem:
    return problem(damage.message, name_of(damage.file), damage.table)


def health_of(engine: Engine) -> Health:
    try:
        generation = engine.follower.now()[0].generation
    except CorruptionError as error:
        return unreadable(located(engine, [Problem.from_error(error)]))
    found = [("damage", as_problem(each)) for each in known_damage(engine, generation)]
    found += [(kind, problem(message, "")) for kind, message in _troubles(engine, generation)]
    return Health(located(engine, [each for _, each in found]), dict(Counter(kind for kind, _ in found)), True)


def unreadable(problems: list[Problem]) -> Health:
    """The health of an engine whose list of tables is damaged or missing."""
    return Health(problems, {"damage": len(problems)}, False)


def health_of_shards(shards: Sequence[Health], router: Health) -> Health:
    """Tenants are on the shards, and are found through the router."""
    parts = [*shards, router]
    counts = sum((Counter(part.counts) for part in parts), Counter[str]())
    serving = router.serving and any(shard.serving for shard in shards)
    return Health([each for part in parts for each in part.problems], dict(counts), serving)


def _troubles(engine: Engine, generation: Generation) -> Iterator[tuple[str, str]]:
    """The kind and the message of each."""
    upkeep, manifest = engine.upkeep, generation.manifest
    if engine.control.failed:
        yield "failure", "syncing the log has failed, so the store accepts no writes until it is opened again"
    for name, message in upkeep.failures.standing.copy().items():
        yield "failure", f"the last background {name} failed: {message}"
    if (logs := upkeep.sealed_logs()) > MANY_LOGS:
        yield "backlog", f"backlog: {logs:,} logs wait to be flushed"
    if manifest.depth > STALL_FILES:
        yield "backlog", f"backlog: a lookup may have to ask {manifest.depth:,} files, which wait to be merged"
    space = upkeep.room.measure(manifest.size)
    if space.free < space.headroom:
        yield "low_disk", f"low disk: with {space.free:,} bytes of room, puts are refused; deletes and drops still work"
    elif space.is_short:
        yield "low_disk", f"low disk: with {space.free:,} bytes of room, upkeep works harder and writers may be slowed"
    due = upkeep.compactor.due(manifest, heed_room=False) if manifest.format > 1 else ()
    most = max((step.room_needed for step in due), default=0)
    if most > max(upkeep.room.for_steps(), space.headroom):
        yield (
            "low_disk",
            f"low disk: rewriting a large file as volumes needs {most:,} bytes of room and there are {space.free:,}; "
            "segments go on merging, but its dead bytes stay",
        )
