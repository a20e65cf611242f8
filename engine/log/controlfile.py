"""Where the control page lives: in the `control` file, or in shared memory that the file names.

Writing to a mapped page kills the process with SIGBUS if the file system then has to find room and has none. File
systems that overwrite in place seldom have to, so there the page is the mapped file, and `lack_of_room` asks first. On
the others, such as btrfs and ZFS, the page is in shared memory and the file is only ever written by system calls.
"""

import errno
import os
import struct
from contextlib import suppress

from keyrange.errors import StorageError
from keyrange.host.guards import Closing
from keyrange.host.threads import rest
from keyrange.keyfile import filesystem, sharedmemory
from keyrange.keyfile.descriptor import Descriptor
from keyrange.keyfile.fs import Folder
from keyrange.log.control import EPOCH_OFFSET, PAGE_SIZE, Control
from keyrange.meta.names import CONTROL

# The page's epoch, and one more than the id of its shared memory, or 0. control.pxd has the whole page.
PLACE = struct.Struct("<QQ")
# File systems, by the magic numbers that statfs gives.
EXT, XFS, TMPFS, OVERLAY, NOT_LINUX = 0xEF53, 0x58465342, 0x01021994, 0x794C7630, 0
OVERWRITING_IN_PLACE = EXT, XFS, TMPFS, NOT_LINUX
# Two ticks of the coarse clock, in seconds. Within one, every reader notices that overlayfs has moved the file.
TWO_TICKS = 0.02


def witness_seed(store_id: bytes) -> int:
    return int.from_bytes(store_id[:8], "little")


def stored_page(folder: Folder, store_id: bytes) -> Control:
    """A private copy of what the file holds, of which only the witnesses can be trusted."""
    if (file := folder.find(CONTROL)) is None:
        return Control(witness_seed(store_id))
    with Closing(file):
        return Control(witness_seed(store_id), file.read(PAGE_SIZE, 0))


def _write_page(file: Descriptor, page: bytes) -> None:
    if not file.status().st_size:
        # So that a store on btrfs can usually still be opened for writing once its disk is full.
        filesystem.ask_to_overwrite_in_place(file)
    # The epoch first, so that readers of the old page stop trusting it before any of it changes. Writing all of the
    # page also gives it a block of its own on the disk.
    file.write(page[EPOCH_OFFSET : EPOCH_OFFSET + PLACE.size], EPOCH_OFFSET)
    file.write(page, 0)


def create_for_copy(folder: Folder, store_id: bytes, position: int) -> None:
    """Makes the control file of a store's copy that is synced up to `position`.

    Its witness lets later damage to the copy's log be told from a torn write.
    """
    control = Control(witness_seed(store_id))
    control.attest_durable(position)
    folder.create_if_missing(CONTROL)
    with Closing(folder.open(CONTROL, os.O_RDWR)) as file:
        _write_page(file, control.as_page(0, 0, 0))
        file.sync()


def renew_epoch(folder: Folder) -> None:
    """Makes the readers of a store without a writer join it again. The caller holds the lock on the control file."""
    with Closing(folder.open(CONTROL, os.O_RDWR)) as file:
        file.write(PLACE.pack(_new_epoch(), 0), EPOCH_OFFSET)


def _new_epoch() -> int:
    return int.from_bytes(os.urandom(8)) | 1


def go_live(folder: Folder, control: Control) -> None:
    """Makes a private page, just recovered, the one that everybody shares. For the first writer."""
    before = folder.status(CONTROL)
    with Closing(folder.open(CONTROL, os.O_RDWR)) as file:
        status, memory_id, memory = file.status(), -1, None
        if filesystem.magic_number(file) not in OVERWRITING_IN_PLACE:
            # Some sandboxes have no shared memory. There the file must do.
            with suppress(StorageError):
                memory_id, memory = sharedmemory.create(PAGE_SIZE, status)
        _write_page(file, control.as_page(_new_epoch(), memory_id + 1, status.st_ino))
        if memory is None:
            control.share_file(file.map(PAGE_SIZE, True), True)
        else:
            control.copy_into(memory)
            control.share(memory, file.map(PAGE_SIZE), folder.keep(folder.open(CONTROL, os.O_RDWR)))
    if before is not None and before.st_ctime_ns != status.st_ctime_ns:
        # Overlayfs has moved the file to its upper layer. Readers of the lower one must notice before the first write.
        rest(TWO_TICKS)


def live_page(folder: Folder, store_id: bytes, *, writable: bool) -> Control | None:
    """The page of the writers that have the store open; None if it is in shared memory that is not to be found."""
    control = Control(witness_seed(store_id))
    with Closing(folder.open(CONTROL, os.O_RDWR if writable else os.O_RDONLY)) as file:
        page = file.read(PAGE_SIZE, 0)
        if len(page) < PAGE_SIZE or Control(0, page).inode != file.status().st_ino:
            message = "the store's files were deleted or replaced while another process had it open; stop that first"
            raise StorageError(errno.ESTALE, message, folder.path)
        place = PLACE.unpack_from(page, EPOCH_OFFSET)
        if not place[1]:
            control.share_file(file.map(PAGE_SIZE, writable), writable)
            return control
        try:
            memory = sharedmemory.attach(place[1] - 1, PAGE_SIZE, writable)
        except StorageError as error:
            if error.errno not in (errno.EINVAL, errno.EIDRM):
                raise
            return None
        # In another container the same id may be some other program's.
        if memory is None or PLACE.unpack_from(memory, EPOCH_OFFSET) != place:
            return None
        control.share(memory, file.map(PAGE_SIZE), folder.keep(folder.open(CONTROL, os.O_RDWR)) if writable else None)
        return control


def page_until_a_writer_comes(folder: Folder, store_id: bytes) -> Control:
    """A private page, to be recovered by a reader. It says that it has `moved` once a writer has opened the store."""
    control, file = stored_page(folder, store_id), folder.find(CONTROL)
    if file is None or file.status().st_size < PAGE_SIZE:
        control.await_file(folder.directory)
        return control
    with Closing(file):
        if filesystem.magic_number(file) == OVERLAY:
            # A writer moves a lower layer's file to the upper one, and this mapping would miss its changes.
            changed = file.status().st_ctime_ns
            control.await_copy(folder.directory, file.map(PAGE_SIZE), changed)
        else:
            control.watch_file(file.map(PAGE_SIZE))
    return control
