"""requests_per_second, which only `count_request` is held to."""

import fcntl
import os
import pickle

import pytest

import keyrange
from keyrange import ClosedError, Column, NotFoundError, Quota, RateLimitedError, UnavailableError
from keyrange.tables.live import LiveScope


def granted(tenant, calls=10):
    for count in range(calls):
        try:
            tenant.count_request()
        except RateLimitedError:
            return count
    return calls


def test_requests_are_counted_under_every_key_and_refusals_add_no_debt(local, clock):
    acme, reader = local.tenant("acme"), local.authenticate(local.create_access_key("acme", readonly=True))
    assert granted(acme) == granted(reader) == 10
    local.set_quota("acme", Quota(requests_per_second=4))
    assert acme.quota() == Quota(requests_per_second=4)
    assert [granted(acme, 3), granted(reader), granted(acme), granted(acme)] == [3, 1, 0, 0]
    clock.now += 0.5
    assert granted(reader) == 2
    acme.table("t").put(b"library calls", b"are free")
    local.set_quota("acme", None)
    assert granted(acme) == 10


def test_openings_share_the_rate(store, folder, clock):
    store.set_quota("acme", Quota(requests_per_second=4))
    with keyrange.open(folder, readonly=True) as other:
        assert [granted(store.tenant("acme"), 3), granted(other.tenant("acme"))] == [3, 1]


def test_it_checks_access(local):
    secret = local.create_access_key("acme")
    keyed, plain = local.authenticate(secret), local.tenant("acme")
    assert granted(keyed) == granted(plain)
    local.revoke_access_key(secret)
    with pytest.raises(NotFoundError):
        keyed.count_request()
    local.close()
    with pytest.raises(ClosedError):
        plain.count_request()


def test_it_waits_for_no_lock(store, folder):
    store.set_quota("acme", Quota(requests_per_second=4))
    with open(os.path.join(folder, "rates")) as rates:
        fcntl.flock(rates, fcntl.LOCK_EX)
        with pytest.raises(UnavailableError) as raised:
            store.tenant("acme").count_request()
    assert raised.value.contended


def test_writes_do_not_make_it_read_again(local, monkeypatch):
    acme = local.tenant("acme")
    table = acme.table("t")
    table.put(b"a", b"1")
    acme.count_request()
    table.put(b"a", b"2")
    with monkeypatch.context() as patched:
        patched.setattr(LiveScope, "snapshot", None)
        acme.count_request()


def test_the_rate_alone_restricts_no_collection(sharded):
    sharded.set_quota("acme", Quota(requests_per_second=4))
    acme = sharded.tenant("acme")
    assert not acme.create_collection("whole", [Column("n", "int")]).may_block
    acme.create_collection("spread", [Column("n", "int")], spread=True)
    sharded.set_quota("acme", Quota(requests_per_second=5))


def test_a_quota_that_was_pickled_without_the_field_loads():
    old = Quota(max_records=1)
    del vars(old)["requests_per_second"]
    assert pickle.loads(pickle.dumps(old)) == Quota(max_records=1)
