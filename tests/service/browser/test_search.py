"""Typing, facets, filters and paging."""

import json

from playwright.sync_api import expect

from keyrange import Column


def test_typing_searches_once_it_pauses_with_prefixes_and_typos(own_page, console, proxy, key, shops):
    console.open(key)
    console.stop_time()
    proxy.reset()
    console["#text"].press_sequentially("cofee hou")
    console.page.clock.run_for(1000)
    expect(console.summary).to_have_text("30 records match")
    expect(console.rows.first.locator("mark")).to_have_text(["Coffee", "House"])
    assert [body["text"] for path, body, _ in proxy.calls if path.endswith("/search")] == ["cofee hou"]
    console["#exact"].check()
    expect(console["#no-hits"]).to_contain_text("Nothing matches")


def test_facets_filter_and_keep_the_other_values_on_offer(console, key, shops):
    shops.put("60", {"name": "Coffee Bar", "kind": "bar"})
    console.open(key)
    values = console.section("kind").locator(".choice")
    expect(values).to_have_text(["bakery30", "cafe30", "bar1"])
    console.tick("kind", "bar")
    expect(console.ids).to_have_text(["60"])
    console.tick("kind", "bakery")
    expect(console.summary).to_have_text("31 records match")
    console.enter("#text", "coffee")
    expect(values).to_have_text(["cafe30", "bar1", "bakery"])
    console.page.get_by_role("button", name="Clear all").click()
    expect(values).to_have_text(["cafe30", "bar1"])


def test_each_type_of_column_has_its_controls(console, tenant, key):
    columns = [Column("price", "float"), Column("open", "bool"), Column("code", "text"), Column("has", "tags")]
    tenant.create_collection("rooms", columns).put_many(
        {
            "a": {"price": 1.5, "open": True, "code": "AB1", "has": ["wifi", "bath"]},
            "b": {"price": 2.5, "open": False, "code": "AB2", "has": ["wifi"]},
            "c": {"price": 3.5, "open": True, "code": "C", "has": []},
        }
    )
    console.open(key)

    def leaves(*ids):
        expect(console.ids).to_have_text(ids)
        console["#chips button"].last.click()
        expect(console.rows).to_have_count(3)

    console.set_filter("price", "from", "2")
    console.set_filter("price", "to", "2.5")
    leaves("b")
    console.tick("open", "true")
    leaves("a", "c")
    console.section("code").get_by_label("comparison").select_option("starts with")
    console.set_filter("code", "value", "AB")
    leaves("a", "b")
    console.tick("has", "wifi")
    console.tick("has", "bath")
    leaves("a")
    console.section("has").get_by_label("comparison").select_option("lacks")
    console.set_filter("has", "value", "wifi")
    leaves("c")


def test_a_new_search_starts_at_the_top(console, key, shops):
    console.open(key)
    console["#more"].click()
    expect(console.rows).to_have_count(50)
    console.rows.last.scroll_into_view_if_needed()
    console.enter("#near", "50, 15.9")
    expect(console.ids.first).to_have_text("59")
    expect(console.ids.first).to_be_in_viewport()


def test_a_short_page_with_a_cursor_has_more(console, proxy, key, shops):
    hit = {"id": "00", "record": {"name": "Large"}, "distance_m": None, "score": None}
    proxy.replace("/search", 200, json.dumps({"hits": [hit], "cursor": "next", "total": 60}).encode())
    console.open(key)
    expect(console["#shown"]).to_have_text("Showing 1")
    assert console["#more"].is_visible()


def test_the_keyboard_sorts_filters_and_opens_a_record(console, key, shops):
    console.open(key)
    keyboard = console.page.keyboard
    console["#hits th button"].last.press("Enter")
    expect(console["#hits th"].last).to_have_attribute("aria-sort", "ascending")
    keyboard.press("Enter")
    expect(console.ids.first).to_have_text("59")
    keyboard.press("Tab")
    keyboard.press("Enter")
    expect(console["#fields"]).to_contain_text("Bread Corner")
    keyboard.press("Escape")
    expect(console.ids.first.locator("button")).to_be_focused()
    cafe = console.page.get_by_role("checkbox", name="cafe")
    cafe.press("Space")
    expect(console.ids.first).to_have_text("29")
    expect(cafe).to_be_focused()
    console.page.get_by_role("button", name="Remove Sorted by seats").press("Enter")
    expect(console.ids.first).to_have_text("00")
    unnamed = "(fields) => fields.filter((field) => !field.ariaLabel && !field.labels.length).length"
    assert console["input, select"].evaluate_all(unnamed) == 0


def test_a_phone_needs_no_scrolling_sideways(own_page, console, key, shops):
    console.page.set_viewport_size({"width": 375, "height": 700})
    console.open(key)
    expect(console.rows.first).to_be_in_viewport()
    console["#filters > summary"].click()
    console.tick("kind", "cafe")
    assert console.page.evaluate("document.documentElement.scrollWidth") == 375
