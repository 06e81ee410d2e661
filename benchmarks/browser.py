"""Click to paint in Chromium on every page, against a bare Streamlit page in the same run."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from harness import driver
from harness.driver import App

CLICKS = 11
Click = Callable[[App, int], None]

# From the button's release to the frame after the page's last change, hover labels aside.
STOPWATCH = """() => {
  if (window.watch) return;
  window.watch = {};
  addEventListener('pointerup', event => watch.start = event.timeStamp, true);
  new MutationObserver(changes => {
    const hover = ({target}) => target.closest?.('.hoverlayer');
    if (!changes.every(hover)) requestAnimationFrame(() => watch.stop = performance.now());
  }).observe(document.querySelector('[data-testid="stMain"]'),
             {subtree: true, childList: true, characterData: true});
}"""


def tensor(dtype: str, *shape: int) -> dict[str, Any]:
    return {"shape": list(shape), "dtype": dtype}


def cell(app: App, number: int) -> None:
    app.click_point(1 + number % 2, 0)


def button(*names: str) -> Click:
    return lambda app, number: app.click(names[number % len(names)])


POOL = {"op": "adaptive_max_pool3d", "x": tensor("float16", 16, 256, 61, 63, 64)}
POOL |= {"output_size": [27, 29, 30]}
PAD = {"op": "pad", "x": tensor("float16", 64, 256, 250, 250), "mode": "reflect"}
PAD |= {"paddings": [0, 0, 0, 0, 3, 3, 3, 3]}
CONV = {"op": "conv3d", "x": tensor("float16", 16, 64, 64, 125, 125), "padding": 1}
CONV |= {"weight": tensor("float16", 64, 64, 3, 3, 3)}
ADD = {"op": "add", "x": tensor("float16", 31623, 31623), "y": tensor("float16", 1, 31623)}

# page, the click, and a case of 10^9 elements; the small case is the page's own example
PAGES: list[tuple[str, Click, dict[str, Any] | None]] = [
    ("pad", cell, PAD),
    ("pooling", cell, POOL),
    ("convolution", cell, CONV),
    ("tile_ops", cell, ADD),
    ("cores", cell, POOL),
    ("buffers", button("Next step"), POOL),
    ("pipeline", button("Remove a wait", "Restore all"), POOL),
    ("verify", cell, None),
]


def click_ms(app: App, click: Click) -> float:
    app.page.evaluate(STOPWATCH)
    times = []
    for number in range(CLICKS + 1):
        click(app, number)
        times.append(app.page.evaluate("watch.stop - watch.start"))
    return median(times[1:])


def open_ms(app: App, page: str, case: dict[str, Any] | None) -> float:
    """From the Start page's sidebar, with that case current."""
    app.open(page, case)
    times = []
    for _ in range(CLICKS):
        app.go("Start", heading="npu_ops")
        app.page.evaluate(STOPWATCH)
        app.go(page.title())
        times.append(app.page.evaluate("watch.stop - watch.start"))
    return median(times)


def main(only: tuple[str, ...] = ()) -> None:
    bare_page = str(Path(__file__).with_name("bare_page.py"))
    command = [sys.executable, "-m", "streamlit", "run", bare_page, "--server.headless", "true"]
    with (
        tempfile.TemporaryDirectory() as folder,
        driver.serve(folder) as url,
        driver.serve(folder, [*command, "--server.port"]) as bare_url,
        driver.chromium() as browser,
    ):
        bare, app = App(browser, bare_url), App(browser, url)
        bare.open()
        print("\nClick to paint, medians; 10^9 elements against the page's own example")
        for page, click, huge in PAGES:
            if only and page not in only:
                continue
            unit = click_ms(bare, button("Again"))
            app.open(page)
            small = click_ms(app, click)
            line = f"  {page:<14}{small:6.0f} ms  {small / unit:5.2f}x bare ({unit:.0f} ms)"
            if huge:
                app.open(page, huge)
                line += f"   10^9 elements {click_ms(app, click) / small:5.2f}x"
            print(line, flush=True)
        if only:
            return
        print("\nOpening a page on a pooling case")
        for page in ("cores", "buffers"):
            small, large = open_ms(app, page, None), open_ms(app, page, POOL)
            print(f"  {page:<14}{small:6.0f} ms   10^9 elements {large / small:5.2f}x")


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
