"""The disk's free space, the sizes that follow from it, and the reserve that lets a full disk be freed."""

import os
from contextlib import suppress
from typing import NamedTuple

from keyrange.errors import StorageError
from keyrange.host.guards import Closing
from keyrange.keyfile.fs import Folder, storage_errors
from keyrange.meta.names import RESERVE

# A volume, a log or a step is at most this share of the room that the store has: its own size and the free space.
PIECES_OF_ROOM = 64
SMALLEST_PIECE = 256 << 10
# Publishing takes several syncs, so a step takes in this much of a large table even if its volumes are smaller.
LEAST_STEP = 2 << 20
# Upkeep frees all that it can once the free space is down to this many steps, beyond the headroom.
SHORT_STEPS = 8
# The reserve always has enough to log some deletes and to publish.
LEAST_RESERVE = 128 << 10
# On a disk with this much free space, it has at most the second size more. On others it has enough for one step.
ROOMY, RESERVE_IF_ROOMY = 4 << 30, 2 << 20
# For a file system that does not say how large it is.
UNKNOWN = 1 << 60


class Space(NamedTuple):
    """The disk at one moment, and how large a volume, a log and a step may be on it."""

    free: int
    volume: int
    log: int
    step: int

    @property
    def headroom(self) -> int:
        """What puts must leave free, for flushing a log and for taking a step."""
        return self.log + 2 * self.step

    @property
    def is_short(self) -> bool:
        return self.free < self.headroom + SHORT_STEPS * self.step


class Room:
    def __init__(self, folder: Folder, volume_size: int, log_size: int) -> None:
        self._folder, self.volume_size, self._log_size = folder, volume_size, log_size

    def free(self, *, for_upkeep: bool = False) -> int:
        """The blocks that a file system keeps for root count only for upkeep, since the reserve may be among them."""
        with storage_errors(), self._folder.directory.borrowed() as fd:
            disk = os.fstatvfs(fd)
        blocks = disk.f_bfree if for_upkeep and os.geteuid() == 0 else disk.f_bavail
        return blocks * disk.f_frsize if disk.f_blocks else UNKNOWN

    def for_steps(self) -> int:
        return self.free(for_upkeep=True) + self.reserved()

    def measure(self, stored: int) -> Space:
        """`stored` is the size of the store's files."""
        free = self.free()
        piece = max(SMALLEST_PIECE, (free + stored) // PIECES_OF_ROOM)
        sizes = self.volume_size, self._log_size, max(self.volume_size, LEAST_STEP)
        return Space(free, *(min(size, piece) for size in sizes))

    def reserved(self) -> int:
        status = self._folder.status(RESERVE)
        return 0 if status is None else status.st_size

    def fill_reserve(self, stored: int) -> None:
        """Brings the reserve to the size that the store needs, as far as there is room to spare."""
        space, reserved = self.measure(stored), self.reserved()
        more = min(stored // 32, RESERVE_IF_ROOMY) if space.free > ROOMY else min(stored // 4, space.step + space.log)
        wanted = min(LEAST_RESERVE + more, reserved + max(0, space.free - space.headroom // 2))
        if not 0.8 * reserved <= wanted <= 1.2 * reserved and hasattr(os, "posix_fallocate"):
            self._resize(reserved, wanted)

    def draw_on_reserve(self, size: int = UNKNOWN) -> bool:
        """Gives up that much of the reserve, by default all. Returns whether there was any."""
        reserved = self.reserved()
        return reserved > 0 and self._resize(reserved, max(0, reserved - size))

    def _resize(self, old: int, new: int) -> bool:
        # The store works without its reserve, so a failure here is no cause to fail a call.
        with (
            suppress(StorageError),
            storage_errors(),
            Closing(self._folder.open(RESERVE, os.O_RDWR | os.O_CREAT)) as file,
            file.borrowed() as fd,
        ):
            if new > old:
                os.posix_fallocate(fd, 0, new)
            else:
                os.ftruncate(fd, new)
                # Some file systems hand freed blocks out again only after a commit of their own.
                os.fsync(fd)
            return True
        return False
