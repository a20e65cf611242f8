"""The console as a user works it."""

from playwright.sync_api import expect

DESKTOP = {"width": 1280, "height": 900}
# Counts the calls whose answers the page has yet to handle, and notes what the page's policy has blocked.
WATCHER = """
window.unanswered = 0;
window.blocked = [];
addEventListener("securitypolicyviolation", (event) => blocked.push(`${event.violatedDirective} ${event.blockedURI}`));
const plainFetch = fetch;
window.fetch = (...given) => {
  const answer = plainFetch(...given);
  unanswered++;
  answer.then((response) => response.clone().text()).catch(() => {}).then(() => setTimeout(() => unanswered--));
  return answer;
};
"""
SETTLED = "async () => { do await new Promise(requestAnimationFrame); while (unanswered); }"
CENTRES = """(marks) => marks.map((mark) => mark.getBoundingClientRect())
  .map(({x, y, width, height}) => width ? [x + width / 2, y + height / 2] : null)"""


def new_page(browser, zone="Europe/Berlin"):
    page = browser.new_page(timezone_id=zone, viewport=DESKTOP, reduced_motion="reduce")
    page.add_init_script(WATCHER)
    return page


class Console:
    def __init__(self, page, address):
        self.page, self._address = page, address
        self.summary, self.message = page.locator("#summary"), page.locator("#message")
        self.rows, self.ids = page.locator("#hits tbody tr"), page.locator("#hits tbody td:first-child")
        self.marks = page.locator("#map path.hit")

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def sign_in(self, key):
        if self.page.url != self._address:
            self.page.goto(self._address)
        self.enter("#key", key)

    def open(self, key):
        """Signs in, and waits for the first results and for what follows them."""
        self.sign_in(key)
        expect(self.summary).to_contain_text("match")
        self.settle()

    def enter(self, selector, text):
        self.page.fill(selector, text)
        self.page.press(selector, "Enter")

    def settle(self):
        self.page.evaluate(SETTLED)

    def stop_time(self):
        """From now on the page's timers run only when `page.clock` is moved. It needs the fixture `own_page`."""
        self.page.clock.install(time=0)
        self.page.clock.pause_at(3600)

    def section(self, column):
        """A column's filter, opened."""
        section = self["#columns details"].filter(has=self.page.locator(f"summary bdi:text-is('{column}')"))
        if section.get_attribute("open") is None:
            section.locator("summary").click()
        return section

    def set_filter(self, column, part, text):
        field = self.section(column).get_by_label(f"{column}: {part}", exact=True)
        field.fill(text)
        field.press("Enter")

    def tick(self, column, value):
        self.section(column).locator("label", has=self.page.get_by_title(value, exact=True)).click()

    def mark_centres(self):
        """Where each mark is in the window, or None for one that the map does not have in view."""
        return self.marks.evaluate_all(CENTRES)

    def all_text(self):
        """Hidden text included."""
        return self["body"].text_content()
