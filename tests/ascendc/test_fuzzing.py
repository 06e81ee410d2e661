import os
import subprocess
import sys
from ast import literal_eval
from pathlib import Path


def test_random_records_stay_within_bounds(tmp_path):
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.ascendc.fuzzing", "6000"]
    done = subprocess.run(
        command, env=checked, cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    replies = literal_eval(done.stdout)
    assert replies["DONE"] > 1000 and replies["STOP"] > 1000
