"""Write barriers that are leases: they only spare their holder conflicts, so a waiting writer may take one down.

The name of the barrier's lock file says that it is a lease, and for how long writers wait.
"""

import os
from contextlib import suppress
from time import monotonic

from keyrange.errors import UnavailableError
from keyrange.host.guards import Closing
from keyrange.host.patience import Wait
from keyrange.keyfile.fs import Folder, temporary_name
from keyrange.keyfile.locks import is_held_here

LEASE = "lease-"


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
