"""MaxPool3DWithArgmaxV2: the vendor's defects, shared windows, and the user's own fields."""

import numpy as np
import pytest

import npu_ops
from npu_ops.analysis.hazards import hazards
from npu_ops.core.boxes import size
from npu_ops.ops.pool.argmax.box_steps import gather_registers
from tests import invariants
from tests.pool.pool_cases import case, findings

WIDE = {"indices_dtype": "int64"}


def even(shape, output_size, dtype="float32", soc="950", **more):
    return case(shape, output_size, dtype, soc, entry="aclnn", **more)


TINY_910B = even((1, 1, 1, 1, 1), 1, soc={"base": "910b", "ub_bytes": 16384})
RACE = even((1, 3073, 2, 14, 14), [2, 7, 7], **WIDE)
DEFECTS = [
    (TINY_910B, "overflow", "20480 of 16384 bytes of UB, which is 4096 too many"),
    (TINY_910B, "ub_unchecked", "never looks"),
    (even((1, 1, 1, 1, 16), 1, **WIDE), "overflow", "64 too many; resMidBuf is the first"),
    (even((1, 1, 1, 1, 16), 1, **WIDE), "ub_unchecked", "does not count"),
    (even((1, 1, 1, 1, 8), [1, 1, 8], soc={"base": "950", "ub_bytes": 1100}), "no_room", "1152"),
    (even((1, 64, 1, 7, 7), 1, soc="910b"), "idle_cores", "1 of 48"),
    (even((1, 130, 1, 7, 7), 1), "idle_cores", "only 44 tiles. Its 65 smaller ones put 4"),
    (even((1, 3072, 1, 4, 16), [1, 4, 8], "float16"), "idle_cores", "24 of 64"),
    (even((1, 64, 64, 14, 14), 1), "idle_cores", "64 threads reads 12,544"),
    (even((1, 33, 1259, 1, 17), 1), "slot_overrun", "30216 elements into a slot of 30208"),
    (even((1, 64, 103, 17, 17), 1), "slot_overrun", "30488"),
    (even((1, 1, 2048, 1024, 1026), [1024, 512, 513], **WIDE), "index_overflow", "600101"),
    (RACE, "store_race", "one channel"),
]


@pytest.mark.parametrize(("given", "id", "words"), DEFECTS)
def test_the_vendors_defects_are_warnings(given, id, words):
    plan = npu_ops.plan(given)
    assert plan.ok and findings(plan)[id].severity == "warning"
    assert words in findings(plan)[id].message


@pytest.mark.parametrize(("changes", "races"), [({}, True), ({"indices_dtype": "int32"}, False)])
def test_the_race_is_reported_exactly_where_the_steps_have_it(changes, races):
    plan = npu_ops.plan(RACE | changes)
    last = plan.tiling.block_dim - 1
    found = [h for core in (last - 1, last) for h in hazards(plan.tiling.program(core, 0, 8))]
    assert bool(found) == ("store_race" in findings(plan)) == races


@pytest.mark.parametrize("width", [2**31, 2**32 + 1])
def test_a_window_past_int32_is_refused(width):
    assert npu_ops.plan(even((1, 1, 1, 1, width), 1, **WIDE)).error == "GRAPH_FAILED"


def test_an_output_size_past_int32_is_planned():
    plan = npu_ops.plan(even((1, 1, 1, 1, 2**33), [1, 1, 2**32], **WIDE))
    assert (plan.tiling.key, plan.launches[0].attrs["dtype"]) == (600011, 9)


def test_cores_share_a_window_in_strips_and_the_first_stores_it():
    plan = npu_ops.plan(even((1, 3, 2, 5, 224), 1))
    tiles = invariants.all_tiles(plan)
    assert [tile.inputs["x"][0][-1] for tile in tiles[19:22]] == [(209, 220), (220, 224), (0, 11)]
    assert sum(size(tile.inputs["x"]) for tile in tiles) == plan.case.x.size
    assert (plan.owner((0, 2, 0, 0, 0)), plan.tiling.workspace) == ((42, 0), 16777728)
    assert not [h for core in (0, 1, 62) for h in hazards(plan.tiling.program(core, 0, 1))]
    x = np.zeros(plan.case.x.shape, np.float32)
    x[0, 1, 1, 4, 223] = 1  # in the last strip
    assert npu_ops.replay(plan.case, x=x)[1].ravel().tolist() == [0, 2239, 0]


@pytest.mark.parametrize(
    ("window", "channels", "elements"),
    [
        ((3, 5, 33), 64, [3 * 168]),  # the window, with padded planes
        ((2, 100, 200), 64, [30208, 9792]),  # contiguous
        ((5, 101, 99), 32, [5 * 5056]),  # a strip of 50 columns: planes
        ((1, 700, 100), 32, [604 * 50, 96 * 50]),  # rows
        ((1, 1, 80000), 32, [30208, 9792]),  # pieces of a row
    ],
)
def test_big_kernel_regbase_packs_its_chunks(window, channels, elements):
    steps = npu_ops.plan(even((1, channels, *window), 1)).tiling.program(0, 0, 1).steps
    assert [s.accesses[0].size // 4 for s in steps if s.pipe == "MTE2"] == elements


def test_a_gather_register_holds_whole_rows_planes_or_channels():
    shapes = [(1, 1, 2, 100), (1, 1, 7, 20), (1, 5, 3, 7), (9, 2, 2, 3)]
    assert [gather_registers(shape, 64) for shape in shapes] == [4, 3, 2, 2]


GATHER = (2, 64, 8, 56, 56), [1, 7, 7]
COPY = (2, 64, 4, 14, 14), [4, 14, 14]


@pytest.mark.parametrize(
    ("given", "id"),
    [
        (even(*GATHER, tiling={"highAxisInner": 2}), "overflow"),
        (even(*GATHER, tiling={"wOutputInner": 3}), "not_contiguous"),
        (even(*GATHER, tiling={"tailCoreProcessNum": 1}), "gap"),
        (even(*GATHER, tiling={"usedCoreNum": 8}), "uneven_shares"),
        (even(*GATHER, tiling={"wStride": 4}), "wrong_shape"),
        (even(*COPY, tiling={"ubFactor": 1000}), "split_channel"),
        (even(*COPY, tiling={"tailUbFactor": 784}), "gap"),
        (even(*COPY, tiling={"inputBufferSize": 1024}), "overflow"),
        (even((1, 3, 2, 5, 224), 1, tiling={"coreNums": 2}), "gap"),
        (even((2, 64, 8, 56, 56), [8, 7, 7], soc="910b", tiling={"wyFactor": 7}), "overflow"),
    ],
)
def test_a_fault_in_the_users_fields_is_found_and_its_fix_clears_it(given, id):
    fix = findings(npu_ops.plan(given))[id].fix
    assert id not in findings(npu_ops.plan(given | fix))


@pytest.mark.parametrize("soc", ["910b", "950"])
def test_a_tiling_stored_by_the_first_release_still_opens(soc):
    stored = npu_ops.plan(case((2, 64, 8, 14, 14), [4, 7, 7], soc=soc)).tiling.data
    plan = npu_ops.plan(even((2, 64, 8, 14, 14), [4, 7, 7], soc=soc, tiling=stored))
    assert plan.tiling and "woFactor" in findings(plan)["unused_field"].place["unused"]
