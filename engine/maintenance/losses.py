"""The account that rebuilding one folder keeps of what it could not read, in users' terms."""

from keyrange.encoding.codec import Codec
from keyrange.jobs.ledger import JOBS
from keyrange.jobs.queue import QUEUE
from keyrange.maintenance.findings import LostIds
from keyrange.maintenance.salvage import Hole
from keyrange.maintenance.verify import Problem, problem
from keyrange.meta.names import (
    CATALOG,
    RECORDS,
    SHARD_MAP,
    STATE,
    STORE_PREFIX,
    VERSIONS,
    is_hidden,
    is_member,
    is_system,
    prefix_of,
    subject_of,
)
from keyrange.meta.rows import KEY_TYPES, Identity


def is_derived(key: bytes) -> bool:
    """Whether a repair makes the table anew from others, so that nothing is lost with it."""
    if is_system(key):
        return key in (STORE_PREFIX + QUEUE, STORE_PREFIX + SHARD_MAP)
    return is_hidden(key) and not key.endswith((RECORDS, STATE, VERSIONS))


def _rows_in(key: bytes, identity: Identity, hole: Hole) -> str:
    if not is_hidden(key) and KEY_TYPES[identity.keys] == "bytes":
        end = "the end" if hole.stop is None else f"before {hole.stop!r}"
        return f"{hole.rows} rows with encoded keys from {hole.start!r} to {end}"
    if key.endswith(STATE) or (is_system(key) and key != prefix_of(key) + JOBS):
        return f"{hole.rows} of its rows"
    # A hole's own bounds are only the starts of encoded keys. The whole keys on either side can be shown as typed.
    shown = Codec(KEY_TYPES.index("str") if is_hidden(key) else identity.keys, 0).decode_key
    sides = [f"{word} {shown(each)!r}" for word, each in [("after", hole.after), ("before", hole.before)] if each]
    rows, keys = ("records" if key.endswith(RECORDS) else "rows", "ids") if is_hidden(key) else ("rows", "keys")
    return f"{hole.rows} {rows} with {keys} {' and '.join(sides)}" if sides else f"{hole.rows} {rows}, with any {keys},"


class Losses:
    """`damaged` names the files to keep. `drops_unknown` says that a table in the files may have been dropped."""

    def __init__(self) -> None:
        self._problems: dict[Problem, None] = {}
        self.damaged, self.drops_unknown = {CATALOG}, False
        self.ids: list[LostIds] = []

    @property
    def problems(self) -> list[Problem]:
        return list(self._problems)

    def add(self, loss: Problem) -> None:
        self.damaged.add(loss.file)
        self._problems[loss] = None

    def lose(self, message: str, file: str, key: bytes | None = None) -> None:
        self.damaged.add(file)
        if key is None or not is_derived(key):
            self.add(problem(message, file, key))

    def lose_listing(self, message: str, file: str) -> None:
        """For damage that leaves it open which tables there are."""
        self.drops_unknown = True
        self.lose(f"{message}; what was overwritten or deleted may be back", file)

    def lose_hole(self, file: str, key: bytes, identity: Identity, hole: Hole) -> None:
        self.lose_ids(key, hole.start, hole.stop)
        rows = "rows" if is_derived(key) else _rows_in(key, identity, hole)
        self.lose(f"{file}, {subject_of(key)}: {rows} are lost", file, key)

    def lose_ids(self, key: bytes, start: bytes, stop: bytes | None) -> None:
        if is_member(key) and key.endswith(RECORDS):
            self.ids.append(LostIds(key, start, stop))
