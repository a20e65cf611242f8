"""Rebuilding the control page from Table.meta and the newest log. On a live page, that needs the write lock."""

import os

from keyrange.errors import CorruptionError
from keyrange.host.guards import Closing
from keyrange.keyfile.descriptor import Descriptor
from keyrange.keyfile.envelope import damage
from keyrange.log.control import Control
from keyrange.log.logfiles import log_numbers, missing_log, open_log, position, split_position
from keyrange.log.logreader import HEADER_SIZE, LogReader
from keyrange.meta.catalog import Catalog
from keyrange.meta.names import CATALOG

CHUNK = 1 << 20


def fallen_back(generation: int, known: int) -> CorruptionError:
    """The error for a Table.meta that is older than a generation `known` to have been committed."""
    return damage(f"{CATALOG} has fallen back to generation {generation} from {known}")


def recover(catalog: Catalog, control: Control, *, first: bool, writable: bool) -> None:
    """Finds where the newest log's sound frames end, zeroes what follows, and restarts `control` from there.

    `first` says that no writer has the store open, so the page is a private copy that may hold anything. Without
    `writable` no file changes.
    """
    witnessed_position, witnessed_generation = control.witnessed()
    manifest = catalog.manifest()
    if first and manifest.generation < witnessed_generation:
        raise fallen_back(manifest.generation, witnessed_generation)
    number = max([manifest.first_log, witnessed_position >> 32, *log_numbers(catalog.folder)])
    log = open_log(catalog.folder, manifest.store_id, number, writable=writable)
    if log is None:
        raise missing_log(number)
    size = log.size

    # Among live processes the tail is exact: what lies beyond it was never acknowledged.
    tail_log, tail = split_position(control.tail)
    exact = not first and tail_log == number
    end, last_frame, previous = log.reader.sound_part(min(tail, size) if exact else size)
    used, synced = log.reader.leftovers(end, size)
    if end < max(synced, tail if exact else 0) or position(number, end) < witnessed_position:
        raise damage(f"{log.reader.name} is damaged or cut short at offset {end}")

    if writable:
        with Closing(catalog.folder.open(log.reader.name, os.O_RDWR)) as file:
            if control.failed:
                # After a failed sync the kernel counts the pages as written, so they must be dirtied again.
                _write_again(file, log.reader, HEADER_SIZE, end, zeros=False)
            _write_again(file, log.reader, end, used, zeros=True)
            file.sync()
        if not exact:
            # Its creator may have died before the log's name was durable.
            catalog.folder.sync()
    if first:
        control.forget()
    control.restart(manifest.generation, position(number, end), position(number, last_frame), previous, size, writable)


def _write_again(file: Descriptor, log: LogReader, start: int, end: int, *, zeros: bool) -> None:
    """Overwrites that part of the log with zeros, or with the bytes that it has already."""
    for offset in range(start, end, CHUNK):
        size = min(CHUNK, end - offset)
        data = bytes(size) if zeros else bytes(memoryview(log.mapping)[offset : offset + size])
        file.write(data, offset)
