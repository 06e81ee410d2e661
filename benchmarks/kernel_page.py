"""From a keystroke in the Kernel page's editor to the painted verdict, in Chromium.

Each edit is one that no cache has seen. The time includes the pause that the editor waits for.
"""

import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.browser import STOPWATCH
from harness import driver
from harness.driver import App
from npu_ops.ascendc.examples import EXAMPLES, example

EDITS = 5
KEYSTROKE = "addEventListener('beforeinput', event => watch.start = event.timeStamp, true)"
# A run that changes no word on the page still ends.
RUN_END = """() => {
  const stop = () => requestAnimationFrame(() => watch.done = performance.now());
  new MutationObserver(stop).observe(document.querySelector('[data-test-script-state]'),
                                     {attributeFilter: ['data-test-script-state']});
}"""


def edit_ms(app: App) -> float:
    """To the page's last change. The link changes with the source, so it shows that a run began."""
    times = []
    app.page.locator(".cm-content").focus()
    app.page.keyboard.press("Control+End")
    for _ in range(EDITS + 1):
        before = app.page.url
        app.page.keyboard.insert_text(f"int edit{time.time_ns()};\n")
        app.page.wait_for_function("before => location.href !== before", arg=before)
        app.settle()
        assert "does not compile" not in app.main.inner_text()
        times.append(app.page.evaluate("Math.max(watch.stop, watch.done) - watch.start"))
    return median(times[1:])


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        driver.serve(Path(folder)) as url,
        driver.chromium() as browser,
    ):
        app = App(browser, url)
        print("\nThe Kernel page, from an edit to the painted verdict, medians; goal: 1,000 ms")
        for name in EXAMPLES:
            app.open("kernel", example=name)
            for script in (STOPWATCH, KEYSTROKE, RUN_END):
                app.page.evaluate(script)
            line = f"  {name:<16}the kernel {edit_ms(app):6.0f} ms"
            if tilers := [n for n, text in example(name)["files"].items() if "SetBlockDim" in text]:
                app.page.locator(f'.npu-file[title="{tilers[0]}"]').click()
                line += f"   the tiler {edit_ms(app):6.0f} ms"
            print(line, flush=True)


if __name__ == "__main__":
    main()
