"""A real server and a real Chromium, for tests, benchmarks and screenshots."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from subprocess import DEVNULL
from urllib.parse import urlencode

ROOT = Path(__file__).parents[1]
# The shell comes first: it is the same engine, and builds no window for each session.
BROWSERS = "chromium-headless-shell", "chromium", "chromium-browser", "chrome"
CHROMIUM = next(filter(None, map(shutil.which, BROWSERS)), None)
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
PATIENCE_SECONDS = 120
# A page looks idle until the server starts on its request, which a busy machine does late.
NOTE_REQUESTS = """window.WebSocket = class extends WebSocket {
  constructor(...words) {
    super(...words);
    for (const event of ['message', 'close'])
      this.addEventListener(event, () => window.unanswered = false);
  }
  send(request) {
    window.unanswered = this.readyState === this.OPEN;
    super.send(request);
  }
}"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serve(notebooks, command=None, cwd=ROOT):
    """Start the app on loopback and yield its URL. `command` gets the port as its last word."""
    port = free_port()
    streamlit = [sys.executable, "-m", "streamlit", "run", str(ROOT / "app.py")]
    command = command or [*streamlit, "--server.headless", "true", "--server.port"]
    environment = os.environ | {"NPU_OPS_NOTEBOOKS": str(notebooks)}
    server = subprocess.Popen([*command, str(port)], cwd=cwd, env=environment, stdout=DEVNULL)
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not _listens(port):
            assert server.poll() is None and time.monotonic() < deadline, "the app did not start"
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_SECONDS * 1000 / 2)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


class App:
    """One browser session. Each action returns once the rerun that it caused has been drawn."""

    def __init__(self, browser, url, width=1280, height=900, dark=False):
        viewport = {"width": width, "height": height}
        scheme = "dark" if dark else "light"
        self.page = browser.new_context(viewport=viewport, color_scheme=scheme).new_page()
        self.page.set_default_timeout(PATIENCE_SECONDS * 1000)
        self.page.context.add_init_script(NOTE_REQUESTS)
        self.url = url
        self.requests = []
        self.page.on("request", lambda request: self.requests.append(request.url))

    def open(self, path="", case=None, **params):
        params |= {"case": json.dumps(case)} if case else {}
        self.page.goto(f"{self.url}/{path}?{urlencode(params)}")
        self.page.locator("h1").first.wait_for()
        self.settle()

    def settle(self):
        """Wait until the script has stopped and everything is painted, a few times running."""
        self.page.evaluate("window.calm = 0")
        self.page.wait_for_function(
            """() => {
              const busy = window.unanswered
                || !document.querySelector('[data-test-script-state="notRunning"]')
                || document.querySelector('[data-testid="stSkeleton"], [data-stale="true"]')
                || [...document.querySelectorAll('.stBidiComponent, .stPlotlyChart')]
                     .filter(part => !part.closest('.st-key-script-draft'))
                     .some(part => !part.querySelector('.main-svg, .cm-editor'));
              window.calm = busy ? 0 : window.calm + 1;
              return window.calm > 5;
            }""",
            polling=60,
        )
        crashes = self.page.get_by_test_id("stException")
        assert not crashes.count(), crashes.first.inner_text()

    @property
    def main(self):
        return self.page.get_by_test_id("stMain")

    def type(self, label, value, nth=0):
        """Fill the field whose label starts with `label`."""
        start = f'[aria-label^="{label}"]'
        field = self.page.locator(f"input{start}, textarea{start}").nth(nth)
        field.fill(value)
        field.press("Control+Enter" if field.evaluate("f => f.rows") else "Enter")
        self.settle()

    def choose(self, label, option, nth=0):
        self.page.get_by_role("combobox", name=label).nth(nth).click()
        self.page.keyboard.press("Control+A")
        self.page.keyboard.type(option)
        self.page.get_by_role("option", name=option, exact=True).click()
        self.settle()

    def click(self, name, role="button", nth=0):
        """Press a button or, by its role, a "tab" or a "link"."""
        self.page.get_by_role(role, name=name).nth(nth).click()
        self.settle()

    def edit_source(self, old, new, nth=0):
        """Replace the first `old` in the editor's open file, as its own search finds it."""
        keyboard = self.page.keyboard
        self.page.locator(".cm-content").nth(nth).focus()
        keyboard.press("Control+Home")
        keyboard.press("Control+f")
        self.page.locator(".cm-search input[name=search]").fill("")
        keyboard.type(old)
        keyboard.press("Enter")
        keyboard.press("Escape")
        keyboard.insert_text(new) if new else keyboard.press("Delete")
        keyboard.press("Control+Enter")
        self.settle()

    def go(self, title, heading=None):
        self.page.get_by_test_id("stSidebarNav").get_by_role("link", name=title).click()
        self.page.get_by_role("heading", name=heading or title, level=1).wait_for()
        self.settle()

    def point_at(self, x, y, chart=0):
        """Hover over a chart at data coordinates: for cells, x is the column and y the row."""
        plot = self.page.locator(".js-plotly-plot").nth(chart)
        plot.scroll_into_view_if_needed()
        left, top = plot.evaluate(
            """(plot, [x, y]) => {
              const box = plot.getBoundingClientRect(), {xaxis, yaxis} = plot._fullLayout;
              return [box.left + xaxis._offset + xaxis.d2p(x),
                      box.top + yaxis._offset + yaxis.d2p(y)];
            }""",
            [x, y],
        )
        self.page.mouse.move(left, top, steps=2)
        self.page.wait_for_timeout(80)  # plotly clicks what it hovers, and hovers every 50 ms
        plot.locator(".hovertext").first.wait_for()
        return left, top

    def click_point(self, x, y, chart=0):
        self.page.mouse.click(*self.point_at(x, y, chart))
        self.settle()

    def screenshot(self, path):
        """The whole page, which Streamlit scrolls inside the window."""
        viewport = self.page.viewport_size
        self.page.set_viewport_size(
            viewport | {"height": self.main.evaluate("m => m.scrollHeight")}
        )
        self.settle()
        self.page.screenshot(path=path)
        self.page.set_viewport_size(viewport)
