"""Telling a store from any other folder, and making a new one."""

import os

from keyrange.errors import InvalidInputError, NotFoundError
from keyrange.keyfile import fs
from keyrange.keyfile.envelope import damage
from keyrange.keyfile.locks import exclusive
from keyrange.meta.catalog import NEW_CATALOG, write_catalog
from keyrange.meta.names import CATALOG, CONTROL, KEYFILE, LOG, SEGMENT, file_name, file_number
from keyrange.meta.rows import Manifest
from keyrange.tables.logfiles import HEADER_SIZE, NEW_LOG, create_log

FIRST_LOG = file_name(1, LOG)
# What a creation that is under way, or was interrupted, has in the folder.
BEGINNINGS = {CONTROL, NEW_LOG, FIRST_LOG, NEW_CATALOG}


def holds_data(folder: str, names: list[str]) -> bool:
    """Whether, Table.meta aside, these files look like a store that has been written to."""
    numbered = [name for name in names if file_number(name, KEYFILE, SEGMENT, LOG) is not None]
    if numbered == [FIRST_LOG]:
        return os.path.getsize(os.path.join(folder, FIRST_LOG)) > HEADER_SIZE
    return (bool(numbered) and CONTROL in names) or any(not name.endswith(LOG) for name in numbered)


@fs.storage_errors()
def store_exists(folder: str) -> bool:
    """False if one may be made there. Raises for anything else, and changes nothing."""
    try:
        names = os.listdir(folder)
    except FileNotFoundError:
        return False
    except NotADirectoryError:
        raise InvalidInputError(f"{folder} is a file; a store is a folder") from None
    try:
        written = CATALOG not in names and holds_data(folder, names)
    except FileNotFoundError:
        written = False
    # Asked after the listing: another process may be creating the store this moment.
    if os.path.exists(os.path.join(folder, CATALOG)):
        return True
    if written:
        raise damage(f"{folder} has a store's files but no {CATALOG}")
    foreign = sorted(name for name in set(names) - BEGINNINGS - {"lost+found"} if not name.startswith("."))
    if foreign:
        raise InvalidInputError(f"{folder} is not a store, and not empty either: it holds {foreign[0]}")
    return False


def make_folder(folder: str) -> None:
    """Like makedirs, but durable."""
    if not os.path.isdir(folder):
        make_folder(os.path.dirname(folder))
        with fs.storage_errors():
            os.makedirs(folder, exist_ok=True)
        fs.sync_folder(os.path.dirname(folder))


def ensure_store(folder: str, *, create: bool, log_size: int) -> None:
    if store_exists(folder):
        return
    if not create:
        raise NotFoundError(f"there is no store at {folder}")
    make_folder(folder)
    with exclusive(os.path.join(folder, CONTROL)):
        if not store_exists(folder):
            manifest = Manifest(store_id=os.urandom(16), generation=0, first_log=1, garbage=0, files=())
            create_log(folder, manifest.store_id, 1, log_size, HEADER_SIZE)
            write_catalog(folder, manifest, [])
