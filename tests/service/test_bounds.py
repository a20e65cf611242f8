"""What one request can make the service read, hold and send."""

import asyncio
import gc
import json
import tracemalloc

import pytest

from keyrange import Column, Quota
from keyrange.records import schema
from keyrange.service import bounds, create_app
from keyrange.service.traffic import transfers
from keyrange.tenancy.enforcer import TenantEnforcer

PLACES = "/v1/collections/places"
LARGE = 8 * bounds.PIECE


class Request:
    """One call of the app, whose body and reply move only as the test lets them."""

    def __init__(self, app, key, method, path, size=None, *, is_read=True):
        self.body, self.sent, self.is_asked, self._is_read = asyncio.Queue(), [], False, is_read
        path, _, query = path.partition("?")
        headers = [(b"authorization", f"Bearer {key}".encode())] + [(b"content-length", b"%d" % (size or 0))] * bool(
            size
        )
        scope = {"type": "http", "method": method, "path": path, "query_string": query.encode(), "headers": headers}
        self.task = asyncio.create_task(app(scope, self._receive, self._send))

    async def _receive(self):
        self.is_asked = True
        return await self.body.get()

    async def _send(self, message):
        self.sent.append(message)
        if not self._is_read and message.get("more_body"):
            await asyncio.Event().wait()

    def give(self, piece, more=False):
        self.body.put_nowait({"type": "http.request", "body": piece, "more_body": more})
        return self

    async def status(self):
        await asyncio.wait_for(self.task, 30)
        return self.sent[0]["status"]

    @property
    def content(self):
        return json.loads(b"".join(message.get("body", b"") for message in self.sent))


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.002)


@pytest.fixture
def app(store, fill):
    fill(store.tenant("acme")), fill(store.tenant("other"))
    return create_app(store)


@pytest.fixture
def key(store):
    return store.create_access_key("acme")


def call(app, key, method, path, body=None):
    async def whole():
        encoded = body if isinstance(body, bytes) else json.dumps(body).encode()
        request = Request(app, key, method, path, len(encoded)).give(encoded)
        return await request.status(), request.content

    return asyncio.run(whole())


@pytest.mark.parametrize(
    ("rights", "method", "path", "size", "status"),
    [
        ({"readonly": True}, "POST", f"{PLACES}/jobs", 100, 403),
        ({"readonly": True}, "PUT", f"{PLACES}/records/1", LARGE, 403),
        ({"search_only": True}, "POST", f"{PLACES}/deletions", 100, 403),
        ({"columns": ["name"]}, "POST", f"{PLACES}/records", 100, 403),
        ({"collections": ["shops"]}, "POST", f"{PLACES}/search", 100, 404),
        ({}, "POST", f"{PLACES}/nothing", 100, 404),
        ({}, "POST", f"{PLACES}/records", bounds.MAX_BODY + 1, 413),
    ],
)
def test_a_call_that_will_be_refused_is_refused_before_its_body(app, store, rights, method, path, size, status):
    async def refused():
        request = Request(app, store.create_access_key("acme", **rights), method, path, size)
        return await request.status(), request.is_asked

    assert asyncio.run(refused()) == (status, False)


MANY = 30_000
UNKNOWN = {f"k{n}": 0 for n in range(MANY)}


@pytest.mark.parametrize(
    ("method", "path", "body", "field"),
    [
        ("POST", f"{PLACES}/search", {"vector": [""] * MANY}, "vector.0"),
        ("POST", f"{PLACES}/search", {"columns": [0] * MANY}, "columns.0"),
        ("POST", f"{PLACES}/search", {"order_by": [0] * MANY}, "order_by.0"),
        ("POST", f"{PLACES}/search", UNKNOWN, "k0"),
        ("POST", f"{PLACES}/count", {"near": UNKNOWN | {"lat": 0}}, "near.k0"),
        ("POST", f"{PLACES}/jobs", {"kind": "upload", "records": [{}] * MANY}, "upload.records.0.id"),
        ("POST", f"{PLACES}/jobs", {"kind": "drop_columns", "columns": [0] * MANY}, "drop_columns.columns.0"),
        ("PUT", f"{PLACES}/synonyms", {"synonyms": [[0] * MANY]}, "synonyms.0.0"),
        ("POST", "/v1/collections", {"name": "c", "columns": [], "indexes": [[0] * MANY]}, "indexes.0.0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_body_with_many_faults_takes_no_more_memory_than_its_json(app, key, method, path, body, field):
    def peak(work):
        tracemalloc.start()
        try:
            return work(), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    encoded = json.dumps(body).encode()
    call(app, key, method, path, {})
    (status, refusal), taken = peak(lambda: call(app, key, method, path, encoded))
    assert (status, refusal["field"]) == (422, field)
    assert taken < peak(lambda: json.loads(encoded))[1] + (1 << 20)


@pytest.mark.parametrize("route", ["list", "unpublished", "search"])
def test_large_records_shorten_a_page_and_none_is_skipped(app, key, store, route):
    padded = store.tenant("acme").create_collection("padded", [], published=route != "unpublished")
    padded.put_many((f"{n:03}", {}) for n in range(100))
    padded.add_column(Column("padding", "text", default="x" * 300_000))
    pages, cursor = [], None
    while cursor or not pages:
        if route == "search":
            _, page = call(app, key, "POST", "/v1/collections/padded/search", {"limit": 1000, "after": cursor})
        else:
            _, page = call(
                app, key, "GET", f"/v1/collections/padded/records?limit=1000{f'&after={cursor}' * bool(cursor)}"
            )
        assert len(json.dumps(page)) <= bounds.PAGE_BYTES
        pages.append([each["id"] for each in page.get("hits") or page["records"]])
        cursor = page["cursor"]
    assert [id for page in pages for id in page] == [f"{n:03}" for n in range(100)] and len(pages) == 2


def test_facets_and_messages_are_cut(app, key, store):
    store.tenant("acme").collection("places").put_many({f"x{n}": {"name": f"{n}".ljust(100_000)} for n in range(30)})
    _, page = call(app, key, "POST", f"{PLACES}/search", {"limit": 0, "facets": ["name"]})
    assert page["facets"]["name"]["Coffee"] == 2 and len(page["facets"]["name"]) == 11
    status, refusal = call(app, key, "POST", f"{PLACES}/jobs", {"kind": "x" * 100_000})
    assert (status, len(refusal["message"])) == (422, bounds.MESSAGE_CHARACTERS)


def test_defaults_cannot_make_a_small_body_large(app, key, store):
    def add(name, type, default):
        return call(app, key, "POST", f"{PLACES}/columns", {"name": name, "type": type, "default": default})[0]

    assert [add("a", "text", "x" * 3_000_000), add("b", "text", "x" * 3_000_000), add("c", "json", [[]] * 50_000)] == [
        201,
        413,
        413,
    ]
    assert call(app, key, "PATCH", f"{PLACES}/columns/name", {"default": "x" * 3_000_000})[0] == 413
    bare, own = ([{"id": f"x{n}", "record": record} for n in range(100)] for record in ({}, {"a": ""}))
    assert call(app, key, "POST", f"{PLACES}/records", {"records": bare})[0] == 413
    assert call(app, key, "POST", f"{PLACES}/jobs", {"kind": "upload", "records": bare})[0] == 413
    assert call(app, key, "POST", f"{PLACES}/records", {"records": own}) == (200, {"records": 100})


@pytest.mark.parametrize("size", [LARGE, None])
def test_a_tenant_has_only_a_few_large_bodies_read_at_once(app, key, store, size, monkeypatch):
    monkeypatch.setattr(transfers, "BODY_LOOK_SECONDS", 1000)
    piece, most = b" " * (2 * bounds.PIECE), bounds.TRANSFER_TURNS[1]

    async def scene():
        def upload(key):
            return Request(app, key, "PUT", f"{PLACES}/records/1", size).give(piece, True).give(piece, True)

        uploads = [upload(key) for _ in range(20)]
        await until(lambda: sum(each.body.empty() for each in uploads) == most)
        assert await upload(store.create_access_key("other")).give(b"{}").status() == 200
        assert await Request(app, key, "PUT", f"{PLACES}/records/1", 2).give(b"{}").status() == 200
        assert sum(each.body.empty() for each in uploads) == most
        return [await each.status() for each in [each.give(b"{}") for each in uploads]]

    assert asyncio.run(scene()) == [200] * 20


def test_a_stalled_upload_gives_way_to_one_that_waits(app, key, monkeypatch):
    monkeypatch.setattr(transfers, "BODY_LOOK_SECONDS", 0.05)
    monkeypatch.setattr(bounds, "STALL_SECONDS", 1000)

    async def scene():
        stalled = [Request(app, key, "PUT", f"{PLACES}/records/1", LARGE) for _ in range(bounds.TRANSFER_TURNS[1])]
        await until(lambda: all(each.is_asked for each in stalled))
        whole = Request(app, key, "PUT", f"{PLACES}/records/1", LARGE).give(b"{}".ljust(LARGE))
        return await whole.status(), await stalled[0].status()

    assert asyncio.run(scene()) == (200, 408)


@pytest.mark.parametrize("limit", ["STALL_SECONDS", "TRANSFER_SECONDS"])
def test_a_body_or_a_reply_that_does_not_move_is_given_up(app, key, store, monkeypatch, limit):
    store.tenant("acme").collection("places").put("1", {"name": "x" * LARGE})
    monkeypatch.setattr(transfers, "REPLY_LOOK_SECONDS", 0.02)
    monkeypatch.setattr(transfers, "BODY_LOOK_SECONDS", 0.02)
    monkeypatch.setattr(bounds, limit, 0.05)

    async def scene():
        assert await Request(app, key, "PUT", f"{PLACES}/records/1", 7).give(b"{", True).status() == 408
        unread = Request(app, key, "GET", f"{PLACES}/records/1", is_read=False)
        assert await unread.status() == 200 and unread.sent[-1]["more_body"]

    asyncio.run(scene())


def test_a_caller_has_only_so_many_open_calls_and_a_published_key_is_a_caller_of_its_own(app, key, store, monkeypatch):
    monkeypatch.setattr(bounds, "OPEN_CALLS", 3)
    published = store.create_access_key("acme", search_only=True)

    async def scene():
        unfinished = [Request(app, published, "POST", f"{PLACES}/search", 2) for _ in range(3)]
        await until(lambda: all(each.is_asked for each in unfinished))
        assert [await Request(app, each, "GET", PLACES).status() for each in (published, key)] == [429, 200]
        unfinished[0].body.put_nowait({"type": "http.disconnect"})
        assert await unfinished[0].status() == 499
        assert await Request(app, published, "GET", PLACES).status() == 200

    asyncio.run(scene())


def test_every_call_of_a_tenant_meets_its_rate_of_requests(app, key, store, monkeypatch):
    monkeypatch.setattr("keyrange.tenancy.rates.time.time", lambda: 1e9)
    store.set_quota("acme", Quota(requests_per_second=5))
    reader = store.create_access_key("acme", readonly=True)
    calls = [
        (key, "GET", f"{PLACES}/records/1"),
        (key, "GET", "/v1/nothing"),
        (key, "POST", f"{PLACES}/search", b"{"),
        (key, "DELETE", "/v1/usage"),
        (reader, "DELETE", PLACES),
    ]
    assert [call(app, *each)[0] for each in calls] == [200, 404, 422, 405, 403]
    assert [call(app, *each)[0] for each in calls] == [429] * 5
    assert call(app, store.create_access_key("other"), "GET", PLACES)[0] == 200


def test_a_search_that_moves_to_another_lane_is_charged_and_reported_once(app, key, store):
    store.tenant("acme").collection("places").put("large", {"name": "tea " + "x" * 3_000_000, "location": "u33"})
    store.set_quota("acme", Quota(searches_per_second=0.01))
    store.set_analytics("acme", True)
    assert [call(app, key, "GET", f"{PLACES}/nearby?lat=0&lon=0&text=tea")[0] for _ in range(2)] == [200, 429]
    assert store.tenant("acme").search_report().searches == 1


def test_a_gazetteers_look_ups_are_charged_once_however_heavy_the_search(app, key, store, monkeypatch):
    places = store.tenant("acme").collection("places")
    store.set_quota("acme", Quota(searches_per_second=1000))
    charges, admit = [], TenantEnforcer.admit_search
    monkeypatch.setattr(TenantEnforcer, "admit_search", lambda *given: charges.append(1) or admit(*given))

    def charged():
        charges.clear()
        body = {"text": "tea in berlin", "gazetteer": "places"}
        assert len(call(app, key, "POST", f"{PLACES}/search", body)[1]["hits"]) == 1
        return len(charges)

    places.put("tea", {"name": "tea", "location": "u33"})
    light = charged()
    places.add_column(Column("menu", "json"))
    places.update("tea", {"menu": "x" * 1_000_000})
    assert charged() == light


def test_a_flood_starts_a_few_calls_in_each_round_and_none_is_refused(app, key, store):
    async def scene():
        flood = [Request(app, key, "GET", "/v1/nothing") for _ in range(2 * bounds.OPEN_CALLS)]
        assert await Request(app, store.create_access_key("other"), "GET", "/v1/nothing").status() == 404
        assert sum(each.task.done() for each in flood) < 100
        return {await each.status() for each in flood}

    assert asyncio.run(scene()) == {404}


@pytest.mark.parametrize("rights", [{}, {"search_only": True}])
@pytest.mark.parametrize(("type", "default"), [("text", "x" * 500_000), ("json", [[]] * 8000)], ids=["text", "json"])
def test_collections_with_large_defaults_do_not_pile_up_in_memory(app, store, monkeypatch, rights, type, default):
    monkeypatch.setattr(schema, "CACHED_BYTES", 4 << 20)
    key = store.create_access_key("acme", **rights)
    # Equal columns share a schema, which must not be one that another test has left in the caches.
    name = f"{type} {rights}"
    for n in range(20):
        store.tenant("acme").create_collection(f"c{n}", [Column(name, type, default=default), Column(f"{n}", "int")])
        assert call(app, key, "POST", f"/v1/collections/c{n}/search", {})[0] == 200
    gc.collect()
    assert sum(isinstance(each, schema.Schema) and name in each.columns for each in gc.get_objects()) <= 8


def test_a_default_that_older_records_keep_still_counts(app, key, store):
    def add(name):
        return call(app, key, "POST", f"{PLACES}/columns", {"name": name, "type": "text", "default": large})[0]

    large = "x" * 3_000_000
    assert (add("a"), call(app, key, "PATCH", f"{PLACES}/columns/a", {"default": None})[0], add("b")) == (201, 200, 413)
    refusal = call(app, key, "POST", f"{PLACES}/columns", {"name": "b", "type": "text", "default": large})[1]
    assert "until those columns are dropped" in refusal["message"]
    places = store.tenant("acme").collection("places")
    assert (places.first_defaults["a"], places.first_defaults["name"]) == (places.get("1")["a"], None) == (large, None)
    places.drop_columns("a")
    assert add("b") == 201
