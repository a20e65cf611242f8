"""Which nodes hold which shards."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from keyrange.cluster.link import Link
from keyrange.cluster.protocol import COPIES, FIRST_FORMAT, require_format
from keyrange.cluster.registry import Document, Registry, no_such_cluster

KEY = "map"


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
        return {"format": FIRST_FORMAT} | edit(None if entry is None else _decode(entry))._asdict()

    entry, revision = registry.change(KEY, edited)
    return _decode(entry), revision
