"""Edit to paint in Chromium: the last cell of a notebook of 50, against that of a notebook of 3.

Each notebook is a tensor and a chain of pads, each drawn as a map of cores. The time runs from
Enter in the last cell's Paddings field to the frame after its figure has been drawn anew.
"""

import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from harness import driver
from npu_ops import notebook as notebooks
from npu_ops.notebook.store import Store

EDITS = 9
TARGET = 2

WATCH = """cell => {
  const plot = () => cell.querySelector('.js-plotly-plot');
  const drawn = () => JSON.stringify(plot()?._fullLayout?.xaxis?.range);
  const before = drawn();
  window.painted = new Promise(done => cell.addEventListener('keydown', event => {
    const look = () => drawn() && drawn() !== before
      ? requestAnimationFrame(() => done(performance.now() - event.timeStamp))
      : requestAnimationFrame(look);
    look();
  }, {once: true, capture: true}));
}"""


def chain(cells: int) -> notebooks.Notebook:
    form = {"shape": [8, 8], "dtype": "float16"}
    notebook = notebooks.add(notebooks.Notebook(), {"id": "c0", "kind": "tensor", **form})
    for number in range(1, cells):
        cell = {"id": f"c{number}", "kind": "operator", "view": "cores"}
        case = {"op": "pad", "x": form, "paddings": 0}
        links = {"x": {"cell": f"c{number - 1}"}}
        notebook = notebooks.add(notebook, cell | {"case": case, "inputs": links})
    return notebook


def opened(browser: Any, url: str, store: Store, cells: int, unfold: bool) -> tuple[Any, Any]:
    """A session, and its last cell with the form open."""
    app = driver.App(browser, url)
    app.open("notebook", notebook=store.create(chain(cells)).name)
    last = app.page.locator(f".st-key-cell-c{cells - 1}")
    if unfold:
        app.click("Unfold all")
    elif not last.get_by_text("Edit").count():
        last.get_by_role("button").first.click()
    last.get_by_text("Edit").click()
    app.settle()
    return app, last


def edit_ms(app: Any, last: Any, pads: int) -> float:
    field = last.locator('input[aria-label^="Paddings"]')
    field.fill(str(pads))
    last.evaluate(WATCH)
    field.press("Enter")
    took: float = app.page.evaluate("window.painted")
    app.settle()
    return took


def main() -> None:
    rivals = {"3 cells": (3, False), "50 cells, as they open": (50, False)}
    rivals["50 cells, all unfolded"] = (50, True)
    with (
        tempfile.TemporaryDirectory() as folder,
        driver.serve(folder) as url,
        driver.chromium() as browser,
    ):
        store = Store(Path(folder))
        sessions = {name: opened(browser, url, store, *how) for name, how in rivals.items()}
        rounds = [
            {name: edit_ms(*session, pads=1 + edit % 2) for name, session in sessions.items()}
            for edit in range(1 + EDITS)
        ]
    medians = {name: median(each[name] for each in rounds[1:]) for name in rivals}
    print(f"\nEdit to paint, median of {EDITS}; the target is {TARGET}x")
    for name, took in medians.items():
        print(f"  {name:<28}{took:8.0f} ms  {took / medians['3 cells']:5.2f}x")


if __name__ == "__main__":
    main()
