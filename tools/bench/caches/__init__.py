"""The suite `caches`: what a service would otherwise ask of Redis or diskcache, and what each such feature costs.

expiry, atomics, compression, history  The parts. Each can run alone.
rivals                                 keyrange, diskcache and Redis as caches, and races between them.
costs                                  What one of keyrange's writes costs in another.
"""

import importlib
from collections.abc import Iterator

from keyrange.tools.bench.caches.rivals import missing_rivals
from keyrange.tools.bench.plan import Plan
from keyrange.tools.bench.results import Result


def run(plan: Plan) -> Iterator[Result]:
    yield from missing_rivals()
    for part in plan.parts:
        yield from importlib.import_module(f"{__name__}.{part}").run(plan)
