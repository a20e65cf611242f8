"""Write barriers that a waiting writer may take down, so that a holder who has been stopped blocks nobody for good.

A lease only spares its holder conflicts. The name of its lock file says for how long writers wait.

A load's barrier has a pulse: its process touches the lock file a few times a second. Writers wait for as long as that
goes on, and the load commits only if its barrier still stands.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from time import monotonic

from keyrange.errors import Error, UnavailableError
from keyrange.host.guards import Closing, holding
from keyrange.host.patience import Wait
from keyrange.keyfile.fs import Folder, temporary_name
from keyrange.keyfile.locks import is_held_here
from keyrange.log.control import Control
from keyrange.log.watches import watch_writes

LEASE, PULSE = "lease-", "pulse-"
# A holder whose pulse has not been felt for this many seconds is taken to have been stopped.
SILENT_SECONDS = 2.5


def lease_name(seconds: float) -> str:
    return f"{LEASE}{round(seconds * 1000)}-{temporary_name()}"


def is_lease(name: str) -> bool:
    return name.startswith(LEASE)


def wait_out_lease(folder: Folder, name: str) -> None:
    """Waits until the holder has finished or died, or the lease or the opening's timeout has run out.

    It does not wait at all for a holder that this call has interrupted.
    """
    if is_held_here(folder, name) or (file := folder.find(os.path.basename(name), private=True)) is None:
        return
    wait, end = Wait(folder.patience, "a lease"), monotonic() + int(name.split("-")[1]) / 1000
    with Closing(file), suppress(UnavailableError):
        while not file.try_lock(shared=True) and monotonic() < end:
            wait.pause()


@holding
def pulsing(folder: Folder, control: Control, name: str) -> Iterator[None]:
    with Closing(folder.open(name, private=True)) as file:

        def beat() -> None:
            with suppress(Error, OSError), file.borrowed() as fd:
                os.utime(fd)

        # A Watch that is never told that its word has been handled calls back at every look.
        with Closing(watch_writes(control, beat)):
            yield


def wait_while_pulsing(folder: Folder, name: str) -> None:
    """Waits until the holder has finished, died or been stopped."""
    if (file := folder.find(os.path.basename(name), private=True)) is None:
        return
    wait, last_beat, felt_at = Wait(folder.patience, file.path), None, 0.0
    with Closing(file):
        while not file.try_lock(shared=True):
            if (beat := file.status().st_mtime_ns) != last_beat:
                last_beat, felt_at = beat, monotonic()
            elif monotonic() - felt_at > SILENT_SECONDS:
                return
            wait.pause()
