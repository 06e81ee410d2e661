"""A page's first paint on a fresh install, and that a second server compiles nothing."""

import os
import tempfile
import time
from pathlib import Path

from harness import driver

PAGES = ("pad", "pooling", "convolution", "tile_ops", "cores", "buffers", "pipeline", "verify")

# The page notes when each is first painted. From outside, it cannot be asked while plotly loads.
STOPWATCH = """window.painted = {};
new MutationObserver(() => {
  for (const selector of ['.npu-call', '.main-svg'])
    if (document.querySelector(selector))
      requestAnimationFrame(() => painted[selector] ??= performance.now() / 1000);
}).observe(document, {subtree: true, childList: true})"""


def cached(folder: str) -> set[Path]:
    return set(Path(folder).rglob("*.nbc"))


def main() -> None:
    print("\nSeconds from opening a page on a new server: answer, first picture, all of it")
    with driver.chromium() as browser:
        for page in PAGES:
            with tempfile.TemporaryDirectory() as folder:
                os.environ["NUMBA_CACHE_DIR"] = folder
                line = f"  {page:<13}"
                for install in ("first use", "again"):
                    before = cached(folder)
                    with driver.serve(folder) as url:
                        app = driver.App(browser, url)
                        app.page.add_init_script(STOPWATCH)
                        start = time.perf_counter()
                        app.open(page)
                        whole = time.perf_counter() - start
                        marks = [*app.page.evaluate("Object.values(painted)"), whole]
                        app.page.context.close()
                    seconds = " ".join(f"{mark:5.1f}" for mark in marks)
                    line += f"  {install}: {seconds}, {len(cached(folder) - before):2} compiled"
                print(line, flush=True)


if __name__ == "__main__":
    main()
