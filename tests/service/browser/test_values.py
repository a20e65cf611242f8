"""Names, numbers, times and users' text."""

from datetime import datetime

from playwright.sync_api import expect

from keyrange import Column

HOSTILE = "<script>document.title=1</script><img src=x onerror=document.title=1>"
LARGE = 2**53 + 1


def test_users_text_is_shown_as_text(console, served_store, tenant, key):
    served_store.set_analytics(tenant.name, True)
    columns = [Column("name", "text", search=True), Column(HOSTILE, "tags"), Column("location", "point")]
    places = tenant.create_collection(HOSTILE, columns)
    places.put(HOSTILE, {"name": HOSTILE, HOSTILE: [HOSTILE], "location": "u33"})
    console.open(key)
    console.enter("#text", HOSTILE)
    expect(console["#queries"]).to_contain_text(HOSTILE)
    console.tick(HOSTILE, HOSTILE)
    expect(console["#chips"]).to_contain_text(HOSTILE)
    console.settle()
    console.rows.click()
    expect(console[".leaflet-tooltip"]).to_have_text(HOSTILE)
    expect(console["#fields dd"].first).to_have_text(HOSTILE)
    expect(console[".leaflet-control-attribution"]).to_contain_text("<b>Tiles</b>")
    assert (console.page.title(), console["main img:not(.leaflet-tile), main script"].count()) == (
        "keyrange console",
        0,
    )


def test_large_integers_are_exact_everywhere(console, tenant, key):
    numbers = tenant.create_collection("numbers", [Column("n", "int"), Column("more", "json")])
    numbers.put_many({"below": {"n": LARGE - 1}, "it": {"n": LARGE, "more": [-LARGE, f'" {LARGE}']}})
    console.open(key)
    expect(console.rows.last.locator("td")).to_have_text(["it", str(LARGE), f'[-{LARGE},"\\" {LARGE}"]'])
    console.rows.last.click()
    expect(console["#fields dd"].nth(1)).to_have_text(str(LARGE))
    for narrow in (
        lambda: console.enter("#where", f'{{"n": {LARGE}}}'),
        lambda: console.set_filter("n", "from", str(LARGE)),
        lambda: console.tick("n", str(LARGE)),
    ):
        narrow()
        expect(console.ids).to_have_text(["it"])
        console[".chip"].click()
        expect(console.ids).to_have_text(["below", "it"])


def test_half_a_position_or_a_bad_number_is_refused_before_it_is_sent(console, proxy, key, shops):
    console.open(key)
    proxy.reset()
    for near in "52.5,", ",13", "52.5", "1, 2, 3", "0x10, 1", "91, 0", "1, Infinity":
        console.enter("#near", near)
        expect(console.message).to_contain_text("such as 52.5, 13.4")
        expect(console["#near"]).to_have_attribute("aria-invalid", "true")
    console["#near"].fill("")
    for radius, complaint in ("-1", "such as 2.5"), ("5", "needs a centre"):
        console.enter("#radius", radius)
        expect(console.message).to_contain_text(complaint)
    console.enter("#where", '{"seats": 1e999}')
    expect(console.message).to_contain_text("must be a JSON object")
    console.set_filter("seats", "to", "1,000")
    expect(console.message).to_contain_text("a whole number")
    assert [path for path, _, _ in proxy.calls if path.endswith("/search")] == []


def test_times_are_shown_and_entered_in_the_viewers_zone(console, tenant, key):
    # In Berlin, 27 October 2030 has 25 hours.
    moments = {"before": "10-26T21:59:59", "first": "10-26T22:00:00", "last": "10-27T22:59:59.000001"}
    moments["next"] = "10-27T23:00:00"
    events = tenant.create_collection("events", [Column("at", "timestamp")])
    events.put_many({id: {"at": datetime.fromisoformat(f"2030-{moment}Z")} for id, moment in moments.items()})
    console.open(key)
    expect(console.rows.nth(1)).to_contain_text("2030-10-27 00:00:00 +02:00")
    expect(console.rows.nth(3)).to_contain_text("2030-10-28 00:00:00 +01:00")
    for where, ids in [
        ('{"at": "2030-10-27"}', ["first", "last"]),
        ('{"at": {"gt": "2030-10-27"}}', ["next"]),
        ('{"at": {"ne": "2030-10-27"}}', ["before", "next"]),
        ('{"$not": {"at": {"in": ["2030-10-26", "2030-10-28 00:00"]}}}', ["first", "last"]),
        ('{"at": "2030-10-27T22:59:59.000001Z"}', ["last"]),
        ('{"$or": [{"at": {"lte": "2030-10-27 00:00:00 +02:00"}}]}', ["before", "first"]),
    ]:
        console.enter("#where", where)
        expect(console.ids).to_have_text(ids)
    console.enter("#where", '{"at": "2030-02-30"}')
    expect(console.message).to_contain_text("such as 2030-01-31")
    console["#where"].fill("")
    console.set_filter("at", "from", "2030-10-27")
    console.set_filter("at", "to", "2030-10-27")
    expect(console.ids).to_have_text(["first", "last"])
    expect(console.section("at")).to_contain_text("Europe/Berlin")


def test_any_name_will_do(console, tenant, key):
    columns = [Column("constructor", "text", search=True), Column("__proto__", "text"), Column("id", "int")]
    odd = tenant.create_collection("a/b%2F?#", [*columns, Column("score", "float")])
    odd.put("one\ntwo", {"constructor": "word", "__proto__": "x", "id": 7, "score": 0.5})
    odd.put("other", {"constructor": "word", "__proto__": "y"})
    console.open(key)
    console.tick("__proto__", "x")
    console.enter("#text", "word")
    expect(console["#hits th"]).to_have_text(["Record", "constructor", "__proto__", "id", "score", "Score"])
    expect(console.rows.locator("td")).to_contain_text(["one↵two", "word", "x", "7", "0.5"])
    console[".chip"].click()
    console.enter("#where", '{"__proto__": "y"}')
    expect(console.ids).to_have_text(["other"])


def test_highlights_count_code_points(console, tenant, key):
    notes = tenant.create_collection(
        "notes", [Column("body", "text", search=True), Column("tags", "tags", search=True)]
    )
    notes.put("1", {"body": "😀😀 coffee", "tags": ["tea", "𝄞 coffee"]})
    notes.put("2", {"body": "😀 filler " * 100 + "coffees"})
    console.open(key)
    console.enter("#text", "coffee")
    expect(console["#hits mark"]).to_have_text(["coffee", "coffee", "coffees"])
