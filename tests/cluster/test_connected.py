import asyncio
import gc
import random
import ssl
import subprocess
from contextlib import suppress
from types import SimpleNamespace

import pytest
from children import in_children
from commandline import engine
from nats.aio.client import Client
from places import World

import keyrange
from keyrange import Column, InvalidInputError, NotFoundError, Quota
from keyrange.tools.localcluster import LocalCluster

NAMED = [Column("name", "text", search=True)]


def test_a_spread_collection_answers_as_one_store_does(connected):
    world, acme = World("spread over a cluster"), connected.tenant("acme")
    places = acme.create_collection("places", world.columns, spread=True)
    for _ in range(6):
        world.change(places)
        world.check(acme.collection("places"), 8)
    places.add_column(Column("city", "text", default="Rome", search=True))
    assert places.count("rome") == acme.usage().records == len(world.records)
    assert (acme.collections(), connected.tenants()) == (["places"], ["acme"])
    for refused in (
        lambda: acme.create_collection("places", world.columns),
        lambda: acme.create_collection("places", places.columns, spread=True),
        lambda: acme.create_collection("people", [Column("mail", "text", unique=True)], spread=True),
        lambda: connected.set_quota("acme", Quota(max_records=5)),
    ):
        with pytest.raises(InvalidInputError):
            refused()
    acme.drop_collection("places")
    assert len(acme.create_collection("places", NAMED, spread=True)) == 0
    with pytest.raises(NotFoundError):
        len(places)


def test_tenants_are_placed_as_on_a_sharded_store(connected, sharded):
    assert [connected.shard_of(str(n)) for n in range(30)] == [sharded.shard_of(str(n)) for n in range(30)]


def test_batches_and_answers_may_be_larger_than_a_message(connected):
    table, chance = connected.tenant("acme").table("t"), random.Random(0)
    pairs = [(b"%04d" % number, chance.randbytes(3_000_000 if number == 7 else 1000)) for number in range(3000)]
    table.put_many(pairs[:1500])
    table.load(pairs[1500:])
    unfinished = table.scan()
    assert next(unfinished) == pairs[0]
    del unfinished
    gc.collect()
    assert list(table.scan()) == pairs and table.pop(b"0007") == pairs[7][1]
    with pytest.raises(TypeError):
        table.load([*((b"new" + key, value) for key, value in pairs), ("text", b"")])
    assert len(table) == 2999
    with pytest.raises(InvalidInputError, match="max_payload, 1,048,576 bytes"):
        table.get_many([bytes(4000)] * 300)


def test_forked_writers_share_one_quota(connected):
    table = connected.tenant("acme").table("t")
    connected.set_quota("acme", Quota(max_records=50))

    def write(child):
        with pytest.raises(keyrange.QuotaExceededError) as refusal:
            for number in range(51):
                table.put(b"%d %d" % (child, number), b"")
        assert (refusal.value.quota, refusal.value.used) == ("max_records", 50)

    in_children(3, write)
    connected.catch_up()
    assert len(table) == 50 and connected.get_quota("acme") == Quota(max_records=50)


def test_what_is_left_out_says_so(connected):
    acme = connected.tenant("acme")
    for call in (
        acme.transaction,
        acme.snapshot,
        acme.table("t").extents,
        connected.compact,
        lambda: connected.set_history("acme", 60),
    ):
        with pytest.raises(InvalidInputError, match="does not offer"):
            call()


def test_a_message_that_is_sent_twice_or_is_not_ours_does_no_harm(connected, monkeypatch):
    table = connected.tenant("acme").table("t")
    table.update({b"a": b"1", b"b": b"2"})
    link, shard = connected._link, table._address.shard
    link.run(lambda: link.jetstream.publish(link.names.subject("log", shard.number), b"hello"), "")
    publish = shard._appender._publish
    monkeypatch.setattr(shard._appender, "_publish", lambda *message: publish(*message) and publish(*message))
    assert table.popitem() == (b"b", b"2") and list(table) == [b"a"]


def test_wrong_settings_are_named(shared_cluster, tmp_path, monkeypatch):
    address = shared_cluster.address
    with pytest.raises(NotFoundError, match="no cluster 'other'"):
        keyrange.connect(address, cluster="other")
    (tmp_path / "notes.txt").touch()
    for folder, options, message in (
        (tmp_path, ["--name", "new"], "no node's folder"),
        (shared_cluster.folder / "node-0", ["--name", "new"], "another node is running"),
        (tmp_path / "a", ["--name", "node-0"], "running already"),
        (tmp_path / "a", ["--name", "a.b"], "ASCII letters"),
        (tmp_path / "a", ["--name", "new", "--shards", 4], "has 3 shards"),
    ):
        outcome = engine("node", folder, address, *options)
        assert outcome.status == 1 and message in outcome.err
    (tmp_path / "a" / "node.json").write_text('{"format": 1, "cluster": "an earlier one"}')
    assert "another cluster's" in engine("node", tmp_path / "a", address, "--name", "new").err
    monkeypatch.setattr(Client, "connected_server_version", SimpleNamespace(major=2, minor=9))
    with pytest.raises(keyrange.UnavailableError, match=r"2\.10 or later"):
        keyrange.connect(address)


def test_status_shows_every_copy(shared_cluster):
    replicas = engine("shard", "status", shared_cluster.address, "--json").json["replicas"]
    assert [(each["shard"], each["node"]) for each in replicas] == [
        (s, f"node-{n}") for s in range(3) for n in range(3)
    ]
    assert "node-2 (serving, lag" in engine("shard", "status", shared_cluster.address).out


def test_credentials_and_tls_pass_through(nats_server, tmp_path, monkeypatch):
    pem, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", pem, "-keyout", key], check=True, capture_output=True)
    settings = {
        "tls": {"cert_file": str(pem), "key_file": str(key)},
        "authorization": {"user": "ada", "password": "sesame"},
        "max_payload": 65536,
    }
    add_node = LocalCluster.add_node

    def with_password(cluster, name):
        cluster.address = cluster.address.replace("//127", "//ada:sesame@127")
        add_node(cluster, name)

    monkeypatch.setattr(LocalCluster, "add_node", with_password)
    tls = ssl.create_default_context(cafile=pem)
    with LocalCluster(tmp_path, 1, 1, ("--tls-ca", pem), settings, tls=tls) as cluster:
        with cluster.connect() as store:
            assert store.tenant("a").table("t").setdefault(b"k", bytes(200_000)) == store.tenant("a").table("t")[b"k"]
        for address, options in (cluster.address.replace("sesame", "guess"), {"tls": tls}), (cluster.address, {}):
            # A refused client tries until its time is up, but on a busy machine a second may not do for a handshake.
            for seconds in 1, 5, 25:
                with pytest.raises(keyrange.UnavailableError) as refusal:
                    keyrange.connect(address, timeout=seconds, **options)
                if "no answer" not in str(refusal.value):
                    break
            assert refusal.match(r"Authorization|certificate")
            assert "sesame" not in str(refusal.value) and "guess" not in str(refusal.value)


def test_connecting_ends_at_its_timeout_even_if_the_client_swallows_a_cancellation(monkeypatch):
    async def stubborn(*_, **__):
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    monkeypatch.setattr(Client, "connect", stubborn)
    with pytest.raises(keyrange.UnavailableError, match="no answer"):
        keyrange.connect("127.0.0.1:1", timeout=0.05)
