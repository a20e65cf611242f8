"""Moving a standby's folder to a point, or making the folder one.

All that is new is first fetched under names that mean nothing to readers, with no lock that a promotion would wait for.
It is then put in place, still unseen, and counts from the moment at which the standby's state is replaced.
"""

import os

from keyrange.backups.location.contract import Location
from keyrange.backups.point import Contents, PointHead, SavedFile, SavedPart
from keyrange.backups.restoring.fetching import Fetcher
from keyrange.backups.restoring.numbering import part_for, shifted_name, with_emptied_shards
from keyrange.compaction.compactor import Progress
from keyrange.errors import InvalidInputError
from keyrange.host.guards import Closing, GuardStack
from keyrange.keyfile.fs import Folder
from keyrange.log.controlfile import create_for_copy
from keyrange.log.logfiles import changed_header
from keyrange.log.logreader import HEADER_SIZE
from keyrange.meta.names import CATALOG, FETCHED, FETCHING, LOG, ROUTER, UNFINISHED_COPY, file_name, is_passing_name
from keyrange.shards.gates import Gates
from keyrange.standby.catalog import manifest_of, write_empty_catalog
from keyrange.standby.identity import give_identity
from keyrange.standby.promotion import remove_other_files, remove_other_shards
from keyrange.standby.state import StandbyPart, StandbyState, StateFile, changing, commit_state, part_folder

COPIED_AT_ONCE = 8 << 20


class Promoted(Exception):
    """The folder has been opened for writing, and so takes no more points."""


def held_state(root: Folder) -> StandbyState | None:
    """None if the folder is yet to take its first point."""
    if root.has(UNFINISHED_COPY):
        return None
    if (state := StateFile(root).read()) is None:
        raise Promoted
    return state


def take_point(
    root: Folder, location: Location, head: PointHead, contents: Contents, progress: Progress | None
) -> None:
    """The caller holds FOLLOWING_LOCK."""
    held = held_state(root)
    if held is not None and (held.location != head.location or contents.top_part not in held.parts):
        raise InvalidInputError(
            f"{root.path} follows other backups than those at {location.address}; follow these in a new folder"
        )
    fetcher, parts = Fetcher(location), dict[str, ArrivingPart]()
    with GuardStack() as opened:
        try:
            for name, saved in (with_emptied_shards(contents.parts, held) if held else contents.parts).items():
                root.make_subfolder(name or ".")
                folder = opened.enter(part_folder(root, name))
                parts[name] = ArrivingPart(folder, saved, held.parts.get(name) if held else None, fetcher)
            fetcher.run(progress)
            with changing(root):
                held_state(root)
                _commit(root, head, parts, contents.top_part, is_first=held is None)
        finally:
            for part in parts.values():
                part.discard_drafts()


def _commit(root: Folder, head: PointHead, parts: dict[str, "ArrivingPart"], top: str, *, is_first: bool) -> None:
    changed = {name: each for name, each in sorted(parts.items()) if each.is_changed}
    for each in changed.values():
        each.put_in_place()
        if not each.folder.has(CATALOG):
            write_empty_catalog(each.folder)
    if is_first:
        give_identity(parts[top].folder)
        if top == ROUTER:
            Gates(parts[top].folder).make()
        parts[top].folder.sync()
    state = StandbyState(head.location, head.number, head.time, {name: each.part for name, each in parts.items()})
    commit_state(root, state, (each.folder for each in changed.values()))
    # In all parts, since the last follower may have been killed just here.
    for each in parts.values():
        remove_other_files(each.folder, each.part)
    remove_other_shards(root, state)


def _fetched_name(file: SavedFile) -> str:
    return f"{file.version:016x}{FETCHED}"


class ArrivingPart:
    """Plans the fetching of what `folder` lacks of one part. `held` is what the standby has there now."""

    def __init__(self, folder: Folder, saved: SavedPart, held: StandbyPart | None, fetcher: Fetcher) -> None:
        self.folder, present = folder, set(folder.names())
        is_intact = held is not None and all(file_name(number, LOG) in present for number in held.logs)
        self.part = part = part_for(saved, held, is_intact)
        here = {version: name for name, version in (held.files.items() if held else ()) if name in present}
        # By the name that each new file is to have, the one that it has until then.
        self._sources: dict[str, str] = {}
        for name, file in saved.files.items():
            source = here.get(file.version, _fetched_name(file))
            if source not in present:
                fetcher.add_file(file, folder, source)
            if source != (own := shifted_name(name, part.shift)):
                self._sources[own] = source
        for name in present.difference(self._sources.values()):
            if is_passing_name(name, FETCHING, FETCHED):
                folder.remove(name)
        # For each log that is new or has grown: its number, its header, where its new frames start, and their file.
        self._frames: list[tuple[int, bytes, int, str]] = []
        for log in saved.logs:
            number = log.number + part.shift
            old = held.logs.get(number) if held else None
            if old is None or old.end < log.end:
                start = HEADER_SIZE if old is None else old.end
                header = changed_header(log.header, number) if old is None else b""
                self._frames.append((number, header, start, fetcher.add_log(log, start, folder)))
        self.is_changed, self._is_new = part != held or bool(self._sources), held is None

    def put_in_place(self) -> None:
        """Makes all of it durable under its own names. Readers look at none of that until the commit."""
        folder = self.folder
        for name, source in self._sources.items():
            folder.remove(name)
            folder.link(source, name)
        for number, header, start, draft in self._frames:
            with Closing(folder.open(draft, os.O_RDWR)) as frames:
                if header:
                    frames.write(header, 0)
                    frames.sync()
                    folder.rename(draft, file_name(number, LOG))
                    continue
                with Closing(folder.open(file_name(number, LOG), os.O_RDWR)) as log:
                    for offset in range(start, self.part.logs[number].end, COPIED_AT_ONCE):
                        log.write(frames.read(COPIED_AT_ONCE, offset), offset)
                    log.sync()
        if self._is_new:
            create_for_copy(folder, manifest_of(self.part).store_id, 0)
        if self._sources or any(header for _, header, _, _ in self._frames):
            folder.sync()

    def discard_drafts(self) -> None:
        for *_, draft in self._frames:
            self.folder.discard(draft)
