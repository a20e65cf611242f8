"""Searches a second under wrk, beside a route that does nothing."""

import json
import random
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import keyrange
from keyrange.tools.bench.atlas import jittered, real_places
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.results import (
    Figure,
    missing,
)
from keyrange.tools.bench.rounds import duel
from keyrange.tools.bench.searcher import COLUMNS, as_records, load_places
from keyrange.tools.servers import LOOPBACK, Server, free_port, serving

CONNECTIONS = 16
SCRIPT = """
local paths, requests, turn = {%s}, {}, 0
init = function()
  for at, path in ipairs(paths) do requests[at] = wrk.format("GET", path, {Authorization = %s}) end
end
request = function() turn = turn %% #requests + 1; return requests[turn] end
"""


class Wrk:
    def __init__(self, folder: Path, address: str, secret: str, seconds: int) -> None:
        self._script, self._address, self._secret, self._seconds = folder / "wrk.lua", address, secret, seconds
        self.errors = 0

    def rate(self, paths: list[str]) -> float:
        self._script.write_text(SCRIPT % (", ".join(map(json.dumps, paths)), json.dumps(f"Bearer {self._secret}")))
        command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{self._seconds}s", "-s", str(self._script), self._address]
        report = subprocess.check_output(command, text=True)
        for line in re.findall(r"(?:Socket errors|Non-2xx or 3xx responses):(.*)", report):
            self.errors += sum(map(int, re.findall(r"\d+", line)))
        return float(report.partition("Requests/sec:")[2].split()[0])


@contextmanager
def _serving_nothing(log: Path) -> Iterator[str]:
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", f"{__package__}.empty:app", "--port", port, "--no-access-log"]
    with closing(Server(command, log, port)) as server:
        server.wait_for_port()
        yield f"http://{LOOPBACK}:{port}"


def run(plan: Plan) -> Iterator[Figure]:
    if shutil.which("wrk") is None:
        yield missing("wrk", "it must be on the PATH")
        return
    say("service: nearby")
    rows = list(jittered(real_places()["DE"], plan.rows // 10))
    spots = random.Random(0).choices(rows, k=1000)
    nearby = [f"/v1/collections/places/nearby?lat={lat + 0.01:.5f}&lon={lon:.5f}" for *_, lat, lon in spots]
    with plan.scratch("service") as folder, keyrange.open(folder / "store", run_jobs=False) as store:
        load_places(store, {"DE": rows})
        with serving(folder / "store", folder / "log", "--workers", 1) as address, ThreadPoolExecutor(1) as thread:
            wrk = Wrk(folder, address, store.create_access_key("DE"), plan.scaled(4))
            with _serving_nothing(folder / "log") as bare:
                searches, empty = partial(wrk.rate, nearby), partial(Wrk(folder, bare, "", plan.scaled(4)).rate, ["/"])
                name = "Nearby over HTTP ÷ an empty route, one worker"
                yield duel(plan, name, searches, empty, "a second", warm_up=False)

            def job_and_compaction() -> None:
                with keyrange.open(folder / "store") as other:
                    bulk = other.tenant("bulk")
                    bulk.create_collection("places", COLUMNS)
                    job = bulk.jobs.upload("places", as_records(rows))
                    while job.status in ("queued", "running"):
                        other.compact()

            neighbour = thread.submit(job_and_compaction)
            rates = [wrk.rate(nearby)]
            while not neighbour.done():
                rates.append(wrk.rate(nearby))
            neighbour.result()
    detail = f"{min(rates):,.0f} requests a second or more meanwhile"
    yield Figure("Failed requests, also while a job and compactions run", wrk.errors, "", detail)
