"""Figures about a store as a whole."""

from typing import NamedTuple

from keyrange.meta.names import KEYFILE, is_hidden, prefix_of
from keyrange.tables.engine import Engine
from keyrange.tables.logfiles import HEADER_SIZE, split_position


class Stats(NamedTuple):
    """`files` maps each keyfile and segment, oldest first, to its size. `log_bytes` await a flush."""

    generation: int
    tenants: int
    tables: int
    segments: int
    files: dict[str, int]
    log_bytes: int

    @property
    def file_bytes(self) -> int:
        return sum(self.files.values())


def stats(engine: Engine) -> Stats:
    view, position = engine.follower.now()
    keys = view.table_keys(b"", split_position(position)[1])
    return Stats(
        generation=view.number,
        tenants=len({prefix_of(key) for key in keys}),
        tables=sum(not is_hidden(key) for key in keys),
        segments=sum(not file.name.endswith(KEYFILE) for file in view.generation.files),
        files={file.name: file.size for file in view.generation.files},
        log_bytes=sum(end - HEADER_SIZE for end in view.log_ends(position)),
    )
