"""Finding the NATS servers' max_file_store and keeping the ballast, whatever NATS refuses."""

import json
import math
import os
from base64 import urlsafe_b64encode
from contextlib import ExitStack, closing
from types import SimpleNamespace

import nkeys
import pytest
from children import eventually
from nats.js.errors import APIError

from keyrange.cluster.link import Link
from keyrange.cluster.node.duties import room
from keyrange.cluster.node.storage import ballast, gauge, streams
from keyrange.cluster.node.storage.peers import StoragePeers
from keyrange.cluster.streaminfo import ask_jetstream
from keyrange.tools.localcluster import LocalCluster

LIMIT = 12_000_000


def account(**limits):
    """Settings with one account, which may store a little less than the servers."""
    users = [{"user": "a", "password": "a"}]
    return {"accounts": {"A": {"jetstream": {"max_file": 2 * LIMIT} | limits, "users": users}}, "no_auth_user": "a"}


@pytest.fixture
def start(nats_server, tmp_path, monkeypatch):
    """Starts servers that store LIMIT bytes each, and gives a link to them. Any refusal is taken to pass."""
    monkeypatch.setattr(streams, "REFUSING_SECONDS", math.inf)
    with ExitStack() as held:

        def start(settings, **options):
            settings = settings | {"jetstream": {"max_file_store": LIMIT}}
            nats = held.enter_context(LocalCluster(tmp_path, 1, 0, settings=settings))
            return held.enter_context(closing(Link(nats.address, "c", 60, options)))

        yield start


@pytest.fixture
def times_logged(monkeypatch, caplog):
    """Has a watch believe any refusal, and look at the limit until it has logged a cause, and then once more."""

    def times_logged(watch, cause):
        def look_and_count():
            watch._limit_at = -math.inf
            watch.look_at_limit()
            return sum("max_file_store" in message and cause in message for message in caplog.messages)

        with monkeypatch.context() as patch:
            patch.setattr(streams, "REFUSING_SECONDS", 0)
            eventually(look_and_count, 30)
            return look_and_count()

    return times_logged


def watch_of(link):
    return room.RoomWatch(link, StoragePeers(link, "node", lambda _: 0))


def add_stream(link, name, **config):
    link.insist(lambda left: ask_jetstream(link.client, "CREATE", name, left, name=name, num_replicas=3, **config), "")


def ballast_bytes(link):
    return ballast.ballast_info(link)["state"]["bytes"]


def test_refusals_that_pass_do_not_hide_the_limit(start, monkeypatch):
    # What NATS answers while its servers find each other, or elect a leader.
    passing = [(400, 10005), (503, 10008), (500, 10009), (404, 10059)]
    refusals = {"CREATE": passing.copy(), "UPDATE": passing.copy()}

    async def refuse_at_first(client, action, *arguments, **request):
        if refusals[action]:
            code, err_code = refusals[action].pop()
            APIError.from_error({"code": code, "err_code": err_code})
        return await ask_jetstream(client, action, *arguments, **request)

    for module in ballast, gauge:
        monkeypatch.setattr(module, "ask_jetstream", refuse_at_first)
    (watch := watch_of(link := start({}))).look_at_limit()
    assert 0.97 * LIMIT < watch.level.limit <= LIMIT and not any(refusals.values())

    # Another node has made the ballast and changed it, since this one listed the streams.
    monkeypatch.setattr(ballast, "stream_names", lambda *_: set())
    assert ballast_bytes(link) > 0


@pytest.mark.parametrize(
    ("limits", "other_stream", "cause"),
    [
        ({"max_streams": 1}, {}, "maximum number of streams"),
        ({"disk_max_stream_bytes": LIMIT // 2}, {}, "max stream bytes"),
        ({}, {"max_bytes": 2 * LIMIT // 3}, "insufficient storage"),
    ],
)
def test_a_node_says_once_why_it_cannot_find_the_limit(start, times_logged, limits, other_stream, cause):
    add_stream(link := start(account(**limits)), "other", **other_stream)
    assert times_logged(watch := watch_of(link), cause) == 1 and watch.level.limit == 2 * LIMIT / 3


def test_a_limit_that_cannot_be_found_again_is_kept(start, times_logged, caplog):
    (watch := watch_of(link := start(account()))).look_at_limit()
    known = watch.gauge.servers_limit
    add_stream(link, "greedy", max_bytes=2 * LIMIT // 3 - 100_000)
    watch.gauge.find_servers_limit()
    assert watch.gauge.servers_limit < known / 10
    add_stream(link, "the-rest", max_bytes=100_000)
    streams.ask(link, "PURGE", "c-ballast")
    assert times_logged(watch, "reserved all the room") == 1
    assert watch.gauge.servers_limit == known <= LIMIT and ballast_bytes(link) > 0

    streams.ask(link, "DELETE", "c-ballast")
    assert times_logged(watch, "cannot create c-ballast") == 1
    assert watch.gauge.servers_limit == known

    streams.ask(link, "DELETE", "greedy")
    watch._limit_at = -math.inf
    watch.look_at_limit()
    assert caplog.text.count("is watched again") == 1 and ballast_bytes(link) > 0


def test_looks_at_the_limit_come_sooner_after_a_refusal(monkeypatch):
    clock, looks = SimpleNamespace(now=0), []
    monkeypatch.setattr(room, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def find():
        looks.append(clock.now)
        if clock.now < 150 or 250 <= clock.now < 260:
            raise streams.LastingRefusalError("no")

    watch = room.RoomWatch(None, None)
    watch.gauge = SimpleNamespace(find_servers_limit=find, read=gauge.Level)
    for clock.now in range(330):
        watch.look_at_limit()
    assert looks == [0, 5, 15, 35, 75, 135, 195, 255, 260, 320]


def test_the_ballast_keeps_its_size_when_max_payload_changes(start, monkeypatch):
    link, size = start({}), 8 * ballast.FILLER_BYTES
    for piece_size in ballast.FILLER_BYTES // 4, ballast.FILLER_BYTES, ballast.FILLER_BYTES // 4:
        monkeypatch.setattr(Link, "piece_size", piece_size)
        # Each new filler may push an old one out, so it can take a few renewals.
        for _ in range(4):
            ballast.keep_ballast(link, size, LIMIT)
        assert size <= ballast_bytes(link) < 1.2 * size


def token(issuer, subject, **claims):
    """A JWT as NATS's own tools would sign it."""

    def encoded(data):
        return urlsafe_b64encode(data if isinstance(data, bytes) else json.dumps(data).encode()).rstrip(b"=")

    body = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode(), "nats": claims | {"version": 2}}
    signed = encoded({"typ": "JWT", "alg": "ed25519-nkey"}) + b"." + encoded(body)
    return (signed + b"." + encoded(issuer.sign(signed))).decode()


def test_another_tiers_limit_is_not_taken_for_the_servers(start):
    kinds = nkeys.PREFIX_BYTE_OPERATOR, nkeys.PREFIX_BYTE_ACCOUNT, nkeys.PREFIX_BYTE_ACCOUNT, nkeys.PREFIX_BYTE_USER
    operator, system, ours, user = (nkeys.from_seed(nkeys.encode_seed(os.urandom(32), kind)) for kind in kinds)
    unlimited = dict.fromkeys(["subs", "data", "payload"], -1)
    tiers = {"R1": {"disk_storage": LIMIT // 10}, "R2": {"disk_storage": LIMIT // 5}, "R3": {"disk_storage": 9 * LIMIT}}
    accounts = {
        each.public_key.decode(): token(operator, each, type="account", limits=unlimited | {"conn": -1} | limits)
        for each, limits in [(system, {}), (ours, {"tiered_limits": tiers})]
    }
    settings = {"operator": token(operator, operator, type="operator"), "system_account": system.public_key.decode()}
    link = start(
        settings | {"resolver": "MEMORY", "resolver_preload": accounts},
        user_jwt_cb=token(ours, user, type="user", **unlimited).encode,
        signature_cb=lambda nonce: urlsafe_b64encode(user.sign(nonce.encode())),
    )
    (watch := watch_of(link)).look_at_limit()
    assert 0.97 * LIMIT < watch.level.limit <= LIMIT
