"""What keeps a search's memory and time bounded: max_bytes, size_of and short timeouts."""

import tracemalloc

import pytest

from keyrange import Column, InvalidInputError, Quota, RateLimitedError, TimedOutError

COLUMNS = [Column("name", "text", search=True), Column("body", "text"), Column("vector", "vector", dims=2)]


def filled(tenant, records=40, size=10_000, **options):
    notes = tenant.create_collection("notes", COLUMNS, **options)
    notes.put_many((f"{n:03}", {"name": "a note", "body": "x" * size, "vector": [1, n]}) for n in range(records))
    return notes


def peak_of(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("spread", [False, True])
@pytest.mark.parametrize("asked", [{}, {"text": "note", "vector": [1, 0], "rank": "fusion"}])
def test_max_bytes_ends_pages_early_and_loses_no_hit(acme, spread, asked):
    notes = filled(acme, spread=spread)
    pages = [notes.search(**asked, limit=30, max_bytes=75_000, total=True)]
    while pages[-1].cursor:
        pages.append(notes.search(**asked, limit=None, max_bytes=75_000, after=pages[-1].cursor))
    assert ([len(page) for page in pages], pages[0].total) == ([7, 7, 7, 7, 7, 5], 40)
    assert [hit for page in pages for hit in page] == notes.search(**asked, limit=None)
    assert len(notes.search(**asked, max_bytes=1)) == 1
    assert len(notes.search(**asked, columns=["name"], limit=40, max_bytes=75_000)) == 40
    assert notes.search(**asked, after=pages[0].cursor)[0] == pages[1][0]


@pytest.mark.parametrize("asked", [{}, {"text": "note", "vector": [1, 0], "rank": "fusion"}])
def test_a_default_is_weighed_before_anything_is_decoded(store, asked):
    notes = filled(store.tenant("acme"), 200, 1)
    notes.add_column(Column("terms", "text", default="y" * 100_000))
    assert peak_of(lambda: notes.search(**asked, limit=200, max_bytes=500_000)) < 2_000_000


def test_size_of_weighs_each_type(acme):
    kinds = {"text": "a" * 1000, "bytes": b"a" * 1000, "json": ["a" * 996], "tags": ["a" * 997]}
    things = acme.create_collection("things", [Column(kind, kind) for kind in kinds])
    things.put_many(
        {kind[0:2]: {kind: value} for kind, value in kinds.items()} | {"no": {}, "co": {"text": "\1" * 1001}}
    )
    empty = things.size_of(["no"])
    assert [things.size_of([id]) - empty for id in ("te", "co", "by", "js", "ta")] == [1000, 6006, 2000, 8000, 8000]
    assert things.size_of(["no", "absent", "te"]) == 2 * empty + 1000


def test_highlights_weigh_more_and_are_bounded(store):
    notes = store.tenant("acme").create_collection("notes", COLUMNS)
    notes.put_many((str(n), {"name": "ab cd " * 1500}) for n in range(5))
    assert len(notes.search("ab", max_bytes=300_000)) == 5
    page = notes.search("ab", max_bytes=300_000, highlight=True)
    assert [len(hit.highlights["name"]) for hit in page] == [1000, 1000]
    assert len(notes.search("ab", highlight=True)[0].highlights["name"]) == 1500


def test_long_values_cannot_be_ordered_by_at_a_high_limit(store):
    notes = filled(store.tenant("acme"), 30, 300_000)
    with pytest.raises(InvalidInputError, match="too long to order by at this limit"):
        notes.search(order_by="body", limit=1000, max_bytes=1 << 20)
    assert len(notes.search(order_by="body", limit=3, max_bytes=1 << 20)) == 3


def test_a_page_that_cannot_be_decoded_in_time_is_not_begun(store):
    notes = filled(store.tenant("acme"), 1, 1)
    notes.add_column(Column("terms", "json", default=["y" * 2_000_000]))
    with pytest.raises(TimedOutError, match="too large"):
        notes.search(max_bytes=1 << 30, timeout=0.2)
    assert len(notes.search(max_bytes=1 << 30, timeout=10)) == 1


@pytest.mark.parametrize(("bad", "error"), [(0, InvalidInputError), (1.5, TypeError), (True, TypeError)])
def test_max_bytes_is_checked(store, bad, error):
    with pytest.raises(error, match="max_bytes"):
        filled(store.tenant("acme"), 1).search(max_bytes=bad)


@pytest.mark.parametrize(
    ("where", "size"),
    [
        ({"$or": [{"body": {"prefix": f"y{n}"}} for n in range(900)]}, 900),
        ({"$not": {"$and": [{"body": {"prefix": "x"}}] * 900}}, 900),
        ({"vector": {"in": [[2, 2]] * 3000}}, 1),
    ],
)
def test_a_short_timeout_stops_a_costly_filter(store, where, size):
    # Fewer records than a walk takes between two looks at the clock.
    notes = filled(store.tenant("acme"), 500, size)
    with pytest.raises(TimedOutError):
        notes.count(where=where, timeout=0.001)


def test_a_short_timeout_stops_a_scan_of_long_texts(store):
    notes = store.tenant("acme").create_collection("notes", COLUMNS)
    notes.put_many((str(n), {"name": "ab cd " * 5000}) for n in range(100))
    with pytest.raises(TimedOutError):
        notes.search("ab cd", order_by="-$id", limit=100, columns=[], timeout=0.001)


def test_a_search_that_a_short_timeout_stops_is_neither_charged_nor_noted(local, clock):
    notes = local.tenant("acme").create_collection("notes", [*COLUMNS, Column("at", "point")])
    notes.put_many((str(n), {"name": "é cd " * 2000, "at": "u33"}) for n in range(50))
    local.set_analytics("acme", True)
    local.set_quota("acme", Quota(searches_per_second=1))
    where = {"$or": [{"name": {"prefix": f"y{n}"}} for n in range(300)]}
    for stopped in (
        lambda: notes.search(where=where, timeout=0.001),
        lambda: notes.search("cd", limit=50, highlight=True, timeout=0.005),
        lambda: notes.count(where=where, timeout=0.001),
        lambda: notes.count_cells(3, where=where, timeout=0.001),
    ):
        with pytest.raises(TimedOutError):
            stopped()
    assert local.tenant("acme").search_report().searches == 0
    notes.search(analytics=False)
    with pytest.raises(RateLimitedError):
        notes.search()


@pytest.mark.parametrize("spread", [False, True])
def test_what_the_report_counts(sharded, spread):
    notes = filled(acme := sharded.tenant("acme"), 3, 1, spread=spread)
    sharded.set_analytics("acme", True)
    notes.search("unnoted", analytics=False)
    notes.search("note", limit=0)
    notes.search("note", limit=0, total=True)
    notes.search("nothing", limit=0)
    report = acme.search_report()
    assert (report.searches, report.empty_queries) == (3, [("nothing", 1)])
