"""What a cluster keeps in NATS's key-value bucket: the shard map, and each shard's checkpoint, leases and verdicts."""

import json
import time
from base64 import b64decode
from collections.abc import Callable
from typing import Any

from nats.js.errors import APIError
from nats.js.errors import NotFoundError as NotInNats

from keyrange.cluster.appending import is_lack_of_room, nats_is_full
from keyrange.cluster.link import Link
from keyrange.cluster.streaminfo import ask_jetstream
from keyrange.errors import InvalidInputError, NotFoundError, UnavailableError
from keyrange.host.patience import Patience, Retries

Document = dict[str, Any]

# JetStream's codes.
NO_SUCH_STREAM, WRONG_LAST_SEQUENCE = 10059, 10071
# A server that has just started, or has not yet heard of a new stream, may say that there is none. That is believed
# once it has been said for this many seconds.
DOUBTING_SECONDS = 1
MAP = "map"
HOW_TO_REBUILD = "stop all nodes, keep their folders, and run `engine rebuild SERVERS FOLDER...`"


class Registry:
    """It waits `seconds` for a bucket that is said not to exist. nats-py's own would take that for a missing key.

    A node's is tied to its cluster. Whatever the node restores, uploads, trims or heals starts with a `get`, so none of
    it can reach a later cluster of the same name. `estrangement` then says why the node must end.
    """

    def __init__(self, link: Link, seconds: float = DOUBTING_SECONDS) -> None:
        self._link = link
        self._cluster_id: str | None = None
        self.estrangement: str | None = None
        self._ask("INFO", seconds)

    def tie(self, cluster_id: str) -> None:
        self._cluster_id = cluster_id

    def require_own(self) -> None:
        """Raises unless NATS still has the cluster that this is tied to, if any."""
        if self._cluster_id is not None:
            self.get(MAP)

    def _subject(self, key: str) -> str:
        return f"$KV.{self._link.names.cluster}.{key}"

    def _ask(self, action: str, doubting: float, **request: Any) -> Any:
        link, missing_since = self._link, list[float]()

        async def attempt(left: float) -> Any:
            try:
                return await ask_jetstream(link.client, action, link.names.bucket_stream, left, **request)
            except NotInNats as error:
                if error.err_code != NO_SUCH_STREAM:
                    return None
                missing_since.append(time.monotonic())
                if missing_since[-1] - missing_since[0] >= min(doubting, link.timeout / 2):
                    raise no_such_cluster(link) from None
                raise

        return link.insist(attempt, "JetStream does not answer")

    def get(self, key: str) -> tuple[Document | None, int]:
        """The entry, and its revision."""
        found = self._get(key)
        if self._cluster_id is not None:
            # The map is read afterwards, so that it vouches for the entry.
            if (node_map := (found if key == MAP else self._get(MAP))[0]) is None:
                raise no_such_cluster(self._link)
            if node_map.get("id") != self._cluster_id:
                self.estrangement = (
                    f"NATS has lost this node's cluster, and has another one named {self._link.names.cluster!r} now. "
                    f"The nodes' folders are the last copy; {HOW_TO_REBUILD}"
                )
        if self.estrangement is not None:
            raise InvalidInputError(self.estrangement)
        return found

    def _get(self, key: str) -> tuple[Document | None, int]:
        if (found := self._ask("MSG.GET", self._link.timeout, last_by_subj=self._subject(key))) is None:
            return None, 0
        # One that has been deleted with NATS's own tools is left empty.
        return json.loads(b64decode(found["message"].get("data", "")) or "null"), found["message"]["seq"]

    def change(self, key: str, edit: Callable[[Document | None], Document]) -> tuple[Document, int]:
        """Replaces the entry with `edit(entry)` by compare-and-set, and returns it with its revision.

        `edit` may be given its own result, if the answer to a change was lost.
        """
        retries = Retries(Patience(), f"changing the cluster's {key}")
        while True:
            retries.count()
            old, revision = self.get(key)
            if (new := edit(old)) == old:
                return new, revision
            if (stored := self.replace(key, new, revision)) is not None:
                return new, stored

    def replace(self, key: str, entry: Document, revision: int) -> int | None:
        """Returns the new revision, or None if the entry no longer has this one."""
        link, is_full = self._link, False

        async def store(left: float) -> int | None:
            nonlocal is_full
            data, headers = json.dumps(entry).encode(), {"Nats-Expected-Last-Subject-Sequence": str(revision)}
            try:
                return (await link.jetstream.publish(self._subject(key), data, left, headers=headers)).seq
            except APIError as error:
                if error.err_code == WRONG_LAST_SEQUENCE:
                    return None
                if is_lack_of_room(error):
                    is_full = True
                    # The nodes make what room they can, so the next attempt may pass.
                    await link.client.publish(link.names.subject("full", "bucket"))
                raise

        try:
            return link.insist(store, "JetStream does not answer")
        except UnavailableError:
            if is_full:
                raise nats_is_full(f"the cluster's {key} cannot be changed") from None
            raise


def no_such_cluster(link: Link) -> NotFoundError:
    return NotFoundError(
        f"NATS has no cluster {link.names.cluster!r}; the first `engine node` creates it, and if NATS has lost it, "
        "`engine rebuild` makes it again from the nodes' folders"
    )
