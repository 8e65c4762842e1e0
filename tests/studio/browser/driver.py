"""A Chromium that talks to nothing but a studio, and the steps that a user takes in it."""

import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PATIENCE_MS = 60_000


@contextmanager
def chromium():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert program, "Install Chromium, or Google Chrome, and put it on the PATH."
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


class Tab:
    """One page of a studio, with the steps that a user takes in it."""

    def __init__(self, context, address):
        self.page, self.origin = context.new_page(), address.partition("/?")[0]
        self.page.set_default_timeout(PATIENCE_MS)
        #: Errors in the page's scripts, and requests to anywhere but the studio.
        self.faults = []
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("console", lambda line: line.type == "error" and self.faults.append(line.text))
        self.page.on("request", self._note)
        self.go(address.removeprefix(self.origin))

    def _note(self, request):
        if not request.url.startswith((self.origin, "data:", "blob:")):
            self.faults.append(request.url)

    def go(self, path):
        self.page.goto(self.origin + path)
        self.connected()

    def connected(self):
        self.page.wait_for_function("window.did_handshake")

    @property
    def dialog(self):
        return self.page.locator(".q-dialog .dialog").last

    def button(self, name, within=None):
        """Its name starts with this."""
        return (within or self.page).get_by_role("button", name=re.compile(f"^{re.escape(name)}")).first

    def press(self, name):
        self.button(name).click()

    def choose(self, name):
        """Press a button of the dialog."""
        self.dialog.get_by_role("button", name=name, exact=True).click()

    def sees(self, text):
        expect(self.page.get_by_text(text).locator("visible=true").first).to_be_visible()

    def open_menu(self, column):
        self.page.get_by_role("button", name=f"Column {column}", exact=True).click()

    def menu(self, column, item, **fields):
        self.open_menu(column)
        self.page.get_by_role("menuitem", name=item).click()
        if fields:
            self.fill(**fields)

    def fill(self, **fields):
        """Fill in the dialog's fields, whose labels are given with underscores for spaces, and submit it."""
        for label, value in fields.items():
            field = self.dialog.locator(
                ".q-field", has=self.page.locator(".q-field__label", has_text=label.replace("_", " "))
            ).first
            if "q-select" in field.get_attribute("class"):
                field.click()
                self.page.get_by_role("option", name=value, exact=True).click()
            else:
                field.locator("input, textarea").fill(value)
        self.choose("Make the edit")
        expect(self.page.locator(".q-dialog .dialog")).to_have_count(0)

    def shows(self, column, values):
        """Wait until the grid's column has just these values."""
        self.page.wait_for_function(
            """([name, wanted]) => {
                const all = (selector) => [...document.querySelectorAll(selector)];
                const place = all(".grid thead th").findIndex((th) => th.querySelector("b")?.textContent === name);
                const cells = all(".grid tbody tr").map((row) => row.cells[place]?.textContent);
                return place >= 0 && JSON.stringify(cells) === JSON.stringify(wanted);
            }""",
            arg=[column, values],
        )

    def counts(self, **wanted):
        for name, count in wanted.items():
            expect(self.page.locator(f".outcomes .{name} .count")).to_have_text(f"{count:,}")

    @property
    def yaml(self):
        return self.page.locator(".cm-content")

    def type_at_end(self, text):
        self.yaml.click()
        self.page.keyboard.press("Control+End")
        self.page.keyboard.insert_text(text)
