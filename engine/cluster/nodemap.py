"""Which nodes hold which shards."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Set
from typing import NamedTuple

from keyrange.cluster.attempts import PASSING
from keyrange.cluster.link import Link
from keyrange.cluster.protocol import COPIES, FIRST_FORMAT, require_format
from keyrange.cluster.registry import MAP, Document, Registry, no_such_cluster

KEY = MAP


class NodeMap(NamedTuple):
    """`id` tells this cluster from an earlier one of the same name. `holders` are by shard."""

    id: str
    nodes: list[str]
    holders: list[list[str]]

    def on(self, nodes: Iterable[str]) -> "NodeMap":
        """The map with the shards spread evenly over these nodes, moving as few copies as that allows."""
        load = Counter(dict.fromkeys(sorted(set(nodes)), 0))
        holders = [[node for node in each if node in load] for each in self.holders]
        load.update(node for each in holders for node in each)
        for each in holders:
            while len(each) < min(COPIES, len(load)):
                each.append(min((node for node in load if node not in each), key=load.__getitem__))
                load[each[-1]] += 1
        while load[fullest := max(load, key=load.__getitem__)] > load[emptiest := min(load, key=load.__getitem__)] + 1:
            each = next(each for each in holders if fullest in each and emptiest not in each)
            each[each.index(fullest)] = emptiest
            load.update({fullest: -1, emptiest: 1})
        return NodeMap(self.id, list(load), holders)

    def without(self, going: Set[str], living: Set[str], *, keeps_silent: bool = False) -> "NodeMap":
        """The map without some nodes. The shards that they held go to the `living`, as far as there are enough.

        Those shards leave their other silent holders too, unless it `keeps_silent` ones.
        """
        staying = [node for node in self.nodes if node not in going]
        if living >= set(staying):
            return self.on(staying)
        load = Counter(node for each in self.holders for node in each)
        holders = []
        for old in self.holders:
            fit = {*living, *old} if keeps_silent else living
            ranked = sorted((node not in fit, node not in old, load[node], node) for node in staying)
            holders.append(new := old if going.isdisjoint(old) else [node for *_, node in ranked[:COPIES]])
            load.subtract(old)
            load.update(new)
        return NodeMap(self.id, staying, holders)

    def shards_of(self, node: str) -> list[int]:
        return [shard for shard, holders in enumerate(self.holders) if node in holders]

    def differences(self, other: "NodeMap") -> list[int]:
        """The shards that have other holders there."""
        return [shard for shard, holders in enumerate(self.holders) if set(holders) != set(other.holders[shard])]


def _encode(node_map: NodeMap) -> Document:
    return {"format": FIRST_FORMAT} | node_map._asdict()


def _decode(entry: Document) -> NodeMap:
    require_format(entry["format"])
    return NodeMap(*(entry[field] for field in NodeMap._fields))


def read_map(link: Link, registry: Registry) -> tuple[NodeMap, int]:
    entry, revision = registry.get(KEY)
    if entry is None:
        raise no_such_cluster(link)
    return _decode(entry), revision


def change_map(registry: Registry, edit: Callable[[NodeMap | None], NodeMap]) -> tuple[NodeMap, int]:
    def edited(entry: Document | None) -> Document:
        return _encode(edit(None if entry is None else _decode(entry)))

    entry, revision = registry.change(KEY, edited)
    return _decode(entry), revision


def replace_map(registry: Registry, node_map: NodeMap, revision: int) -> bool:
    """False if the map has been changed since that revision."""
    return registry.replace(KEY, _encode(node_map), revision) is not None


async def glance_at_map(link: Link, seconds: float) -> NodeMap | None:
    """Asks only once, and gives None for any failure of NATS."""
    names, jetstream = link.names, link.client.jetstream(timeout=seconds)
    try:
        stored = await jetstream.get_last_msg(names.bucket_stream, f"$KV.{names.cluster}.{KEY}")
    except PASSING:
        return None
    return _decode(json.loads(stored.data)) if stored.data else None
