"""A page's first paint on a fresh install, and that a second server compiles nothing."""

import os
import tempfile
import time
from pathlib import Path

from harness import driver

PAGES = ("pad", "pooling", "convolution", "tile_ops", "cores", "buffers", "pipeline", "verify")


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
                        start = time.perf_counter()
                        app.page.goto(f"{url}/{page}")
                        marks = []
                        for selector in (".npu-call", ".main-svg"):
                            app.page.locator(selector).first.wait_for()
                            marks.append(time.perf_counter() - start)
                        app.settle()
                        marks.append(time.perf_counter() - start)
                        app.page.context.close()
                    seconds = " ".join(f"{mark:5.1f}" for mark in marks)
                    line += f"  {install}: {seconds}, {len(cached(folder) - before):2} compiled"
                print(line, flush=True)


if __name__ == "__main__":
    main()
