"""The timeline's error against the vendor's published profiles of an add.

    python -m benchmarks.calibration published_timings.json

Nothing is timed here, so the result is the same on every machine.
"""

import argparse
import json
from pathlib import Path
from statistics import median

from harness.profiles import errors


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
