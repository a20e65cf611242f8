"""Listening for the other nodes, without ever waiting for one.

A node asks itself too, by the same way through NATS. The others' silence is counted only from one of its own answers
to the next, so a node that is cut off or paused blames nobody.
"""

import time
from collections.abc import Iterable
from functools import partial

from nats.aio.msg import Msg

from keyrange.cluster.link import Link
from keyrange.cluster.status import FULL_REPORT, NodeReport

# Seconds: between two questions, and for which an answer counts.
ASKING_SECONDS, FRESH_SECONDS = 0.9, 4


class NodeWatch:
    def __init__(self, link: Link, name: str) -> None:
        self._link, self._name, self._inbox = link, name, link.client.new_inbox()
        # These three are changed only on the link's loop. The times are monotonic.
        self._heard: dict[str, tuple[float, NodeReport]] = {}
        self._silence: dict[str, float] = {}
        self._last_echo = 0.0, 0
        self._next_question = 0.0
        link.run(lambda: link.client.subscribe(f"{self._inbox}.*", cb=self._hear), "cannot subscribe")

    def ask(self, nodes: Iterable[str]) -> None:
        """It may be called at any rate."""
        if (now := time.monotonic()) >= self._next_question:
            self._next_question = now + ASKING_SECONDS
            self._link.spawn(partial(self._ask, {*nodes, self._name}))

    async def _ask(self, nodes: set[str]) -> None:
        self._silence = {node: self._silence.get(node, 0.0) for node in nodes}
        for node in nodes:
            await self._link.client.publish(
                self._link.names.subject("node", node), FULL_REPORT, f"{self._inbox}.{node}"
            )

    async def _hear(self, answer: Msg) -> None:
        node, now = answer.subject.rpartition(".")[2], time.monotonic()
        if not answer.data:
            # This is NATS itself, saying that nobody listens under that name.
            self._heard.pop(node, None)
            return
        if node == self._name:
            (then, connections), self._last_echo = self._last_echo, (now, self._link.client.stats["reconnects"])
            is_unbroken = now - then < FRESH_SECONDS and connections == self._last_echo[1]
            self._silence = {each: past + now - then if is_unbroken else 0.0 for each, past in self._silence.items()}
        self._heard[node], self._silence[node] = (now, NodeReport.decode(answer.data)), 0.0

    def start_over(self) -> None:
        """For when NATS has had trouble, which may be why the others were silent."""

        def forget() -> None:
            self._silence = dict.fromkeys(self._silence, 0.0)

        self._link.soon(forget)

    def reports(self) -> dict[str, NodeReport]:
        """Those of the nodes that answer."""
        oldest = time.monotonic() - FRESH_SECONDS
        return {node: report for node, (heard, report) in self._heard.copy().items() if heard > oldest}

    def silent_for(self, seconds: float) -> set[str]:
        answering = self.reports()
        if self._name not in answering:
            return set()
        return {node for node, silence in self._silence.copy().items() if silence >= seconds} - answering.keys()
