"""The service in front of a cluster. The tests of routes that are marked `on_a_cluster_too` run there as well."""

import asyncio
import os
import signal
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from children import eventually
from commandline import engine
from fastapi.testclient import TestClient
from scale import rounds

from keyrange import Column, Quota, UnavailableError
from keyrange.cluster.client.asking import Asker
from keyrange.cluster.client.remote import RemoteShard
from keyrange.cluster.link import Link
from keyrange.records import wire
from keyrange.service import bounds, create_app
from keyrange.service.endpoints import Tier
from keyrange.service.traffic import dispatch
from keyrange.service.traffic.overruns import Overruns
from keyrange.service.traffic.turns import Turns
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


def test_a_brief_search_is_made_once_over_a_slow_network_and_the_columns_are_not_fetched_again(client, monkeypatch):
    read, ask, asked = RemoteShard.read, Asker._ask, []

    def noting(shard, operation, *rest):
        asked.append(operation)
        return read(shard, operation, *rest)

    async def slowly(*arguments):
        await asyncio.sleep(0.06)
        return await ask(*arguments)

    def operations_of_a_search():
        asked.clear()
        assert client.post(f"{PLACES}/search", json={"text": "coffee", "highlight": True}).status_code == 200
        return [each for each in asked if each not in ("request_rate", "layout")], asked.count("layout")

    monkeypatch.setattr(RemoteShard, "read", noting)
    monkeypatch.setattr(Asker, "_ask", slowly)
    monkeypatch.setattr(Overruns, "is_over", lambda *_: False)
    # On a busy machine a node may really take too long. The one layout is for the highlights.
    eventually(lambda: operations_of_a_search() == (["open_collection", "search"], 1))


def test_large_answers_are_decoded_only_in_the_heavy_tier(client, connected, monkeypatch):
    acme, columns = connected.tenant("acme"), [Column("j", "json")]
    for name, options in {"whole": {}, "spread": {"spread": True}, "unpublished": {"published": False}}.items():
        acme.create_collection(name, columns, **options).put("1", {"j": [{}] * 300_000})
    perform, unpack, unpack_each, tiers = dispatch.perform, wire.unpack, wire.unpack_each, {}
    largest = dict.fromkeys(Tier, 0)

    def performing(order, body, session, tier):
        tiers["now"] = tier
        return perform(order, body, session, tier)

    def noted(data):
        largest[tiers["now"]] = max(largest[tiers["now"]], len(data))
        return data

    assert client.get("/key").status_code == 200
    tiers["now"] = Tier.LIGHT
    monkeypatch.setattr(dispatch, "perform", performing)
    monkeypatch.setattr(wire, "unpack", lambda data: unpack(noted(data)))
    monkeypatch.setattr(wire, "unpack_each", lambda pieces: unpack_each(map(noted, pieces)))
    monkeypatch.setattr(Overruns, "is_over", lambda *_: False)
    for name in "whole", "spread":
        assert len(client.post(f"/collections/{name}/search", json={}).json()["hits"]) == 1
    for name in "whole", "spread", "unpublished":
        assert len(client.get(f"/collections/{name}/records").json()["records"]) == 1
        assert len(client.get(f"/collections/{name}/records/1").json()["record"]["j"]) == 300_000
    assert largest[Tier.LIGHT] < 10_000 < largest[Tier.HEAVY]


@pytest.mark.parametrize("kind", ["heavy", "read", "write", "lookup"])
def test_calls_that_wait_for_one_shard_leave_turns_to_the_others(connected, monkeypatch, kind):
    names = [f"tenant {number}" for number in range(60)]
    stalled, far = (
        [name for name in names if connected.shard_of(name) == shard][:count] for shard, count in ((0, 4), (1, 1))
    )
    keys = {name: {"Authorization": f"Bearer {connected.create_access_key(name)}"} for name in stalled + far}
    for name in keys:
        connected.tenant(name).create_collection("c", [Column("name", "text")])
    for turns in "REMOTE_READ_TURNS", "WRITE_TURNS", "TRANSFER_TURNS":
        monkeypatch.setattr(dispatch, turns, (4, 2))
    monkeypatch.setattr(bounds, "LOOKUP_TURNS", (4, 2))
    read, take, waiting, may_go_on = RemoteShard.read, Turns.take, set(), threading.Event()
    operation = "authenticate" if kind == "lookup" else "open_collection"

    def stalling(shard, name, addressee, *rest):
        if shard.number == 0 and name == operation:
            waiting.add(addressee[0])
            may_go_on.wait(60)
        return read(shard, name, addressee, *rest)

    async def taking(turns, caller):
        all_turns.add(turns)
        await take(turns, caller)

    def call(name):
        if kind in ("read", "lookup"):
            return client.get("/v1/collections/c/records", headers=keys[name])
        record = {"name": LARGE if kind == "heavy" else "x"}
        return client.put("/v1/collections/c/records/1", json=record, headers=keys[name])

    all_turns = set()
    monkeypatch.setattr(RemoteShard, "read", stalling)
    monkeypatch.setattr(Turns, "take", taking)
    with TestClient(create_app(connected)) as client, ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(call, name) for name in stalled]
        try:
            eventually(lambda: len(waiting) + sum(len(each._waiting) for each in all_turns.copy()) == 4)
            assert call(far[0]).status_code == 200 and len(waiting) == 3
        finally:
            may_go_on.set()
        assert [each.result().status_code for each in calls] == [200] * 4


def test_closing_does_not_wait_for_a_shard_that_takes_no_analytics(connected, shared_cluster, fill, monkeypatch):
    async def silence(*_):
        await asyncio.sleep(60)

    fill(connected.tenant("acme"))
    connected.set_analytics("acme", True)
    for is_silent in False, True:
        with shared_cluster.connect() as other:
            other.catch_up()
            if is_silent:
                monkeypatch.setattr(RemoteShard, "write", lambda shard, *_: shard.link.run(silence, "no quorum"))
            other.tenant("acme").collection("places").search("coffee")
            started = time.monotonic()
        assert time.monotonic() - started < 15
    monkeypatch.undo()
    eventually(lambda: connected.tenant("acme").search_report().searches == 1)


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
