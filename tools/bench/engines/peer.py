"""What the peers have in common."""

import os
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from keyrange.tools.bench.datasets import Pair
from keyrange.tools.bench.engines import prefixing
from keyrange.tools.bench.engines.contender import Contender

CACHE = 1 << 30
WRITE_BUFFER = 64 << 20
LOAD_BATCH = 10_000


class Peer(Contender):
    def sync(self) -> None:
        for path in self.folder.iterdir():
            # The engine may delete a file meanwhile.
            with suppress(FileNotFoundError), path.open("rb") as file:
                os.fsync(file.fileno())

    def plain(self, answer: Any) -> Any:
        if isinstance(answer, list) and answer and isinstance(answer[0], tuple):
            return [(key[prefixing.SIZE :], value) for key, value in answer]
        return answer

    def loader(self, tenants: Sequence[Sequence[Pair]], prefixed: list[Pair], *, in_order: bool) -> Callable[[], None]:
        return partial(self.load, prefixed, in_order=in_order)

    @abstractmethod
    def load(self, pairs: list[Pair], *, in_order: bool) -> None: ...
