"""Fit the launch time and the share of L2 to two device profiles, and judge them on the others.

    python -m benchmarks.device_fit device_timings.json [--fit alexnet llm]

Nothing is timed here, so the result is the same on every machine.
"""

import argparse
import json
from dataclasses import replace
from itertools import combinations, product
from math import inf, log
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import npu_ops
from npu_ops.analysis.cycles import DeviceFit, cycle_model
from npu_ops.analysis.timeline import cores_worth_starting

SHARES = [tenths / 10 for tenths in range(11)]
LAUNCHES = [tenths / 10 for tenths in range(21)]
PER_CORE = [hundredths / 100 for hundredths in range(21)]
BANDS = {"under 5 us": (0, 5), "5 to 100 us": (5, 100), "over 100 us": (100, inf)}


class Row(NamedTuple):
    profile: str
    reduces: bool  # the vendor's reductions spend microseconds on scalar work that we lack
    measured_us: float
    cores: int  # that the launch is charged for
    work_us: dict[float, float]  # the estimate without the launch, for each share of L2

    def ratio(self, fit: DeviceFit) -> float:
        launch_us = fit.launch_us + self.cores * fit.launch_us_a_core
        return (launch_us + self.work_us[fit.in_l2]) / self.measured_us


def row_of(timing: dict[str, Any]) -> Row:
    plan = npu_ops.plan(timing["case"])
    model = cycle_model(plan.case.soc)
    work_us = {
        share: npu_ops.estimate(plan, model=replace(model, device=DeviceFit(0, 0, share))).task_us
        for share in SHARES
    }
    cores = min(plan.tiling.block_dim, cores_worth_starting(plan))
    return Row(
        timing["profile"], "axis" in timing["case"], timing["measured_us"]["task"], cores, work_us
    )


def fitted(rows: list[Row]) -> DeviceFit:
    """The point of the grid with the least sum of |log(estimate / measured)|."""
    rows = [row for row in rows if not row.reduces]
    grid = map(DeviceFit._make, product(LAUNCHES, PER_CORE, SHARES))
    return min(grid, key=lambda fit: sum(abs(log(row.ratio(fit))) for row in rows))


def line(name: str, rows: list[Row], fit: DeviceFit) -> str:
    ratios = [row.ratio(fit) for row in rows]
    errors = [abs(ratio - 1) for ratio in ratios]
    return (
        f"{name:<26}{len(rows):3} rows, median error {median(errors):4.0%}, "
        f"{sum(error < 0.2 for error in errors):3} within 20%, estimate / measured "
        f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("timings", type=Path, help="a JSON file of timed calls")
    parser.add_argument("--fit", nargs=2, default=["alexnet", "llm"], metavar="PROFILE")
    arguments = parser.parse_args()
    rows = [row_of(each) for each in json.loads(arguments.timings.read_bytes())["rows"]]
    profiles = list(dict.fromkeys(row.profile for row in rows))

    def split(names: list[str]) -> tuple[DeviceFit, list[Row]]:
        fit = fitted([row for row in rows if row.profile in names])
        return fit, [row for row in rows if row.profile not in names]

    fit, others = split(arguments.fit)
    print(f"{fit}, which the product {'uses' if fit == DeviceFit() else 'does not use'}")
    for name in profiles:
        label = f"{name}, fitted" if name in arguments.fit else name
        print(line(label, [row for row in rows if row.profile == name], fit))
    for label, group in (("not fitted", others), ("all", rows)):
        print(line(label, group, fit))
        for name, (low, high) in BANDS.items():
            if band := [row for row in group if low <= row.measured_us < high]:
                print(line(f"  {name}", band, fit))
    print(line("reductions", [row for row in rows if row.reduces], fit))
    print(line("all, with neither", rows, DeviceFit(0, 0, 0)))
    print("Each pair of profiles, judged on the others:")
    for pair in combinations(profiles, 2):
        fit, others = split(list(pair))
        print(line(" and ".join(pair), others, fit), tuple(fit))


if __name__ == "__main__":
    main()
