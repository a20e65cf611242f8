"""Backups: the points of one store at one location, and all that can be done with them."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from functools import partial
from typing import Any, TypeVar
from urllib.parse import unquote

from keyrange.abstract import AbstractStore, AbstractTenant, Path
from keyrange.backups.location.bucket import BucketLocation
from keyrange.backups.location.contract import Location, ObjectDamage
from keyrange.backups.location.folder import FolderLocation
from keyrange.backups.nodes import StoreOnNodes, nodes_of
from keyrange.backups.point import EPOCH, MICROSECOND, BackupPoint, StoredPoint
from keyrange.backups.pruning import PruneReport, prune
from keyrange.backups.restoring.destination import follow_into, restore_into, restore_onto, temporary_folder
from keyrange.backups.restoring.excerpt import export_tenant_of
from keyrange.backups.saving.cluster import ClusterSource
from keyrange.backups.saving.local import LocalSource
from keyrange.backups.saving.reuse import Reuse
from keyrange.backups.saving.save import Saver
from keyrange.backups.saving.source import SavingSource
from keyrange.backups.series import Series
from keyrange.backups.timeline import last_up_to
from keyrange.backups.verifying import Verification, read_points
from keyrange.checks import seconds_in
from keyrange.compaction.compactor import Progress
from keyrange.errors import InvalidInputError, NotFoundError
from keyrange.host.patience import Patience, Retries
from keyrange.instance.background import logger
from keyrange.keyfile.fs import Folder
from keyrange.keyfile.locks import scratch_folder
from keyrange.localstore import folder_named, insides_of
from keyrange.maintenance.backup import require_outside
from keyrange.maintenance.verify import VerifyReport
from keyrange.meta.names import tenant_prefix
from keyrange.shards.store import ShardedStore
from keyrange.store import Store

Moment = BackupPoint | datetime | int | None
Restored = TypeVar("Restored")
# With one slash too, which is what a Path makes of a URL.
URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:/")


def _location_at(address: str, options: dict[str, Any]) -> Location:
    if address.startswith(("file:///", "file://localhost/")):
        address = unquote(address.removeprefix("file://").removeprefix("localhost"))
    elif URL.match(address):
        if address.startswith("file:") or "://" not in address:
            raise InvalidInputError(f"{address} is neither a folder nor a URL such as s3://bucket/shop, given as a str")
        return BucketLocation(address, options)
    if options:
        raise InvalidInputError(f"{address} is a folder, which takes no option such as {min(options)!r}")
    return FolderLocation(address)


def _scratch_for(store: AbstractStore, prefix: bytes) -> AbstractContextManager[Folder]:
    """Where a tenant is put together before it is imported."""
    if isinstance(store, StoreOnNodes):
        nodes_of(store)  # Raises if the store is closed.
        return temporary_folder()
    (engine := insides_of(store)[0].engine_for(prefix)).require_writable()
    return scratch_folder(engine.folder)


class Backups:
    """The backups of one store, in a folder or under a URL such as `s3://bucket/shop`, `gs://…` or `az://…`.

    `options` go to obstore's `from_url`. Threads may share it, and it keeps working after a fork. Any number of
    processes may save, restore, prune and follow at once.
    """

    def __init__(self, location: Path, **options: Any) -> None:
        self._location, self._options = _location_at(folder_named(location), options), options
        self._series, self._reuse = Series(self._location), Reuse(self._location)

    @property
    def location(self) -> str:
        return self._location.address

    def save(self, store: AbstractStore, *, take_over: bool = False, progress: Progress | None = None) -> BackupPoint:
        """Adds a point: the store as it is at one moment of this call. Only what the last point lacks is sent.

        A location that has another store's backups is refused, unless this store is to `take_over` from that one.
        Damaged ranges are kept as they are, and listed in the point's `problems`. A cluster's shards are each of
        a moment of their own.
        """
        return Saver(self._series, self._reuse, self._source_for(store), take_over).save(progress)

    def _source_for(self, store: AbstractStore) -> SavingSource:
        if isinstance(store, StoreOnNodes):
            return ClusterSource(nodes_of(store))
        home, engine = insides_of(store)
        if isinstance(self._location, FolderLocation):
            require_outside(home.folder, self.location, "backups")
        return LocalSource(self._location, home, engine)

    def points(self, last: int | None = None) -> list[BackupPoint]:
        """All the points, or the `last` ones, oldest first. It reads a small object for each.

        One whose own object is damaged is logged and left out; `verify` reports it.
        """
        if last is not None and last < 1:
            raise InvalidInputError(f"last must be at least 1, not {last}")
        points = []
        for number, point in read_points(self._series, self._series.listed().numbers[-(last or 0) :]):
            if not isinstance(point, ObjectDamage):
                points.append(point.shown())
            elif not self._series.is_pruned(number):
                logger().warning("point %d cannot be listed: %s", number, point)
        return points

    def restore(
        self, path: Path | AbstractStore, at: Moment = None, *, progress: Progress | None = None
    ) -> BackupPoint:
        """Makes a new or empty folder the store as it was at a point, and returns that point.

        `at` is a point or its id, a datetime for the last point up to then, or None for the newest. `path` may also be
        a connected store whose cluster has no tenants.
        """
        if isinstance(path, StoreOnNodes):
            return restore_onto(nodes_of(path), partial(self.restore, at=at), progress)
        if isinstance(path, AbstractStore):
            raise TypeError("a point is restored into a new folder or an empty cluster, not into an open store")
        return restore_into(folder_named(path), self._series, partial(self._with_point, at), progress)

    def restore_tenant(
        self,
        store: AbstractStore,
        name: str,
        at: Moment = None,
        as_name: str | None = None,
        *,
        progress: Progress | None = None,
    ) -> AbstractTenant:
        """Replaces a live tenant's tables and collections, at one moment, with those that `name` had at a point.

        Only that tenant's bytes are fetched. The tenant keeps its quota, access keys, settings and open handles.
        """
        prefix, target = tenant_prefix(name), name if as_name is None else as_name
        with _scratch_for(store, tenant_prefix(target)) as scratch:

            def export(point: StoredPoint) -> str:
                contents = self._series.contents(point.head)
                return export_tenant_of(self._location, contents, point.head.number, prefix, scratch, progress)

            return store.import_tenant(self._with_point(at, export), target, replace=True)

    def verify(self, *, progress: Progress | None = None) -> VerifyReport:
        """Reads every byte that any point needs. The next save sends again what this finds damaged in the newest."""
        return Verification(self._series).run(progress)

    def prune(self, keep: float | timedelta = 7 * 86400, *, progress: Progress | None = None) -> PruneReport:
        """Deletes the points that are older than `keep` seconds, and what only they need. The newest always stays."""
        seconds = 0.0 if keep in (0, timedelta(0)) and keep is not False else seconds_in(keep, "keep")
        return prune(self._series, seconds, progress)

    def follow(
        self, path: Path, interval: float | timedelta = 1.0, *, progress: Progress | None = None
    ) -> Store | ShardedStore:
        """A read-only store at `path` that looks for a new point at least every `interval` seconds, until closed.

        `path` is a new or empty folder, or one that has followed this location before. Its `lag` is the age of the
        point that it has. Opening the folder for writing promotes it, and ends the following.
        """
        return follow_into(folder_named(path), self._series, seconds_in(interval, "interval"), progress)

    def _with_point(self, at: Moment, use: Callable[[StoredPoint], Restored]) -> Restored:
        """Calls `use` on the point. What a prune takes away meanwhile is not damage."""
        retries = Retries(Patience(), "fetching the newest point")
        while True:
            number = self._number_at(at)
            try:
                point = self._series.point(number)
                if isinstance(at, BackupPoint) and point.shown() != at:
                    raise NotFoundError(f"point {number} at {self.location} is another than the one that was given")
                for each in point.head.problems:
                    logger().warning("point %d was saved from a damaged store: %s", number, each)
                return use(point)
            except ObjectDamage as error:
                if not self._series.is_pruned(number):
                    error.args = (f"point {number} cannot be restored: {error}",)
                    raise
            retries.count()

    def _number_at(self, at: Moment) -> int:
        if isinstance(at, bool) or not isinstance(at, BackupPoint | datetime | int | None):
            raise TypeError(f"at must be a point, its id, a datetime or None, not {type(at).__name__}")
        if isinstance(at, datetime) and at.utcoffset() is None:
            raise InvalidInputError("at must have a time zone, as datetime.now(UTC) has")
        # All points lie between the floor and the newest, and one that is missing there is damage.
        if not (numbers := self._series.newest().expected):
            raise self._series.no_points()
        if at is None:
            return numbers[-1]
        if isinstance(at, datetime):
            if (found := last_up_to(self._series, numbers, (at - EPOCH) // MICROSECOND)) is None:
                raise NotFoundError(f"{self.location} has no point from {at.isoformat()} or before")
            return found
        if (number := at if isinstance(at, int) else at.id) not in numbers:
            raise NotFoundError(f"there is no point {number}; {self.location} has {numbers[0]} to {numbers[-1]}")
        return number

    def __reduce__(self) -> tuple[Callable[[], "Backups"], tuple[()]]:
        return partial(Backups, self.location, **self._options), ()

    def __repr__(self) -> str:
        return f"<Backups {self.location!r}>"
