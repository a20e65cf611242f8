"""Copying a live store as it is at one position."""

import os
import shutil

from keyrange.compaction.compactor import Progress
from keyrange.errors import CorruptionError, InvalidInputError
from keyrange.host.guards import Closing
from keyrange.instance.engine import Engine
from keyrange.instance.fileset import FileSet
from keyrange.instance.settings import Settings
from keyrange.keyfile.fs import Folder, make_folder, storage_errors
from keyrange.keyfile.syscalls import Mapping
from keyrange.log.controlfile import create_for_copy
from keyrange.maintenance.verify import problem, verify
from keyrange.meta.catalog import standing, write_catalog
from keyrange.meta.generation import Pin
from keyrange.meta.names import CATALOG, CONTROL, IDENTITY, MANIFEST
from keyrange.standby.identity import give_identity

DRAFT = "unfinished-backup"
COPIED_AT_ONCE = 8 << 20


@storage_errors()
def require_outside(folder: Folder, path: str, what: str) -> None:
    # The store's folder is recognised by its inode, since it may have been renamed.
    own, above = folder.directory.status(), os.path.realpath(path)
    while above != os.path.dirname(above):
        if os.path.exists(above) and os.path.samestat(os.stat(above), own):
            raise InvalidInputError(f"{what} cannot go inside the store's own folder")
        above = os.path.dirname(above)


@storage_errors()
def require_room_for_backup(folder: Folder, destination: str) -> str:
    """The destination's real path. Raises unless that is a new or empty folder outside the store's own."""
    require_outside(folder, destination, "a backup")
    return require_new_folder(destination)


@storage_errors()
def require_new_folder(destination: str) -> str:
    """Returns its real path."""
    destination = os.path.realpath(destination)
    if os.path.lexists(destination) and not (os.path.isdir(destination) and not os.listdir(destination)):
        raise InvalidInputError(f"{destination} exists; a backup needs a new or an empty folder")
    return destination


def backup(
    engine: Engine, destination: str, progress: Progress | None = None, pinned: tuple[FileSet, int, Pin] | None = None
) -> None:
    """Reads through this process's mappings, so a compaction may delete the files meanwhile.

    It copies the store as it is now, or as it was when it was `pinned`.
    """
    destination = require_room_for_backup(engine.folder, destination)
    fileset, position, _pin = pinned or engine.follower.pinned(b"")
    manifest = fileset.generation.manifest
    files = [
        *map(fileset.generation.file, manifest.file_ids),
        *(file for each in fileset.loads.values() for file in each),
    ]
    contents = {file.name: (file.mapping, file.size) for file in files}
    for log, end in zip(fileset.logs, fileset.log_ends(position), strict=True):
        contents[log.log.name] = log.log.mapping, end

    # An existing folder may be a mount point, so the copy is made inside it and moved up.
    existed = os.path.isdir(destination)
    try:
        make_folder(os.path.join(destination, DRAFT))
        with Closing(Folder(destination)) as folder, Closing(Folder(DRAFT, inside=folder)) as draft:
            done, total = 0, sum(size for _, size in contents.values())
            for name, (mapping, size) in contents.items():
                _copy(mapping, size, draft, name)
                done += size
                if progress is not None:
                    progress(done, total)
            write_catalog(draft, standing(draft, manifest))
            _check(Folder(DRAFT, inside=folder), position)
            create_for_copy(draft, manifest.store_id, position)
            give_identity(draft)
            # Table.meta last, since it is what makes the folder a store.
            for name in (*contents, *[MANIFEST] * draft.has(MANIFEST), IDENTITY, CONTROL, CATALOG):
                folder.rename(os.path.join(DRAFT, name), name)
                if name == CONTROL:
                    folder.sync()
            shutil.rmtree(draft.path)
            folder.sync()
    except BaseException:
        shutil.rmtree(os.path.join(destination, DRAFT) if existed else destination, ignore_errors=True)
        raise


def _copy(mapping: Mapping, size: int, folder: Folder, name: str) -> None:
    with Closing(folder.create(name)) as file:
        for offset in range(0, size, COPIED_AT_ONCE):
            # This piece and the next, since files are mapped for random access.
            mapping.read_ahead(offset, min(2 * COPIED_AT_ONCE, size - offset))
            file.write(memoryview(mapping)[offset : min(offset + COPIED_AT_ONCE, size)], offset)
        file.sync()


def _check(folder: Folder, position: int) -> None:
    with Closing(Engine(folder, Settings(readonly=True), create=False)) as copy:
        problems = verify(copy).problems
        if copy.control.committed != position:
            problems.append(problem("the newest log is damaged", ""))
    if problems:
        raise CorruptionError(f"no backup was made, because the store is damaged: {problems[0]}")
