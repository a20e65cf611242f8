"""Rebuilding the control page from Table.meta and the newest log. The caller holds the write lock."""

import os

from keyrange.keyfile import fs, syscalls
from keyrange.keyfile.envelope import damage
from keyrange.meta.catalog import Catalog
from keyrange.meta.names import CATALOG
from keyrange.tables.control import Control
from keyrange.tables.journal import OpenLog
from keyrange.tables.logfiles import HEADER_SIZE, log_numbers, missing_log, open_log, position, split_position

CHUNK = 1 << 20


def recover(catalog: Catalog, control: Control, *, first: bool, writable: bool) -> None:
    """`first` says that no other process has the store open, so the page may hold anything.

    Without `writable` no file changes, and the page stays dirty for the first writer to finish the work.
    """
    witnessed_position, witnessed_generation = control.witnessed()
    manifest = catalog.settled_manifest()
    if first and manifest.generation < witnessed_generation:
        raise damage(f"{CATALOG} has fallen back to generation {manifest.generation} from {witnessed_generation}")
    number = max([manifest.first_log, witnessed_position >> 32, *log_numbers(catalog.folder)])
    log = open_log(catalog.folder, manifest.store_id, number, writable=writable)
    if log is None:
        raise missing_log(number)
    size = os.fstat(log.fd).st_size

    # Among live processes the tail is exact: what lies beyond it was never acknowledged.
    tail_log, tail = split_position(control.tail)
    exact = not first and tail_log == number
    end, last_frame, previous = log.reader.sound_part(min(tail, size) if exact else size)
    used, synced = log.reader.leftovers(end, size)
    if end < max(synced, tail if exact else 0) or position(number, end) < witnessed_position:
        raise damage(f"{log.reader.name} is damaged or cut short at offset {end}")

    if writable:
        if control.failed:
            # After a failed sync the kernel counts the pages as written, so they must be dirtied again.
            _rewrite(log, HEADER_SIZE, end, zeros=False)
        _rewrite(log, end, used, zeros=True)
        syscalls.sync(log.fd, log.reader.name)
        if not exact:
            # Its creator may have died before the log's name was durable.
            fs.sync_folder(catalog.folder)
    if first:
        control.forget()
    control.restart(manifest.generation, position(number, end), position(number, last_frame), previous, size, writable)


def _rewrite(log: OpenLog, start: int, end: int, *, zeros: bool) -> None:
    for offset in range(start, end, CHUNK):
        size = min(CHUNK, end - offset)
        data = bytes(size) if zeros else bytes(memoryview(log.reader.mapping)[offset : offset + size])
        syscalls.write(log.fd, data, offset, log.reader.name)
