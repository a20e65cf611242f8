"""One tenant's latency, and the server's memory, while another does its worst.

Both are served by one worker. Each round starts a new server on a new copy of the store, so that it includes whatever
the service needs to notice the noise.
"""

import json
import multiprocessing
import os
import shutil
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import keyrange
from keyrange.tools.bench.atlas import real_places
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.processes import anonymous_memory
from keyrange.tools.bench.results import ONE, OTHER, Figure, compared, missing, number
from keyrange.tools.bench.searcher import load_places
from keyrange.tools.bench.service.noises import NOISES, load_noisy_tenant, make_noise
from keyrange.tools.bench.spread import Tally
from keyrange.tools.bench.timing import p99
from keyrange.tools.servers import ENGINE, LOOPBACK, Server, free_port

# What each of the server's processes may allocate, in KiB as `ulimit` takes it.
MEMORY_CAP = 1 << 20
PAUSE_SECONDS, MEMORY_EVERY = 0.004, 10
PLACES = "/v1/collections/places"
QUIET_CALLS = [
    ("GET", f"{PLACES}/nearby?lat=52.5&lon=13.4", None),
    ("POST", f"{PLACES}/search", json.dumps({"text": "bad", "where": {"population": {"gte": 1000}}})),
    ("PUT", f"{PLACES}/records/new", json.dumps({"population": 1})),
    ("GET", f"{PLACES}/records/new", None),
]


class Spell(NamedTuple):
    """The quiet tenant's latencies in ms, and the most MB that the worker and all the server's processes held."""

    latencies: list[float]
    worker_mb: float
    server_mb: float


def children_of(pid: int) -> list[int]:
    return [int(child) for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()]


def _memory(supervisor: int) -> tuple[float, float]:
    """Of the worker, and of it together with its supervisor and its helpers."""
    with suppress(OSError, IndexError):
        worker = max(children_of(supervisor), key=anonymous_memory)
        everyone = supervisor, worker, *children_of(worker)
        return anonymous_memory(worker) / 1e6, sum(map(anonymous_memory, everyone)) / 1e6
    return 0, 0  # A helper has ended meanwhile.


def _quiet_spell(server: Server, key: str, seconds: float) -> Spell:
    latencies: list[float] = []
    memories, end = [], time.monotonic() + seconds
    with closing(HTTPConnection(LOOPBACK, server.port)) as connection:
        for method, path, body in cycle(QUIET_CALLS):
            started = time.perf_counter()
            connection.request(method, path, body and body.encode(), {"Authorization": f"Bearer {key}"})
            answer = (response := connection.getresponse()).read()
            latencies.append((time.perf_counter() - started) * 1e3)
            if response.status != 200:
                raise keyrange.UnavailableError(f"the quiet tenant was refused: {answer!r}")
            if len(latencies) % MEMORY_EVERY == 1:
                memories.append(_memory(server.pid))
            if time.monotonic() > end:
                break
            time.sleep(PAUSE_SECONDS)
    return Spell(latencies, *map(max, zip(*memories, strict=True)))


def _round(folder: Path, noise: str, keys: tuple[str, str], seconds: float) -> tuple[Spell, Spell, dict[str, int]]:
    """The quiet tenant alone and beside the noise, and the statuses that the noisy one got."""
    shutil.rmtree(folder / "served", ignore_errors=True)
    copy = shutil.copytree(folder / "store", folder / "served")
    os.sync()
    port, spawning = free_port(), multiprocessing.get_context("spawn")
    capped = ["sh", "-c", f'ulimit -d {MEMORY_CAP} && exec "$@"', "sh"]
    server = Server([*capped, *ENGINE, "serve", copy, "--port", port, "--workers", 1], folder / "log", port)
    ours, theirs = spawning.Pipe()
    neighbour = spawning.Process(target=make_noise, args=(noise, port, keys[1], theirs))
    with closing(server):
        neighbour.start()
        try:
            server.wait_for_port()
            ours.recv()
            _quiet_spell(server, keys[0], seconds / 10)
            alone = _quiet_spell(server, keys[0], seconds * 0.6)
            ours.send("start")
            beside = _quiet_spell(server, keys[0], seconds)
            ours.send("stop")
            return alone, beside, ours.recv()
        finally:
            neighbour.kill()
            neighbour.join()


def run(plan: Plan, noises: Iterable[str] = NOISES) -> Iterator[Figure]:
    if sys.platform != "linux":
        yield missing("The part `neighbours`", "it reads the server's memory as Linux gives it")
        return
    with plan.scratch("neighbours") as folder:
        with keyrange.open(folder / "loading", run_jobs=False) as store:
            load_places(store, {"DE": real_places()["DE"]})
            keys = store.create_access_key("DE"), load_noisy_tenant(store, plan.scaled(150_000))
            store.backup(folder / "store")
        for noise in noises:
            say(f"service: beside {noise}")
            rounds = [
                _round(folder, noise, keys, plan.scaled(10_000, 200) / 1000)
                for _ in range(plan.with_few_rounds().rounds)
            ]
            tally = Tally([{ONE: p99(beside.latencies), OTHER: p99(alone.latencies)} for alone, beside, _ in rounds])
            spells = [beside for _, beside, _ in rounds]
            statuses = sum((Counter(answers) for *_, answers in rounds), Counter[str]())
            yield compared(f"p99 beside {noise} ÷ alone", tally, "ms").noting(
                f"worst {number(max(max(each.latencies) for each in spells))} ms; "
                f"worker {max(each.worker_mb for each in spells):.0f} MB, "
                f"all {max(each.server_mb for each in spells):.0f} MB; "
                + (", ".join(f"{count:,} × {status}" for status, count in sorted(statuses.items())) or "no answer")
            )
