"""The first run's helper processes, with numba's cache taken to be empty."""

from types import SimpleNamespace

import pytest

from npu_ops.ascendc.machine import warming


@pytest.mark.parametrize(
    ("threads", "folder", "jobs"), [(2, "cache", [*warming.JOBS]), (1, "cache", []), (2, None, [])]
)
def test_helpers_start_only_with_a_core_to_spare_and_a_cache(monkeypatch, threads, folder, jobs):
    step = SimpleNamespace(cache_hits=0, _cache=SimpleNamespace(cache_path=folder))
    monkeypatch.setattr(warming, "c_function", lambda *_: step)
    monkeypatch.setattr(warming, "THREADS", threads)
    started = warming.helpers.__wrapped__()
    assert list(started) == jobs
    assert [helper.wait() for helper in started.values()] == [0] * len(jobs)
