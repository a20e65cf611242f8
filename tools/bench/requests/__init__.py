"""The suite `requests`: the calls that a service makes, with no handle held and no store freshly compacted for them.

lookups, transactions, quotas, threads  Parts for what a request does. Each can run alone.
sustained, deletes, values              Parts for what many writes, many deletes and large values cost.
records, handles                        What some of those need: a collection beside SQLite, and held handles.
"""

import importlib
from collections.abc import Iterator

from keyrange.tools.bench.engines.lineup import missing_peers
from keyrange.tools.bench.plan import Plan
from keyrange.tools.bench.results import Result

# The title of the table that this suite's races are shown in.
SHAPE = "requests"


def run(plan: Plan) -> Iterator[Result]:
    yield from missing_peers()
    for part in plan.parts:
        yield from importlib.import_module(f"{__name__}.{part}").run(plan)
