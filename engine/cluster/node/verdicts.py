"""Agreeing to give up a write that the replicas run out of memory on, or die of.

No replica may pass over a write by itself, since another may have applied it. So each shard has one entry in the
bucket, which is changed by compare-and-set. A replica that has applied a costly write confirms it there before anyone
can see its effect, and cheap ones some seconds later. One that has failed twice votes against it. Whichever comes
first, a confirmation or enough votes, stands for all the replicas, and for every one that applies the stream later.

A majority of the shard's holders is enough only against a write that each of them has found heavy, since any other
would have had to confirm that one. Otherwise it may have been acknowledged already, and all the holders must vote.
"""

from keyrange.cluster.link import Link
from keyrange.cluster.node.state import DivergedError
from keyrange.cluster.nodemap import read_map
from keyrange.cluster.registry import Document, Registry

# Every write up to `confirmed` is to be applied, but for those in `given_up`. `votes` has each node's last, as
# [sequence, whether it counts towards a majority].
NO_VERDICTS: Document = {"confirmed": 0, "given_up": [], "votes": {}}


class Verdicts:
    def __init__(self, link: Link, registry: Registry, shard: int, node: str) -> None:
        self._link, self._registry, self._shard, self._node = link, registry, shard, node
        self._key, self._known = f"verdicts.{shard}", NO_VERDICTS

    def refresh(self) -> None:
        self._known = self._registry.get(self._key)[0] or NO_VERDICTS

    def is_given_up(self, sequence: int) -> bool:
        return sequence in self._known["given_up"]

    def is_decided(self, sequence: int) -> bool:
        return _is_decided(self._known, sequence)

    def cover(self, sequence: int) -> None:
        """Makes sure that no more writes up to this one are given up."""

        def confirmed(entry: Document | None) -> Document:
            entry = entry or NO_VERDICTS
            return entry if _is_decided(entry, sequence) else entry | {"confirmed": sequence}

        if not self.is_decided(sequence):
            self._known = self._registry.change(self._key, confirmed)[0]

    def confirm(self, sequence: int) -> None:
        """Raises DivergedError if the others have given the write up."""
        self.cover(sequence)
        if self.is_given_up(sequence):
            raise DivergedError(f"message {sequence} was applied here, but the other replicas have given it up")

    def vote_against(self, sequence: int, *, needs_all: bool) -> None:
        """It `needs_all` unless the write is heavy, and while some may be of version 0.1.0, which confirm nothing."""
        holders = read_map(self._link, self._registry)[0].holders[self._shard]

        def voted(entry: Document | None) -> Document:
            if _is_decided(entry := entry or NO_VERDICTS, sequence):
                return entry
            votes = entry["votes"] | {self._node: [sequence, not needs_all]}
            against = [votes[node][1] for node in holders if votes.get(node, [0])[0] == sequence]
            if not (against and (len(against) == len(holders) or 2 * sum(against) > len(holders))):
                return entry | {"votes": votes}
            return {"confirmed": sequence, "given_up": [*entry["given_up"], sequence], "votes": {}}

        self._known = self._registry.change(self._key, voted)[0]


def _is_decided(entry: Document, sequence: int) -> bool:
    return bool(sequence <= entry["confirmed"])
