"""Making a store in a new or empty folder, for a restore or a conversion, so that nobody can open half of one.

Whoever fills the folder holds its FOLLOWING_LOCK. UNFINISHED_COPY is the first file to be made and the last to go, so
only what a cut-off filling has left is ever cleared away.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from keyrange.errors import Error, InvalidInputError
from keyrange.host.guards import Closing, GuardStack, holding
from keyrange.host.patience import Patience
from keyrange.instance.creation import foreign_names, open_folder
from keyrange.keyfile.fs import Folder, storage_errors
from keyrange.keyfile.locks import exclusive
from keyrange.meta.drafts import LOADED
from keyrange.meta.names import (
    CATALOG,
    CONTROL,
    FETCHED,
    FETCHING,
    FOLLOWING_LOCK,
    IDENTITY,
    KEYFILE,
    LOG,
    MANIFEST,
    ROUTER,
    SEGMENT,
    SHARD,
    STANDBY,
    UNFINISHED_COPY,
    file_number,
)


def occupied(path: str, what: str) -> InvalidInputError:
    return InvalidInputError(f"{path} is not empty; {what} needs a new or an empty folder")


def can_be_filled(root: Folder) -> bool:
    return not foreign_names(set(root.names()) - {FOLLOWING_LOCK}) or root.has(UNFINISHED_COPY)


@holding
def filling(root: Folder, existed: bool) -> Iterator[None]:
    """The caller holds the lock of a folder that `can_be_filled`. An error empties it, or removes it if it is new."""
    with GuardStack() as on_failure:
        on_failure.callback(partial(_give_up, root, existed))
        root.create_if_missing(UNFINISHED_COPY)
        root.sync()
        _clear(root, keeps_fetched=True)
        yield
        on_failure.dismiss()
    root.remove(UNFINISHED_COPY)
    root.sync()


@holding
def filling_alone(path: str, what: str) -> Iterator[Folder]:
    """As `filling`, for the folder at `path`. It is refused if it has anything else, or another call is filling it."""
    existed = os.path.isdir(path)
    with Closing(open_folder(path, Patience(), create=True)) as root:
        # Asked first too, so that no lock file is made in a folder that is refused.
        if not can_be_filled(root):
            raise occupied(root.path, what)
        with exclusive(root, FOLLOWING_LOCK, wait=False) as ours:
            if not (ours and can_be_filled(root)):
                raise occupied(root.path, what)
            with filling(root, existed):
                yield root
            root.remove(FOLLOWING_LOCK)


def _is_part(name: str) -> bool:
    return name == ROUTER or (name.startswith(SHARD) and name.removeprefix(SHARD).isdecimal())


def _is_store_file(name: str) -> bool:
    is_numbered = file_number(name, KEYFILE, SEGMENT, LOG) is not None
    has_our_name = name.removesuffix(".new").removesuffix(".lock") in (CATALOG, CONTROL, MANIFEST, IDENTITY, STANDBY)
    return is_numbered or has_our_name or name.endswith((LOADED, FETCHING, FETCHED))


def _clear(folder: Folder, *, keeps_fetched: bool, is_top: bool = True) -> None:
    """Removes what a filling makes. A restore need not fetch again the files that it has kept."""
    for name in folder.names():
        if keeps_fetched and name.endswith(FETCHED):
            continue
        if is_top and _is_part(name):
            with Closing(Folder(name, inside=folder)) as part:
                _clear(part, keeps_fetched=keeps_fetched, is_top=False)
                is_empty = not part.names()
            if is_empty:
                folder.remove_tree(name)
        elif not is_top or _is_store_file(name):
            (folder.remove_tree if os.path.isdir(folder.path_of(name)) else folder.remove)(name)


def _give_up(root: Folder, existed: bool) -> None:
    with suppress(Error), storage_errors():
        _clear(root, keeps_fetched=False)
        for name in UNFINISHED_COPY, FOLLOWING_LOCK:
            root.remove(name)
        if not existed:
            os.rmdir(root.path)
