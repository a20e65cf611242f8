"""A store's files and tables at one moment, and what `reclaim` would make of them."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from keyrange.compaction.policy import floors
from keyrange.compaction.reclaiming import has_unlisted_rows, needs_folding
from keyrange.errors import CorruptionError
from keyrange.instance.engine import Engine
from keyrange.instance.fileset import FileSet
from keyrange.log.logfiles import split_position
from keyrange.log.logreader import EVERYTHING, HEADER_SIZE
from keyrange.maintenance.health import health_of, known_damage, located
from keyrange.maintenance.layout import TableLayout, table_layout
from keyrange.maintenance.verify import Problem, problem
from keyrange.meta.names import KEYFILE, STORE_PREFIX, name_of


class FileLayout(NamedTuple):
    """A volume or a segment. `unlisted_bytes` belong to no table any more, and wait for the rest to be moved out."""

    name: str
    size: int
    unlisted_bytes: int

    @property
    def is_volume(self) -> bool:
        return self.name.endswith(KEYFILE)


class Survey(NamedTuple):
    """`tables` leaves out those that damage keeps from being counted, which are among the `problems`.

    `reclaim_wins` and `reclaim_writes` are estimates, in bytes.
    """

    files: list[FileLayout]
    tables: list[TableLayout]
    problems: list[Problem]
    log_bytes: int
    reclaim_wins: int
    reclaim_writes: int


def survey(engines: Sequence[Engine], prefixes: Sequence[bytes]) -> Survey:
    each = [_survey(engine, prefixes) for engine in engines]
    return Survey(
        [file for part in each for file in part.files],
        sorted(table for part in each for table in part.tables),
        [found for part in each for found in part.problems],
        *(sum(figures) for figures in zip(*(part[3:] for part in each), strict=True)),
    )


def _survey(engine: Engine, prefixes: Sequence[bytes]) -> Survey:
    fileset, position, _pin = engine.follower.pinned(b"")
    generation, offset = fileset.generation, split_position(position)[1]
    tables, unreadable = {}, []
    for key in {key for prefix in prefixes for key in fileset.table_keys(prefix, offset)}:
        try:
            tables[key] = table_layout(engine, fileset, offset, key)
        except CorruptionError as error:
            unreadable.append(problem(error, Problem.from_error(error).file, key))
    listed = Counter[int]()
    for region in generation.regions():
        listed.update(dict(zip(region.files, region.sizes, strict=True)))
    files = [
        FileLayout(os.path.join(engine.subfolder, name_of(file)), facts.size, max(0, facts.body - listed[file]))
        for file, facts in generation.facts().items()
    ]
    problems = health_of(engine).problems
    problems += [each for each in located(engine, unreadable) if each[1:] not in {known[1:] for known in problems}]
    log_bytes = sum(end - HEADER_SIZE for end in fileset.log_ends(position))
    own = [table for key, table in tables.items() if not key.startswith(STORE_PREFIX)]
    return Survey(files, own, problems, log_bytes, *_reclaim_estimate(engine, fileset, prefixes, tables))


def _reclaim_estimate(
    engine: Engine, fileset: FileSet, prefixes: Sequence[bytes], tables: dict[bytes, TableLayout]
) -> tuple[int, int]:
    """The bytes won and written. The tenants' own dead bytes are counted; their neighbours' are taken to stay."""
    generation, sizes, wanted = fileset.generation, engine.upkeep.compactor.sizes(), tuple(prefixes)
    manifest, facts = generation.manifest, generation.facts()
    folded = {
        each for start in wanted for each in manifest.under(start) if needs_folding(generation, each, start, sizes)
    }
    # Deleting expired rows comes first, and makes their regions need it.
    folded.update(index for key, table in tables.items() if table.expired_rows for index in manifest.span(key))
    logged, stored = Counter[bytes](), Counter[bytes]()
    for log in fileset.logs:
        keys = set(log.directory_changes(None, EVERYTHING))
        for tag, table_id, key in log.tables():
            if key and key.startswith(wanted):
                keys.add(key)
                logged[key] += log.puts(tag, table_id)[1]
        folded.update(index for key in keys if key.startswith(wanted) for index in manifest.span(key))
    rewritten = generation.files_in(folded - floors(manifest).keys())
    rewritten.update(file for file in facts if any(has_unlisted_rows(generation, file, each) for each in wanted))
    for file in generation.mapped.copy().values():
        with suppress(CorruptionError):
            stored.update({entry.name: entry.length for prefix in wanted for entry in file.entries(prefix)})
    damaged = {each.table for each in known_damage(engine, generation)}
    wins = sum(_dead(tables.get(key), stored[key], logged[key]) for key in (stored + logged).keys() - damaged)
    return wins, max(0, sum(facts[file].body for file in rewritten) + logged.total() - wins)


def _dead(table: TableLayout | None, stored: int, logged: int) -> int:
    """Of the bytes that files and logs have under a table's name. `table` is None if it has been dropped."""
    if table is None:
        return stored + logged
    listed = sum(extent.length for extent in table.extents)
    return stored - listed + (listed + logged) * table.dead_bytes // max(1, table.live_bytes + table.dead_bytes)
