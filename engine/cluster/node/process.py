"""A node: it holds the replicas that the shard map gives it, and lets one go once its successors serve."""

import json
import shutil
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from nats.aio.msg import Msg

from keyrange.cluster.link import Link
from keyrange.cluster.node.answers import Answers
from keyrange.cluster.node.duties.checkpointing import Checkpointing
from keyrange.cluster.node.duties.duty import Duty, Post
from keyrange.cluster.node.duties.stepping import JobStepping
from keyrange.cluster.node.founding import found
from keyrange.cluster.node.replica import Premises, Replica
from keyrange.cluster.node.state import State
from keyrange.cluster.nodemap import NodeMap, change_map, read_map
from keyrange.cluster.protocol import FIRST_FORMAT, require_format, require_name
from keyrange.cluster.replicastatus import SERVING
from keyrange.cluster.status import ask_nodes
from keyrange.errors import InvalidInputError, UnavailableError
from keyrange.host.guards import Closing
from keyrange.instance.background import logger
from keyrange.keyfile.fs import TEMPORARY, Folder
from keyrange.keyfile.locks import exclusive
from keyrange.meta.names import SHARD

# Files in a node's folder: which cluster its shards belong to, and the lock that keeps a second node out.
PAPERS, LOCK = "node.json", "node.lock"
ROUND_SECONDS = 0.5


class Node:
    def __init__(self, link: Link, folder: Path, name: str, checkpoint_bytes: int) -> None:
        self._link, self._folder, self._name = link, folder.resolve(), require_name(name, "node")
        self._checkpoint_bytes = checkpoint_bytes
        self._replicas: dict[int, Replica] = {}

    def run(self, shards: int | None) -> None:
        """Until the node has been drained, or is interrupted. `shards` counts for a new cluster."""
        self._require_own_folder()
        with ExitStack() as held:
            folder = held.enter_context(Closing(Folder(str(self._folder))))
            if not held.enter_context(exclusive(folder, LOCK, wait=False)):
                raise InvalidInputError(f"another node is running in {self._folder}")
            self._registry, first = found(self._link, shards)
            self._sign(folder, first.id)
            self._introduce()
            self._answers = Answers(self._link)
            held.callback(self._answers.close)
            self._premises = Premises(
                self._link, self._registry, self._answers, self._name, str(self._folder), first.id, self._on_mark
            )
            post = Post(self._link, self._registry, self._name, self._folder)
            self._duties: list[Duty] = [Checkpointing(post, self._checkpoint_bytes), JobStepping(post)]
            for duty in self._duties:
                held.callback(duty.close)
            held.callback(self._stop_replicas)
            now, revision = change_map(
                self._registry, lambda old: (old or first).on([*(old or first).nodes, self._name])
            )
            logger().info("node %s has joined cluster %s", self._name, self._link.names.cluster)
            for leftover in self._folder.glob(f"{SHARD}[0-9][0-9][0-9]"):
                self._hold(int(leftover.name.removeprefix(SHARD)))
            while self._name in now.nodes or self._replicas:
                try:
                    self._round(now)
                    newer, newer_revision = read_map(self._link, self._registry)
                    if newer_revision > revision:
                        now, revision = newer, newer_revision
                except UnavailableError as error:
                    logger().warning("%s", error)
                time.sleep(ROUND_SECONDS)

    def _require_own_folder(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        names = {path.name for path in self._folder.iterdir()} - {LOCK, PAPERS + TEMPORARY, "lost+found"}
        if names and PAPERS not in names:
            raise InvalidInputError(f"{self._folder} is not empty, and is no node's folder")

    def _sign(self, folder: Folder, cluster_id: str) -> None:
        """Ties the folder to this cluster, or checks that it is.

        Its sequences would mean nothing in another one. Also removes temporary files that a crash has left.
        """
        papers, draft = self._folder / PAPERS, PAPERS + TEMPORARY
        for litter in self._folder.glob(f"*{TEMPORARY}"):
            shutil.rmtree(litter) if litter.is_dir() else litter.unlink()
        if not papers.exists():
            folder.write_file(draft, json.dumps({"format": FIRST_FORMAT, "cluster": cluster_id}).encode())
            folder.rename(draft, PAPERS)
        stored = json.loads(papers.read_bytes())
        require_format(stored["format"])
        if stored["cluster"] != cluster_id:
            raise InvalidInputError(f"{self._folder} holds another cluster's shards; give this node an empty folder")

    def _introduce(self) -> None:
        """Starts answering requests for this node's status, after checking that no other node has its name."""

        async def describe(request: Msg) -> None:
            await request.respond(json.dumps([each.describe() for each in self._replicas.copy().values()]).encode())

        if ask_nodes(self._link, [self._name]):
            raise InvalidInputError(f"a node named {self._name!r} is running already")
        subject = self._link.names.subject("node", self._name)
        self._link.run(lambda: self._link.client.subscribe(subject, cb=describe), "cannot subscribe")

    def _hold(self, shard: int) -> None:
        if shard not in self._replicas:
            self._replicas[shard] = Replica(self._premises, shard)

    def _round(self, now: NodeMap) -> None:
        for shard, holders in enumerate(now.holders):
            if self._name in holders:
                self._hold(shard)
        leaving = [shard for shard in self._replicas if self._name not in now.holders[shard]]
        others = ask_nodes(self._link, (node for shard in leaving for node in now.holders[shard]))
        for shard in leaving:
            if all(others.get(node, {}).get(shard, {}).get("status") == SERVING for node in now.holders[shard]):
                self._release(self._replicas[shard])
        self._answers.expire()
        for duty in self._duties:
            duty.round(now, self._replicas.copy())

    def _on_mark(self, replica: Replica, state: State, data: bytes) -> None:
        pass

    def _release(self, replica: Replica) -> None:
        replica.close()
        # Renamed first, since half a folder would pass for a damaged replica.
        with suppress(FileNotFoundError):
            shutil.rmtree(Path(replica.folder).rename(replica.folder + TEMPORARY))
        del self._replicas[replica.shard]
        logger().info("shard %d has moved to other nodes", replica.shard)

    def _stop_replicas(self) -> None:
        for replica in self._replicas.values():
            replica.stop()
        for replica in self._replicas.values():
            replica.close()
