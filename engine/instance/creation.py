"""Telling a store from any other folder, and making a new one."""

import os
from typing import TYPE_CHECKING

from keyrange.errors import CorruptionError, InvalidInputError, NotFoundError
from keyrange.host.forks import Unforkable
from keyrange.host.guards import Closing
from keyrange.host.patience import Patience
from keyrange.instance.background import logger
from keyrange.keyfile.envelope import damage
from keyrange.keyfile.fs import Folder, make_folder
from keyrange.keyfile.locks import Span, exclusive
from keyrange.log.logfiles import NEW_LOG, create_log
from keyrange.log.logreader import HEADER_SIZE
from keyrange.meta.catalog import NEW_CATALOG, standing, write_catalog
from keyrange.meta.manifest import Manifest
from keyrange.meta.names import (
    CATALOG,
    CONTROL,
    KEYFILE,
    LOG,
    ORIGINALS,
    SEGMENT,
    UNFINISHED_COPY,
    UNFINISHED_REPAIR,
    file_name,
    file_number,
    is_standby,
)

if TYPE_CHECKING:
    from keyrange.standby.state import StateFile

FIRST_LOG = file_name(1, LOG)
# What a creation that is under way, or was interrupted, has in the folder.
BEGINNINGS = {CONTROL, NEW_LOG, FIRST_LOG, NEW_CATALOG}


def holds_data(folder: Folder, names: list[str]) -> bool:
    """Whether, Table.meta aside, these files look like a store that has been written to."""
    numbered = [name for name in names if file_number(name, KEYFILE, SEGMENT, LOG) is not None]
    if numbered == [FIRST_LOG]:
        return (log := folder.status(FIRST_LOG)) is not None and log.st_size > HEADER_SIZE
    return (bool(numbered) and CONTROL in names) or any(not name.endswith(LOG) for name in numbered)


def no_store_at(path: str) -> NotFoundError:
    return NotFoundError(f"there is no store at {path}")


def open_folder(path: str, patience: Patience, *, create: bool) -> Folder:
    """Opens the folder of a store. With `create`, a missing folder is made."""
    path = os.path.realpath(path)
    try:
        os.stat(os.path.join(path, ""))
    except FileNotFoundError:
        if not create:
            raise no_store_at(path) from None
        make_folder(path)
    except NotADirectoryError:
        raise InvalidInputError(f"{path} is a file; a store is a folder") from None
    except OSError:
        pass  # Opening it raises the same as a StorageError.
    return Folder(path, patience)


def standby_state(root: Folder, *, readonly: bool) -> "StateFile | None":
    """What a read-only opening of a standby goes by. A writable one promotes it instead."""
    if not is_standby(root.path):
        return None
    with Unforkable():
        from keyrange.standby.promotion import promote
        from keyrange.standby.state import StateFile

    if readonly:
        return StateFile(root)
    if promote(root):
        logger().warning("%s has been opened for writing, so it is no standby any more and takes no points", root.path)
    return None


def foreign_names(names: set[str]) -> list[str]:
    """The names that keep a folder from counting as empty: all but dot files and lost+found."""
    return sorted(name for name in names - {"lost+found"} if not name.startswith("."))


def store_exists(folder: Folder) -> bool:
    """True for a store, and False for a folder in which one may be made. Raises for any other, and changes nothing."""
    if folder.has(CATALOG):
        return True
    names = folder.names()
    written = CATALOG not in names and holds_data(folder, names)
    # Asked after the listing: another process may be creating the store this moment.
    if folder.has(CATALOG):
        return True
    if written:
        raise damage(f"{folder.path} has a store's files but no {CATALOG}")
    if foreign := foreign_names(set(names) - BEGINNINGS):
        raise InvalidInputError(f"{folder.path} is not a store, and not empty either: it holds {foreign[0]}")
    return False


def ensure_store(folder: Folder, *, create: bool, log_size: int) -> None:
    if store_exists(folder):
        return
    if not create:
        raise no_store_at(folder.path)
    with exclusive(folder, CONTROL, span=Span.SHORT):
        if not store_exists(folder):
            manifest = Manifest.of(os.urandom(16), generation=0, first_log=1)
            create_log(folder, manifest.store_id, 1, log_size, HEADER_SIZE)
            write_catalog(folder, standing(folder, manifest))


def make_store_in(parent: Folder, name: str, log_size: int) -> None:
    """Makes a sharded store's router or shard, unless it is there."""
    parent.make_subfolder(name)
    with Closing(Folder(name, inside=parent)) as folder:
        ensure_store(folder, create=True, log_size=log_size)


def make_store_anew(parent: Folder, name: str, log_size: int) -> None:
    """As `make_store_in`, for a repair that has found no data there. Whatever else the folder has is set aside."""
    if parent.has(name):
        with Closing(Folder(name, inside=parent)) as folder:
            others = foreign_names(set(folder.names()))
        if others:
            parent.rename(name, f"{ORIGINALS}{name}-{os.urandom(2).hex()}")
    make_store_in(parent, name, log_size)


def require_no_unfinished_copy(path: str) -> None:
    if os.path.exists(os.path.join(path, UNFINISHED_COPY)):
        raise NotFoundError(f"a restore or a conversion into {path} is under way or was cut off; run it again")


def require_nothing_unfinished(path: str) -> None:
    require_no_unfinished_copy(path)
    if os.path.exists(os.path.join(path, UNFINISHED_REPAIR)):
        raise CorruptionError(f"a repair of {path} is under way or was cut off; `engine repair` finishes it")
