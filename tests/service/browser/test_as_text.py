"""Against `engine serve` itself."""

import shutil

import pytest
from commandline import engine
from playwright.sync_api import expect, sync_playwright

from keyrange import Column
from keyrange.tools.servers import serving

HOSTILE = "<script>document.title=1</script><img src=x onerror=document.title=1>"
OFFLINE = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
# A mark skips before any fixture has started. `served` fails if it is torn down without having had a request.
needs_chromium = pytest.mark.skipif(shutil.which("chromium") is None, reason="chromium is not installed")


@pytest.fixture
def served(store, fill, tmp_path):
    fill(store.tenant("acme"))
    key, log = store.create_access_key("acme"), tmp_path / "serve.log"
    with serving(store.path, log, "--workers", 2, "--access-log") as address:
        yield address, key
    assert "/v1/" in log.read_text() and key.rpartition(".")[2] not in log.read_text()
    assert "Traceback" not in log.read_text()


@pytest.fixture
def page():
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE.split())
        yield browser.new_page()
        browser.close()


@needs_chromium
def test_the_console_shows_the_data_as_text_and_needs_no_network(served, store, page):
    address, key = served
    store.set_analytics("acme", True)
    places = store.tenant("acme").collection("places")
    places.put_many({f"x{n:02}": {"name": HOSTILE, "location": {"lat": 50, "lon": 10 + n / 99}} for n in range(30)})
    places.search(HOSTILE)
    store.tenant("acme").search_report()
    store.tenant("acme").create_collection("zones <b>", [Column("<i>", "shape")]).put("z", {"<i>": "u33"})
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(address)
    page.fill("#key", "wrong")
    page.press("#key", "Enter")
    expect(page.locator("#message")).to_contain_text("unknown or revoked")
    page.fill("#key", key)
    page.press("#key", "Enter")
    expect(page.locator("#summary")).to_have_text("33 records match")
    expect(page.locator("#legend")).to_contain_text("Density")
    expect(page.locator("#queries")).to_contain_text(HOSTILE)
    page.click("#more")
    expect(page.locator("#hits tbody tr")).to_have_count(33)
    page.locator("#hits tbody tr", has_text=HOSTILE).first.hover()
    expect(page.locator(".leaflet-tooltip").last).to_have_text(HOSTILE)
    page.fill("#text", "coffee")
    page.fill("#near", "48, 11")
    page.press("#near", "Enter")
    expect(page.locator("#hits tbody td:first-child")).to_have_text(["a/b", "2"])
    page.select_option("#collection", "zones <b>")
    expect(page.locator("#summary")).to_have_text("1 record matches")
    assert (page.title(), errors, page.locator("main img, main script").count()) == ("keyrange console", [], 0)
    assert all(url.startswith(address) and key not in url for url in requests)


@needs_chromium
def test_the_inspection_page_shows_names_as_text(store, page, tmp_path):
    store.tenant(HOSTILE).table(HOSTILE).load([(b"k", b"v")])
    engine("inspect", store.path, "--html", tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    assert HOSTILE in page.inner_text("table") and page.locator("script, img").count() == 0
