"""Making a store in a new or empty folder, for a restore or a conversion, so that nobody can open half of one.

Whoever fills the folder holds its FOLLOWING_LOCK. UNFINISHED_COPY is the first file to be made and the last to go, so
only what a cut-off filling has left is ever cleared away.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from keyrange.errors import Error, InvalidInputError
from keyrange.host.guards import Closing, GuardStack, holding
from keyrange.host.patience import Patience
from keyrange.instance.creation import foreign_names, open_folder
from keyrange.keyfile.fs import TEMPORARY, Folder, storage_errors
from keyrange.keyfile.locks import exclusive
from keyrange.meta.drafts import token_of
from keyrange.meta.names import (
    CATALOG,
    CONTROL,
    FETCHED,
    FETCHING,
    FOLLOWING_LOCK,
    GATES,
    IDENTITY,
    KEYFILE,
    LOG,
    MANIFEST,
    RESERVE,
    ROUTER,
    SEGMENT,
    SHARD,
    STANDBY,
    UNFINISHED_COPY,
    file_number,
    is_passing_name,
)

FIXED_NAMES = {CATALOG, CONTROL, MANIFEST, IDENTITY, STANDBY, RESERVE, GATES, "log"} | {
    f"{name}.lock" for name in ("standby", "publish", "merge", "create", "enqueue")
}


def occupied(path: str, what: str) -> InvalidInputError:
    return InvalidInputError(f"{path} is not empty; {what} needs a new or an empty folder")


def can_be_filled(root: Folder) -> bool:
    return not foreign_names(set(root.names()) - {FOLLOWING_LOCK}) or root.has(UNFINISHED_COPY)


@holding
def filling(root: Folder, existed: bool, *, keeps_fetched: bool) -> Iterator[None]:
    """The caller holds the lock of a folder that `can_be_filled`. An error empties it, or removes it if it is new.

    With `keeps_fetched`, the whole files that a restore which was cut off has downloaded are left for this one.
    """
    with GuardStack() as on_failure:
        on_failure.callback(partial(_give_up, root, existed))
        root.create_if_missing(UNFINISHED_COPY)
        root.sync()
        _clear(root, lambda name: _is_ours(name) and not (keeps_fetched and _is_fetched(name)))
        yield
        # The restore that was cut off may have been of other backups.
        _clear(root, _is_fetched)
        on_failure.dismiss()
    root.remove(UNFINISHED_COPY)
    root.sync()


@holding
def filling_alone(path: str, what: str, *, keeps_fetched: bool) -> Iterator[Folder]:
    """As `filling`, for the folder at `path`. It is refused if it has anything else, or another call is filling it."""
    existed = os.path.isdir(path)
    with Closing(open_folder(path, Patience(), create=True)) as root:
        # Asked first too, so that no lock file is made in a folder that is refused.
        if not can_be_filled(root):
            raise occupied(root.path, what)
        with exclusive(root, FOLLOWING_LOCK, wait=False) as ours:
            if not (ours and can_be_filled(root)):
                raise occupied(root.path, what)
            with filling(root, existed, keeps_fetched=keeps_fetched):
                yield root
            root.remove(FOLLOWING_LOCK)


def _is_part(name: str) -> bool:
    return name == ROUTER or (name.startswith(SHARD) and name.removeprefix(SHARD).isdecimal())


def _is_fetched(name: str) -> bool:
    return is_passing_name(name, FETCHED)


def _is_ours(name: str) -> bool:
    """Whether a filling makes files of this name. Whatever else is in the folder is left alone."""
    is_numbered = file_number(name, KEYFILE, SEGMENT, LOG) is not None
    is_passing = token_of(name) is not None or is_passing_name(name, FETCHING, FETCHED, TEMPORARY)
    return is_numbered or name.removesuffix(".new") in FIXED_NAMES or is_passing


def _clear(root: Folder, is_unwanted: Callable[[str], bool]) -> None:
    """At the top and in the folders of a router and shards, which go too if that leaves them empty."""
    for name in root.names():
        if _is_part(name) and not os.path.islink(root.path_of(name)):
            with Closing(Folder(name, inside=root)) as part:
                for inner in filter(is_unwanted, part.names()):
                    (part.remove_tree if inner == GATES else part.remove)(inner)
                is_empty = not part.names()
            if is_empty:
                root.remove_tree(name)
        elif is_unwanted(name) and not os.path.isdir(root.path_of(name)):
            root.remove(name)


def _give_up(root: Folder, existed: bool) -> None:
    with suppress(Error), storage_errors():
        _clear(root, _is_ours)
        for name in UNFINISHED_COPY, FOLLOWING_LOCK:
            root.remove(name)
        if not existed:
            os.rmdir(root.path)
