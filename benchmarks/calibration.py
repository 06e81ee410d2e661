"""The timeline's error against the vendor's published profiles of an add.

    python -m benchmarks.calibration published_timings.json

Nothing is timed here, so the result is the same on every machine.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import npu_ops
from npu_ops.analysis.timeline import estimate
from npu_ops.core.boxes import cdiv, round_up
from npu_ops.core.steps import Program
from npu_ops.core.sync import insert_syncs


def planned(row: dict[str, Any]) -> npu_ops.Plan[Any]:
    """The row's kernel as a flat tiling of `add`."""
    given = row["params"]
    tensor = {"shape": [given["elements"]], "dtype": given["dtype"]}
    tiling = {
        "blockDim": given["cores"],
        "blockLength": round_up(cdiv(given["elements"], given["cores"]), 16),
        "tileLength": given["tile_elements"],
        "bufferNum": given["buffers"],
    }
    plan = npu_ops.plan(
        {"op": "add", "soc": row["soc"], "x": tensor, "y": tensor, "tiling": tiling}
    )
    return on_the_scalar_pipe(plan) if given["scalar"] else plan


def on_the_scalar_pipe(plan: npu_ops.Plan[Any]) -> npu_ops.Plan[Any]:
    """No case asks for an add by a scalar loop, so move the plan's V steps to S."""
    tiling = plan.tiling

    def record(*arguments: Any) -> Program:
        program = tiling.record(*arguments)
        steps = tuple(s._replace(pipe="S") if s.pipe == "V" else s for s in program.steps)
        return insert_syncs(replace(program, steps=steps))

    return replace(plan, tiling=replace(tiling, record=record))


def errors(rows: list[dict[str, Any]]) -> dict[str, float]:
    """Estimate / measured - 1 for each row's whole task."""
    return {
        row["id"]: estimate(planned(row)).task_us / row["measured_us"]["task"] - 1 for row in rows
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("timings", type=Path, help="a JSON file of the published rows")
    rows = json.loads(parser.parse_args().timings.read_bytes())["rows"]
    rows = [row for row in rows if row["kind"] == "add"]
    found = errors(rows)
    print(f"{'row':<10}{'measured us':>14}{'estimated us':>14}{'error':>9}")
    for row in rows:
        measured, error = row["measured_us"]["task"], found[row["id"]]
        notes = [name for name in ("scalar", "l2_bypass_inputs") if row["params"][name]]
        notes += ["fitted"] * row["used_in_fit"]
        cells = f"{measured:14,.1f}{measured * (1 + error):14,.1f}{error:+9.1%}"
        print(f"{row['id']:<10}{cells}  {', '.join(notes)}")
    for name, group in (("all", rows), ("not fitted", [r for r in rows if not r["used_in_fit"]])):
        sizes = [abs(found[row["id"]]) for row in group]
        print(f"{name}, {len(group)} rows: median {median(sizes):.1%}, worst {max(sizes):.1%}")


if __name__ == "__main__":
    main()
