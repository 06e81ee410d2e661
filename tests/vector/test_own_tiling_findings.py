"""The faults that users bring, and findings against brute force on random tilings."""

from collections import defaultdict
from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from vector_cases import case, findings, tensor

import npu_ops
from npu_ops.core.boxes import slices
from npu_ops.core.steps import reserved_bytes
from tests.invariants import all_tiles, assert_replay_equals_run, write_counts

FAULTS = {"gap", "overlap", "out_of_bounds", "misaligned", "overflow", "idle_cores"}


def only_finding(call, id):
    """The one finding of a case, after checking that its fix leaves none."""
    ((found, finding),) = findings(call).items()
    assert found == id and findings(call | finding.fix) == {}
    return finding


def test_gap():
    gap = only_finding(case("add", 1000, tiling={"blockDim": 8, "blockLength": 112}), "gap")
    assert "896..999" in gap.message and gap.fix["tiling"]["blockLength"] == 128


def test_overlap():
    ranges = {"coreRanges": [[0, 64], [61, 69]]}
    overlap = only_finding(case("add", 69, "float32", tiling=ranges), "overlap")
    assert "61..63 (cores 0 and 1)" in overlap.message


def test_out_of_bounds():
    tiling = {"blockDim": 8, "blockLength": 128, "tileLength": 64, "loopCount": 2}
    overrun = only_finding(case("add", 1000, tiling=tiling), "out_of_bounds")
    assert "24 elements past the end" in overrun.message and overrun.place["cores"] == [7]


def test_misaligned():
    tiling = {"blockDim": 1, "tileLength": 100}
    message = only_finding(case("add", 1000, tiling=tiling), "misaligned").message
    assert "200 bytes, which is 6 blocks and 8 bytes; 96 or 112" in message


def test_overflow():
    tiling = {"blockDim": 8, "tileLength": 24000, "bufferNum": 2}
    overflow = only_finding(case("exp", 768000, "float32", tiling=tiling), "overflow")
    assert "384000 of 196352 bytes" in overflow.message and "12272" in overflow.message
    assert overflow.place["buffers"] == {"x": 192000, "y": 192000}


def test_idle_cores():
    x = tensor([1, 3, 64, 224, 224])
    found = findings({"op": "adaptive_max_pool3d", "x": x, "output_size": [1, 1, 1]})
    assert found["idle_cores"].message.startswith("3 of 48 cores work. ")
    idle = only_finding(case("add", 1000, tiling={"blockDim": 9, "blockLength": 128}), "idle_cores")
    assert (idle.place["cores"], idle.fix["tiling"]["blockDim"]) == ([8], 8)


def test_more_cores_than_the_chip_has_is_a_warning():
    finding = only_finding(case("add", 64 * 96, tiling={"blockDim": 64}), "too_many_cores")
    assert finding.severity == "warning"


def test_a_tile_of_zero_is_a_finding_and_not_a_crash():
    assert findings(case("add", 64, tiling={"tileLength": 0}))["bad_field"].fix is not None


def test_a_tile_shape_only_warns_of_what_the_framework_does_not_enforce():
    assert only_finding(case("exp", [4, 99], tile_shape=[2, 100]), "misaligned")[1] == "warning"
    (large,) = findings(case("sum", [256, 128], "float32", tile_shape=[129, 128])).values()
    assert (large.id, large.severity) == ("tile_too_large", "warning")


@st.composite
def flat_cases(draw):
    def length(most):
        return draw(st.integers(1, most // 8).map(lambda n: n * 8) | st.integers(1, most))

    tiling = {"tileLength": length(48), "bufferNum": draw(st.integers(1, 4))}
    if draw(st.booleans()):
        tiling |= {"blockDim": draw(st.integers(1, 5)), "blockLength": length(64)}
    else:
        starts = draw(st.lists(st.integers(-1, 12), min_size=1, max_size=4))
        tiling["coreRanges"] = [[8 * start, 8 * start + length(80) - 8] for start in starts]
    if draw(st.booleans()):
        tiling["loopCount"] = draw(st.integers(0, 4))
    shape = [draw(st.integers(1, 4)), length(40)]
    return case("add", shape, "float32", soc={"base": "910b", "ub_bytes": 1024}, tiling=tiling)


def kernel_copies(tiling, total):
    """Each core's (start, stop) copies, by running the loops of a hand-written kernel."""
    each, tile = tiling.get("blockLength"), tiling["tileLength"]
    ranges = tiling.get("coreRanges") or [
        (core * each, min((core + 1) * each, total)) for core in range(tiling["blockDim"])
    ]
    if "loopCount" in tiling:
        ranges = [(start, start + tiling["loopCount"] * tile) for start, _ in ranges]
    return [[(at, min(at + tile, end)) for at in range(start, end, tile)] for start, end in ranges]


def assert_fixes_clear(plan):
    for finding in plan.findings:
        if finding.id in FAULTS and finding.severity != "note":
            after = npu_ops.plan(plan.case.replace(**finding.fix))
            left = {each.id for each in after.findings if each.severity != "note"} & FAULTS
            assert not after.error and left < {each.id for each in plan.findings}


@settings(max_examples=250)
@given(flat_cases())
def test_flat_findings_agree_with_running_the_loops(call):
    plan, tiling = npu_ops.plan(call), call["tiling"]
    shape, total, writers = plan.outputs[0].shape, plan.case.x.size, defaultdict(list)
    copies = kernel_copies(tiling, total)
    for core, mine in enumerate(copies):
        for iteration, span in enumerate(mine):
            for element in range(*span):
                writers[element].append((core, iteration))
    elements = {
        "gap": set(range(total)) - set(writers),
        "overlap": {e for e, by in writers.items() if len(by) > 1 and 0 <= e < total},
        "out_of_bounds": set(writers) - set(range(total)),
    }
    ragged = any((b - a) % 8 and b != total for mine in copies for a, b in mine)
    expected = elements | {
        "misaligned": ragged or tiling["tileLength"] % 8,
        "overflow": 3 * tiling["bufferNum"] * -(-tiling["tileLength"] // 8) * 32 > 1024,
        "idle_cores": not all(copies),
    }
    found = {finding.id: finding for finding in plan.findings}
    assert set(found) == {id for id, present in expected.items() if present}
    for id in elements.keys() & found:
        assert {e for span in found[id].place["ranges"] for e in range(*span)} == elements[id]
        assert found[id].place["cores"] == sorted({c for e in elements[id] for c, _ in writers[e]})
    owners = zip(*plan.tiling.tiles.owner(np.unravel_index(range(total), shape)), strict=True)
    assert [[o] * int(o[0] >= 0) for o in owners] == [writers[e][:1] for e in range(total)]
    assert_fixes_clear(plan)


@given(st.lists(st.tuples(st.integers(1, 20), st.integers(1, 24)), min_size=1, max_size=3))
def test_tile_shape_findings_agree_with_listing_the_tiles(axes):
    shape, tile = zip(*axes, strict=True)
    plan = npu_ops.plan(case("exp", shape, soc={"base": "950", "ub_bytes": 512}, tile_shape=tile))
    boxes = list(product(*([(at, min(at + t, n)) for at in range(0, n, t)] for n, t in axes)))
    assert [each.output[0] for each in all_tiles(plan)] == boxes
    *rows, columns = (stop for _, stop in boxes[0])
    expected = {"misaligned": tile[-1] % 16, "overflow": np.prod(rows) * -(-columns // 16) > 8}
    assert {f.id for f in plan.findings} == {id for id, present in expected.items() if present}
    assert_fixes_clear(plan)


def toy(base):
    return {"base": base, "vector_cores": 4, "cube_cores": 4}


PAD = {"op": "pad", "x": tensor([3, 5, 9]), "paddings": [0, 1, 2, 1, 3, 2], "soc": toy("950")}
POOL = {"op": "adaptive_max_pool3d", "x": tensor([1, 70, 3, 5, 7]), "output_size": [2, 3, 5]}
CONV = {"op": "conv3d", "x": tensor([2, 16, 3, 7, 7]), "weight": tensor([40, 16, 2, 3, 3])}
BUILT_IN = {
    "pad": PAD,
    "reflect": PAD | {"mode": "reflect", "x": tensor([3, 5, 200])},
    "small_pool": POOL | {"soc": toy("910b")},
    "big_pool": POOL | {"x": tensor([1, 3, 9, 20, 20]), "output_size": [1, 2, 2], "soc": toy("a2")},
    "950_pool": POOL | {"soc": toy("950")},
    "conv3d": CONV | {"soc": toy("910b")},
}


@pytest.mark.parametrize("name", BUILT_IN)
@settings(max_examples=30)
@given(data=st.data())
def test_overrides_of_built_in_tilings_agree_with_listing_the_tiles(name, data):
    stock = npu_ops.plan(BUILT_IN[name]).tiling.data
    counts = [field for field, value in stock.items() if isinstance(value, int) and value < 999]
    tiling = {
        field: data.draw(st.integers(0, 2 * stock[field] + 2), label=field)
        for field in data.draw(st.lists(st.sampled_from(counts), min_size=1, max_size=3))
    }
    plan = npu_ops.plan(BUILT_IN[name] | {"tiling": tiling})
    assume(plan.tiling and sum(plan.tiling.counts) < 400)
    writes, found = write_counts(plan), defaultdict(list)
    for finding in plan.findings:
        found[finding.id].append(finding)
    assert_fixes_clear(plan)
    if found["out_of_bounds"]:
        # Stray tiles can land in a gap or outgrow a buffer; that shows once they are mended.
        assert found["gap"] or writes.all()
        return
    for id, wrong in (("gap", writes == 0), ("overlap", writes > 1)):
        marked = np.zeros_like(wrong)
        for box in (box for finding in found[id] for box in finding.place["region"]):
            marked[slices(box)] = True
        assert bool(found[id]) == wrong.any() and (marked == wrong).all()
    cores, _ = plan.tiling.tiles.owner(tuple(np.indices(writes.shape)))
    assert ((cores < 0) == (writes == 0)).all()
    assert all(tile.output or any(a >= b for a, b in tile.box) for tile in all_tiles(plan))
    assert any("buffers" in finding.place for finding in found["overflow"]) == overflows(plan)
    assert 0 not in plan.tiling.counts or found["idle_cores"]
    if plan.ok and name != "conv3d":
        assert_replay_equals_run(plan.case)


def overflows(plan):
    tiling, chip = plan.tiling, plan.case.soc
    reserved = reserved_bytes(tiling.allocations).items()
    return any(size > (chip.capacity(memory) or size) for memory, size in reserved) or any(
        access.offset + access.size > program.buffers[access.buffer].size
        for program in (tiling.program(core, 0, n) for core, n in enumerate(tiling.counts))
        for step in program.steps
        for access in step.accesses
    )


def test_the_fix_for_unusable_fields_keeps_the_others():
    kept = {"blockDim": 8, "blockLength": 112}
    given = case("add", 1000, tiling=kept | {"tileLength": 0, "bufferNum": -1})
    assert findings(given)["bad_field"].fix == {"tiling": kept}


def test_idle_cores_of_a_launch_wider_than_the_chip_count_the_launch():
    plan = npu_ops.plan(case("add", 1000, tiling={"blockDim": 64, "blockLength": 16}))
    assert plan.findings[-1].message.startswith("63 of 64 cores work")


def test_one_element_is_named_in_the_singular():
    gap = only_finding(case("add", 129, tiling={"blockDim": 1, "blockLength": 128}), "gap")
    assert gap.message.startswith("Never written: element 128.")


@pytest.mark.parametrize("given", [case("add", 1000), case("mul", [8, 16], y=[16])])
def test_our_own_choice_for_a_small_tensor_raises_nothing(given):
    assert npu_ops.plan(given).findings == ()


def test_a_bare_tile_shape_stands_for_every_axis():
    plan = npu_ops.plan(case("add", [64], y=[64, 64], tile_shape=32))
    assert (plan.tiling.data["tileShape"], sum(plan.tiling.counts)) == ([32, 32], 4)


def test_a_scalar_has_no_axis_to_reduce():
    plan = npu_ops.plan(case("sum", [], "float32", tiling={"blockDim": 1}))
    assert plan.error == "ERR_PARAM_SHAPE_DIM_UNSUPPORTED"


def rows_of_1000(soc="Ascend910B1", **tiling):
    y = {"shape": [16, 1000], "dtype": "float16"}
    fields = {"blockDim": 8, "blockLength": 2000, "tileLength": 1000} | tiling
    return npu_ops.plan({"op": "custom", "soc": soc, "y": y, "tiling": fields})


def test_whole_rows_are_mended_by_a_padded_copy_and_never_cut():
    (misaligned,) = rows_of_1000().findings
    assert misaligned.fix["tiling"] == rows_of_1000(dataCopyPad=1).case.tiling
    assert rows_of_1000(dataCopyPad=1).findings == ()


def test_a_310p_has_no_padded_copy():
    assert "dataCopyPad" not in rows_of_1000("Ascend310P3").findings[0].fix["tiling"]
    ids = {each.id for each in rows_of_1000("Ascend310P3", dataCopyPad=1).findings}
    assert ids == {"no_padded_copy", "misaligned"}


def test_an_unknown_kernel_is_given_no_share_of_ub():
    assert "%" not in rows_of_1000().summary and "cannot tell" in rows_of_1000().summary


@pytest.mark.parametrize(
    ("size", "padded", "says"), [(1000, 0, True), (1000, 1, False), (1024, 0, False)]
)
def test_a_part_block_at_the_end_is_a_remark(size, padded, says):
    x, tiling = {"shape": [size], "dtype": "float16"}, {"tileLength": 64, "dataCopyPad": padded}
    found = npu_ops.plan({"op": "exp", "x": x, "tiling": tiling})
    assert not found.findings and ("last 8 elements" in found.summary) == says


@pytest.mark.parametrize(
    ("op", "slots", "warned"), [("add", 4, False), ("add", 5, True), ("exp", 8, False)]
)
def test_all_input_queues_share_eight_flags(op, slots, warned):
    x = {"shape": [1024], "dtype": "float16"}
    case = {"op": op, "x": x, "tiling": {"bufferNum": slots}} | ({"y": x} if op == "add" else {})
    assert ("event_ids" in [each.id for each in npu_ops.plan(case).findings]) == warned


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint32", "float16", "float64"])
def test_a_hand_written_kernel_takes_any_dtype(dtype):
    x = np.arange(1, 13).reshape(3, 4).astype(dtype)
    tensor, flat = {"shape": [3, 4], "dtype": dtype}, {"tiling": {"blockDim": 1}}
    (product,) = npu_ops.run({"op": "mul", "x": tensor, "y": tensor} | flat, x=x, y=x)
    (total,) = npu_ops.run({"op": "sum", "x": tensor} | flat, x=x)
    assert product.dtype == dtype and (product == x * x).all() and total.tolist() == [10, 26, 42]
