"""A cursor that a release handed out leads to the same next page, and its access keys still open their tenant."""

import json
from datetime import UTC

import pytest
from fastapi.testclient import TestClient

import keyrange
from keyrange.service import create_app

from .shops import PAGE_SIZE, REQUESTS, SEARCHES, SHOPS, ask, ids


@pytest.fixture(params=[("plain", keyrange.open), ("spread", keyrange.open_sharded)], ids=["plain", "spread"])
def opened(request, copy_of):
    """The store, and what its user kept: cursors and secrets."""
    kind, opener = request.param
    folder = copy_of(f"shops-{kind}")
    with opener(folder / "store", create=False, sync=False) as store:
        yield store, json.loads((folder / "kept.json").read_text())


def test_each_cursor_leads_to_its_second_page_before_and_after_compaction(opened):
    store, kept = opened
    shops = store.tenant("acme").collection("shops")

    def second_pages():
        return {
            name: ids(shops.search(**SEARCHES[name][0], limit=PAGE_SIZE, after=cursor))
            for name, cursor in kept["searches"].items()
        }

    expected = {name: second for name, (*_, second) in SEARCHES.items()}
    assert second_pages() == expected
    store.compact()
    assert second_pages() == expected


def test_a_cursor_keeps_the_text_weights_of_its_first_page(opened):
    store, kept = opened
    shops = store.tenant("acme").collection("shops")
    shops.put_many((f"new {number}", {"name": "bakery"}) for number in range(50))
    assert ids(shops.search("coffee", limit=PAGE_SIZE, after=kept["searches"]["text"])) == "hjl"


def test_the_service_continues_its_cursors_for_the_holder_of_a_key(opened):
    store, kept = opened
    with TestClient(create_app(store), headers={"Authorization": f"Bearer {kept['secret']}"}) as client:
        pages = {name: ask(client, name, after=cursor)[0] for name, cursor in kept["requests"].items()}
    assert pages == {name: second for name, (*_, second) in REQUESTS.items()}


def test_a_key_opens_its_tenant_and_a_revoked_one_stays_revoked(opened):
    store, kept = opened
    assert dict(store.authenticate(kept["secret"]).collection("shops").scan()) == SHOPS
    (key,) = store.access_keys("acme")
    assert (key.label, key.readonly, key.created.tzinfo) == ("backend", False, UTC)
    with pytest.raises(keyrange.NotFoundError):
        store.authenticate(kept["revoked"])
