import os

import pytest

from harness import driver


@pytest.fixture(scope="session")
def browser():
    if not os.environ.get("CI"):
        pytest.importorskip("playwright", reason="browser tests need Playwright")
        if not driver.CHROMIUM:
            pytest.skip("browser tests need Chromium on PATH")
    with driver.chromium() as chromium:
        yield chromium


@pytest.fixture(scope="session")
def url(browser, tmp_path_factory):
    with driver.serve(tmp_path_factory.mktemp("notebooks")) as address:
        yield address


@pytest.fixture
def app(browser, url):
    """A fresh session, which must request nothing outside the app."""
    session = driver.App(browser, url)
    yield session
    session.page.context.close()
    assert [r for r in session.requests if not r.startswith((url, "blob:", "data:"))] == []
