"""Restoring a whole store into a folder, and starting to follow in one."""

import os
from collections.abc import Callable, Iterator
from tempfile import TemporaryDirectory

from keyrange.backups.nodes import Nodes
from keyrange.backups.point import BackupPoint, StoredPoint
from keyrange.backups.restoring.following import Following, make_logs_writable, take_newest
from keyrange.backups.restoring.taking import Promoted, take_point
from keyrange.backups.series import Series
from keyrange.compaction.compactor import Progress
from keyrange.errors import Error, InvalidInputError
from keyrange.host.guards import Closing, GuardStack, holding
from keyrange.host.patience import Patience, Wait
from keyrange.instance.creation import open_folder
from keyrange.keyfile.fs import Folder, storage_errors
from keyrange.keyfile.locks import exclusive
from keyrange.localstore import insides_of, share_of
from keyrange.maintenance.filling import can_be_filled, filling, filling_alone, occupied
from keyrange.meta.names import FOLLOWING_LOCK, STANDBY_LOCK, is_sharded, is_standby
from keyrange.shards.adopting import adopt_shards
from keyrange.shards.store import ShardedStore, open_sharded
from keyrange.standby.promotion import promote
from keyrange.store import Store, open

WithPoint = Callable[[Callable[[StoredPoint], BackupPoint]], BackupPoint]


def restore_into(path: str, series: Series, with_point: WithPoint, progress: Progress | None) -> BackupPoint:
    def take(point: StoredPoint) -> BackupPoint:
        take_point(root, series.location, point.head, contents := series.contents(point.head), progress)
        promote(root)
        if contents.is_cluster:
            adopt_shards(root, len(contents.parts))
        return point.shown()

    with filling_alone(path, "a restore", keeps_fetched=True) as root:
        point = with_point(take)
        root.remove(STANDBY_LOCK)
    return point


@holding
def temporary_folder(inside: str | None = None) -> Iterator[Folder]:
    """By default in the system's folder for those."""
    with storage_errors():
        made = TemporaryDirectory(prefix="keyrange-", dir=inside)
    with made as path, Closing(Folder(path)) as folder:
        yield folder


def restore_onto(nodes: Nodes, restore: Callable[..., BackupPoint], progress: Progress | None) -> BackupPoint:
    """Fills an empty cluster from a temporary store. `restore` makes that, and takes a path and `progress`."""
    nodes.require_room()
    with temporary_folder() as scratch:
        point = restore(path := scratch.path_of("store"), progress=share_of(progress, 0, 2))
        with (open_sharded if is_sharded(path) else open)(path, auto_compact=False, run_jobs=False) as store:
            nodes.fill_from(store, point, share_of(progress, 1, 2))
    return point


def follow_into(path: str, series: Series, interval: float, progress: Progress | None) -> Store | ShardedStore:
    existed = os.path.isdir(path)
    with GuardStack() as on_failure:
        root = open_folder(path, Patience(), create=True)
        on_failure.callback(root.close)
        try:
            failure = _catch_up(root, existed, series, progress)
        except Promoted:
            raise occupied(root.path, "a new standby") from None
        store = (open_sharded if is_sharded(root.path) else open)(root.path, readonly=True)
        on_failure.callback(store.close)
        Following(series, root, insides_of(store)[1], interval, failure)
        on_failure.dismiss()
    return store


def _catch_up(root: Folder, existed: bool, series: Series, progress: Progress | None) -> Error | None:
    """Returns once the folder is a standby. One that was so already serves what it has, whatever else fails."""
    wait = Wait(root.patience, root.path_of(FOLLOWING_LOCK))
    while True:
        # In the order in which another process's filling makes these true.
        if not (can_be_filled(root) or is_standby(root.path)):
            raise Promoted
        with exclusive(root, FOLLOWING_LOCK, wait=False) as ours:
            if ours and can_be_filled(root):
                with filling(root, existed, keeps_fetched=True):
                    take_newest(series, root, progress)
                return None
            if ours:
                make_logs_writable(root)
                try:
                    take_newest(series, root, progress, even_if_held=True)
                except InvalidInputError:
                    raise
                except Error as error:
                    return error
            if not can_be_filled(root) and is_standby(root.path):
                return None
        wait.pause()
