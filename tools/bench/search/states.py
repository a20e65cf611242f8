"""The same records in two stores: one compacted, and one in which a third of them have since been rewritten.

Both end with the records that the peers have. The peers are built from those once, and so are always at their best.
"""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import keyrange
from keyrange import Collection, Column
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.results import OURS, Race
from keyrange.tools.bench.rounds import Contest
from keyrange.tools.bench.timing import DisagreementError, is_keyrange_busy, mean_time, once, wait_while

COMPACTED, REWRITTEN = "compacted", "rewritten"
BATCH, CHECKED = 1000, 20

Records = Sequence[tuple[str, Mapping[str, Any]]]
Answer = Callable[[Any], Any]


def ids_of(page: keyrange.Page) -> list[int]:
    return [int(hit.id) for hit in page]


class TwoStates:
    """`rewriting` is the microseconds that each rewritten record took, until all background work had ended."""

    def __init__(
        self, folder: Path, title: str, columns: list[Column], records: Records, indexes: Sequence[tuple[str, ...]] = ()
    ) -> None:
        say(f"{title}: building")
        self.title = title
        self.stores = {
            state: keyrange.open(folder / f"{title} {state}", sync=False) for state in (COMPACTED, REWRITTEN)
        }
        self.collections = {
            state: store.tenant("bench").create_collection("records", columns, indexes=indexes)
            for state, store in self.stores.items()
        }
        # Each of the third starts out with the contents of another.
        third = random.Random(0).sample(range(len(records)), len(records) // 3)
        earlier = dict(zip(third, third[1:] + third[:1], strict=True))
        self.collections[COMPACTED].load(records)
        self.collections[REWRITTEN].load((id, records[earlier.get(at, at)][1]) for at, (id, _) in enumerate(records))
        for store in self.stores.values():
            store.compact()
        self.rewriting = once(partial(self._rewrite, [records[at] for at in third])) / len(third)

    def _rewrite(self, records: Records) -> None:
        for start in range(0, len(records), BATCH):
            self.collections[REWRITTEN].put_many(records[start : start + BATCH])
        wait_while(is_keyrange_busy)

    def close(self) -> None:
        for store in self.stores.values():
            store.close()

    def race(
        self,
        plan: Plan,
        work: str,
        questions: Sequence[Any],
        ours: Callable[[Collection], Answer],
        peers: Mapping[str, Answer],
        agree: Callable[[Any, Any], bool],
    ) -> Iterator[Race]:
        """The mean time of the questions. `agree` compares our answer with a peer's."""
        say(f"{self.title}: {work}")
        for state, collection in self.collections.items():
            answers = {OURS: ours(collection), **peers}
            for asked in questions[:CHECKED]:
                for name, theirs in peers.items():
                    if not agree(answers[OURS](asked), theirs(asked)):
                        raise DisagreementError(f"{name} answered differently: {work} of {asked!r:.200}")
            turns = {name: partial(mean_time, [(each, (one,)) for one in questions]) for name, each in answers.items()}
            contest = Contest(plan, turns)
            contest.warm_up()
            yield Race.of(work, f"{self.title}, {state}", contest.play()[0])
