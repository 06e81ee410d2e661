"""Random records, in memory that ends at unreadable pages. Run with numba's bounds checks on:

NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(mktemp -d) python -m tests.ascendc.fuzzing 200000
"""

import ctypes
import mmap
import sys
from collections import Counter

import numpy as np

from npu_ops import CaseError
from npu_ops.ascendc import checks
from npu_ops.ascendc.machine.layout import PACKED, UB_BYTES, Reply
from npu_ops.ascendc.machine.serving import INSTRUCTIONS
from npu_ops.ascendc.machine.types import NAMES
from tests.ascendc.records import GM_BYTES, MEMORY_BYTES, RECORD, UB, Bench, X, Y

_WALL = 2**24
_EDGES = [
    -1,
    255,
    256,
    4095,
    65536,
    UB_BYTES - 32,
    UB_BYTES,
    2**31,
    2**32 - 1,
    2**62,
    2**63 - 1,
    -(2**63),
]


def walled_memory():
    size = -(-MEMORY_BYTES // mmap.PAGESIZE) * mmap.PAGESIZE
    whole = np.frombuffer(mmap.mmap(-1, size + 2 * _WALL), np.uint8)
    for start in (0, _WALL + size):
        assert not ctypes.CDLL(None).mprotect(
            ctypes.c_void_p(whole.ctypes.data + start), ctypes.c_size_t(_WALL), 0
        )
    return whole[_WALL:][:size]


def random_record(rng, call):
    """A plausible call with a few wild fields, since a wholly random one stops at once."""
    call["op"], call["file"], call["place"] = (
        rng.integers(len(INSTRUCTIONS)),
        8,
        rng.integers(1, 9) << 32,
    )
    call["args"] = rng.integers(0, rng.choice([3, 5, 70], 8))
    call["form"], call["repeats"] = rng.integers(4), rng.integers(6)
    call["low"], call["high"], call["scalar"] = rng.integers(0, 300, 3)
    codes = (
        rng.choice(list(NAMES), 4)
        if rng.random() < 0.2
        else [rng.choice([0x310, 0x320, 0x120])] * 4
    )
    for number, code in enumerate(codes):
        gm = rng.choice([X, Y]) if rng.random() < 0.15 else 0
        address = gm + rng.integers(GM_BYTES) if gm else 32 * rng.integers(rng.choice([20, 6144]))
        stride = rng.choice([PACKED, 0, 1, 2, 4096])
        call["operands"][0, number] = (
            address,
            gm or rng.integers(1, 6),
            code * (rng.random() < 0.9),
            stride,
            rng.integers(10),
        )
    words = call.view(np.int64)
    for at in rng.integers(0, len(words), rng.integers(4)):
        words[at] = rng.choice([*_EDGES, X, Y, UB, RECORD])


def fuzz(records, seed):
    """Returns how the records were answered."""
    rng, memory, replies, errors = np.random.default_rng(seed), walled_memory(), Counter(), []
    hook, sys.unraisablehook = sys.unraisablehook, errors.append  # where compiled code's errors go
    try:
        while replies.total() < records:
            bench = Bench(
                memory,
                np.zeros(UB_BYTES // 2 * rng.integers(3), np.uint8) if rng.random() < 0.5 else None,
            )
            bench.machine.state["work_limit"] = 2**24
            for _ in range(200):
                random_record(rng, bench.call)
                sent = bench.call.copy()
                bench.machine.state["stopped"] = bench.machine.state["work"] = 0
                try:
                    replies[Reply(bench.go()).name] += 1
                except CaseError:
                    replies["limit"] += 1
                except Exception as error:
                    raise AssertionError(sent) from error
                assert not errors, (sent, errors[0].exc_value)
                assert (
                    not memory[:RECORD].any() and not memory[RECORD + sent.itemsize : UB].any()
                ), sent
            bench.machine.finish()
            bench.machine.state["stopped"] = 1
            checks.examine(bench.machine, lambda _, same=bench.machine: same, {})
    finally:
        sys.unraisablehook = hook
    return replies


if __name__ == "__main__":
    print(dict(fuzz(int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0)))
