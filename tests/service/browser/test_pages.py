"""The API page, how files are served, and the page of `engine inspect`."""

import pytest
from commandline import engine
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from keyrange.service import create_app

from .test_values import HOSTILE


def send_a_search(page, key):
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".modal-ux input").fill(key)
    page.get_by_role("button", name="Apply credentials").click()
    page.locator(".modal-ux .btn-done").click()
    route = page.locator(".opblock", has=page.locator("[data-path$='/search']"))
    route.locator(".opblock-summary-control").click()
    route.get_by_placeholder("collection").fill("shops")
    route.locator("textarea").fill('{"text": "bread", "limit": 1}')
    route.get_by_role("button", name="Execute").click()
    expect(route.locator(".live-responses-table")).to_contain_text("Bread Corner")


def test_the_api_page_sends_a_search_through_the_proxy(page, proxy, key, shops):
    page.goto(f"{proxy.address}docs/")
    send_a_search(page, key)
    assert page.evaluate("localStorage.length") == 0
    page.get_by_role("link", name="Console").click()
    expect(page).to_have_url(proxy.address)
    assert page.get_by_role("link", name="API").evaluate("(link) => link.href") == f"{proxy.address}docs"


@pytest.mark.parametrize("path", ["/", "/docs", "/assets/console.js", "/assets/swagger-ui-bundle.js"])
def test_a_file_is_revalidated_by_its_tag(store, path):
    with TestClient(create_app(store)) as client:
        first = client.get(path)
        again = client.get(path, headers={"If-None-Match": f'"other", W/{first.headers["ETag"]}'})
        assert (first.status_code, first.headers["Cache-Control"]) == (200, "no-cache")
        assert (again.status_code, again.content) == (304, b"")
        assert client.get(path, headers={"If-None-Match": '"other"'}).content == first.content
        assert client.head(path).status_code == 200


def test_pages_have_a_strict_policy_and_only_assets_are_served(store):
    with TestClient(create_app(store)) as client:
        for path in "/", "/docs":
            policy = client.get(path).headers["Content-Security-Policy"]
            assert policy.startswith("default-src 'self';") and "unsafe" not in policy
        assert {client.get(f"/assets/{name}").status_code for name in ("routes.py", "console.html")} == {404}


def test_the_inspection_page_shows_names_as_text(store, page, tmp_path):
    store.tenant(HOSTILE).table(HOSTILE).load([(b"k", b"v")])
    engine("inspect", store.path, "--html", tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    assert HOSTILE in page.inner_text("table") and page.locator("script, img").count() == 0
