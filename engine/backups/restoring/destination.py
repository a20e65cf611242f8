"""The folder that a whole store is restored into, or that follows.

Its FOLLOWING_LOCK is made first and its Table.meta last. In between it is refused as a store, and another try keeps the
files that have arrived.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress

from keyrange.backups.point import BackupPoint, StoredPoint
from keyrange.backups.restoring.following import Following, make_logs_writable, take_newest
from keyrange.backups.restoring.taking import Promoted, take_point
from keyrange.backups.series import Series
from keyrange.compaction.compactor import Progress
from keyrange.errors import Error, InvalidInputError
from keyrange.host.guards import Closing, GuardStack, holding
from keyrange.host.patience import Patience, Wait
from keyrange.instance.creation import foreign_names, is_being_restored, open_folder
from keyrange.keyfile.fs import Folder, storage_errors
from keyrange.keyfile.locks import exclusive
from keyrange.localstore import insides_of
from keyrange.meta.names import FOLLOWING_LOCK, STANDBY_LOCK, is_sharded, is_standby
from keyrange.shards.store import ShardedStore, open_sharded
from keyrange.standby.promotion import promote
from keyrange.store import Store, open

WithPoint = Callable[[Callable[[StoredPoint], BackupPoint]], BackupPoint]


def _occupied(path: str, what: str) -> InvalidInputError:
    return InvalidInputError(f"{path} is not empty; {what} needs a new or an empty folder")


def _open_destination(path: str, what: str, *, may_be_standby: bool) -> Folder:
    root = open_folder(path, Patience(), create=True)
    # In the order in which another process's restore makes these true.
    is_free = not foreign_names(set(root.names())) or is_being_restored(root.path)
    if not (is_free or (may_be_standby and is_standby(root.path))):
        root.close()
        raise _occupied(root.path, what)
    return root


@holding
def _emptied_on_failure(root: Folder, existed: bool) -> Iterator[None]:
    """The caller holds FOLLOWING_LOCK. Only a kill leaves the folder half filled; an error empties it."""
    with GuardStack() as on_failure:
        on_failure.callback(lambda: _empty(root, existed))
        yield
        on_failure.dismiss()


def _empty(root: Folder, existed: bool) -> None:
    with suppress(Error), storage_errors():
        if is_being_restored(root.path):
            for name in sorted(foreign_names(set(root.names())), key=FOLLOWING_LOCK.__eq__):
                (root.remove_tree if os.path.isdir(root.path_of(name)) else root.remove)(name)
            if not existed:
                os.rmdir(root.path)


def restore_into(path: str, series: Series, with_point: WithPoint, progress: Progress | None) -> BackupPoint:
    def take(point: StoredPoint) -> BackupPoint:
        take_point(root, series.location, point.head, series.contents(point.head), progress)
        return point.shown()

    existed = os.path.isdir(path)
    with (
        Closing(_open_destination(path, "a restore", may_be_standby=False)) as root,
        exclusive(root, FOLLOWING_LOCK, wait=False) as ours,
    ):
        if not (ours and is_being_restored(root.path)):
            raise _occupied(root.path, "a restore")
        with _emptied_on_failure(root, existed):
            root.sync()
            point = with_point(take)
        promote(root)
        for lock in FOLLOWING_LOCK, STANDBY_LOCK:
            root.remove(lock)
    return point


def follow_into(path: str, series: Series, interval: float, progress: Progress | None) -> Store | ShardedStore:
    existed = os.path.isdir(path)
    with GuardStack() as on_failure:
        root = _open_destination(path, "a new standby", may_be_standby=True)
        on_failure.callback(root.close)
        try:
            failure = _catch_up(root, existed, series, progress)
        except Promoted:
            raise _occupied(root.path, "a new standby") from None
        store = (open_sharded if is_sharded(root.path) else open)(root.path, readonly=True)
        on_failure.callback(store.close)
        Following(series, root, insides_of(store)[1], interval, failure)
        on_failure.dismiss()
    return store


def _catch_up(root: Folder, existed: bool, series: Series, progress: Progress | None) -> Error | None:
    """Returns once the folder is a store. One that was so already serves what it has, whatever else fails."""
    wait = Wait(root.patience, root.path_of(FOLLOWING_LOCK))
    while True:
        with exclusive(root, FOLLOWING_LOCK, wait=False) as ours:
            if ours and is_being_restored(root.path):
                with _emptied_on_failure(root, existed):
                    root.sync()
                    take_newest(series, root, progress)
                return None
            if ours:
                make_logs_writable(root)
                try:
                    take_newest(series, root, progress)
                except InvalidInputError:
                    raise
                except Error as error:
                    return error
            if not is_being_restored(root.path):
                return None
        wait.pause()
