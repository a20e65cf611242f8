"""Refusals, broken networks and low rates."""

import pytest
from playwright.sync_api import expect

from keyrange import Quota


def test_a_broken_answer_is_explained_and_can_be_tried_again(console, proxy, key, shops):
    console.open(key)
    for spoil, explanation in [
        (lambda: proxy.replace("/search", 502, b"<html>Bad Gateway</html>"), "not the service's (HTTP 502)"),
        (lambda: proxy.replace("/search", 200, b"<html>Log in to the Wi-Fi</html>"), "not the service's (HTTP 200)"),
        (lambda: proxy.replace("/search", 200, b'{"hits": 7}'), "a fault of its own"),
        (lambda: proxy.cut_off("/search"), "cannot be reached"),
    ]:
        spoil()
        console.enter("#text", "coffee")
        expect(console.message).to_contain_text(explanation)
        expect(console.rows).to_have_count(0)
        console["#retry"].click()
        expect(console.summary).to_have_text("30 records match")
        expect(console.message).to_be_hidden()


def test_a_request_that_hangs_is_given_up(own_page, console, proxy, key, shops):
    console.open(key)
    console.stop_time()
    held = proxy.hold("/search")
    console.enter("#text", "coffee")
    held.wait()
    console.page.clock.run_for(30_000)
    expect(console.message).to_contain_text("did not answer within 30 seconds")
    expect(console["#progress"]).to_be_hidden()


def test_more_outlives_a_network_error(console, proxy, key, shops):
    console.open(key)
    proxy.cut_off("/search")
    console["#more"].click()
    expect(console.message).to_be_visible()
    expect(console["#more"]).to_be_visible()
    console["#more"].click()
    expect(console.rows).to_have_count(50)


def test_a_key_that_no_header_can_hold_is_just_a_wrong_key(console):
    console.sign_in("schlüssel…")
    expect(console.message).to_contain_text("unknown or revoked")


def test_trying_again_picks_up_changed_columns(console, key, shops):
    console.open(key)
    shops.drop_columns("kind")
    console.enter("#text", "coffee")
    console["#retry"].click()
    expect(console.summary).to_have_text("30 records match")
    expect(console["#hits thead"]).not_to_contain_text("kind")


@pytest.mark.parametrize("rate", [{"searches_per_second": 1}, {"requests_per_second": 2}], ids=str)
def test_under_a_low_rate_a_press_spends_one_search(console, proxy, served_store, tenant, key, shops, rate):
    served_store.set_quota(tenant.name, Quota(**rate))
    console.open(key)
    expect(console["#queries"]).to_have_text("Analytics are off.")
    proxy.reset()
    console.enter("#text", "coffee")
    expect(console.summary).to_have_text("30 records match")
    console.settle()
    assert [path for path, _, status in proxy.calls if status != 429] == ["/v1/collections/shops/search"]
    console.page.get_by_role("button", name="Show density here").click()
    expect(console["#legend"]).to_contain_text("Density")


def test_retry_after_is_waited_out_in_plain_view(own_page, console, proxy, key, shops):
    console.open(key)
    console.stop_time()
    proxy.replace("/search", 429, b'{"error": "rate_limited", "message": "slow down"}', {"Retry-After": 7})
    console.enter("#text", "coffee")
    expect(console["#status"]).to_contain_text("rate limit is reached. Waiting 7 s")
    console.page.clock.run_for(7000)
    expect(console.summary).to_have_text("30 records match")
    expect(console["#status"]).to_be_empty()


def test_density_and_the_report_neither_hold_up_nor_spoil_a_search(console, proxy, key, shops):
    proxy.replace("/report", 502, b"Bad Gateway")
    held = proxy.hold("/cells")
    console.sign_in(key)
    held.wait()
    expect(console["#account-note"]).to_contain_text("HTTP 502")
    expect(console.message).to_be_hidden()
    proxy.replace("/cells", 502, b"Bad Gateway")
    console.enter("#text", "coffee")
    expect(console["#legend"]).to_contain_text("No density")
    expect(console.summary).to_have_text("30 records match")
    expect(console.message).to_be_hidden()


def test_usage_is_shown_even_if_the_first_collection_fails(console, proxy, key, shops):
    for ending in "/shops", "/search":
        proxy.replace(ending, 502, b"Bad Gateway")
        console.sign_in(key)
        expect(console.message).to_contain_text("HTTP 502")
        expect(console["#usage"]).to_contain_text("Records60")


def test_what_was_asked_for_during_more_comes_even_if_more_fails(console, proxy, key, shops):
    console.open(key)
    shops.put("60", {})
    held = proxy.hold("/search", instead=(502, {}, b"Bad Gateway"))
    console["#more"].click()
    held.wait()
    seats = console.section("seats")
    console["#refresh"].click()
    held.release()
    expect(seats.locator(".choice")).to_have_count(6)
    expect(console["#usage"]).to_contain_text("Records61")


def test_a_failure_to_count_the_values_beside_a_ticked_one_is_shown(console, proxy, key, shops):
    console.open(key)
    console.tick("kind", "cafe")
    expect(console.summary).to_have_text("30 records match")
    console.settle()
    held = proxy.hold("/search")
    console.enter("#text", "coffee")
    held.wait()
    proxy.replace("/search", 502, b"Bad Gateway")
    held.release()
    expect(console.section("kind")).to_contain_text("HTTP 502")
    expect(console.section("kind").locator(".choice")).to_have_text(["cafe30"])
