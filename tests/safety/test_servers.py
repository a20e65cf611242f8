"""Real web servers that open the store and then fork their workers."""

import http.client
import socket
import sys
import sysconfig
import time
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import hosts
import pytest
from hosts import DEADLINE, WORKERS


def gunicorn(address):
    options = ["--preload", f"--workers={WORKERS}", f"--bind={address}", "--no-control-socket"]
    return [sys.executable, "-m", "gunicorn", *options, "counter_app"]


def gevent(address):
    return [*gunicorn(address), "--worker-class=gevent"]


def uwsgi(address):
    """With no other flags uWSGI forks in C, and runs none of Python's fork hooks."""
    # One from the PATH would embed some other Python.
    program = Path(sysconfig.get_path("scripts"), "uwsgi")
    if not program.exists():
        pytest.skip("uWSGI is not installed beside this Python; `pip install uwsgi` compiles it")
    return [program, f"--http-socket={address}", "--master", f"--processes={WORKERS}", "--module=counter_app"]


def ask(server, port, action, argument):
    """Asks again if the worker was killed meanwhile. A worker that hangs is a TimeoutError."""
    deadline = time.monotonic() + DEADLINE
    while True:
        try:
            with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=DEADLINE)) as connection:
                connection.request("POST" if action == "visit" else "GET", f"/{action}/{argument}")
                response = connection.getresponse()
                assert response.status == 200
                # Headers that were cut short by a kill would otherwise pass for an empty answer.
                if body := response.read():
                    return tuple(map(int, body.split()))
        except (ConnectionError, http.client.HTTPException):
            pass
        assert server.poll() is None and time.monotonic() < deadline


@pytest.fixture(params=[gunicorn, gevent, uwsgi])
def serving(request, folder):
    @contextmanager
    def serve():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            command = request.param(f"fd://{listener.fileno()}")
            with hosts.running(command, pass_fds=[listener.fileno()], STORE=folder) as server:
                port = listener.getsockname()[1]
                # With this copy closed, a server that has died refuses connections at once.
                listener.close()
                yield partial(ask, server, port)

    return serve


def test_workers_serve_correctly_while_being_killed(folder, serving):
    with serving() as ask:
        hosts.check_serving_while_killed(folder, ask)


def test_one_worker_reads_thousands_of_compacted_tenants(folder, serving):
    hosts.add_tenants(folder)
    with serving() as ask:
        hosts.check_reading_many_tenants(folder, ask)


def test_an_idle_server_runs_a_job_from_another_process(folder, serving):
    with serving() as ask:
        hosts.check_running_a_job_while_idle(folder, ask)
