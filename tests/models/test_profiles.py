import csv
import gc
import io
import json

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import npu_ops
from npu_ops import CaseError
from npu_ops.cli import main
from npu_ops.models.calls import Described
from npu_ops.models.launches import from_launch
from npu_ops.models.reports import from_stored
from npu_ops.models.tables import equal_rows, equal_runs
from tests.models.model_samples import COLUMNS, CONVOLUTION, PROFILE, launch, table

TEXT = table(PROFILE)


def read(text, encoding="utf-8", **options):
    return npu_ops.report(("kernel_details.csv", text.encode(encoding)), **options)


def test_the_answer_comes_first_and_leaves_communication_out():
    report = read(TEXT)
    assert report.summary.startswith("1 of 6 calls falls to AI_CPU and takes 75% of the time.")
    assert report.total_us == 11000 == sum(call.time_us for call in report.calls)
    assert report.soc.vector_cores == 40
    assert [call.label for call in report.ranked][:3] == ["PadV3", "Cast", "Conv3DV2"]
    assert ("TransData", 6, 14) in report.kernels


def test_cases_are_rebuilt_with_what_is_assumed():
    calls = {call["kernel"]: call for call in read(TEXT).to_dict()["calls"]}
    pad, conv = calls["PadV3"], calls["Conv3DV2"]
    assert (pad["case"]["paddings"], pad["case"]["mode"]) == ([0, 0, 0, 0, 0, 1, 2, 2], "edge")
    assert npu_ops.plan(pad["case"] | pad["fix"]).launches[0].engine == "AI_CORE"
    assert (conv["count"], conv["time_us"], conv["side_us"], conv["block_dim"]) == (2, 40, 20, 8)
    assert conv["case"]["weight"]["shape"] == [20, 3, 1, 3, 3]
    assert conv["case"]["bias"]["dtype"] == "bfloat16" and conv["case"]["stride"] == [1, 2, 2]
    assert conv["assumed"] == ["stride", "padding", "dilation"]
    assert calls["Mul"]["case"]["y"]["shape"] == [] and calls["ReduceSum"]["case"]["axis"] == 2
    assert calls["Cast"]["case"] is None


def test_a_weight_laid_out_earlier_is_remembered_and_one_never_shown_is_assumed():
    other = launch("aclnnRelu_Relu_Relu", 1, "1 FLOAT ND", "1 FLOAT ND")
    again = read(table([*CONVOLUTION, other, CONVOLUTION[0], *CONVOLUTION[2:]]))
    assert again.calls[0].count == 2
    (alone,) = read(table([CONVOLUTION[3]])).calls
    assert alone.case.weight.shape == (20, 16, 1, 3, 3) and {"x", "weight"} < set(alone.assumed)


def test_level_0_is_summed_by_name():
    rows = [[row[1], "N/A", "N/A", row[4], 0] for row in PROFILE]
    report = read(table(rows, "Name,Type,Accelerator Core,Duration(us),Block Dim"))
    assert (report.calls[0].label, report.calls[0].engine) == ("PadV3", "AI_CPU")
    assert report.total_us == 11000 and "Level1" in " ".join(report.notes)


def decimal_commas():
    rows = [[*row[:4], str(row[4]).replace(".", ","), *row[5:]] for row in PROFILE]
    return table(rows, delimiter=";")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TEXT.replace("\n", "\r\n"), "utf-8-sig"),
        (table(PROFILE, delimiter="\t"), "utf-16"),
        (decimal_commas(), "utf-8"),
        (TEXT.replace("1500.25", '"1,500.25"'), "utf-8"),
        (f"性能数据\n\n{TEXT},,,,,,,,,,,\n,Total,,,11000,,,,,,,\n", "gbk"),
        (table([row[::-1] for row in PROFILE], ",".join(COLUMNS.split(",")[::-1])), "utf-8"),
        (TEXT.replace("Name,Type,Accelerator Core,", "Op Name,OP Type,Task Type,Task "), "utf-8"),
    ],
    ids=["windows", "unicode text", "decimal commas", "thousands", "title", "order", "op_summary"],
)
def test_a_table_reads_the_same_however_it_was_saved(text, encoding):
    assert read(text, encoding).to_dict() == read(TEXT).to_dict()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT[:-40], "cut short"),
        (TEXT.replace("1500.25", "#VALUE!"), "row 1 has the duration '#VALUE!'"),
        (COLUMNS + "\n", "no rows"),
        ("a,b\n1,2\n", "no column"),
    ],
    ids=["cut", "cell", "header", "other"],
)
def test_a_damaged_table_is_refused_with_its_cause(text, message):
    with pytest.raises(CaseError, match=message):
        read(text)


@settings(max_examples=40)
@given(st.lists(st.sampled_from(PROFILE), min_size=1, max_size=20))
def test_no_time_is_lost_or_counted_twice_in_any_order(rows):
    report = read(table(rows))
    assert sum(call.time_us for call in report.calls) == sum(row[4] for row in rows)
    convolutions = sum(call.count for call in report.calls if call.kernel == "Conv3DV2")
    assert convolutions == rows.count(CONVOLUTION[3])


@given(st.integers(7, 99), st.integers(1, 7), st.integers(1, 4), st.integers(0, 3))
def test_an_inferred_window_gives_the_launchs_output(size, kernel, stride, pad):
    output = (size + 2 * pad - kernel) // stride + 1
    x, weight, y = (Described((1, 1, 1, 1, n), "FLOAT") for n in (size, kernel, output))
    keys = from_launch("Conv3DV2", "", [x, weight], [y]).keys
    assert (size + 2 * keys["padding"][2] - kernel) // keys["stride"][2] + 1 == output


def test_a_rerun_plans_the_engines_and_keeps_the_times():
    rerun = read(TEXT).on_chip("950")
    assert rerun.summary.startswith("No call falls to AI_CPU") and rerun.total_us == 11000
    assert rerun.to_dict() == read(TEXT, soc="950").to_dict()
    assert rerun.on_chip("910B3").to_dict() == read(TEXT).to_dict()


def test_a_saved_report_gives_the_same_answer():
    report = read(TEXT).on_chip("910B4")
    saved = json.dumps(report.to_stored())
    assert from_stored(json.loads(saved)).to_dict() == report.to_dict()
    assert npu_ops.report(("saved.json", saved.encode())).to_dict() == report.to_dict()
    with pytest.raises(CaseError, match=r"damaged at calls\.0\.name"):
        from_stored(report.to_stored() | {"calls": [{"name": 3}]})


@pytest.mark.parametrize("name", ["=1+1", "+A1", "-2", "@SUM(A1)", "1.10", "<b>x</b>"])
def test_names_stay_text(name):
    report = read(table([[2, name, name, "AI_CORE", 1, 1, *["N/A"] * 6]]))
    (row,) = csv.DictReader(io.StringIO(report.to_csv()))
    assert row["name"] == row["kernel"] == row["names"] == f"'{name}"
    assert "<b>x" not in report._repr_html_()


def test_the_command_line(tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "kernel_details.csv").write_text(TEXT)
    line = ["report", str(tmp_path), "--csv", str(tmp_path / "calls.csv")]
    result = CliRunner().invoke(main, line)
    assert result.exit_code == 0 and "falls to AI_CPU" in result.stdout
    assert "note ai_cpu" in result.stdout
    assert (tmp_path / "calls.csv").read_text("utf-8-sig").count("\n") == 7
    piped = CliRunner().invoke(main, ["report", "-", "--json", "--soc", "910B4"], TEXT)
    assert json.loads(piped.stdout)["soc"] == "Ascend910B4"
    assert CliRunner().invoke(main, ["report", "-"], "hello").exit_code == 2
    assert gc.isenabled()


def test_rows_are_tallied_by_the_profiles_own_engines():
    engines = npu_ops.report(table(PROFILE)).to_dict()["engines"]
    assert engines == {"AI_VECTOR_CORE": 11, "AI_CORE": 2, "AI_CPU": 1, "HCCL": 1}


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=3), min_size=1, max_size=20))
def test_equal_runs_and_rows_are_numbered_as_they_first_come(runs):
    def naive(items):
        different = list(dict.fromkeys(items))
        return list(map(different.index, items)), list(map(items.index, different))

    starts = np.cumsum([0, *map(len, runs[:-1])])
    found = equal_runs(np.concatenate(runs).astype(np.int32), starts)
    assert (found.codes.tolist(), found.firsts.tolist()) == naive(list(map(tuple, runs)))
    wide = [(run[0] * 2**30, len(run), run[-1] * 2**30, sum(run)) for run in runs]
    found = equal_rows(*np.array(wide).T)
    assert (found.codes.tolist(), found.firsts.tolist()) == naive(wide)
