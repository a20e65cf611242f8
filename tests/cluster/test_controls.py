"""Keys, rates and analytics between the clients of a cluster. tests/tenancy has what all kinds of store share."""

import asyncio
import pickle
import time
from contextlib import suppress

import pytest
from children import eventually, in_child
from commandline import engine

from keyrange import Column, NotFoundError, Quota, RateLimitedError, ReadOnlyError, UnavailableError
from keyrange.cluster.client.remote import RemoteShard
from keyrange.cluster.client.standing import standings_of
from keyrange.tenancy.enforcer import bucket_name

COLUMNS = [Column("name", "text", search=True), Column("rent", "int")]


@pytest.fixture
def other(shared_cluster):
    with shared_cluster.connect() as store:
        yield store


def granted(calls):
    count = 0
    for call in calls:
        with suppress(RateLimitedError):
            call()
            count += 1
    return count


@pytest.mark.parametrize("end", ["revoke", "drop"])
def test_a_key_works_at_once_in_another_client_and_all_its_handles_end_with_it(connected, other, end):
    secret = connected.create_access_key("acme", label="shop")
    acme = other.authenticate(secret)
    handles = acme, acme.table("t"), acme.create_collection("whole", COLUMNS)
    handles += (acme.create_collection("spread", COLUMNS, spread=True),)
    assert [key.label for key in connected.access_keys("acme")] == ["shop"]
    with pytest.raises(NotFoundError, match="no such access key"):
        other.authenticate(secret[:-4] + "AAAA")
    copies = pickle.loads(pickle.dumps(handles))
    connected.revoke_access_key(secret) if end == "revoke" else connected.drop_tenant("acme")
    for tenant, table, whole, spread in handles, copies:
        writes = lambda: spread.put("a", {}), lambda: table.put(b"k", b""), lambda: whole.put("a", {})  # noqa: B023
        for call in *writes, table.__len__, whole.search, spread.search, tenant.check_access, tenant.count_request:
            with pytest.raises(NotFoundError, match="revoked"):
                call()
    with pytest.raises(NotFoundError, match="no such access key"):
        other.authenticate(secret)
    assert connected.tenants() == ["acme"] * (end == "revoke")


def test_a_read_only_key_opens_what_there_is_and_sends_no_write(connected, monkeypatch):
    owner = connected.tenant("acme")
    owner.table("t"), owner.create_collection("whole", COLUMNS), owner.create_collection("spread", COLUMNS, spread=True)
    acme = pickle.loads(pickle.dumps(connected.authenticate(connected.create_access_key("acme", readonly=True))))
    table, spread = pickle.loads(pickle.dumps((acme.table("t"), acme.collection("spread"))))
    monkeypatch.setattr(connected._shards[connected.shard_of("acme")], "write", None)
    assert acme.rights.readonly and len(acme.create_collection("whole", COLUMNS, exist_ok=True)) == 0
    with pytest.raises(NotFoundError):
        acme.table("new")
    for call in (
        lambda: table.put(b"k", b""),
        lambda: spread.put("a", {}),
        lambda: spread.load([("a", {})]),
        lambda: spread.drop_columns("rent"),
        lambda: acme.drop_collection("spread"),
        lambda: acme.create_collection("new", COLUMNS),
        lambda: acme.create_collection("new", COLUMNS, spread=True),
    ):
        with pytest.raises(ReadOnlyError):
            call()
    assert (len(spread), spread.columns, owner.collections()) == (0, COLUMNS, ["spread", "whole"])


def test_a_narrow_key_is_refused_in_the_same_words_on_an_event_loop(connected):
    async def ask(acme):
        with pytest.raises(ReadOnlyError):
            acme.tables()
        with pytest.raises(NotFoundError, match="has no collection"):
            acme.collection("staff")

    asyncio.run(ask(connected.authenticate(connected.create_access_key("acme", collections=["shops"]))))


def test_replicas_share_one_rate_of_searches(connected):
    shops = connected.tenant("searcher").create_collection("shops", COLUMNS)
    connected.set_quota("searcher", Quota(searches_per_second=0.001))
    count = 0
    # The searches go to all three replicas. The pauses let the first grant reach the other two.
    for call in [shops.search, shops.count] * 10:
        if granted([call]):
            count += 1
            time.sleep(1)
    assert count == 1


def test_clients_share_one_rate_of_requests_even_with_one_that_comes_later(connected, other, shared_cluster):
    def is_limited(store):
        """It does not count, which would use up a bucket that had heard of nothing."""
        return store.tenant("caller")._address.read("request_rate")[1] > 0

    connected.set_quota("caller", Quota(requests_per_second=0.001))
    assert granted([connected.tenant("caller").count_request] * 3) == 1
    other.catch_up()
    eventually(lambda: all(is_limited(other) for _ in range(20)))
    with pytest.raises(RateLimitedError) as refusal:
        other.tenant("caller").count_request()
    assert refusal.value.retry_after > 900 and other.get_quota("caller") == Quota(requests_per_second=0.001)

    # A new rate has a new bucket, which the other client has already found empty when this one uses it.
    connected.set_quota("caller", Quota(requests_per_second=0.002))
    other.catch_up()
    (standings := standings_of(address := other.tenant("caller")._address))._fetch(address)
    connected.tenant("caller").count_request()
    eventually(lambda: standings._rates.owed(bucket_name(address.prefix, "requests_per_second", 0.002)))
    assert granted([other.tenant("caller").count_request]) == 0


def test_on_an_event_loop_nothing_waits_for_the_network_and_a_revocation_still_arrives(connected, other, monkeypatch):
    acme, ask = other.authenticate(secret := connected.create_access_key("acme")), RemoteShard.read

    def off_the_loop(*arguments):
        with pytest.raises(RuntimeError):
            asyncio.get_running_loop()
        return ask(*arguments)

    async def answer():
        try:
            acme.check_access(), acme.count_request()
        except UnavailableError as error:
            return "contended" if error.contended else error
        except NotFoundError:
            return "revoked"
        return "valid"

    monkeypatch.setattr(RemoteShard, "read", off_the_loop)
    assert asyncio.run(answer()) == "contended"
    eventually(lambda: asyncio.run(answer()) == "valid")
    connected.revoke_access_key(secret)
    eventually(lambda: asyncio.run(answer()) == "revoked")


@pytest.mark.parametrize("spread", [False, True])
def test_every_clients_searches_are_reported_and_cost_nothing_without_analytics(connected, other, monkeypatch, spread):
    acme = connected.tenant("acme")
    shops = acme.create_collection("shops", COLUMNS, spread=spread)
    shops.put("a", {"name": "coffee"})
    with monkeypatch.context() as patched:
        asked, ask = set(), RemoteShard.read
        patched.setattr(RemoteShard, "read", lambda shard, name, *rest: asked.add(name) or ask(shard, name, *rest))
        shops.search("before")
    assert asked <= {"search", "statistics"} and acme.search_report()[:2] == (False, 0)

    connected.set_analytics("acme", True)
    public = connected.create_access_key("acme", search_only=True, columns=["name"])
    other.authenticate(public).collection("shops").search("tea")
    other.close()
    in_child(lambda: [shops.search("coffee "), connected.close()])
    shops.search("Coffee"), shops.search("left out", analytics=False), shops.count("left out")
    report = acme.search_report()
    assert (report.searches, report.top_queries, report.empty_queries) == (3, [("coffee", 2), ("tea", 1)], [("tea", 1)])
    connected.set_analytics("acme", False)
    assert acme.search_report()[:2] == (False, 0)


def test_the_tenant_commands_take_a_clusters_addresses(connected, shared_cluster, tmp_path):
    def tenant(command, *arguments):
        return engine("tenant", command, shared_cluster.address, *arguments)

    key = tenant("create-key", "acme", "--search-only", "--cluster", "keyrange", "--json").json
    assert connected.authenticate(key["secret"]).rights.search_only and key["id"] in tenant("keys", "acme").out
    assert tenant("quota", "acme", "--writes-per-second", 5, "--requests-per-second", 7).status == 0
    assert tenant("analytics", "acme", "on").status == 0 and tenant("report", "acme", "--json").json["enabled"]
    (listed,) = tenant("list", "--json").json
    assert Quota(**listed["quota"]) == Quota(writes_per_second=5, requests_per_second=7)
    connected.tenant("acme").table("t")[b"k"] = b"v"
    assert tenant("export", "acme", tmp_path / "export").status == 0
    assert "Imported 1 record" in tenant("import", tmp_path / "export", "--name", "copy").out
    assert [tenant("revoke-key", key["id"]).status for _ in range(2)] == [0, 1]
    assert [tenant("drop", "acme").status for _ in range(2)] == [0, 1]
    assert "no cluster 'other'" in tenant("list", "--cluster", "other").err
    assert "not on a cluster" in tenant("history", "acme", "1h").err
    assert "need NATS addresses" in engine("tenant", "list", tmp_path, "--cluster", "other").err
