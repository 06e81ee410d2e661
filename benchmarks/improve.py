"""Improve on accepted cases: its time, its gains, and whether each offer holds when planned afresh.

python -m benchmarks.improve [CASES.jsonl ...] [--cases 100] [--seed 0]
"""

import argparse
import json
import time
from pathlib import Path
from random import Random
from statistics import median
from typing import Any

import npu_ops
from npu_ops.analysis.timeline import play, task_us

RECORDED = Path(__file__).parents[1] / "tests" / "cases"
WHOLE_STEPS = 4000  # on a core; longer launches are not played whole


def played_whole(plan: npu_ops.Plan[Any]) -> float | None:
    """The estimate without extrapolation: every tile of the timed core and of two others."""
    guess, tiling = npu_ops.estimate(plan), plan.tiling
    if guess.steps * guess.tiles > WHOLE_STEPS * guess.played:
        return None
    cores = {guess.core, 0, len(tiling.counts) // 2}
    end = max(play(tiling.program(c, 0, tiling.counts[c]), guess.model).end for c in cores)
    return guess.launch_us + max(guess.model.microseconds(end), guess.memory_us)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", type=Path, default=sorted(RECORDED.rglob("*.jsonl")))
    parser.add_argument("--cases", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    lines = [line for path in arguments.files for line in path.read_bytes().splitlines()]
    Random(arguments.seed).shuffle(lines)
    seconds, gains, kept, untimed, withheld, wrong = [], [], [], 0, 0, 0
    for line in lines:
        if len(seconds) == arguments.cases:
            break
        if (plan := npu_ops.plan(json.loads(line)["case"])).error:
            continue
        start = time.process_time()
        advice = npu_ops.improve(plan.case)
        seconds.append(time.process_time() - start)
        untimed, withheld = untimed + (not advice.estimate_us), withheld + advice.withheld
        for again in (npu_ops.plan(plan.case.replace(**offer.fix)) for offer in advice.offers):
            wrong += bool(again.findings) or task_us(again) > task_us(plan)
        for best in advice.offers[:1]:
            gains.append(best.gain)
            if (before := played_whole(plan)) and (after := played_whole(best.plan)):
                kept.append((before / after / best.gain, before / after))
    print(f"{len(seconds)} cases: median {median(seconds):.2f} s of CPU, most {max(seconds):.2f} s")
    print(f"{untimed} have no steps to time; {withheld} have a faster tiling with notes")
    print(f"{wrong} offers have a finding or are slower than the default")
    if gains and kept:
        print(f"{len(gains)} get an offer: median gain {median(gains):.2f}, most {max(gains):.2f}")
        shares, whole = zip(*kept, strict=True)
        print(
            f"Played whole, {len(kept)} of them keep a median {median(shares):.2f} of the gain, "
            f"{min(shares):.2f} at worst; the least gain is {min(whole):.2f}"
        )


if __name__ == "__main__":
    main()
