"""The frames that can still be read from a store's logs, and an account of those that cannot."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from keyrange.errors import CorruptionError, NotFoundError
from keyrange.instance.loads import load_at_start
from keyrange.keyfile.envelope import unseal
from keyrange.keyfile.fs import Folder, map_whole
from keyrange.layers.logindex import LogIndex
from keyrange.log.batch import LOAD_MARKER_TAG
from keyrange.log.logfiles import HEADER, log_numbers, split_position
from keyrange.log.logreader import HEADER_SIZE, LogReader
from keyrange.maintenance.losses import Losses
from keyrange.meta.names import LOG, file_name
from keyrange.meta.storefile import StoreFile


class Gap(NamedTuple):
    """One frame of a log that is lost, or any number of them if not even their headers can be read.

    `what` says so in words. `tag` is the tenant's, or None. `sections` are those of `LogReader.frame_at`.
    """

    log: str
    what: str
    tag: int | None = None
    sections: Sequence[tuple[int, bytes]] = ()


# Whole frames, the files of a load, or what is lost between them.
Stage = LogIndex | list[StoreFile] | Gap


class LogRemains:
    """`stages` holds, oldest first, all that the logs have from `first_log` on.

    `witnessed` is a position known to be synced. Lost loads are added to the caller's `losses`.
    """

    def __init__(self, folder: Folder, first_log: int, witnessed: int, losses: Losses) -> None:
        self._folder, self._losses = folder, losses
        self.stages: list[Stage] = []
        witnessed_log, witnessed_end = split_position(witnessed)
        self.last_number = max([first_log, witnessed_log, *log_numbers(folder)])
        logs = {number: self._map(number) for number in range(first_log, self.last_number + 1)}
        for number, log in logs.items():
            if isinstance(log, Gap):
                self.stages.append(log)
                continue
            following = logs.get(number + 1)
            known_end = witnessed_end if number == witnessed_log else 0
            # A load at the start of the first log has been published.
            if number > first_log:
                self._take_load(log)
            if isinstance(following, LogReader) and following.previous_end:
                self._replay(log, following.previous_end)
            else:
                self._replay(log, known_end)

    def _take_load(self, log: LogReader) -> None:
        load, files = None, []
        with suppress(CorruptionError):
            load = load_at_start(log, log.capacity)
        for name in load.names() if load else ():
            try:
                file = StoreFile(self._folder, name)
                file.verify_trailer()
                files.append(file)
            except (CorruptionError, NotFoundError):
                self._losses.lose(f"{name} is unreadable, and the rows that were loaded into it are lost", name)
        if files:
            self.stages.append(files)

    def _map(self, number: int) -> LogReader | Gap:
        name = file_name(number, LOG)
        if (file := self._folder.find(name)) is None:
            return Gap(name, "it is missing, and the writes in it are lost")
        mapping, is_damaged = map_whole(file), False
        header = bytes(memoryview(mapping)[:HEADER_SIZE]).ljust(HEADER_SIZE)
        *_, previous_end, salt = HEADER.unpack_from(header)
        try:
            unseal(header, name)
        except CorruptionError:
            # The frames' own checksums will show whether the salt is still right.
            self._losses.damaged.add(name)
            previous_end, is_damaged = 0, True
        log = LogReader(mapping, name, number, salt, previous_end)
        if is_damaged and mapping.size != HEADER_SIZE and next(log.salvage(mapping.size), None) is None:
            return Gap(name, "its header is damaged, and any writes in it are lost")
        return log

    def _replay(self, log: LogReader, known_end: int) -> None:
        sound = log.sound_part(log.capacity)[0]
        known_end = max(known_end, log.leftovers(sound, log.capacity)[1])
        reached = HEADER_SIZE
        for start, end, batch in log.salvage(log.capacity):
            if start > reached:
                if reached >= known_end:
                    return  # A torn tail: these frames are not known to have been synced, so they are no loss.
                self._lose_frames(log, reached, start)
            if batch is not None:
                if not (self.stages and isinstance(writes := self.stages[-1], LogIndex)):
                    self.stages.append(writes := LogIndex())
                writes.add(batch)
            reached = end
        if reached < known_end:
            self._lose_frames(log, reached, known_end)

    def _lose_frames(self, log: LogReader, start: int, end: int) -> None:
        while start < end:
            tag, stop, sections = log.frame_at(start, end) or (None, log.next_header(start, end), [])
            what = f"the writes from offset {start} to {stop} are lost"
            if tag == LOAD_MARKER_TAG:
                self._losses.lose(f"{log.name}: {what}, and with them the rows of a load", log.name)
            else:
                self.stages.append(Gap(log.name, what, tag, sections))
            start = stop
