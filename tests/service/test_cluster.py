"""The service in front of a cluster. The tests of routes that are marked `on_a_cluster_too` run there as well."""

import asyncio
import os
import signal
import ssl
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from children import eventually
from commandline import engine
from fastapi.testclient import TestClient
from scale import rounds

from keyrange import Quota, UnavailableError
from keyrange.cluster.client.remote import RemoteShard
from keyrange.cluster.link import Link
from keyrange.service import create_app
from keyrange.tools.bench.service.neighbours import children_of
from keyrange.tools.localcluster import LocalCluster
from keyrange.tools.servers import ENGINE, Server, free_port, serving

PLACES = "/collections/places"
LARGE = "x" * 300_000


@pytest.fixture
def local(connected):
    return connected


def test_the_event_loop_never_waits_for_the_network(client, connected, monkeypatch):
    run, on_the_loop = Link.run, []

    def noting(link, work, problem):
        if asyncio._get_running_loop() is not None:
            on_the_loop.append(problem)
        return run(link, work, problem)

    narrow = {"Authorization": f"Bearer {connected.create_access_key('acme', collections=['places'])}"}
    wrong = {"Authorization": narrow["Authorization"][:-4] + "AAAA"}
    connected.set_quota("acme", Quota(requests_per_second=1000))
    monkeypatch.setattr(Link, "run", noting)
    for _ in range(2):
        assert client.get(f"{PLACES}/nearby?lat=0&lon=0").status_code == 200
        assert [client.get("/collections/other", headers=each).status_code for each in (narrow, wrong)] == [404, 401]
    assert client.get("http://host/data/health").json() == {"status": "ok"}
    assert "keyrange_tenants 1.0" in client.get("http://host/data/metrics").text
    assert on_the_loop == []


def test_a_search_is_made_once_with_all_its_time_and_the_columns_are_not_fetched_again(client, monkeypatch):
    read, asked = RemoteShard.read, []

    def noting(shard, operation, addressee, arguments, timeout):
        asked.append((operation, timeout))
        return read(shard, operation, addressee, arguments, timeout)

    client.get(f"{PLACES}/nearby?lat=0&lon=0")
    monkeypatch.setattr(RemoteShard, "read", noting)
    assert client.get(f"{PLACES}/nearby?lat=0&lon=0").status_code == 200
    (opening, _), (search, timeout) = (each for each in asked if each[0] != "request_rate")
    assert (opening, search) == ("open_collection", "search") and timeout > 1


def test_a_call_waits_for_what_another_server_has_written(client, connected, shared_cluster, monkeypatch):
    assert client.get(f"{PLACES}/records/new").status_code == 404
    with shared_cluster.connect() as other:
        other.tenant("acme").collection("places").put("new", {})
        written = other._shards[other.shard_of("acme")].seen
    request, named = RemoteShard._request, {}
    monkeypatch.setattr(
        RemoteShard,
        "_request",
        lambda shard, name, *rest: named.setdefault(name, shard.seen) and request(shard, name, *rest),
    )
    assert client.get(f"{PLACES}/records/new").status_code == 200
    assert named["open_collection"] >= written


def test_servers_share_the_rate_of_requests(client, connected, shared_cluster):
    connected.set_quota("acme", Quota(requests_per_second=0.002))
    assert [client.get("/key").status_code for _ in range(2)] == [200, 429]
    address = connected.tenant("acme")._address
    eventually(lambda: all(address.read("request_rate")[1] for _ in range(20)))
    with shared_cluster.connect() as other, TestClient(create_app(other), headers=client.headers) as second:
        assert int(second.get("/v1/key").headers["Retry-After"]) > 400


def test_a_failure_names_no_server(client, monkeypatch, caplog):
    def fail(*_):
        raise UnavailableError("no answer from nats://10.1.2.3:4222")

    assert client.get("/key").status_code == 200
    monkeypatch.setattr(RemoteShard, "read", fail)
    unknown = {"Authorization": client.headers["Authorization"][:-4] + "AAAA"}
    for answer in client.get(f"{PLACES}/records/1"), client.get("/key", headers=unknown):
        assert answer.status_code == 503 and "10.1.2.3" not in answer.text
    assert "10.1.2.3" in caplog.text


def test_engine_serve_takes_addresses_and_its_helpers_connect_by_themselves(connected, shared_cluster, fill, tmp_path):
    fill(connected.tenant("acme"))
    headers, log = {"Authorization": f"Bearer {connected.create_access_key('acme')}"}, tmp_path / "serve.log"
    with (
        serving(shared_cluster.address, log, "--workers", 1) as address,
        httpx.Client(base_url=f"{address}/v1{PLACES}", headers=headers, timeout=90, trust_env=False) as client,
    ):
        assert client.put("/records/large", json={"name": LARGE}).json() == {"applied": True}
        assert client.post("/count", json={}).json() == {"count": 4}
    assert "Traceback" not in log.read_text() and "flushing" not in log.read_text()
    assert "cannot keep a cluster" in engine("serve", shared_cluster.address, "--follow", tmp_path).err


@pytest.mark.skipif(rounds(True, False), reason="it takes a minute, and so is left to the soak run")
def test_engine_serve_with_tls_outlasts_the_loss_of_nats_and_of_its_worker(nats_server, fill, tmp_path):
    if sys.platform != "linux":
        pytest.skip("the server's processes are found in /proc")
    pem, key, port, log = tmp_path / "certificate.pem", tmp_path / "key.pem", free_port(), tmp_path / "serve.log"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", pem, "-keyout", key], check=True, capture_output=True)
    settings, tls = {"tls": {"cert_file": str(pem), "key_file": str(key)}}, ssl.create_default_context(cafile=pem)
    with LocalCluster(tmp_path, 1, 1, ("--tls-ca", pem), settings, tls=tls) as cluster:
        with cluster.connect() as store:
            fill(store.tenant("acme"))
            headers = {"Authorization": f"Bearer {store.create_access_key('acme')}"}
        options = "--tls-ca", pem, "--port", port, "--workers", 1, "--timeout", 3
        server = Server([*ENGINE, "serve", cluster.address, *options], log, port)
        address = f"http://127.0.0.1:{port}"
        with closing(server), httpx.Client(base_url=address, headers=headers, timeout=90, trust_env=False) as client:

            def is_stored():
                # A large body goes to a helper process, which connects by itself.
                return client.put(f"/v1{PLACES}/records/large", json={"name": LARGE}).is_success

            server.wait_for_port()
            eventually(is_stored, 60)
            assert client.get(f"/v1{PLACES}/records/large").json()["record"]["name"] == LARGE

            for each in cluster.servers:
                each.kill()
            answer = client.get(f"/v1{PLACES}/records/1")
            assert answer.status_code == 503 and "127.0.0.1" not in answer.text
            eventually(lambda: client.get("/health").status_code == 503)
            assert "keyrange_request_seconds" in client.get("/metrics", headers={"Connection": "close"}).text
            (worker,) = (
                pid for pid in children_of(server.pid) if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()
            )
            os.kill(worker, signal.SIGKILL)
            eventually(lambda: "a worker cannot reach the store" in log.read_text(), 60)

            for each in cluster.servers:
                each.start()
            eventually(is_stored, 90)
            assert server.is_running
    assert "Traceback" not in log.read_text()
