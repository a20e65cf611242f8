"""What the model offers its users beyond what the state machines ask of it."""

import asyncio
import pickle
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from modelcalls import told

import keyrange
from keyrange.testing import ModelStore, ModelTable, strategies


def test_the_model_goes_by_its_own_clock():
    now = 100.0
    tenant = ModelStore(clock=lambda: now).tenant("acme")
    tokens = tenant.table("tokens", keys=str, ttl=60)
    tokens["ada"] = b"secret"
    snapshot = tenant.snapshot()
    assert tokens.expires("ada") == datetime.fromtimestamp(160, UTC)
    now = 160.0
    assert (dict(tokens), dict(snapshot.table("tokens"))) == ({}, {"ada": b"secret"})


def test_a_table_works_on_its_own_and_pickles():
    events = ModelTable("int", "msgpack")
    events.delete(events.append("first"))
    assert pickle.loads(pickle.dumps(events)).append("second") == 2


@pytest.mark.parametrize("other", [{"keys": "int"}, {"values": "msgpack"}, {"ttl": 5}, {"compress": True}])
def test_other_options_are_refused_as_by_a_store(store, other):
    for each in store, ModelStore():
        each.tenant("acme").table("t")
        with pytest.raises(keyrange.InvalidInputError):
            each.tenant("acme").table("t", **other)


def test_changes_can_be_awaited():
    async def keys():
        return [change.key async for change in tenant.changes(wait=5)]

    (model := ModelStore()).set_history("acme", 60)
    (tenant := model.tenant("acme")).table("t").put_many({b"b": b"", b"a": b""})
    assert asyncio.run(keys()) == [b"b", b"a"]


@pytest.mark.parametrize("kind", ["bytes", "str", "tuple"])
def test_a_deleted_prefix_has_the_same_bounds_in_both_feeds(store, kind):
    tenants = store.tenant("acme"), (model := ModelStore()).tenant("acme")
    for each in store, model:
        each.set_history("acme", 3600)

    @given(st.one_of(strategies.bounds(kind).filter(bool), st.fixed_dictionaries({"prefix": strategies.keys(kind)})))
    def agree(bounds):
        feeds = []
        for tenant in tenants:
            cursor = tenant.cursor()
            tenant.table("t", keys=kind).delete_range(**bounds)
            feeds.append(list(map(told, tenant.changes(cursor))))
        assert feeds[0] == feeds[1]

    agree()
