"""Each habit is put into a kernel that has none, and must be named at its line."""

import json

import pytest
from click.testing import CliRunner

import npu_ops
from npu_ops.ascendc import example
from npu_ops.cli.kernel import kernel

FILE = "add_alone.cpp"
ADD = "Add(zLocal, xLocal, yLocal, tiling.tile);"
BY_ELEMENT = (
    "for (int i = 0; i < tiling.tile; i++)"
    " zLocal.SetValue(i, float(xLocal.GetValue(i)) + float(yLocal.GetValue(i)));"
)
UNEVEN = (
    "const uint64_t first = GetBlockIdx() * tiling.perCore;",
    "const uint64_t first = GetBlockIdx() * tiling.tile;"
    " tiling.perCore = GetBlockIdx() < 47 ? tiling.tile : 48 * tiling.perCore - first;",
)


def add(blocks=48, tiles=8, tile=8192, edit=("", ""), cores=48):
    tensor = {"shape": [blocks * tiles * tile], "dtype": "float16"}
    return example("add_alone") | {
        "files": {FILE: example("add_alone")["files"][FILE].replace(*edit)},
        "soc": {"base": "Ascend910B1", "vector_cores": cores},
        "inputs": {"x": tensor, "y": tensor},
        "outputs": {"z": tensor},
        "tiling": {"block_dim": blocks, "perCore": tiles * tile, "tile": tile},
    }


def advised(case):
    done = npu_ops.execute(case)
    assert done.ok and "advice" not in vars(done)
    return {f.id: case["files"][f.file].split("\n")[f.line - 1] for f in done.advice}


BARRIER = (ADD, f"{ADD} PipeBarrier<PIPE_ALL>();")
SINGLE = ("Queue, 2, tiling", "Queue, 1, tiling")


@pytest.mark.parametrize(
    ("id", "line", "keys"),
    [
        ("idle_cores", "GetBlockIdx", {"blocks": 2, "tiles": 128}),
        ("uneven_load", "GetBlockIdx", {"edit": UNEVEN}),
        ("uneven_load", "GetBlockIdx", {"blocks": 3, "cores": 2, "tiles": 64}),
        ("tiny_copies", "DataCopy(", {"tile": 32, "tiles": 512}),
        ("scalar_loop", "GetValue", {"tiles": 1, "tile": 2048, "edit": (ADD, BY_ELEMENT)}),
        ("barrier_in_loop", "PIPE_ALL", {"blocks": 2, "cores": 2, "tiles": 64, "edit": BARRIER}),
        ("single_buffer", "InitBuffer(x", {"blocks": 2, "cores": 2, "tiles": 64, "edit": SINGLE}),
    ],
)
def test_a_habit_is_named_at_its_line_and_no_other(id, line, keys):
    found = advised(add(**keys))
    assert list(found) == [id] and line in found[id]


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"blocks": 1, "tiles": 4, "tile": 16},  # tiny, so nothing matters
        {"blocks": 1, "tiles": 4, "tile": 256, "edit": SINGLE},
        {"blocks": 2, "cores": 2, "tiles": 32, "tile": 24576, "edit": SINGLE},  # two would not fit
    ],
)
def test_nothing_is_said_where_nothing_would_pay(keys):
    assert not advised(add(**keys))


@pytest.mark.parametrize("name", ["softsign", "residual_scale", "add_alone", "never_freed"])
def test_small_and_broken_examples_get_none(name):
    assert not npu_ops.execute(example(name)).advice


def test_the_command_names_the_tilers_line_and_still_passes(tmp_path):
    folder, run = tmp_path / "op", CliRunner().invoke
    run(kernel, [str(folder), "--example", "softsign"])
    host = folder / "op_host/softsign.cpp"
    host.write_text(host.read_text().replace("platform.GetCoreNumAiv()", "2u"))
    result = run(kernel, [str(folder), "--input", "x=1000000:float32"])
    assert result.exit_code == 0
    assert "softsign.cpp:22: note: The work goes to 2 of the chip's 48 cores" in result.output
    answer = json.loads(run(kernel, [str(folder), "--input=x=1000000:float32", "--json"]).stdout)
    assert [(each["id"], each["line"]) for each in answer["advice"]] == [("idle_cores", 22)]
