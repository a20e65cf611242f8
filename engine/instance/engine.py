"""One opening of one store's folder: its catalog, control page, log and background work, put together."""

import os
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from sys import is_finalizing
from typing import TYPE_CHECKING, Any, Protocol
from weakref import WeakMethod

from keyrange.errors import ClosedError, CorruptionError, ReadOnlyError, StorageError, UnavailableError
from keyrange.host.forks import Unforkable
from keyrange.host.guards import GuardStack, is_claimed
from keyrange.host.patience import Patience, Retries, tidy_up, turn
from keyrange.instance.background import logger
from keyrange.instance.committing import Commit
from keyrange.instance.comparison import AsRead
from keyrange.instance.creation import ensure_store, open_folder, standby_state
from keyrange.instance.enforcement import RuleEnforcer
from keyrange.instance.fileset import FileSet, tenant_tag
from keyrange.instance.follower import Follower
from keyrange.instance.leeway import Leeway
from keyrange.instance.loads import logged_loads
from keyrange.instance.membership import Membership, enter
from keyrange.instance.pacing import Pacer
from keyrange.instance.rounds import LettingGo, Rounds
from keyrange.instance.settings import Settings
from keyrange.instance.upkeep import Upkeep
from keyrange.instance.validation import Validation
from keyrange.keyfile import Extent
from keyrange.keyfile.fs import Folder
from keyrange.layers.dependents import Dependents
from keyrange.log.batch import Batch
from keyrange.log.control import Control
from keyrange.log.journal import Journal, Outcome
from keyrange.log.logfiles import split_position
from keyrange.log.logwriter import LogWriter
from keyrange.log.readset import ReadSet
from keyrange.meta.catalog import Catalog
from keyrange.meta.names import STORE_PREFIX, is_tenant, prefix_of
from keyrange.meta.publisher import Publisher

if TYPE_CHECKING:
    from keyrange.standby.state import StateFile

# A longer log is flushed on closing, so that opening does not depend on how much was written.
LOG_LEFT_AT_CLOSE = 128 << 10
# How long closing waits for each background worker to stop.
STOPPING_SECONDS = 30.0


class Home(Protocol):
    """Where tenants are: one store, or the shards of one."""

    folder: Folder

    def engine_for(self, prefix: bytes) -> "Engine": ...
    def stay(self, prefix: bytes) -> AbstractContextManager[object]:
        """A guard that keeps the tenant from moving to another shard."""

    def shard(self, number: int) -> "Engine | None":
        """The shard with this number, if there is one or has been."""

    def close(self) -> None: ...


def open_engine(path: str, settings: Settings, *, create: bool) -> "Engine":
    settings.check()
    create = create and not settings.readonly
    folder = open_folder(path, Patience(settings.timeout), create=create)
    with GuardStack() as on_failure:
        on_failure.callback(folder.close)
        standby = standby_state(folder, readonly=settings.readonly)
        on_failure.dismiss()
    return Engine(folder, settings, create=create, standby=standby)


def _catalog_of(folder: Folder, subfolder: str, standby: "StateFile | None") -> Catalog:
    if standby is None:
        return Catalog(folder)
    with Unforkable():
        from keyrange.standby.catalog import StandbyCatalog

    return StandbyCatalog(folder, standby, subfolder)


class Engine:
    """An open store, without its tenants' API.

    It takes `folder` over, and closes it. An engine that is dropped without being closed lets go when it is freed.
    """

    def __init__(
        self,
        folder: Folder,
        settings: Settings,
        *,
        create: bool,
        subfolder: str = "",
        standby: "StateFile | None" = None,
    ) -> None:
        """For a router or a shard, `subfolder` is the name of its folder inside the sharded store's."""
        self.folder, self.settings, self.closed = folder, settings, False
        self.subfolder, self.standby = subfolder, standby
        with GuardStack() as on_failure:
            on_failure.callback(folder.close)
            ensure_store(folder, create=create, log_size=settings.log_size)
            enter(folder)
            self.catalog = _catalog_of(folder, subfolder, standby)
            self.store_id = store_id = self.catalog.load().manifest.store_id
            self._membership = membership = Membership(self.catalog, store_id, readonly=settings.readonly)
            self.journal = Journal(self.control, folder.directory, settings.sync, tenant_tag(STORE_PREFIX))
            self.journal.attention = settings.readonly
            self.journal.slow_commit = WeakMethod(self.commit)
            self.writer = LogWriter(self.catalog, store_id, membership, self.journal, settings.log_size)
            if not settings.readonly:
                self.writer.recover_from_failed_sync()
                if settings.sync:
                    self.control.expect_syncs()
            self.follower = Follower(self.catalog, membership)
            # Before the first look at the files, so that no later generation is missed.
            self._letting_go = LettingGo(folder, membership, self.follower, self.journal)
            self.follower.now()
            self.publisher = Publisher(self.catalog, membership.announce, partial(logged_loads, folder, store_id))
            # Snapshots and transactions in users' hands, which closing ends.
            self.scopes = Dependents()
            self.enforcer: RuleEnforcer | None = None
            # A cluster's replica turns this off: only its stream may finish or undo a change of columns.
            self.resumes_changes = True
            # By prefix, what tenants with a quota were last found to hold, and may put. tables/accounts.py keeps both.
            self.accounts: dict[bytes, Any] = {}
            self.leeways: dict[bytes, Leeway] = {}
            # By prefix, where histories were found to end. tables/finishing/history.py keeps it.
            self.history_ends: dict[bytes, Any] = {}
            self.tending: object = None  # Only kept alive here. It is from tending/, which is above this folder.
            self.chunking: Any = None  # Likewise, from indexing/.
            self.upkeep = Upkeep(self.publisher, self.control, self.writer, self.follower, settings)
            self.counts = self.upkeep.counts
            self.pacer = Pacer(self.catalog, self.control, self.writer, self.upkeep)
            if not settings.readonly:
                on_failure.callback(self._stop_upkeep)
                self.publisher.upgrade()
                self.upkeep.resume()
                self._rounds = Rounds(folder, self.control, self.follower, self.upkeep)
            on_failure.dismiss()

    @property
    def control(self) -> Control:
        """The control page. A read-only opening gets another when a writer rebuilds it, so do not keep this."""
        return self._membership.control

    def engine_for(self, prefix: bytes) -> "Engine":
        """With `stay`, this makes a plain store the Home of all its tenants."""
        return self

    def stay(self, prefix: bytes) -> AbstractContextManager[object]:
        return nullcontext()

    def shard(self, number: int) -> None:
        return None

    def require_open(self) -> None:
        if self.closed:
            raise ClosedError("the store is closed")

    def require_writable(self) -> None:
        """Raises if the store is closed or read-only. It also raises a failure of background work, once."""
        self.require_open()
        if self.settings.readonly:
            raise ReadOnlyError("the store was opened read-only")
        self.upkeep.failures.raise_pending()

    def commit(self, batch: Batch, reads: ReadSet | None = None, fileset: FileSet | None = None) -> bool:
        """Appends `batch`; or returns False if `reads`, which were made in `fileset`, have changed."""
        outcome = self.journal.try_append(batch, reads)
        if outcome in (Outcome.DONE, Outcome.CONFLICT):
            return outcome == Outcome.DONE
        validation = None
        if reads is not None:
            assert fileset is not None
            validation = self.validation(reads, fileset)
        commit = Commit(batch, validation, self.control, self.writer, self.upkeep, self.pacer)
        return commit.finish(outcome, Retries(self.folder.patience, "appending to the log"), self.require_writable)

    def validation(self, reads: ReadSet, fileset: FileSet, as_read: AsRead | None = None) -> Validation:
        """What tells whether `reads`, which were made in `fileset`, still stand."""
        return Validation(self.follower, self.folder.patience, reads, fileset, as_read)

    def sync(self) -> None:
        """Makes every write so far survive power loss, whatever the settings."""
        self.writer.sync()

    def settle(self) -> None:
        """For an opening that is about to be closed: frees now the dead bytes that its rounds would have."""
        self._rounds.do_all_now()

    def metrics(self) -> dict[str, float]:
        # Syncs are counted where they are made, without the GIL.
        lock = self.journal.lock
        return self.counts.read() | {"syncs": 0 if lock is None else lock.sync_count}

    def table_keys(self) -> set[bytes]:
        """The keys of all tables of all tenants, hidden ones too."""
        fileset, position, _pin = self.follower.pinned(b"")
        return fileset.table_keys(b"", split_position(position)[1])

    def tenant_prefixes(self) -> set[bytes]:
        return set(filter(is_tenant, map(prefix_of, self.table_keys())))

    def located(self, extents: list[Extent]) -> list[Extent]:
        """A table's extents as users see them: on a shard, each file's name starts with the shard's folder."""
        return [extent._replace(file=os.path.join(self.subfolder, extent.file)) for extent in extents]

    def close(self) -> None:
        """Syncs this process's writes, stops background work and lets go of the files.

        It may be called again, and from a signal handler or a finalizer that has interrupted any call.
        """
        if is_claimed(id(self)):
            # This call has interrupted a closing. A handler may exit next, so the writes are made durable here.
            self.sync_own_writes()
            return
        with turn(self, "closing the store", Patience()), GuardStack() as last:
            for step in self.folder.close, self.catalog.forget, self._end_reads, self._refuse_calls:
                last.callback(step)
            if not self.closed:
                last.callback(self.upkeep.cancel)
                self.sync_own_writes()
                # In the interpreter's last moments no other thread runs and nothing can be imported.
                if not is_finalizing():
                    self._help_to_merge()
                    self._stop_upkeep()
                    self._settle_log()
                self.upkeep.failures.raise_pending()

    def sync_own_writes(self) -> None:
        """As `sync`, but only if this opening has written, and without any lock."""
        if self.journal.has_written and not self.control.failed:
            self.journal.sync_tail()

    def _help_to_merge(self) -> None:
        if self.journal.has_written:
            tidy_up(self.upkeep.limit_files)

    def _stop_upkeep(self) -> None:
        self.upkeep.cancel()
        # Work that is cut off is safe; it is waited for only so that it leaves no temporary files.
        with suppress(UnavailableError, ClosedError):
            self.upkeep.wait(Patience(STOPPING_SECONDS))

    def _settle_log(self) -> None:
        """Syncs what background work has written since, and spares the next opening a long log."""
        self.sync_own_writes()
        if self.journal.has_written and not self.control.failed:
            try:
                self.journal.attest_synced()
                if split_position(self.control.tail)[1] > LOG_LEFT_AT_CLOSE:
                    self.upkeep.flush()
                self.upkeep.flush_sealed()
            except (StorageError, UnavailableError, ClosedError, CorruptionError) as error:
                logger().warning("the log could not be flushed on closing: %s", error)

    def _refuse_calls(self) -> None:
        self.closed = self.journal.attention = True

    def _end_reads(self) -> None:
        self.follower.close()
        self.journal.use_log(None)
        while self.scopes.release_some():
            pass
