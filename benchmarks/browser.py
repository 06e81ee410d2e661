"""Click to paint in Chromium on every page, against a bare Streamlit page in the same run."""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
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
    app.click_point(number % 4, number % 3)


def padded_cell(app: App, number: int, chart: int = 0) -> None:
    """In the last panel: some inside x, and some on the border, which get arrows."""
    plot = app.page.locator(".js-plotly-plot").nth(chart)
    x, y = plot.evaluate("plot => ['x', 'y'].map(axis => plot.data.at(-1)[axis].at(-1))")
    app.click_point(x - number % 4, y - number % 3, chart)


def bar(app: App, number: int) -> None:
    x, y = app.page.locator(".js-plotly-plot").evaluate(
        "(plot, n) => [plot.data[0].x[n] / 2, plot.data[0].y[n]]", number % 2
    )
    app.click_point(x, y)


def tab(app: App, number: int) -> None:
    """To the second tab and back, so each has been seen before."""
    app.page.get_by_role("tab").nth(1 - number % 2).click()
    app.settle()


def button(*names: str) -> Click:
    return lambda app, number: app.click(names[number % len(names)])


POOL = {"op": "adaptive_max_pool3d", "x": tensor("float16", 16, 256, 61, 63, 64)}
POOL |= {"output_size": [27, 29, 30]}
PAD = {"op": "pad", "x": tensor("float16", 64, 256, 250, 250), "mode": "reflect"}
PAD |= {"paddings": [0, 0, 0, 0, 3, 3, 3, 3]}
CONV = {"op": "conv3d", "x": tensor("float16", 16, 64, 64, 125, 125), "padding": 1}
CONV |= {"weight": tensor("float16", 64, 64, 3, 3, 3)}
ADD = {"op": "add", "x": tensor("float16", 31623, 31623), "y": tensor("float16", 1, 31623)}

# page, its link, the click, and a case of 10^9 elements; the small case is the page's own example
PAGES: list[tuple[str, dict[str, str], Click, dict[str, Any] | None]] = [
    ("kernel", {"view": "kernel.step"}, button("Next step"), None),
    ("pad", {}, padded_cell, PAD),
    ("pooling", {}, cell, POOL),
    ("convolution", {}, cell, CONV),
    ("tile_ops", {}, cell, ADD),
    ("cores", {}, cell, POOL),
    ("buffers", {}, button("Next step"), POOL),
    ("pipeline", {}, button("Remove a wait", "Restore all"), POOL),
    ("model", {}, bar, None),
    ("verify", {}, cell, None),
    ("notebook", {}, partial(padded_cell, chart=1), None),
]


def click_ms(*rivals: tuple[App, Click]) -> list[float]:
    """The median of each, as they take turns."""
    rounds = []
    for app, _ in rivals:
        app.page.evaluate(STOPWATCH)
    for number in range(CLICKS + 1):
        for app, click in rivals:
            click(app, number)
        rounds.append([app.page.evaluate("watch.stop - watch.start") for app, _ in rivals])
    assert min(map(min, rounds[1:])) > 0, "a click changed nothing"
    return [median(times) for times in zip(*rounds[1:], strict=True)]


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
        bare, app, large = (App(browser, each) for each in (bare_url, url, url))
        bare.open()
        print("\nClick to paint, medians, over a bare page's; 10^9 elements over the example's")
        for page, link, click, huge in PAGES:
            if only and page not in only:
                continue
            app.open(page, **link)
            rivals = [(bare, button("Again")), (app, click)]
            if huge:
                large.open(page, huge)
                rivals.append((large, click))
            unit, small, *vast = click_ms(*rivals)
            line = f"  {page:<14}{small:6.0f} ms  {small / unit:5.2f}x bare ({unit:.0f} ms)"
            if app.page.get_by_role("tab").count():
                unit, turned = click_ms(rivals[0], (app, tab))
                line += f"   a tab {turned / unit:5.2f}x"
            print(line + "".join(f"   10^9 elements {ms / small:5.2f}x" for ms in vast), flush=True)
        if only:
            return
        print("\nOpening a page on a pooling case")
        for page in ("cores", "buffers"):
            small, slow = open_ms(app, page, None), open_ms(app, page, POOL)
            print(f"  {page:<14}{small:6.0f} ms   10^9 elements {slow / small:5.2f}x")


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
