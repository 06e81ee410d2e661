"""A slip in one line of a right kernel is named once, at that line."""

import numpy as np
import pytest

import npu_ops

FILE = "add_alone.cpp"
FILL = "Duplicate(yLocal, (half)1, tiling.tile); PipeBarrier<PIPE_ALL>(); "


def edited(old, new, **keys):
    case = npu_ops.ascendc.example("add_alone") | keys
    assert old in case["files"][FILE]
    case["files"][FILE] = case["files"][FILE].replace(old, new)
    return case


@pytest.mark.parametrize(
    ("old", "new", "when"),
    [("yGm[at]", "yGm", "in every iteration"), ("*)y + first", "*)y", "on every core")],
)
def test_a_missing_offset_is_named_at_its_line(old, new, when):
    case = edited(old, new)
    line = case["files"][FILE].partition("DataCopy(yLocal")[0].count("\n") + 1
    assert npu_ops.execute(case).ok
    cause = npu_ops.verify_kernel(case, np.add).causes[0]
    assert (cause.id, cause.exact) == ("wrong_offset", False)
    assert cause.message.startswith(f"{FILE}:{line}: This loads y from the same place {when}")
    assert "14,336 of its 16,384" in cause.message


def test_an_exact_cause_gets_the_line_too():
    case = edited("Gm[at], tiling.tile)", "Gm, tiling.tile)")
    cause = npu_ops.verify_kernel(case, np.add).causes[0]
    assert cause.exact and f"{FILE}:29: This loads x from the same place" in cause.message


def test_a_broadcast_operand_is_not_suspected():
    x, y = ({"shape": shape, "dtype": "float16"} for shape in ([8, 2048], [2048]))
    case = edited("*)y + first", "*)y", inputs={"x": x, "y": y})
    assert npu_ops.verify_kernel(case, np.add).passed
    report = npu_ops.verify_kernel(case, np.hypot)
    assert not report.passed and "never loaded" not in str(report)
    for short in ("tiling.tile - 16", "tiling.tile / 2"):  # its slip is in the count
        source = case["files"][FILE].replace("yGm[at], tiling.tile", f"yGm[at], {short}")
        source = source.replace("DataCopy(yLocal", FILL + "DataCopy(yLocal").replace(
            "Add(z", "Max(z"
        )
        report = npu_ops.verify_kernel(case | {"files": {FILE: source}}, np.maximum)
        assert not report.passed and not any("same place" in c.message for c in report.causes)


def test_an_overrun_is_one_error_however_many_lines_it_meets():
    case = edited("yQueue, 2, tiling.tile *", "yQueue, 2, tiling.tile / 4 *")
    lines = [each.line for each in npu_ops.execute(case).findings if each.id == "ub_overrun"]
    assert lines and len(lines) == len(set(lines))
