"""What saves send and restores fetch. Values are random bytes, so compression wins nothing on them."""

import os
import random
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import keyrange
from keyrange.instance.settings import LOG_SIZE
from keyrange.tools.bench.backups.places import Place, one_second, saving
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.results import Figure, compared_once
from keyrange.tools.bench.timing import DisagreementError, is_keyrange_busy, once, wait_while
from keyrange.tools.bench.volumes.meters import Traffic, megabytes

VALUE_SIZE, ROWS_PER_TENANT, TENANTS = 1000, 1000, 4000
WRITING_SECONDS = 20


def run(plan: Plan, place: Place) -> Iterator[Figure]:
    with plan.scratch("saved") as folder:
        say(f"backups: a store at rest, {place.kind}")
        yield from _at_rest(plan, place, folder)
    for batch, rate in (100, None), (1, None), (1, 100):
        with plan.scratch("saved") as folder:
            say(f"backups: sustained writes, {place.kind}")
            yield _sustained(plan, place, folder / "store", batch, rate)


def _pairs(numbers: range | list[int]) -> list[tuple[bytes, bytes]]:
    values = random.randbytes(VALUE_SIZE * len(numbers))
    return [(b"%016d" % each, values[at * VALUE_SIZE : (at + 1) * VALUE_SIZE]) for at, each in enumerate(numbers)]


def _at_rest(plan: Plan, place: Place, folder: Path) -> Iterator[Figure]:
    backups, count = place.backups("at-rest"), plan.scaled(TENANTS, least=4)
    # Background rounds would flush the log before it was full.
    with keyrange.open(folder / "store", sync=False, auto_compact=False) as store:
        tables = [store.tenant(str(number)).table("rows") for number in range(count)]
        store.load((table, _pairs(range(ROWS_PER_TENANT))) for table in tables)
        wait_while(is_keyrange_busy)
        size, chosen = store.stats().file_bytes, str(count // 2)
        with plan.scratch("copy") as copy:
            copying = size / once(partial(store.backup, copy))
        first = size / once(partial(backups.save, store))
        yield compared_once(f"Speed of a first save ÷ `backup`, {place.kind}", first, copying, "MB/s")

        tables[0].put(b"one", b"put")
        started = time.perf_counter()
        # Another object, as a nightly process would have.
        sent = place.backups("at-rest").save(store).bytes_sent
        detail = f"to a store of {megabytes(size)}, in {(time.perf_counter() - started) * 1e3:.0f} ms"
        yield Figure(f"Sent after one put, {place.kind}", sent / 1e3, " kB", detail)
        yield _one_tenant(place, store, chosen, "at rest")

        # All tenants write, in 200 saves, until the log is nearly full.
        for _ in range(plan.scaled(200, least=2)):
            for table in random.choices(tables, k=int(0.9 * LOG_SIZE / 200 / (VALUE_SIZE + 100))):
                table.put_many(_pairs([random.randrange(ROWS_PER_TENANT)]))
            backups.save(store)
        yield _one_tenant(place, store, chosen, "with a full log")

        with plan.scratch("restored") as restored:
            speed = size / once(partial(backups.restore, restored))
            with keyrange.open(restored, readonly=True) as copied:
                _require_same(copied.tenant(chosen), store.tenant(chosen))
        yield compared_once(f"Speed of a whole restore ÷ `backup`, {place.kind}", speed, copying, "MB/s")
    backups.prune(keep=0)


def _require_same(one: keyrange.AbstractTenant, other: keyrange.AbstractTenant) -> None:
    if list(one.table("rows").scan()) != list(other.table("rows").scan()):
        raise DisagreementError("a restored tenant differs from the one that was saved")


def _one_tenant(place: Place, store: keyrange.Store, name: str, state: str) -> Figure:
    backups, sizes = place.backups("at-rest"), []
    location = vars(backups)["_location"]

    def counted(*arguments: object) -> bytes:
        sizes.append(len(data := type(location).get(location, *arguments)))
        return bytes(data)

    location.get = counted
    seconds = once(partial(backups.restore_tenant, store, name, as_name="copy")) / 1e6
    _require_same(store.tenant("copy"), store.tenant(name))
    store.drop_tenant("copy")
    detail = f"for {megabytes(store.tenant(name).usage().bytes)}, in {len(sizes):,} reads and {seconds:.2f} s"
    return Figure(f"Fetched to restore one tenant, {state}, {place.kind}", sum(sizes) / 1e6, " MB", detail)


def _sustained(plan: Plan, place: Place, path: Path, batch: int, rate: int | None) -> Figure:
    backups, second = place.backups(os.urandom(4).hex()), one_second(plan)
    with keyrange.open(path, sync=False) as store:
        tables = [store.tenant(str(number)).table("rows") for number in range(plan.scaled(100, least=3))]
        with saving(backups, path, second) as sent:
            before, end = Traffic.so_far(), time.monotonic() + WRITING_SECONDS * second / (1 if second == 1 else 4)
            while time.monotonic() < end:
                random.choice(tables).put_many(_pairs([random.randrange(10_000) for _ in range(batch)]))
                if rate is not None:
                    time.sleep(1 / rate)
            wait_while(is_keyrange_busy)
            written = before.since().wchar
    backups.prune(keep=0)
    what = f"batches of {batch}" if batch > 1 else "single puts"
    name = f"Sent ÷ written by the store, {what}, {'flat out' if rate is None else f'{rate} a second'}, {place.kind}"
    return compared_once(name, sent.result() / 1e6, written / 1e6, "MB")
