"""What ties a node's folder to its cluster, and keeps a second process out of it."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from keyrange.cluster.protocol import FIRST_FORMAT, require_format
from keyrange.errors import InvalidInputError
from keyrange.host.guards import Closing
from keyrange.keyfile.fs import TEMPORARY, Folder
from keyrange.keyfile.locks import exclusive
from keyrange.meta.names import SHARD

# Files in a node's folder: which cluster its shards belong to, and the lock that keeps a second node out.
PAPERS, LOCK = "node.json", "node.lock"


class Papers:
    """Those of a folder that this process has locked.

    A new folder has no `cluster_id`. One of version 0.1.0 has no `shard_count` and no `node`, which help a rebuild.
    """

    def __init__(self, path: Path, folder: Folder) -> None:
        self.path, self._folder = path, folder
        self._stored = json.loads((path / PAPERS).read_bytes()) if (path / PAPERS).exists() else {}
        require_format(self._stored.get("format", FIRST_FORMAT))

    @property
    def cluster_id(self) -> str | None:
        return self._stored.get("cluster")

    @property
    def shard_count(self) -> int | None:
        return self._stored.get("shards")

    @property
    def node(self) -> str | None:
        return self._stored.get("node")

    def shards(self) -> list[int]:
        """Those that the folder has a copy of."""
        return sorted(int(each.name.removeprefix(SHARD)) for each in self.path.glob(f"{SHARD}[0-9][0-9][0-9]"))

    def folder_of(self, shard: int) -> Path:
        return self.path / f"{SHARD}{shard:03}"

    def sign(self, cluster_id: str, shard_count: int, node: str | None) -> None:
        """Ties the folder to this cluster. Its sequences would mean nothing in another one."""
        signed = {"format": FIRST_FORMAT, "cluster": cluster_id, "shards": shard_count, "node": node}
        if (signed := self._stored | signed) != self._stored:
            self._folder.write_file(PAPERS + TEMPORARY, json.dumps(signed).encode())
            self._folder.rename(PAPERS + TEMPORARY, PAPERS)
            self._folder.sync()
            self._stored = signed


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
