"""Kernels and Python calls on helper threads. Each script runs with three, whatever the CPU."""

import os
import subprocess
import sys
from importlib import import_module

from npu_ops.cpu.jit import compiled

SCRIPT = """
import os, numba, numpy as np, pytest
from concurrent.futures import ThreadPoolExecutor
from npu_ops.cpu.threads import fork_join, launch, spread

@numba.njit(nogil=True)
def count(start, stop, pieces, marks, bad):
    if fork_join(pieces):
        return
    for at in range(start, stop):
        if at == bad:
            raise IndexError("bad")
        marks[at] += 1

def each_once(seed):
    rng = np.random.default_rng(seed)
    for _ in range(200):
        marks, grain = np.zeros(rng.integers(30_000), int), int(rng.integers(4000))
        launch(count, len(marks), grain, marks, -1)
        spread(lambda start, stop: launch(count, stop - start, 1, marks[start:], -1), len(marks), 9)
        assert (marks == 2).all()

spread(lambda *_: spread(lambda *_: None, 9, 1), 9, 1)  # a helper never waits for itself
with ThreadPoolExecutor(4) as sessions:
    list(sessions.map(each_once, range(4)))
for bad in (0, 99_999):
    with pytest.raises(IndexError, match="bad"):
        launch(count, 100_000, 1, np.zeros(100_000, int), bad)
    with pytest.raises(IndexError, match="bad"):
        spread(count, 100_000, 1, 1, np.zeros(100_000, int), bad)
if not (child := os.fork()):
    each_once(5)
    os._exit(0)
each_once(6)
assert os.waitpid(child, 0)[1] == 0
"""


def test_each_item_is_done_once_from_many_sessions_after_an_error_and_in_a_fork():
    three = os.environ | {"NUMBA_NUM_THREADS": "3"}
    subprocess.run([sys.executable, "-c", SCRIPT], env=three, check=True, timeout=100)


def test_no_helper_is_left_to_read_the_board_once_python_exits():
    script = """import atexit, threading
atexit.register(lambda: print(threading.active_count()))
import npu_ops
from npu_ops.cpu import threads
threads._WATCH_ROUNDS = 2**60
npu_ops.run({"op": "pad", "x": {"shape": [1024, 1024], "dtype": "float32"}, "paddings": 1})
print(threading.active_count())"""
    three = os.environ | {"NUMBA_NUM_THREADS": "3"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=three, text=True)
    assert printed.split() == ["3", "1"]


def test_another_digest_retires_a_cached_kernel(tmp_path, monkeypatch):
    (tmp_path / "cached_one.py").write_text("def one():\n    return 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    kernels = [compiled(import_module("cached_one").one, digest=digest) for digest in "aab"]
    assert [each() for each in kernels] == [1, 1, 1]
    assert [len(each.stats.cache_hits) for each in kernels] == [0, 1, 0]
