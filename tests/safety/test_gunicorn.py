import http.client
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from scale import rounds

import keyrange


def ask(port, method, path):
    """(the worker's pid, whether it sees the write). Asks again if the worker was killed meanwhile."""
    deadline = time.monotonic() + 60
    while True:
        try:
            with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
                connection.request(method, path)
                response = connection.getresponse()
                assert response.status == 200
                pid, found = response.read().split()
                return int(pid), found == b"True"
        except (ConnectionError, http.client.HTTPException, ValueError):
            assert time.monotonic() < deadline


def test_four_preloaded_workers_serve_correctly_while_being_killed(folder):
    requests, killed = rounds(250, 5000), set()

    def client(number):
        for turn in range(requests):
            assert ask(port, "POST", f"/{number}/{turn}")[1]
            pid, found = ask(port, "GET", f"/{number}/{turn}")
            assert found
            if number == 0 and turn % 25 == 0 and pid not in killed:
                killed.add(pid)
                os.kill(pid, signal.SIGKILL)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        options = ["--preload", "--workers=4", f"--bind=fd://{listener.fileno()}", "--no-control-socket"]
        server = subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *options, "counter_app"],
            cwd=Path(__file__).parents[1] / "support",
            env=os.environ | {"STORE": folder},
            pass_fds=[listener.fileno()],
        )
        try:
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(client, range(4)))
        finally:
            server.terminate()
            server.wait()
    assert len(killed) >= 8
    with keyrange.open(folder) as store:
        visits = store.tenant("site").table("visits")
        assert visits["total"] == visits.count(prefix="/") == 4 * requests
        assert len({pid for _, pid in visits.scan(prefix="/")}) > 4
        assert store.verify().problems == []
