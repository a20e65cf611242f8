"""A log's header, and making and mapping the file. frame.pxd has what follows the header."""

import os
import struct
from typing import NamedTuple

from keyrange.host.guards import Closing
from keyrange.keyfile.envelope import FORMAT_VERSION, damage, require_known_format, seal, unseal
from keyrange.keyfile.fs import Folder
from keyrange.log.logfolder import LogFolder
from keyrange.log.logreader import HEADER_SIZE, LogReader
from keyrange.meta.names import LOG, file_name, file_number

MAGIC = b"KEYRALOG"
# Magic, version, flags, store id, number, capacity, where the log before ends, salt.
HEADER = struct.Struct("<8sII16sIII4xQ")

# The name of a new or repaired store's first log, until its header is durable.
NEW_LOG = "log.new"


class MappedLog(NamedTuple):
    """A log, and the size that its file had when it was mapped. The mapping spans the log's whole capacity."""

    reader: LogReader
    size: int
    version: int


def position(number: int, offset: int) -> int:
    return number << 32 | offset


def split_position(position: int) -> tuple[int, int]:
    return position >> 32, position & 0xFFFFFFFF


def log_numbers(folder: Folder) -> list[int]:
    names = LogFolder(folder.directory).log_names()
    return sorted(number for name in names if (number := file_number(name, LOG)) is not None)


def new_header(store_id: bytes, number: int, capacity: int, previous_end: int, salt: int | None = None) -> bytes:
    salt = int.from_bytes(os.urandom(8)) if salt is None else salt
    return seal(HEADER.pack(MAGIC, FORMAT_VERSION, 0, store_id, number, capacity, previous_end, salt))


def changed_header(header: bytes, number: int, previous_end: int | None = None) -> bytes:
    """For a copy of a log under another number, or after a log of another length. Its frames stay valid."""
    *start, _, capacity, old_end, salt = HEADER.unpack_from(header)
    return seal(HEADER.pack(*start, number, capacity, old_end if previous_end is None else previous_end, salt))


def create_log(folder: Folder, store_id: bytes, number: int, capacity: int, previous_end: int) -> None:
    """Makes the first log of a store that nobody has open. It appears durably and with its header, or not at all."""
    folder.remove(NEW_LOG)
    folder.write_file(NEW_LOG, new_header(store_id, number, capacity, previous_end))
    folder.rename(NEW_LOG, file_name(number, LOG))
    folder.sync()


def open_log(folder: Folder, store_id: bytes, number: int, *, writable: bool = False) -> MappedLog | None:
    """Maps a log. None if there is no such file, as when it has just been flushed.

    A log that will be written to must be mapped as `writable`: overlayfs then moves it to the upper layer first.
    """
    name = file_name(number, LOG)
    if (file := folder.find(name, os.O_RDWR if writable else os.O_RDONLY)) is None:
        return None
    with Closing(file):
        header = unseal(file.read(HEADER_SIZE, 0).ljust(HEADER_SIZE), f"{name}: the header")
        magic, version, flags, owner, own_number, capacity, previous_end, salt = HEADER.unpack(header)
        require_known_format(version, flags, name)
        if (magic, owner, own_number) != (MAGIC, store_id, number) or capacity < HEADER_SIZE:
            raise damage(f"{name} belongs to another store, or was written under another name")
        reader = LogReader(file.map(capacity), name, number, salt, previous_end)
        return MappedLog(reader, file.status().st_size, version)


def has_blank_header(folder: Folder, number: int) -> bool:
    """Whether a log's header never reached the disk. It lies within one sector, so it cannot be torn."""
    with Closing(folder.open(file_name(number, LOG))) as file:
        return not any(file.read(HEADER_SIZE, 0))


def missing_log(number: int) -> Exception:
    return damage(f"{file_name(number, LOG)} is missing")


def require_length(log: MappedLog, end: int) -> None:
    """Raises unless the file reaches `end`. Reading a mapping past the end of its file would kill the process."""
    if not HEADER_SIZE <= end <= min(log.size, log.reader.capacity):
        raise damage(f"{log.reader.name} is cut short")
