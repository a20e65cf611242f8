"""Copying a live store as it is at one position."""

import os

from keyrange.compaction.compactor import Progress
from keyrange.errors import CorruptionError, InvalidInputError
from keyrange.keyfile import fs
from keyrange.maintenance.verify import problem, verify
from keyrange.meta.catalog import write_catalog
from keyrange.meta.names import CATALOG, CONTROL
from keyrange.tables.creation import make_folder
from keyrange.tables.engine import Engine
from keyrange.tables.settings import Settings


@fs.storage_errors()
def require_room_for_backup(folder: str, destination: str) -> str:
    destination = os.path.realpath(destination)
    if os.path.commonpath([destination, folder]) == folder:
        raise InvalidInputError("a backup cannot go inside the store's own folder")
    if os.path.lexists(destination) and not (os.path.isdir(destination) and not os.listdir(destination)):
        raise InvalidInputError(f"{destination} exists; a backup needs a new or an empty folder")
    return destination


def backup(engine: Engine, destination: str, progress: Progress | None = None) -> None:
    """Reads through this process's mappings, so a compaction may delete the files meanwhile."""
    import shutil  # Slow to import.

    destination = require_room_for_backup(engine.folder, destination)
    view, position = engine.follower.now()
    contents = {file.name: file.data for file in view.generation.files}
    for log, end in zip(view.logs, view.log_ends(position), strict=True):
        contents[log.log.name] = memoryview(log.log.mapping)[:end]

    # An existing folder may be a mount point, so the copy is made inside it and moved up.
    existed = os.path.isdir(destination)
    draft = os.path.join(destination, "unfinished-backup")
    try:
        make_folder(draft)
        done, total = 0, sum(map(len, contents.values()))
        for name, data in contents.items():
            fs.write_file(os.path.join(draft, name), data)
            done += len(data)
            if progress is not None:
                progress(done, total)
        write_catalog(draft, view.generation.manifest, view.generation.files)
        _check(draft, position)
        # Table.meta last, since it is what makes the folder a store.
        for name in (*contents, CONTROL, CATALOG):
            fs.rename(os.path.join(draft, name), os.path.join(destination, name))
            if name == CONTROL:
                fs.sync_folder(destination)
        shutil.rmtree(draft)
        fs.sync_folder(destination)
    except BaseException:
        shutil.rmtree(draft if existed else destination, ignore_errors=True)
        raise


def _check(folder: str, position: int) -> None:
    copy = Engine(folder, Settings(readonly=True), create=False)
    try:
        problems = verify(copy).problems
        if copy.control.committed != position:
            problems.append(problem("the newest log is damaged", ""))
        # The whole copy is synced. Saying so lets later damage to its log be told from a torn write.
        copy.control.attest_durable(position)
    finally:
        copy.close()
    if problems:
        raise CorruptionError(f"no backup was made, because the store is damaged: {problems[0]}")
