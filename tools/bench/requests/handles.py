"""What table handles cost: held ones after a neighbour's flush, and cached ones in memory."""

import gc
import random
from functools import partial
from pathlib import Path

import keyrange
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.processes import anonymous_memory, process_pool
from keyrange.tools.bench.results import Figure, number
from keyrange.tools.bench.rounds import duel
from keyrange.tools.bench.timing import (
    DisagreementError,
    collecting_new_objects,
    drain,
    is_keyrange_busy,
    once,
    wait_while,
)


def tenant_name(number: int) -> str:
    return f"tenant-{number:07}"


def after_a_flush(plan: Plan, store: keyrange.Store, tenants: int, keys: list[bytes]) -> Figure:
    say("requests: a get after a neighbour's flush")
    chance, neighbour = random.Random(0), store.tenant("neighbour").table("rows")
    held = [store.tenant(tenant_name(number)).table("rows") for number in range(tenants)]

    def gets(*, flush: bool) -> float:
        for table in held:
            table.get(keys[0])
        asked = [(table, chance.choice(keys)) for table in chance.sample(held, tenants // 10)]
        if flush:
            neighbour.put(b"key", b"value")
            store.flush()
            wait_while(is_keyrange_busy)
        with collecting_new_objects():
            return once(lambda: drain(table.get(key) for table, key in asked)) / len(asked)

    name = "A held handle's first get after a neighbour's flush ÷ a usual get"
    figure = duel(plan, name, partial(gets, flush=True), partial(gets, flush=False))
    return figure.noting(f"a tenth of {tenants:,} handles")


def _anonymous_megabytes() -> float:
    gc.collect()
    return anonymous_memory() / 1e6


def _growth_by_touching(folder: Path, tenants: int) -> list[float]:
    """Megabytes after half of the tenants, and after all."""
    growth = []
    with keyrange.open(folder) as store:
        store.tenant(tenant_name(0)).table("rows").get(b"key")
        before = _anonymous_megabytes()
        for half in range(tenants // 2), range(tenants // 2, tenants):
            for tenant in half:
                if store.tenant(tenant_name(tenant)).table("rows").get(b"key") != b"value":
                    raise DisagreementError(f"{tenant_name(tenant)} has lost its row")
            growth.append(_anonymous_megabytes() - before)
    return growth


def memory(plan: Plan) -> Figure:
    say("requests: memory for handles")
    tenants = plan.scaled(200_000)
    with plan.scratch("handles") as folder, process_pool(1) as pool:
        with keyrange.open(folder, sync=False) as store:
            for tenant in range(tenants):
                store.tenant(tenant_name(tenant)).table("rows").put(b"key", b"value")
            store.compact()
        half, whole = pool.submit(_growth_by_touching, folder, tenants).result()
    detail = f"growth of a new process's anonymous memory; {number(half)} MB after half of them"
    return Figure(f"Memory held after a get from each of {tenants:,} tenants", whole, " MB", detail)
