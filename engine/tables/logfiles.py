"""A log's header, and making and mapping the file. frame.pxd has what follows the header."""

import os
import struct

from keyrange.keyfile import fs
from keyrange.keyfile.envelope import FORMAT_VERSION, damage, require_known_format, seal, unseal
from keyrange.keyfile.syscalls import Mapping
from keyrange.meta.names import LOG, file_name, file_number
from keyrange.tables.journal import OpenLog
from keyrange.tables.logreader import LogReader

MAGIC = b"KEYRALOG"
# Magic, version, flags, store id, number, capacity, where the log before ends, salt.
HEADER = struct.Struct("<8sII16sIII4xQ")
HEADER_SIZE = HEADER.size + 8
NEW_LOG = "log.new"
# An offset beyond every log's end.
EVERYTHING = 0xFFFFFFFF


def position(number: int, offset: int) -> int:
    return number << 32 | offset


def split_position(position: int) -> tuple[int, int]:
    return position >> 32, position & 0xFFFFFFFF


def log_path(folder: str, number: int) -> str:
    return os.path.join(folder, file_name(number, LOG))


def log_numbers(folder: str) -> list[int]:
    with fs.storage_errors():
        return sorted(number for name in os.listdir(folder) if (number := file_number(name, LOG)) is not None)


def create_log(folder: str, store_id: bytes, number: int, capacity: int, previous_end: int) -> None:
    """Called with the write lock. The log appears with its header whole, or not at all."""
    salt = int.from_bytes(os.urandom(8))
    draft = os.path.join(folder, NEW_LOG)
    fs.remove(draft)
    fs.write_file(draft, seal(HEADER.pack(MAGIC, FORMAT_VERSION, 0, store_id, number, capacity, previous_end, salt)))
    fs.rename(draft, log_path(folder, number))
    fs.sync_folder(folder)


def open_log(folder: str, store_id: bytes, number: int, *, writable: bool = False) -> OpenLog | None:
    """None if there is no such file, as when it has just been flushed."""
    name = file_name(number, LOG)
    with fs.storage_errors():
        try:
            fd = os.open(log_path(folder, number), os.O_RDWR if writable else os.O_RDONLY)
        except FileNotFoundError:
            return None
        try:
            header = unseal(os.pread(fd, HEADER_SIZE, 0).ljust(HEADER_SIZE), f"{name}: the header")
            magic, version, flags, owner, own_number, capacity, previous_end, salt = HEADER.unpack(header)
            require_known_format(version, flags, name)
            if (magic, owner, own_number) != (MAGIC, store_id, number) or capacity < HEADER_SIZE:
                raise damage(f"{name} belongs to another store, or was written under another name")
            return OpenLog(LogReader(Mapping(fd, capacity, name), name, number, salt, previous_end), fd)
        except BaseException:
            os.close(fd)
            raise


def missing_log(number: int) -> Exception:
    return damage(f"{file_name(number, LOG)} is missing")


def require_length(log: OpenLog, end: int) -> None:
    """Reading a mapping past the end of its file would kill the process."""
    if not HEADER_SIZE <= end <= min(os.fstat(log.fd).st_size, log.reader.capacity):
        raise damage(f"{log.reader.name} is cut short")
