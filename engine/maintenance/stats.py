"""Figures about a store as a whole."""

import os
from typing import NamedTuple

from keyrange.instance.engine import Engine
from keyrange.jobs import ledger
from keyrange.log.logfiles import split_position
from keyrange.log.logreader import HEADER_SIZE
from keyrange.meta.names import KEYFILE, SPREAD, collection_starts, is_hidden, is_tenant, name_of, prefix_of
from keyrange.tables.live import LiveScope
from keyrange.tenancy import analytics


class Stats(NamedTuple):
    """`files` maps each keyfile and segment, oldest first, to its size. `log_bytes` await a flush.

    `searches` are those of the tenants that have analytics.
    """

    generation: int
    tenants: int
    tables: int
    collections: int
    segments: int
    files: dict[str, int]
    log_bytes: int
    unfinished_jobs: int
    searches: int

    @property
    def file_bytes(self) -> int:
        return sum(self.files.values())


def stats(engine: Engine) -> Stats:
    fileset, position, _pin = engine.follower.pinned(b"")
    keys = {key for key in fileset.table_keys(b"", split_position(position)[1]) if is_tenant(prefix_of(key))}
    files = {name_of(file): facts.size for file, facts in fileset.generation.facts().items()}
    hidden = set(filter(is_hidden, keys))

    def having(name: bytes) -> list[LiveScope]:
        return [LiveScope(engine, prefix_of(key)) for key in hidden if key.startswith(name, 1 + key[0])]

    jobs = (entry for scope in having(ledger.JOBS) for entry in ledger.entries(scope))
    return Stats(
        generation=fileset.number,
        tenants=len(set(map(prefix_of, keys))),
        tables=len(keys) - len(hidden),
        collections=len(collection_starts(hidden)) + len(having(SPREAD)),
        segments=sum(not name.endswith(KEYFILE) for name in files),
        files={os.path.join(engine.subfolder, name): size for name, size in files.items()},
        log_bytes=sum(end - HEADER_SIZE for end in fileset.log_ends(position)),
        unfinished_jobs=sum(entry["status"] in ledger.UNFINISHED for entry in jobs),
        searches=sum(analytics.report(scope, 0).searches for scope in having(analytics.ANALYTICS)),
    )
