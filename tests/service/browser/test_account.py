"""Keys, usage and the report."""

import json
import time
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from keyrange import Column, Quota


def test_only_a_search_that_was_meant_is_recorded(console, served_store, tenant, key, shops):
    served_store.set_analytics(tenant.name, True)
    console.open(key)
    assert tenant.search_report().searches == 0
    console["#text"].fill("cof")
    expect(console.summary).to_have_text("30 records match")
    console["#text"].fill("coffee")
    console["#submit"].click()
    expect(console["#queries"]).to_contain_text("coffee")
    console["#more"].click()
    expect(console.rows).to_have_count(30)
    console.tick("kind", "cafe")
    console.settle()
    report = tenant.search_report()
    assert (report.searches, report.top_queries) == (1, [("coffee", 1)])


def test_the_last_day_is_told_apart_from_all_time(console, proxy, key, shops):
    hour = int(time.time()) // 3600 * 3600
    report = {"enabled": True, "searches": 900, "by_hour": [[hour - 48 * 3600, 50], [hour - 3600, 4], [hour, 3]]}
    report |= {"latency_ms": {"p50": 1.5, "p99": 120}, "top_queries": [], "empty_queries": [], "top_cells": []}
    proxy.replace("/report", 200, json.dumps(report).encode())
    console.open(key)
    expect(console["#latency"]).to_contain_text("7 in the last 24 hours")
    expect(console["#latency"]).to_contain_text("All time: 900, with a median of 1.5 ms and a p99 of 120 ms")


def test_a_small_quota_is_legible(console, served_store, tenant, key):
    tenant.create_collection("notes", [Column("title", "text")]).put("1", {"title": "Short"})
    served_store.set_quota(tenant.name, Quota(max_bytes=20_480))
    console.open(key)
    expect(console["#usage"]).to_contain_text(f"{tenant.usage().bytes} B of 20 KiB")


def test_a_restricted_key_searches_without_usage_or_report(console, proxy, served_store, tenant, shops):
    for limits in {"search_only": True, "columns": ["name", "location"]}, {"collections": ["shops"]}:
        console.open(served_store.create_access_key(tenant.name, **limits))
        console.enter("#text", "coffee")
        expect(console.summary).to_have_text("30 records match")
        expect(console["#legend"]).to_contain_text("Density")
        expect(console["#account"]).to_be_hidden()
        assert ("seats" in console.all_text()) == ("columns" not in limits)
    assert {status for _, _, status in proxy.calls} == {200}


def test_an_expired_key_leaves_an_empty_page(console, served_store, tenant, shops, monkeypatch):
    expires = datetime.now(UTC) + timedelta(hours=1)
    console.open(served_store.create_access_key(tenant.name, expires=expires))
    expect(console["#rights"]).to_contain_text("until")
    plain = time.time
    monkeypatch.setattr(time, "time", lambda: plain() + 7200)
    console.enter("#text", "coffee")
    expect(console.message).to_contain_text("expired")
    assert "Coffee" not in console.all_text()


def test_the_key_is_kept_nowhere_but_in_memory(console, key, shops):
    console.open(key)
    assert console.page.evaluate("[localStorage.length, sessionStorage.length, document.cookie]") == [0, 0, ""]
    assert console["#key"].input_value() == "" and key not in console.page.content() + console.page.url
    console["#sign-out"].click()
    assert "Coffee" not in console.all_text()


def test_nothing_to_search_is_a_notice_and_no_error(console, tenant, key):
    console.sign_in(key)
    expect(console["#notice"]).to_contain_text("No collection yet")
    expect(console["#usage"]).to_contain_text("Records")
    tenant.create_collection("draft", [Column("name", "text", search=True)], published=False)
    console.sign_in(key)
    expect(console["#notice"]).to_contain_text("Not published")
    expect(console.message).to_be_hidden()
