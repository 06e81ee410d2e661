"""The first run on a machine, which is mostly numba's compiling, shared among its cores.

Helper processes compile what nearly every run needs later into numba's cache on disk. If one
fails, this process finds nothing there, and compiles that part itself.
"""

import atexit
import os
import subprocess
import sys
from contextlib import suppress
from functools import cache

import numpy as np

from npu_ops.ascendc.machine import dispatch, vector
from npu_ops.ascendc.machine.native import c_function
from npu_ops.core.decisions import Output
from npu_ops.core.trace import ACCESS, INSTRUCTION, Buffer, Mode, Site, Trace
from npu_ops.cpu.threads import THREADS

_PATIENCE_SECONDS = 60


def _compile_vector() -> None:
    c_function(vector.vector)


def _compile_analyses() -> None:
    from npu_ops.analysis.races import races
    from npu_ops.ascendc.recorded.iterations import Iterations
    from npu_ops.ascendc.recorded.regions import element_runs

    write, buffer = np.array([(0, 0, 1, 1, 0, 0, Mode.WRITE)], ACCESS), Buffer("", "UB", 0, 1)
    trace = Trace(np.zeros(1, INSTRUCTION), write, [Site("", 0)], [], [buffer])
    races(trace)
    Iterations(trace, 1)
    element_runs(trace, write, "", Output("", (1,), "uint8"))


JOBS = {"vector": _compile_vector, "analyses": _compile_analyses}


@cache
def helpers() -> dict[str, "subprocess.Popen[bytes]"]:
    """By job. They start at the first call, and only where the cache is empty but can be used."""
    step, started = c_function(dispatch.step, dispatch.SIGNATURE), {}
    if step.cache_hits or not step._cache.cache_path or THREADS < 2:
        return {}
    # They import from where we do, and never from the working folder, which holds a user's files.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    for job in JOBS:
        script = f"import gc; gc.disable(); from {__name__} import JOBS; JOBS[{job!r}]()"
        command, nothing = [sys.executable or "", "-P", "-c", script], subprocess.DEVNULL
        with suppress(OSError):
            started[job] = subprocess.Popen(
                command, env=environment, stdin=nothing, stdout=nothing, stderr=nothing
            )
            atexit.register(started[job].wait)
            atexit.register(started[job].kill)
    return started


def wait_for(job: str) -> None:
    if helper := helpers().get(job):
        with suppress(subprocess.TimeoutExpired):
            helper.wait(_PATIENCE_SECONDS)
