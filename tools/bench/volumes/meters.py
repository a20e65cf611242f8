"""What the system counts about a process and a folder."""

import os
import time
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from keyrange.tools.bench.processes import process_pool
from keyrange.tools.bench.results import number

SAMPLE_SECONDS = 0.01
# Listing a folder costs more than reading a process's status, so it is done at one sample in this many.
SAMPLES_PER_LISTING = 10

Outcome = TypeVar("Outcome")


class Traffic(NamedTuple):
    """Bytes of all this process's threads. `write_bytes` counts whole pages, and those written through a map too."""

    wchar: int
    write_bytes: int
    read_bytes: int

    @classmethod
    def so_far(cls) -> "Traffic":
        counters = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
        return cls(*(int(counters[name]) for name in cls._fields))

    def since(self) -> "Traffic":
        return Traffic(*(now - then for now, then in zip(self.so_far(), self, strict=True)))


class Peaks(NamedTuple):
    disk: int
    anonymous_memory: int


def megabytes(count: float) -> str:
    return f"{number(count / 1e6)} MB"


def disk_bytes(folder: Path) -> int:
    # By inode, since a load's files have two names for a moment.
    sizes = {}
    for path in folder.glob("*"):
        with suppress(FileNotFoundError):
            status = path.stat()
            sizes[status.st_ino] = status.st_blocks * 512
    return sum(sizes.values())


def watched(folder: Path, work: Callable[[], Outcome]) -> tuple[Outcome, Peaks]:
    """Runs `work` in a new process. It is sampled from this one, which no engine can hold up by keeping the GIL."""
    disk = memory = samples = 0
    with process_pool(1) as pool:
        status = Path(f"/proc/{pool.submit(os.getpid).result()}/status")
        future = pool.submit(work)
        while not future.done():
            # A process that has died has no such figure, and the future then tells of its death.
            with suppress(OSError, IndexError):
                memory = max(memory, int(status.read_text().partition("RssAnon:")[2].split()[0]) * 1024)
            if samples % SAMPLES_PER_LISTING == 0:
                disk = max(disk, disk_bytes(folder))
            samples += 1
            wait([future], SAMPLE_SECONDS)
        return future.result(), Peaks(max(disk, disk_bytes(folder)), memory)


def wait_until_nothing_is_written(seconds: float) -> None:
    """Returns once this process has written nothing for that long."""
    while True:
        start = Traffic.so_far()
        time.sleep(seconds)
        if not start.since().wchar:
            return


def held_files() -> set[str]:
    """The paths that this process has mapped or open, deleted ones included."""
    paths = [line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()]
    for link in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):
            paths.append(str(link.readlink()))
    return {path.removesuffix(" (deleted)") for path in paths}


def evict(folder: Path) -> None:
    """Drops the folder's files from the page cache. Pages that are mapped would stay, so close their engine first."""
    for path in folder.iterdir():
        with open(path, "rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
