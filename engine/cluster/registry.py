"""What a cluster keeps in NATS's key-value bucket: the shard map, and each shard's newest checkpoint."""

import json
from collections.abc import Callable
from typing import Any

from nats.js import errors

from keyrange.cluster.link import Link
from keyrange.errors import NotFoundError
from keyrange.host.patience import Patience, Retries

Document = dict[str, Any]


class Registry:
    def __init__(self, link: Link) -> None:
        async def find(_: float) -> Any:
            try:
                return await link.jetstream.key_value(link.names.cluster)
            except errors.BucketNotFoundError:
                raise no_such_cluster(link) from None

        self._link, self._bucket = link, link.insist(find, "JetStream does not answer")

    def get(self, key: str) -> tuple[Document | None, int]:
        """The entry, and its revision."""

        async def fetch(_: float) -> tuple[Document | None, int]:
            try:
                entry = await self._bucket.get(key)
            except errors.KeyNotFoundError:
                return None, 0
            return json.loads(entry.value), entry.revision

        return self._link.insist(fetch, "JetStream does not answer")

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
            if (stored := self._replace(key, new, revision)) is not None:
                return new, stored

    def _replace(self, key: str, entry: Document, revision: int) -> int | None:
        async def store(_: float) -> int | None:
            try:
                return int(await self._bucket.update(key, json.dumps(entry).encode(), last=revision))
            except errors.KeyWrongLastSequenceError:
                return None

        return self._link.insist(store, "JetStream does not answer")


def no_such_cluster(link: Link) -> NotFoundError:
    return NotFoundError(f"NATS has no cluster {link.names.cluster!r}; the first `engine node` creates it")
