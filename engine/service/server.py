"""The processes of `engine serve`: a supervisor, which also runs the jobs, and the workers that it keeps going."""

import asyncio
import fcntl
import gc
import math
import multiprocessing
import os
import resource
import shutil
import signal
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import uvicorn
from fastapi import FastAPI
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.supervisors.multiprocess import Multiprocess, Process

from keyrange import AbstractStore, UnavailableError
from keyrange.service.app import create_app
from keyrange.service.bounds import SHUTDOWN_SECONDS
from keyrange.service.metrics import Metrics
from keyrange.service.replies import logger
from keyrange.service.traffic.connections import MAX_CONNECTIONS, BoundedProtocol

# How long a thread may keep the GIL from one that waits for it. At Python's own 5 ms, a call that lets go of it ten
# times beside a busy thread takes 50.
SWITCH_SECONDS = 0.0002
# A worker needs a descriptor for each connection, and the store needs some too.
DESCRIPTORS = 4 * MAX_CONNECTIONS
PUBLISH_SECONDS = RESTART_SECONDS = 1.0
# A worker may take this long for its imports, during which it cannot answer its supervisor.
IMPORT_SECONDS = 60

Opener = Callable[..., AbstractStore]


class Supervisor(Multiprocess):
    """uvicorn's kills a worker that is silent for 5 s, even a new one. On a busy machine, none would ever start."""

    def init_processes(self) -> None:
        # The monotonic time until which each worker's first answer is waited for.
        self._awaited_until: WeakKeyDictionary[Process, float] = WeakKeyDictionary()
        super().init_processes()

    def keep_subprocess_alive(self) -> None:
        importing = list(filter(self._is_importing, self.processes))
        self.processes = [worker for worker in self.processes if worker not in importing]
        try:
            super().keep_subprocess_alive()
        finally:
            self.processes += importing

    def handle_signals(self) -> None:
        # Most signals have uvicorn wait for a worker's end, for ever if it is frozen. These have no calls to lose.
        if set(self.signal_queue) - {signal.SIGTTIN}:
            for worker in filter(self._is_importing, self.processes):
                worker.process.kill()
        super().handle_signals()

    def _is_importing(self, worker: Process) -> bool:
        """It does not wait, since signals are handled between these calls."""
        if worker not in self._awaited_until:
            self._awaited_until[worker] = -math.inf if worker.ping(0) else time.monotonic() + IMPORT_SECONDS
        is_awaited = time.monotonic() < self._awaited_until[worker] and worker.process.is_alive()
        if is_awaited and not worker.parent_conn.poll():
            return True
        self._awaited_until[worker] = -math.inf
        return False


def run_server(open_store: Opener, app_options: dict[str, Any], host: str, port: int, **settings: Any) -> None:
    """Serves until SIGTERM or Ctrl-C. `open_store` takes `run_jobs`, and is pickled. `settings` go to uvicorn.

    PROMETHEUS_MULTIPROC_DIR must have named a folder of this server's own since before Prometheus was imported.
    """
    _allow_descriptors()
    # Jobs run here, where they hold no worker's GIL.
    with open_store(run_jobs=True) as store:
        # Once here, so that a bad option is one message and not a traceback from every worker.
        create_app(store, **app_options)
        config = uvicorn.Config(
            partial(_worker, open_store, app_options),
            factory=True,
            host=host,
            port=port,
            http=BoundedProtocol,
            ws="none",
            # Connections are cut a second before, so that only calls which are still running have to be cancelled.
            timeout_graceful_shutdown=SHUTDOWN_SECONDS + 1,
            **settings,
        )
        with config.bind_socket() as listener:
            print(f"The console is at http://{f'[{host}]' if ':' in host else host}:{port}/", file=sys.stderr)
            supervisor = Supervisor(config, sockets=[listener])
            threading.Thread(target=_publish, args=(Metrics(store), supervisor.should_exit), daemon=True).start()
            supervisor.run()
    if any(worker.exitcode == uvicorn.config.STARTUP_FAILURE for worker in supervisor.processes):
        raise UnavailableError("a worker could not start; the log above says why")


def _allow_descriptors() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < DESCRIPTORS:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS if hard < 0 else min(hard, DESCRIPTORS), hard))


def _reserve_descriptors() -> None:
    """Linux doubles a process's table of descriptors as it fills, and stops every thread that opens one meanwhile."""
    with suppress(OSError), open(os.devnull) as file:
        os.close(fcntl.fcntl(file, fcntl.F_DUPFD, MAX_CONNECTIONS))


def _publish(metrics: Metrics, stopped: threading.Event) -> None:
    while not stopped.wait(PUBLISH_SECONDS):
        metrics.publish()


def _end_with_the_supervisor() -> None:
    """After kill -9 of the supervisor, a worker would otherwise keep the port for ever."""
    if (supervisor := multiprocessing.parent_process()) is not None:
        supervisor.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _worker(open_store: Opener, app_options: dict[str, Any]) -> ASGIApp:
    _reserve_descriptors()
    threading.Thread(target=_end_with_the_supervisor, daemon=True).start()
    sys.setswitchinterval(SWITCH_SECONDS)
    try:
        store = open_store(run_jobs=False)
    except UnavailableError as error:
        # The other workers go on, and the supervisor starts another in the place of this one.
        logger.error("a worker cannot reach the store, and will be started again: %s", error)
        time.sleep(RESTART_SECONDS)
        sys.exit(1)
    app = create_app(store, **app_options)
    # Made now, since the first caller to ask for it would stop all the others meanwhile.
    app.openapi()
    inner = app.router.lifespan_context

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        # A full collection stops every call, for as long as there are objects to go through. These all stay.
        gc.freeze()
        with store:
            async with inner(app):
                yield
        if (supervisor := multiprocessing.parent_process()) is not None and not supervisor.is_alive():
            shutil.rmtree(os.environ["PROMETHEUS_MULTIPROC_DIR"], ignore_errors=True)

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        # Only a shutdown cancels calls. uvicorn logs how many, and would add a traceback for each.
        with suppress(asyncio.CancelledError):
            await app(scope, receive, send)

    app.router.lifespan_context = lifespan
    return serve
