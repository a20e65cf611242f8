"""Making a standby an ordinary store, at the point that it has. Removing its state is the last step, and the commit."""

import os

from keyrange.host.guards import Closing
from keyrange.keyfile.fs import Folder
from keyrange.log.controlfile import create_for_copy
from keyrange.meta.catalog import Catalog, standing
from keyrange.meta.drafts import token_of
from keyrange.meta.names import (
    FETCHED,
    FETCHING,
    KEYFILE,
    LOG,
    SEGMENT,
    SHARD,
    STANDBY,
    file_name,
    file_number,
    is_passing_name,
)
from keyrange.standby.catalog import manifest_of
from keyrange.standby.state import StandbyPart, StandbyState, StateFile, changing, part_folder

ZEROS_AT_ONCE = 1 << 20


def promote(root: Folder) -> bool:
    """Returns whether the folder was a standby. Its readers go on, and whoever is following for it stops."""
    with changing(root):
        if (state := StateFile(root).read()) is None:
            return False
        remove_other_shards(root, state)
        for name, part in state.parts.items():
            with part_folder(root, name) as folder:
                remove_other_files(folder, part)
                _settle(folder, part)
        root.remove(STANDBY)
        root.sync()
    return True


def remove_other_shards(root: Folder, state: StandbyState) -> None:
    for name in root.names():
        if name.startswith(SHARD) and name.removeprefix(SHARD).isdecimal() and name not in state.parts:
            root.remove_tree(name)


def remove_other_files(folder: Folder, part: StandbyPart) -> None:
    """Those of earlier points, and of any that was not taken in the end."""
    for name in set(folder.names()).difference(part.files, (file_name(number, LOG) for number in part.logs)):
        if (
            token_of(name)
            or is_passing_name(name, FETCHING, FETCHED)
            or file_number(name, KEYFILE, SEGMENT, LOG) is not None
        ):
            folder.remove(name)


def _settle(folder: Folder, part: StandbyPart) -> None:
    # Frames of a point that was not taken may follow, which recovery would otherwise count.
    with Closing(folder.open(file_name(last := max(part.logs), LOG), os.O_RDWR)) as log:
        size = log.status().st_size
        for offset in range(part.logs[last].end, size, ZEROS_AT_ONCE):
            log.write(bytes(min(ZEROS_AT_ONCE, size - offset)), offset)
        log.sync()
    manifest = manifest_of(part)
    with Closing(Folder(".", inside=folder)) as own:
        Catalog(own).refill(standing(own, manifest), part.rows)
    create_for_copy(folder, manifest.store_id, part.position)
    folder.sync()
