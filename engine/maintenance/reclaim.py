"""`reclaim` for one engine, with its report."""

from collections.abc import Sequence
from typing import NamedTuple

from keyrange.compaction.compactor import Progress
from keyrange.instance.engine import Engine
from keyrange.maintenance.health import as_problem, known_damage, located
from keyrange.maintenance.verify import Problem


class ReclaimReport(NamedTuple):
    """`problems` are the damaged ranges that were kept as they are. The other two are bytes."""

    problems: list[Problem]
    freed: int
    written: int


def _size(engine: Engine) -> int:
    fileset, position = engine.follower.now()
    return fileset.generation.manifest.size + sum(fileset.log_ends(position))


def reclaim(engine: Engine, prefixes: Sequence[bytes], progress: Progress | None) -> ReclaimReport:
    engine.require_writable()
    before = _size(engine)
    written = engine.upkeep.reclaim(prefixes, progress)
    damage = known_damage(engine, engine.follower.now()[0].generation)
    problems = [as_problem(each) for each in damage if not each.table or each.table.startswith(tuple(prefixes))]
    return ReclaimReport(located(engine, problems), max(0, before - _size(engine)), written)
