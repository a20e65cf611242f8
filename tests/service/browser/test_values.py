"""Names, numbers, times and users' text."""

from datetime import UTC, datetime

from playwright.sync_api import expect

from keyrange import Column

from .console import Console, new_page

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


def test_a_highlight_is_not_pushed_out_of_its_cell(console, tenant, key):
    columns = [Column("body", "text", search=True), Column("tags", "tags", search=True)]
    tags = [*(f"filler{number}" for number in range(20)), "coffee"]
    tenant.create_collection("notes", columns).put("1", {"body": "東京" * 14 + " coffee", "tags": tags})
    console.open(key)
    console.enter("#text", "coffee")
    expect(console.rows.locator("td").nth(1)).to_have_text("…京東京東京東京東京 coffee")
    expect(console[".tag"].first).to_have_text("coffee")


def test_values_that_differ_in_spaces_look_different(console, tenant, key):
    kinds = ["", " ", "a  b", "a b", "a b "]
    tenant.create_collection("notes", [Column("kind", "text")]).put_many({f"#{kind}": {"kind": kind} for kind in kinds})
    console.open(key)
    expect(console[".counts bdi"]).to_have_text(["(empty text)", "␣", "a␣␣b", "a b", "a b␣"])


def test_a_typeset_minus_sign_is_read(console, key, shops):
    shops.put("south", {"seats": -5, "location": {"lat": -17, "lon": -5}})
    console.open(key)
    console.enter("#near", "\N{MINUS SIGN}17, \N{MINUS SIGN}5")
    expect(console.ids.first).to_have_text("south")
    console.set_filter("seats", "to", "\N{MINUS SIGN}5")
    expect(console.ids).to_have_text(["south"])


def test_times_at_the_ends_of_the_calendar(console, tenant, key):
    # Until 1893, Berlin was ahead of UTC by 53 minutes and 28 seconds.
    moments = {"first": datetime.min, "last": datetime.max, "old": datetime(1880, 1, 1)}
    events = tenant.create_collection("events", [Column("at", "timestamp")])
    events.put_many({id: {"at": moment.replace(tzinfo=UTC)} for id, moment in moments.items()})
    console.open(key)
    for where, ids in [
        (f'{{"at": "{console.rows.last.locator("td").last.text_content()}"}}', ["old"]),
        ('{"at": "0001-01-01"}', ["first"]),
        ('{"at": {"gte": "0001-01-01"}}', ["first", "last", "old"]),
    ]:
        console.enter("#where", where)
        expect(console.ids).to_have_text(ids)
    console.enter("#where", '{"at": {}}')
    expect(console.message).to_contain_text("no operator")


def test_the_last_day_of_the_calendar_west_of_greenwich(browser, proxy, tenant, key):
    events = tenant.create_collection("events", [Column("at", "timestamp")])
    events.put_many({"never": {"at": datetime.max.replace(tzinfo=UTC)}, "unknown": {}})
    with new_page(browser, "America/New_York") as page:
        console = Console(page, proxy.address)
        console.open(key)
        console.set_filter("at", "to", "9999-12-31")
        expect(console.ids).to_have_text(["never"])
        console.enter("#where", '{"at": {"gt": "9999-12-31"}}')
        expect(console.summary).to_have_text("0 records match")


def test_half_a_date_in_a_closed_section_is_pointed_out(own_page, console, tenant, key):
    tenant.create_collection("events", [Column("at", "timestamp")])
    console.open(key)
    start = console.section("at").get_by_label("at: from")
    start.press_sequentially("0102")
    console["#columns summary"].click()
    console["#filters > summary"].click()
    console["#submit"].click()
    expect(start).to_be_focused()
