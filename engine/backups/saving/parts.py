"""Sending what one part of a store has, and the last point lacks."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from keyrange.backups.point import SavedFile, SavedPart
from keyrange.backups.saving.capture import CapturedPart
from keyrange.backups.saving.files import FileUpload, Opened, Raw, is_sound
from keyrange.backups.saving.logs import LogUpload, continues
from keyrange.backups.saving.sender import Outlet
from keyrange.errors import CorruptionError
from keyrange.keyfile.fs import map_whole
from keyrange.keyfile.syscalls import Mapping
from keyrange.maintenance.verify import Problem, open_anew, problem
from keyrange.meta.generation import Generation, ReplacedError
from keyrange.meta.manifest import Manifest
from keyrange.meta.names import LOG, file_name, id_of, name_of


def problems_in(part: SavedPart) -> Iterator[Problem]:
    for log in part.logs:
        yield from (problem(message, file_name(log.number, LOG), key) for key, message in log.damage)
    manifest = part.read_manifest()
    listed = set(map(name_of, manifest.file_ids))
    yield from (problem(f"{name} is missing", name) for name in sorted(listed - part.files.keys()))
    for name, file in part.files.items():
        for key, message in file.damage:
            if (
                not key
                or name not in listed
                or any(id_of(name) in manifest.files_in(each) for each in manifest.span(key))
            ):
                yield problem(message, name, key)


class _Missing(Exception):
    """A file that the store lists is not there."""


class PartUpload:
    """Plans the sending of what one part has and `earlier` lacks."""

    def __init__(
        self,
        sender: Outlet,
        part: CapturedPart,
        earlier: SavedPart | None,
        unusable: set[str],
        *,
        rechecks_damage: bool,
    ) -> None:
        """With `rechecks_damage`, what was damaged when it was saved is sent again if it is sound now."""
        fileset, generation = part.fileset, part.fileset.generation
        self._manifest, self._files = _in_todays_format(generation), dict[str, SavedFile | FileUpload]()
        part.sync_logs()
        logs, self._logs = {log.number: log for log in earlier.logs} if earlier else {}, []
        for log, end in zip(fileset.logs, fileset.log_ends(part.position), strict=True):
            saved = logs.get(log.number)
            if saved is not None and (
                not continues(log.log, end, saved)
                or (saved.damage and rechecks_damage and log.log.sound_part(end)[0] == end)
            ):
                saved = None
            self._logs.append(LogUpload(sender, log.log, end, saved, lambda name: name not in unusable))
        files = earlier.files.values() if earlier else ()
        known = {file.stamp: file for file in files if not unusable or unusable.isdisjoint(file.object_names())}
        for name, stamp, opened, raw in _files_of(part, self._manifest):
            kept = known.get(stamp)
            if kept is not None and kept.damage and rechecks_damage and is_sound(opened):
                kept = None
            with suppress(_Missing):
                self._files[name] = kept or FileUpload(sender, stamp, opened, raw)
        self._rows = None if self._has_all_trailers() else _rows_of(part)

    def _has_all_trailers(self) -> bool:
        files = [self._files.get(name_of(file_id)) for file_id in self._manifest.file_ids]
        return all(each and (each.has_index if isinstance(each, FileUpload) else each.index_head) for each in files)

    def saved(self) -> SavedPart:
        """Once the sender has run."""
        files = {name: each.saved() if isinstance(each, FileUpload) else each for name, each in self._files.items()}
        return SavedPart(self._manifest.sealed, self._rows, files, tuple(log.saved() for log in self._logs))


def _files_of(part: CapturedPart, manifest: Manifest) -> Iterator[tuple[str, int, Opened, Raw]]:
    """Each file's name and stamp, and the last two arguments of FileUpload."""
    for file_id, facts in manifest.facts.items():
        opened = partial(open_anew, part.engine, part.fileset.generation, file_id)
        yield name_of(file_id), facts.stamp, opened, partial(_raw, part, file_id)
    for file in (file for loaded in part.fileset.loads.values() for file in loaded):
        yield file.name, file.facts.stamp, partial(lambda file: file, file), partial(lambda file: file.mapping, file)


def _in_todays_format(generation: Generation) -> Manifest:
    """A store of format 1 that has only been opened read-only still has that format's manifest."""
    old = generation.manifest
    if old.format > 1:
        return old
    return Manifest.of(
        old.store_id, old.generation, old.first_log, old.next_file, generation.regions(), generation.facts()
    )


def _raw(part: CapturedPart, file_id: int) -> Mapping:
    if (file := part.engine.folder.find(name_of(file_id))) is not None:
        return map_whole(file)
    if part.engine.catalog.manifest().stamp(file_id) is None:
        raise ReplacedError
    raise _Missing


def _rows_of(part: CapturedPart) -> dict[bytes, bytes] | None:
    """Where a trailer is damaged, only Table.meta can tell which tables do not depend on that file."""
    catalog = part.engine.catalog
    try:
        rows, whole = catalog.sound_rows()
    except CorruptionError:
        return None
    if catalog.manifest().sealed != part.fileset.generation.manifest.sealed:
        raise ReplacedError
    return {key: row.encode() for key, row in rows.items()} if whole else None
