"""Against `engine serve` itself."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import httpx
import pytest
from children import eventually
from scale import rounds

from keyrange.service import bounds
from keyrange.tools.bench.service.neighbours import children_of
from keyrange.tools.servers import ENGINE, Server, free_port, serving

PLACES = "/v1/collections/places"
LARGE = "x" * 1_000_000


@pytest.fixture
def served(store, fill, tmp_path):
    fill(store.tenant("acme"))
    key, log = store.create_access_key("acme"), tmp_path / "serve.log"
    with serving(store.path, log, "--workers", 2, "--access-log") as address:
        yield address, key
    assert "/v1/" in log.read_text() and key.rpartition(".")[2] not in log.read_text()
    assert "Traceback" not in log.read_text()


def test_schemathesis_finds_no_server_error(served, tmp_path):
    address, key = served
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.collection" = "places"\n')
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{address}/openapi.json", "--seed", "1"]
    command += ["-H", f"Authorization: Bearer {key}"]
    command += ["--checks", "not_a_server_error,status_code_conformance,response_schema_conformance"]
    command += ["--phases", "examples,fuzzing", "--max-examples", str(rounds(15, 1000))]
    # Dropping the collection comes last, or the other routes would only ever say 404.
    for selection in "--exclude-operation-id-regex", "--include-operation-id-regex":
        run = subprocess.run([*command, selection, "^drop_col"], cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout[-5000:]
    assert "keyrange_request_seconds_count" in httpx.get(f"{address}/metrics").text


def descendants(pid):
    return [each for child in children_of(pid) for each in (child, *descendants(child))]


def helpers_of(server):
    return [pid for pid in descendants(server.pid) if b"traffic.helper" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def has_ended(pid):
    with suppress(OSError):
        is_zombie = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
        # That is the first thread's state. Until the last has gone, the process has its sockets and seems to run.
        return is_zombie and os.listdir(f"/proc/{pid}/task") == [str(pid)]
    return True


@pytest.fixture
def start(store, fill, tmp_path, monkeypatch):
    """Starts a server, and gives it with a client that has had one heavy call answered."""
    if sys.platform != "linux":
        pytest.skip("the server's processes are found in /proc")
    fill(store.tenant("acme"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    port, headers = free_port(), {"Authorization": f"Bearer {store.create_access_key('acme')}"}
    with ExitStack() as stack:

        def start(*options):
            server = Server([*ENGINE, "serve", store.path, "--port", port, *options], tmp_path / "log", port)
            stack.enter_context(closing(server)).wait_for_port()
            address = f"http://127.0.0.1:{port}"
            client = stack.enter_context(httpx.Client(base_url=address, headers=headers, timeout=60, trust_env=False))
            assert client.put(f"{PLACES}/records/large", json={"name": LARGE}).json() == {"applied": True}
            return server, client

        yield start
    assert "Traceback" not in (tmp_path / "log").read_text()


def test_heavy_calls_run_in_a_helper_whose_end_costs_one_call_at_most(start, store):
    server, client = start("--workers", 1, "--helper-memory", 256, "--cors", "https://shop.example")
    narrow = {"Authorization": f"Bearer {store.create_access_key('acme', columns=['name'])}"}
    answer = client.get(f"{PLACES}/records/large", headers=narrow | {"Origin": "https://shop.example"})
    assert answer.json()["record"] == {"name": LARGE} and "Access-Control-Allow-Origin" in answer.headers
    assert "keyrange_syncs_total 0.0" not in client.get("/metrics").text
    (helper,) = helpers_of(server)
    os.kill(helper, signal.SIGKILL)
    eventually(lambda: has_ended(helper))
    bomb = client.put(f"{PLACES}/records/x", content=b'{"name":[' + b"[[]]," * 1_600_000 + b"0]}")
    assert (bomb.status_code, bomb.json()["message"]) == (503, "this call needs more memory than the service gives one")
    assert client.post(f"{PLACES}/reindex").status_code == 200
    words = " ".join(map(str, range(400_000)))
    assert client.put(f"{PLACES}/records/wordy", json={"name": words}).is_success and store.stats().log_bytes < 1 << 20
    job = client.post(f"{PLACES}/jobs", json={"kind": "delete_where", "where": {}}).json()
    eventually(lambda: client.get(f"/v1/jobs/{job['id']}").json()["status"] == "done")


def test_sigterm_lets_calls_finish_and_does_not_wait_for_a_stalled_one(start, store):
    server, client = start("--workers", 2)
    head = f"PUT {PLACES}/records/late HTTP/1.1\r\nAuthorization: {client.headers['Authorization']}\r\n"
    with ExitStack() as stack:
        finishing, _stalled = uploads = [
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 60)) for _ in "12"
        ]
        for upload in uploads:
            upload.sendall(f"{head}Expect: 100-continue\r\nContent-Length: 2\r\n\r\n".encode())
            assert upload.recv(100).startswith(b"HTTP/1.1 100")
        processes = descendants(server.pid)
        os.kill(server.pid, signal.SIGTERM)
        eventually(lambda: server.log.read_text().count("Waiting for connections") > 0)
        finishing.sendall(b"{}")
        assert finishing.recv(100).startswith(b"HTTP/1.1 200")
        # Before the stalled upload's own limit could have ended it.
        eventually(lambda: all(map(has_ended, [server.pid, *processes])), bounds.STALL_SECONDS - 3)
    assert "late" in store.tenant("acme").collection("places")


@pytest.mark.parametrize("workers", [1, 2])
def test_after_kill_9_every_process_ends_and_the_port_is_free(start, tmp_path, workers):
    server, _ = start("--workers", workers)
    processes = descendants(server.pid)
    server.kill()
    eventually(lambda: all(map(has_ended, processes)))
    socket.create_server(("127.0.0.1", server.port)).close()
    assert not list(tmp_path.glob("keyrange-metrics-*"))


@pytest.fixture
def before_imports(tmp_path, monkeypatch):
    """Has each new worker run some code before it imports anything."""
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), os.pathsep)
    start = "import os, signal, sys, time\nif '--multiprocessing-fork' in sys.orig_argv:\n    "
    return lambda code: (tmp_path / "sitecustomize.py").write_text(start + code)


def started_workers(log):
    return [int(pid) for pid in re.findall(r"Started server process \[(\d+)]", log.read_text())]


def test_a_worker_is_given_time_to_start_but_is_replaced_once_it_freezes(store, tmp_path, before_imports):
    # As on a busy machine, a worker starts more slowly than a running one may answer.
    before_imports("time.sleep(6)")
    with serving(store.path, log := tmp_path / "log", "--workers", 1):
        assert "died" not in log.read_text()
        [worker] = started_workers(log)
        os.kill(worker, signal.SIGSTOP)
        eventually(lambda: f"[{worker}] died" in log.read_text(), 30)


def test_a_worker_that_is_frozen_at_its_start_holds_nothing_up(store, tmp_path, before_imports):
    log, port = tmp_path / "log", free_port()
    with closing(Server([*ENGINE, "serve", store.path, "--port", port, "--workers", 2], log, port)) as server:
        eventually(lambda: len(started_workers(log)) == 2, 120)
        before_imports("os.kill(os.getpid(), signal.SIGSTOP)")
        for worker in started_workers(log):
            os.kill(worker, signal.SIGKILL)
            eventually(lambda worker=worker: f"[{worker}] died" in log.read_text(), 30)
        os.kill(server.pid, signal.SIGTERM)
        eventually(lambda: not server.is_running, 30)
