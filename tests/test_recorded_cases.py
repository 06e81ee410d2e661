"""Plans and values recorded from the vendor's own host code and golden scripts, run on a CPU."""

import json
from pathlib import Path

import pytest

import npu_ops
from npu_ops.core.arrays import bits

ROWS = [
    json.loads(line)
    for path in sorted((Path(__file__).parent / "cases").glob("*.jsonl"))
    for line in path.read_text(encoding="utf-8").splitlines()
]


def cut_down(got, want):
    """`got`, with only the keys that `want` has."""
    if isinstance(want, dict) and isinstance(got, dict):
        return {key: cut_down(got.get(key), item) for key, item in want.items()}
    if isinstance(want, list) and isinstance(got, list) and len(got) == len(want):
        return [cut_down(*pair) for pair in zip(got, want, strict=True)]
    return got


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["id"])
def test_recorded_case(row):
    want = row["expect"]
    got = json.loads(json.dumps(npu_ops.plan(row["case"]).to_dict()))
    assert got.get("error") == want.get("error")
    if any("values" in output or "bits" in output for output in want.get("outputs", ())):
        for output, array in zip(got["outputs"], npu_ops.run(row["case"]), strict=True):
            assert list(array.shape) == output["shape"]
            output |= {"values": array.ravel().tolist(), "bits": bits(array).ravel().tolist()}
    assert cut_down(got, want) == want
