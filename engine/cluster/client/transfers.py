"""The part of ConnectedStore that moves data in and out. Modules that few programs need are imported on first use."""

import os
from typing import TYPE_CHECKING, cast

from keyrange.abstract import Path
from keyrange.backups.nodes import Nodes, StoreOnNodes
from keyrange.cluster.client.opening import ClusterOpening
from keyrange.compaction.compactor import Progress
from keyrange.errors import CorruptionError
from keyrange.host.forks import Unforkable
from keyrange.localstore import folder_named, share_of

if TYPE_CHECKING:
    from keyrange.tenant import Tenant


class DataTransfers(ClusterOpening, StoreOnNodes):
    def export_tenant(self, name: str, path: Path) -> None:
        """Writes the tenant's tables and collections, with every write that any client has finished, to one file."""
        with Unforkable():
            from keyrange.cluster.client.moving import export_from

        export_from(self._address(name), folder_named(path))

    def import_tenant(self, path: Path, name: str | None = None, replace: bool = False) -> "Tenant":
        """As on any store, but a compressed table becomes an ordinary one with the same rows."""
        with Unforkable():
            from keyrange.cluster.client.moving import import_at
            from keyrange.tenancy.transfer import Export

        self._link.require_open()
        export = Export(folder_named(path))
        name = export.tenant if name is None else name
        import_at(self._address(name), export, replace=bool(replace))
        return cast("Tenant", self.tenant(name))

    def backup(self, path: Path, *, progress: Progress | None = None) -> None:
        """Makes a new or empty folder a sharded store, with each shard as it is at one moment of this call."""
        with Unforkable():
            from keyrange.backups.front import Backups
            from keyrange.backups.restoring.destination import temporary_folder
            from keyrange.maintenance.backup import require_new_folder

        destination = require_new_folder(folder_named(path))
        # The destination's disk is more likely to have room for a cluster than the system's temporary folder is.
        parent = os.path.dirname(destination)
        with temporary_folder(parent if os.access(parent, os.W_OK) else None) as scratch:
            backups = Backups(scratch.path)
            if problems := backups.save(self, progress=share_of(progress, 0, 2)).problems:
                raise CorruptionError(f"no backup was made, because the cluster is damaged: {problems[0]}")
            backups.restore(destination, progress=share_of(progress, 1, 2))

    def _nodes(self) -> Nodes:
        with Unforkable():
            from keyrange.cluster.client.backups import ClusterNodes

        self._link.require_open()
        return ClusterNodes(self, self._shards, self._map().id)
