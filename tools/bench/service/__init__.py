"""The suite `service`: HTTP on loopback.

throughput  Searches a second under wrk, beside a route that does nothing.
empty       That route's app.
neighbours  One tenant's latency, and the server's memory, while another does its worst.
noises      What that other tenant sends.
"""

from collections.abc import Iterator
from importlib.util import find_spec

from keyrange.tools.bench.plan import Plan
from keyrange.tools.bench.results import Figure, missing
from keyrange.tools.bench.service import neighbours, throughput


def run(plan: Plan) -> Iterator[Figure]:
    if find_spec("uvicorn") is None:
        yield missing("The service", 'it needs pip install ".[bench]"')
        return
    if "throughput" in plan.parts:
        yield from throughput.run(plan)
    if "neighbours" in plan.parts:
        yield from neighbours.run(plan)
