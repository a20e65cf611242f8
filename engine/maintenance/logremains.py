"""The frames that can still be read from a store's logs, and an account of those that cannot."""

from contextlib import suppress

from keyrange.errors import CorruptionError, NotFoundError
from keyrange.instance.loads import load_at_start
from keyrange.keyfile.envelope import unseal
from keyrange.keyfile.fs import Folder, map_whole
from keyrange.layers.logindex import LogIndex
from keyrange.log.logfiles import HEADER, log_numbers, split_position
from keyrange.log.logreader import HEADER_SIZE, LogReader
from keyrange.maintenance.verify import Problem, problem
from keyrange.meta.names import LOG, describe, file_name
from keyrange.meta.storefile import StoreFile


class LogRemains:
    """`stages` holds, oldest first, every whole frame from `first_log` on, and between those the files of each load.

    `witnessed` is a position known to be synced. What is missing is added to the caller's `losses`, and the names of
    its files to `damaged`.
    """

    def __init__(
        self, folder: Folder, first_log: int, witnessed: int, losses: list[Problem], damaged: set[str]
    ) -> None:
        self._folder, self._losses, self._damaged = folder, losses, damaged
        self._writes = LogIndex()
        self.stages: list[LogIndex | list[StoreFile]] = [self._writes]
        witnessed_log, witnessed_end = split_position(witnessed)
        self.last_number = max([first_log, witnessed_log, *log_numbers(folder)])
        logs = {number: self._map(number) for number in range(first_log, self.last_number + 1)}
        for number, log in logs.items():
            following = logs.get(number + 1)
            known_end = following.previous_end if following else witnessed_end if number == witnessed_log else 0
            if log is not None:
                # A load at the start of the first log has been published.
                if number > first_log:
                    self._take_load(log)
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
                self._lose(name, None, f"{name} is unreadable, and the rows that were loaded into it are lost")
        if files:
            self._writes = LogIndex()
            self.stages += [files, self._writes]

    def _map(self, number: int) -> LogReader | None:
        name = file_name(number, LOG)
        if (file := self._folder.find(name)) is None:
            self._lose(name, None, f"{name} is missing, and the writes in it are lost")
            return None
        mapping = map_whole(file)
        header = bytes(memoryview(mapping)[:HEADER_SIZE]).ljust(HEADER_SIZE)
        *_, previous_end, salt = HEADER.unpack_from(header)
        try:
            unseal(header, name)
        except CorruptionError:
            # The frames' own checksums will show whether the salt is still right.
            self._damaged.add(name)
            previous_end = 0
        log = LogReader(mapping, name, number, salt, previous_end)
        if name in self._damaged and mapping.size != HEADER_SIZE and next(log.salvage(mapping.size), None) is None:
            self._lose(name, None, f"the header of {name} is damaged, and any writes in it are lost")
            return None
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
                self._writes.add(batch)
            reached = end
        if reached < known_end:
            self._lose_frames(log, reached, known_end)

    def _lose_frames(self, log: LogReader, start: int, end: int) -> None:
        keys = log.tables_at(start, end)
        tables = f", the first of them to {' and '.join(map(describe, keys))}" if keys else ""
        message = f"{log.name}: the writes from offset {start} to {end} are lost{tables}"
        self._lose(log.name, keys[0] if keys else None, message)

    def _lose(self, name: str, key: bytes | None, message: str) -> None:
        self._damaged.add(name)
        self._losses.append(problem(message, name, key))
