"""Checking a store against itself: every checksum, the order of keys, Table.meta and the indexes."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

from keyrange.compaction.compactor import Progress
from keyrange.errors import CorruptionError, NotFoundError
from keyrange.host.forks import Unforkable
from keyrange.instance.engine import Engine
from keyrange.instance.fileset import FileSet, tenant_tag
from keyrange.keyfile.envelope import REPAIR_ADVICE
from keyrange.keyfile.file import HEADER_SIZE
from keyrange.keyfile.locks import Span, exclusive
from keyrange.layers.logindex import LogIndex
from keyrange.log.logfiles import missing_log, open_log, require_length
from keyrange.log.logreader import LogReader
from keyrange.meta.catalog import mismatches
from keyrange.meta.generation import Generation, open_file
from keyrange.meta.manifest import MANIFEST_KEY, Damage
from keyrange.meta.names import CATALOG, PUBLISH_LOCK, collection_starts, describe, name_of, prefix_of, split_key
from keyrange.meta.storefile import StoreFile
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tending.rounds import tended_among


class Problem(NamedTuple):
    """One piece of damage. `tenant` and `table` are None where it is not one table's."""

    message: str
    file: str
    tenant: str | None = None
    table: str | None = None

    @classmethod
    def from_error(cls, error: CorruptionError) -> "Problem":
        """For damage that keeps a store from opening, whose message names the file."""
        named = re.search(r"\b(\d{6,}\.(keyfile|segment|log)|\w+-\d+\.load)\b", str(error))
        return problem(error, named[0] if named else CATALOG)

    def __str__(self) -> str:
        return self.message


class VerifyReport(NamedTuple):
    """`problems` is empty when the store is sound. The rest says how much was checked."""

    problems: list[Problem]
    files: int
    ranges: int
    bytes: int


def problem(error: Exception | str, file: str, key: bytes | None = None) -> Problem:
    return Problem(str(error).removesuffix(REPAIR_ADVICE), file, *(split_key(key) if key else ()))


def inside(folder: str, problems: list[Problem]) -> list[Problem]:
    """The problems of the shard in `folder`, with that put before their messages and file names.

    Those of a plain store, for which `folder` is empty, stay as they are.
    """
    if not folder:
        return problems
    return [each._replace(message=f"{folder}: {each}", file=os.path.join(folder, each.file)) for each in problems]


def verify(engine: Engine, progress: Progress | None = None) -> VerifyReport:
    try:
        fileset, position, _pin = engine.follower.pinned(b"")
    except CorruptionError as error:
        return VerifyReport([Problem.from_error(error)], 0, 0, 0)
    generation, problems, found = fileset.generation, list[Problem](), list[Damage]()
    loaded = [file for files in fileset.loads.values() for file in files]
    ranges = done = 0
    total = sum(file.size for file in (*generation.mapped.values(), *loaded))
    checks = [
        (file, name_of(file), partial(open_anew, engine, generation, file)) for file in generation.manifest.file_ids
    ]
    for file_id, name, opened in [*checks, *((0, file.name, partial(lambda file: file, file)) for file in loaded)]:
        for key, failure, size in _check_file(opened):
            if failure is not None:
                problems.append(problem(failure, name, key))
                if file_id:
                    found.append(Damage(file_id, key or b"", problems[-1].message))
            ranges += size > 0
            done += size
            if progress is not None:
                progress(done, max(done, total))
    ends = fileset.log_ends(position)
    problems += _check_logs(engine, fileset, ends)
    problems += _check_catalog(engine, {each.file for each in problems})
    problems += _check_collections(engine, {each.tenant for each in problems})
    problems += _check_compressed(engine, {each.tenant for each in problems})
    engine.upkeep.found_damage = found
    files = len(checks) + len(loaded) + len(fileset.logs) + 1
    return VerifyReport(problems, files, ranges, total + sum(ends))


def open_anew(engine: Engine, generation: Generation, file_id: int) -> StoreFile:
    """The file may have been cut short since it was mapped."""
    try:
        return open_file(engine.folder, generation.manifest, file_id)
    except NotFoundError:
        if engine.catalog.manifest().stamp(file_id) is not None or file_id not in generation.mapped:
            raise CorruptionError(f"{name_of(file_id)} is missing") from None
        return generation.mapped[file_id]


def _check_file(opened: Callable[[], StoreFile]) -> Iterator[tuple[bytes | None, CorruptionError | None, int]]:
    """Yields each range's table, its damage if it has any, and its length."""
    try:
        file = opened()
        file.verify_trailer()
        entries = sorted((entry for entry in file.entries() if entry.detail), key=lambda entry: entry.offset)
    except CorruptionError as error:
        yield None, error, 0
        return
    ends = [HEADER_SIZE] + [entry.offset + entry.length for entry in entries]
    if ends != [entry.offset for entry in entries] + [file.trailer_offset]:
        yield None, CorruptionError(f"{file.name}: the ranges overlap or leave gaps"), 0
    for entry in entries:
        try:
            file.fresh_range(entry).verify()
            yield entry.name, None, entry.length
        except CorruptionError as error:
            yield entry.name, error, entry.length


def _check_logs(engine: Engine, fileset: FileSet, ends: list[int]) -> Iterator[Problem]:
    for log, end in zip(fileset.logs, ends, strict=True):
        try:
            opened = open_log(engine.folder, fileset.generation.manifest.store_id, log.number)
            if opened is not None:
                require_length(opened, end)
            elif log.number >= engine.catalog.manifest().first_log:
                raise missing_log(log.number)
            sound = log.log.sound_part(end)[0]
            if sound == end:
                LogIndex(log.log).apply_all(end)
                continue
        except CorruptionError as error:
            yield problem(error, log.log.name)
            continue
        key, message = frame_damage(log.log, sound, end)
        yield problem(message, log.log.name, key)


def frame_damage(log: LogReader, offset: int, end: int) -> tuple[bytes | None, str]:
    """The key of the table that a damaged frame seems to write to, and a message."""
    frame = log.frame_at(offset, end)
    key = next((key for _, key in frame[2] if key), None) if frame else None
    place = log.name if key is None else f"{log.name}, {describe(key)}"
    return key, f"{place}: the frame at offset {offset} is damaged"


def _catalog_mismatches(engine: Engine) -> list[bytes]:
    folder = engine.folder
    if engine.catalog.standby_position() is not None:
        return []
    # If there is no lock file, no writer has ever opened the store.
    with exclusive(folder, PUBLISH_LOCK, os.O_RDONLY, span=Span.SHORT) if folder.has(PUBLISH_LOCK) else nullcontext():
        engine.catalog.check_structure()
        generation, _pin, stored = engine.catalog.stored()
    return mismatches(generation, stored)


def _check_catalog(engine: Engine, reported: set[str]) -> Iterator[Problem]:
    try:
        for key in _catalog_mismatches(engine):
            if key in (b"", MANIFEST_KEY):
                yield problem(f"{CATALOG}: the list of files is damaged", CATALOG)
            else:
                yield problem(f"{CATALOG}: the row of {describe(key)} does not match the files", CATALOG, key)
    except CorruptionError as error:
        # Rows cannot be compared with a trailer that is unreadable, which has been reported already.
        if (found := Problem.from_error(error)).file not in reported:
            yield found


def _check_collections(engine: Engine, damaged: set[str | None]) -> Iterator[Problem]:
    """Compares records and indexes, skipping `damaged` tenants; or all, if some damage is not one tenant's."""
    for start in () if None in damaged else collection_starts(engine.table_keys()):
        with Unforkable():
            from keyrange.indexing import scrub

        if split_key(start)[0] not in damaged:
            now = SnapshotScope(engine, prefix_of(start), tenant_tag(prefix_of(start)))
            for key, message in scrub.mismatches(now, start):
                yield problem(f"{describe(key)}: {message}", CATALOG, key)


def _check_compressed(engine: Engine, damaged: set[str | None]) -> Iterator[Problem]:
    """Looks for rows without their dictionary. `damaged` is as above."""
    if None in damaged:
        return
    fileset, position, _pin = engine.follower.pinned(b"")
    for key in sorted(tended_among(fileset, position, b"")):
        with Unforkable():
            from keyrange.maintenance.companions import unreadable_rows

        if split_key(key)[0] not in damaged:
            now = SnapshotScope(engine, prefix_of(key), tenant_tag(prefix_of(key)))
            if count := sum(1 for _ in unreadable_rows(now, key)):
                yield problem(f"{describe(key)}: the dictionary of {count:,} rows is lost", CATALOG, key)
