"""Several Chromium sessions at once, each with a case and an upload of its own."""

import re
from collections.abc import Callable

import numpy as np

from harness.driver import App

COLUMNS = 512
SESSIONS = 20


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
        data = np.random.default_rng(number).random((rows(number, round) + 2, COLUMNS + 2))
        data = data.astype(np.float16).tobytes()
        file = {"name": f"from_{number}_.bin", "mimeType": "application/octet-stream"}
        app.main.locator("input[type=file]").first.set_input_files(file | {"buffer": data})

    def judged(number: int, app: App) -> None:
        app.main.get_by_text(f"from_{number}_").first.wait_for()
        app.main.get_by_text("No verdict: No data was given for x").first.wait_for()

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
