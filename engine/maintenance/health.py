"""What is known to be wrong with a store, from its manifest and from what this process has met."""

from collections.abc import Iterator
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
    """A problem that concerns no one file has an empty `file`."""

    problems: list[Problem]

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


def problems_of(engine: Engine) -> list[Problem]:
    try:
        generation = engine.follower.now()[0].generation
    except CorruptionError as error:
        return located(engine, [Problem.from_error(error)])
    damage = map(as_problem, known_damage(engine, generation))
    return located(engine, [*damage, *(problem(message, "") for message in _troubles(engine, generation))])


def _troubles(engine: Engine, generation: Generation) -> Iterator[str]:
    upkeep, manifest = engine.upkeep, generation.manifest
    if engine.control.failed:
        yield "syncing the log has failed, so the store accepts no writes until it is opened again"
    for name, message in upkeep.failures.standing.copy().items():
        yield f"the last background {name} failed: {message}"
    if (logs := upkeep.sealed_logs()) > MANY_LOGS:
        yield f"backlog: {logs:,} logs wait to be flushed"
    if manifest.depth > STALL_FILES:
        yield f"backlog: a lookup may have to ask {manifest.depth:,} files, which wait to be merged"
    space = upkeep.room.measure(manifest.size)
    if space.free < space.headroom:
        yield f"low disk: with {space.free:,} bytes of room, puts are refused; deletes and drops still work"
    elif space.is_short:
        yield f"low disk: with {space.free:,} bytes of room, upkeep works harder and writers may be slowed"
    due = upkeep.compactor.due(manifest, heed_room=False) if manifest.format > 1 else ()
    most = max((step.room_needed for step in due), default=0)
    if most > max(upkeep.room.for_steps(), space.headroom):
        yield (
            f"low disk: rewriting a large file as volumes needs {most:,} bytes of room and there are {space.free:,}; "
            "segments go on merging, but its dead bytes stay"
        )
