"""Finding where the log ends after a crash, and setting the control page from that.

Rotating syncs nothing, so after a power cut any of the newest logs may be short, blank or missing. The log then ends at
the first such break, and what follows is dropped. A break before a position known to have been durable is damage.
"""

import os
from typing import NamedTuple

from keyrange.errors import CorruptionError
from keyrange.host.guards import Closing
from keyrange.keyfile.descriptor import Descriptor
from keyrange.keyfile.envelope import damage
from keyrange.keyfile.fs import Folder
from keyrange.log.control import Control
from keyrange.log.logfiles import (
    MappedLog,
    has_blank_header,
    log_numbers,
    missing_log,
    open_log,
    position,
    split_position,
)
from keyrange.log.logreader import EVERYTHING, HEADER_SIZE, LogReader
from keyrange.meta.catalog import Catalog
from keyrange.meta.names import CATALOG, LOG, file_name

CHUNK = 1 << 20


class SurveyedLog(NamedTuple):
    """A log's unbroken chain of frames, as offsets."""

    log: MappedLog
    end: int
    last_frame: int
    last_checksum: int
    used: int  # Where the bytes that are not zero stop.
    durable: int  # The position up to which this log shows the store to have been synced, or 0.

    def at(self, offset: int) -> int:
        return position(self.log.reader.number, offset)

    def has_frame_beyond(self) -> bool:
        return self.used > self.end and self.log.reader.sound_part(self.log.size)[0] > self.end

    def broken(self) -> CorruptionError:
        return damage(f"{self.log.reader.name} is damaged or cut short at offset {self.end}")


def fallen_back(generation: int, known: int) -> CorruptionError:
    """The error for a Table.meta that is older than a generation `known` to have been committed."""
    return damage(f"{CATALOG} has fallen back to generation {generation} from {known}")


def recover(catalog: Catalog, control: Control, *, first: bool, writable: bool) -> None:
    """Finds where the sound frames end, removes what follows, and restarts `control` from there.

    `first` says that no writer has the store open, so the page is a private copy that may hold anything. Otherwise the
    caller holds the write lock. Without `writable` no file changes. A standby, which is only ever read, says itself
    where its log ends.
    """
    folder, manifest = catalog.folder, catalog.manifest()
    if (end := catalog.standby_position()) is not None:
        control.rebuild(manifest.generation, end)
        control.restart(end, end, 0, 0, True)
        return
    if first:
        witnessed_position, witnessed_generation = control.witnessed()
        if manifest.generation < witnessed_generation:
            raise fallen_back(manifest.generation, witnessed_generation)
        durable = max(witnessed_position, position(manifest.first_log, HEADER_SIZE))
        numbers = log_numbers(folder)
        logs = _logs_after_crash(folder, manifest.store_id, numbers, durable, writable)
        all_synced = writable
    else:
        # Among live processes the tail is exact: what lies beyond it was never acknowledged.
        number = control.tail >> 32
        numbers = [number + 1] if folder.has(file_name(number + 1, LOG)) else []
        # A log may have been flushed without ever being synced.
        first_unsynced = max(control.synced >> 32, manifest.first_log)
        logs = _logs_up_to(folder, manifest.store_id, first_unsynced if control.failed else number, control.tail)
        all_synced = bool(control.failed)
    last = logs[-1]
    if writable:
        dropped = [number for number in numbers if number > last.log.reader.number]
        for number in dropped:
            folder.remove(file_name(number, LOG))
        for each in logs:
            # A live store's writers are waiting, so it is synced only if a power cut could bring a dropped frame back.
            _tidy(folder, each, rewrite=bool(control.failed), sync=all_synced or each.has_frame_beyond())
        if all_synced or dropped:
            folder.sync()
    if first:
        control.rebuild(manifest.generation, last.at(last.end))
    control.restart(last.at(last.end), last.at(last.last_frame), last.last_checksum, last.log.size, all_synced)


def _survey(log: MappedLog, limit: int) -> SurveyedLog:
    reader = log.reader
    end, last_frame, last_checksum = reader.sound_part(min(limit, log.size))
    used, synced = reader.leftovers(end, log.size)
    # Format 1 synced each log and the folder before it started the next.
    synced = max(synced, reader.synced_at(last_frame, end), HEADER_SIZE if log.version == 1 else 0)
    return SurveyedLog(log, end, last_frame, last_checksum, used, position(reader.number, synced) if synced else 0)


def _logs_after_crash(
    folder: Folder, store_id: bytes, numbers: list[int], durable: int, writable: bool
) -> list[SurveyedLog]:
    """The logs from the one in which durability is known to reach, up to the first break. Earlier ones are not read."""
    found: dict[int, SurveyedLog] = {}
    for number in reversed(numbers):
        if number < durable >> 32:
            break
        try:
            log = open_log(folder, store_id, number, writable=writable)
        except CorruptionError:
            if number == durable >> 32 or not has_blank_header(folder, number):
                raise
            continue
        if log is not None:
            following = found.get(number + 1)
            found[number] = _survey(log, following.log.reader.previous_end if following else EVERYTHING)
            durable = max(durable, found[number].durable)
    number = durable >> 32
    if number not in found:
        raise missing_log(number)
    logs = [found[number]]
    if logs[0].at(logs[0].end) < durable:
        raise logs[0].broken()
    while (following := found.get(number := number + 1)) and following.log.reader.previous_end == logs[-1].end:
        logs.append(following)
    return logs


def _logs_up_to(folder: Folder, store_id: bytes, first: int, tail: int) -> list[SurveyedLog]:
    """The logs from the number `first` to the position `tail`, which must all be whole."""
    last, end = split_position(tail)
    logs: list[SurveyedLog] = []
    for number in range(last, first - 1, -1):
        if (log := open_log(folder, store_id, number, writable=True)) is None:
            raise missing_log(number)
        logs.insert(0, _survey(log, end))
        if logs[0].end < end:
            raise logs[0].broken()
        end = log.reader.previous_end
    return logs


def _tidy(folder: Folder, surveyed: SurveyedLog, *, rewrite: bool, sync: bool) -> None:
    """Zeroes what follows the log's frames."""
    reader = surveyed.log.reader
    with Closing(folder.open(reader.name, os.O_RDWR)) as file:
        if rewrite:
            # After a failed sync the kernel counts the pages as written, so they must be dirtied again.
            _write_again(file, reader, 0, surveyed.end, zeros=False)
        _write_again(file, reader, surveyed.end, surveyed.used, zeros=True)
        if sync:
            file.sync()


def _write_again(file: Descriptor, log: LogReader, start: int, end: int, *, zeros: bool) -> None:
    """Overwrites that part of the log with zeros, or with the bytes that it has already."""
    for offset in range(start, end, CHUNK):
        size = min(CHUNK, end - offset)
        data = bytes(size) if zeros else bytes(memoryview(log.mapping)[offset : offset + size])
        file.write(data, offset)
