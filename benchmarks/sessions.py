"""Twenty Chromium sessions at once: none crashes or sees another's data, and memory levels off.

Each round gives every session a new case and a new upload. A click is sent to all sessions
before any is waited for, so their scripts run together. Memory is read from Linux's /proc.
"""

import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tests.browser import driver
from tests.browser.driver import App

SESSIONS, ROUNDS, SECONDS = 20, 10, 420
COLUMNS = 512
LEVEL = 1.1  # the later rounds may add this much to the peak of the earlier ones


def rows(session: int, round: int) -> int:
    """Different in every session and round, so that nothing comes from a cache."""
    return 2000 + SESSIONS * round + session


def together(apps: list[App], act: Callable[[int, App], object]) -> None:
    for number, app in enumerate(apps):
        act(number, app)
    for app in apps:
        app.settle()  # which fails on a traceback


def move_on(apps: list[App], round: int) -> None:
    """Each session's own case follows it to another page."""
    for app in apps:
        app.page.get_by_test_id("stSidebarNav").get_by_role("link", name="Cores").click()
    together(apps, lambda _, app: app.page.get_by_role("heading", name="Cores", level=1).wait_for())
    for number, app in enumerate(apps):
        assert f"float16 [{rows(number, round)}, {COLUMNS}]" in app.main.inner_text()


def play(apps: list[App], round: int) -> None:
    """Each session types a shape and uploads an output, and must be shown those alone."""

    def type_shape(number: int, app: App) -> None:
        field = app.page.locator('input[aria-label^="Shape"]').first
        field.fill(f"{rows(number, round)}, {COLUMNS}")
        field.press("Enter")

    def upload(number: int, app: App) -> None:
        data = np.full((rows(number, round) + 2, COLUMNS + 2), number, np.float16).tobytes()
        file = {"name": f"from_{number}_.bin", "mimeType": "application/octet-stream"}
        app.main.locator("input[type=file]").first.set_input_files(file | {"buffer": data})

    def judged(number: int, app: App) -> None:
        elements = (rows(number, round) + 2) * (COLUMNS + 2)
        app.main.get_by_text(f"of {elements:,}").first.wait_for()

    together(apps, type_shape)
    together(apps, upload)
    together(apps, judged)
    for number, app in enumerate(apps):
        text = app.main.inner_text()
        assert set(re.findall(r"from_(\d+)_", text)) == {str(number)}, text
        assert f"float16 [{rows(number, round)}, {COLUMNS}]" in text, text
        assert "Nothing was judged" not in text and "fault injected" not in text, text


def opened(browser: object, url: str, sessions: int) -> list[App]:
    apps = [App(browser, url) for _ in range(sessions)]
    for app in apps:
        app.open("verify", {"op": "pad", "x": {"shape": [3, 4], "dtype": "float16"}, "paddings": 1})
    together(apps, lambda _, app: app.main.get_by_text("Case:").first.click())
    return apps


def server_mib() -> float:
    """The resident memory of our one child that is the app."""
    children = " ".join(p.read_text() for p in Path("/proc/self/task").glob("*/children")).split()
    folders = [Path("/proc", child) for child in children]
    (server,) = [each for each in folders if "streamlit" in (each / "cmdline").read_text()]
    return int((server / "status").read_text().partition("VmRSS:")[2].split()[0]) / 1024


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, driver.serve(folder) as url:  # noqa: SIM117
        with driver.chromium() as browser:
            apps, memory = opened(browser, url, SESSIONS), []
            print(f"\n{SESSIONS} sessions open: {server_mib():.0f} MiB", flush=True)
            started = time.monotonic()
            while len(memory) < ROUNDS and (spent := time.monotonic() - started) < SECONDS:
                play(apps, len(memory))
                memory.append(server_mib())
                print(
                    f"  round {len(memory)}, from {spent:3.0f} s: {memory[-1]:.0f} MiB", flush=True
                )
            move_on(apps, len(memory) - 1)
    half = (len(memory) + 1) // 2
    growth = max(memory) / max(memory[:half])
    print("  No session crashed, or saw another's case or upload.")
    print(f"  Peak memory is {growth:.2f}x that of the first half of the rounds.")
    sys.exit(growth > LEVEL or len(memory) < 4)


if __name__ == "__main__":
    main()
