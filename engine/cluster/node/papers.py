"""What ties a node's folder to its cluster, and keeps a second process out of it."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from keyrange.cluster.protocol import FIRST_FORMAT, require_format
from keyrange.errors import InvalidInputError
from keyrange.host.guards import Closing
from keyrange.keyfile.fs import TEMPORARY, Folder
from keyrange.keyfile.locks import exclusive
from keyrange.meta.names import SHARD

# Files in a node's folder: which cluster its shards belong to, and the lock that keeps a second node out.
PAPERS, LOCK = "node.json", "node.lock"
DAMAGED = f"has a damaged {PAPERS}; replace it with that of another node of the same cluster"


def _decode(data: bytes) -> dict[str, Any] | None:
    """None if it is damaged."""
    try:
        stored = json.loads(data)
    except (ValueError, RecursionError):
        return None
    if not isinstance(stored, dict) or not isinstance(version := stored.get("format", FIRST_FORMAT), int):
        return None
    require_format(version)
    kinds: dict[str, Any] = {"cluster": str, "shards": int | None, "node": str | None, "nodes": list | None}
    return stored if all(isinstance(stored.get(field), kind) for field, kind in kinds.items()) else None


class Papers:
    """Those of a folder that this process has locked.

    A new folder has no `cluster_id`. One of version 0.1.0 has no `shard_count`, `node` or `nodes`, which help a
    rebuild. Papers with `damage` have none of these.
    """

    def __init__(self, path: Path, folder: Folder) -> None:
        self.path, self._folder = path, folder
        stored = _decode((path / PAPERS).read_bytes()) if (path / PAPERS).exists() else {}
        self._stored, self.damage = stored or {}, DAMAGED if stored is None else None

    @property
    def cluster_id(self) -> str | None:
        return self._stored.get("cluster")

    @property
    def shard_count(self) -> int | None:
        return self._stored.get("shards")

    @property
    def node(self) -> str | None:
        return self._stored.get("node")

    @property
    def nodes(self) -> list[str]:
        """Those of the last map that this folder's node has seen."""
        return list(map(str, self._stored.get("nodes") or ()))

    def shards(self) -> list[int]:
        """Those that the folder has a copy of."""
        return sorted(int(each.name.removeprefix(SHARD)) for each in self.path.glob(f"{SHARD}[0-9][0-9][0-9]"))

    def folder_of(self, shard: int) -> Path:
        return self.path / f"{SHARD}{shard:03}"

    def sign(self, cluster_id: str, shard_count: int, node: str | None) -> None:
        """Ties the folder to this cluster. Its sequences would mean nothing in another one."""
        self._amend({"format": FIRST_FORMAT, "cluster": cluster_id, "shards": shard_count, "node": node})

    def note_nodes(self, nodes: list[str]) -> None:
        self._amend({"nodes": sorted(nodes)})

    def _amend(self, fields: dict[str, Any]) -> None:
        if (amended := self._stored | fields) != self._stored:
            # An attempt that met a full disk may have left it.
            (self.path / (PAPERS + TEMPORARY)).unlink(missing_ok=True)
            self._folder.write_file(PAPERS + TEMPORARY, json.dumps(amended).encode())
            self._folder.rename(PAPERS + TEMPORARY, PAPERS)
            self._folder.sync()
            self._stored = amended


@contextmanager
def occupy(path: Path) -> Iterator[Papers]:
    """Locks a node's folder, or a new one. Also removes temporary files that a crash has left."""
    path.mkdir(parents=True, exist_ok=True)
    names = {each.name for each in path.iterdir()} - {LOCK, PAPERS + TEMPORARY, "lost+found"}
    if names and PAPERS not in names:
        raise InvalidInputError(f"{path} is not empty, and is no node's folder")
    with Closing(Folder(str(path))) as folder, exclusive(folder, LOCK, wait=False) as is_ours:
        if not is_ours:
            raise InvalidInputError(f"another node is running in {path}")
        for litter in path.glob(f"*{TEMPORARY}"):
            shutil.rmtree(litter) if litter.is_dir() else litter.unlink()
        yield Papers(path, folder)
