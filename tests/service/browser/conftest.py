import shutil
from itertools import count

import pytest
from fastapi import FastAPI
from playwright.sync_api import expect, sync_playwright

import keyrange
from keyrange import Column
from keyrange.service import create_app

from .console import Console, new_page
from .network import MOUNT, PATIENCE, Proxy, Tiles, running, self_signed

OFFLINE = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
TENANT_NUMBERS = count()


# Not for the session: while Playwright runs, its event loop would get in the way of other folders' tests.
@pytest.fixture(scope="package")
def browser():
    for program in "chromium", "openssl":
        if shutil.which(program) is None:
            pytest.skip(f"{program} is not installed")
    expect.set_options(timeout=PATIENCE * 500)
    with sync_playwright() as driver:
        arguments = [*OFFLINE.split(), "--ignore-certificate-errors"]
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)
        yield browser
        browser.close()


@pytest.fixture(scope="package")
def served_store(browser, tmp_path_factory):
    with keyrange.open(tmp_path_factory.mktemp("browser") / "store", sync=False) as store:
        yield store


@pytest.fixture(scope="package")
def tls(browser, tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="package")
def tiles(tls):
    with Tiles(tls) as server:
        yield server


@pytest.fixture(scope="package")
def shared_proxy(served_store, tls, tiles):
    app = create_app(served_store, tile_url=tiles.origin + "/{z}/{x}/{y}.png", tile_credit="<b>Tiles</b>")
    host = FastAPI()
    host.mount(MOUNT, app)
    with running(host) as port, Proxy(tls, port) as proxy:
        yield proxy


@pytest.fixture
def proxy(shared_proxy):
    shared_proxy.reset()
    yield shared_proxy
    shared_proxy.reset()


@pytest.fixture(scope="package")
def shared_page(browser):
    """A new page costs a process, which takes longer than most tests."""
    return new_page(browser)


@pytest.fixture
def own_page(browser):
    """Has `page` be a new one, for a test that stops its clock or changes its size."""
    with new_page(browser) as page:
        yield page


@pytest.fixture
def page(request, proxy, tiles):
    """A page that must raise no error, break no policy and ask no other server."""
    page = request.getfixturevalue("own_page" if "own_page" in request.fixturenames else "shared_page")
    errors, addresses = [], []
    listeners = {"pageerror": lambda error: errors.append(error), "request": lambda sent: addresses.append(sent.url)}
    for event, listener in listeners.items():
        page.on(event, listener)
    yield page
    blocked = page.evaluate("() => { document.querySelector('#sign-out')?.click(); return blocked.splice(0); }")
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    allowed = proxy.address, tiles.origin, "file:", f"blob:{proxy.origin}"
    assert (errors, blocked, [each for each in addresses if not each.startswith(allowed)]) == ([], [], [])


@pytest.fixture
def console(page, proxy):
    """Signed out. The page is not loaded anew for each test, so whatever outlives signing out makes tests fail."""
    return Console(page, proxy.address)


@pytest.fixture
def new_tenant(served_store):
    return lambda: served_store.tenant(f"tenant{next(TENANT_NUMBERS)}")


@pytest.fixture
def tenant(new_tenant):
    return new_tenant()


@pytest.fixture
def key(served_store, tenant):
    return served_store.create_access_key(tenant.name)


@pytest.fixture
def shops(tenant):
    """30 cafes and then 30 bakeries, in a line from west to east."""
    columns = [Column("name", "text", search=True), Column("kind", "text"), Column("seats", "int")]
    shops = tenant.create_collection("shops", [*columns, Column("location", "point")])
    for number in range(60):
        name, kind = ("Coffee House", "cafe") if number < 30 else ("Bread Corner", "bakery")
        location = {"lat": 50, "lon": 10 + number / 10}
        shops.put(f"{number:02}", {"name": name, "kind": kind, "seats": number, "location": location})
    return shops
