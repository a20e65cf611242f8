"""The file that says which point a standby has: for each of its parts, a manifest and a position."""

import os
from collections.abc import Iterable, Iterator

import msgspec

from keyrange.errors import CorruptionError
from keyrange.host.guards import Closing, GuardStack, holding
from keyrange.keyfile.envelope import CHECKSUM, seal_with_format, unseal_with_format
from keyrange.keyfile.fs import Folder
from keyrange.keyfile.locks import Lock, Span, exclusive
from keyrange.log.controlfile import renew_epoch
from keyrange.meta.names import CONTROL, STANDBY, STANDBY_LOCK

NEW_STATE = STANDBY + ".new"


class HeldLog(msgspec.Struct, array_like=True, frozen=True):
    """`salt` and `origin` say which of the location's logs it is the start of, up to `end`."""

    salt: int
    origin: int
    end: int


class StandbyPart(msgspec.Struct, array_like=True, frozen=True):
    """A plain store, or the router or one shard of a sharded one.

    `shift` is added to the numbers of the source's files and logs. It grows when a point does not continue the last,
    so that no number ever comes to mean other bytes to a reader.
    """

    manifest: bytes  # Sealed, and with the shift applied, as is all below.
    # The rows of Table.meta, if a file's trailer is damaged and so cannot give them.
    rows: dict[bytes, bytes] | None
    files: dict[str, int]  # By name, each file's version in the backups; those of unpublished loads included.
    logs: dict[int, HeldLog]
    shift: int = 0
    source: bytes = b""  # The checksum of the source's own manifest.

    @property
    def position(self) -> int:
        return max(self.logs) << 32 | self.logs[max(self.logs)].end


class StandbyState(msgspec.Struct, array_like=True, frozen=True):
    """`parts` are by the names of their folders; a plain store's is empty. `time` is the point's, in microseconds."""

    location: bytes
    point: int
    time: int
    parts: dict[str, StandbyPart]


class StateFile:
    """Reads the state, and decodes it only when it has changed. Threads may share it."""

    def __init__(self, root: Folder) -> None:
        self._root = root
        self._last: tuple[bytes, StandbyState] | None = None

    def read(self) -> StandbyState | None:
        """None once the store has been promoted."""
        if (file := self._root.find(STANDBY)) is None:
            return None
        with Closing(file):
            size, last = file.status().st_size, self._last
            if last is not None and file.read(CHECKSUM.size, max(0, size - CHECKSUM.size)) == last[0]:
                return last[1]
            sealed = file.read(size, 0)
        try:
            data = unseal_with_format(sealed, STANDBY)
        except CorruptionError:
            raise CorruptionError(f"{file.path} is damaged; delete the folder, and follow the backups again") from None
        state = msgspec.msgpack.decode(data, type=StandbyState)
        self._last = sealed[-CHECKSUM.size :], state
        return state


def changing(root: Folder) -> Lock:
    """The lock of whoever changes a standby's files: to take a point, or to promote it."""
    return exclusive(root, STANDBY_LOCK)


@holding
def part_folder(root: Folder, name: str) -> Iterator[Folder]:
    if not name:
        yield root
        return
    with Closing(Folder(name, inside=root)) as folder:
        yield folder


def commit_state(root: Folder, state: StandbyState, changed: Iterable[Folder]) -> None:
    """Durably makes `state` the standby's. Its files must be durable already.

    The readers of each `changed` part are told first, and then wait for its lock. So none that has seen the new point
    in one part can see the old in another.
    """
    root.remove(NEW_STATE)
    root.write_file(NEW_STATE, seal_with_format(msgspec.msgpack.encode(state)))
    with GuardStack() as held:
        for folder in changed:
            held.enter(exclusive(folder, CONTROL, os.O_RDONLY, span=Span.INSTANT))
            renew_epoch(folder)
        root.rename(NEW_STATE, STANDBY)
    root.sync()
