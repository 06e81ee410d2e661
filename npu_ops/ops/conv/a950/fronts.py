"""The two fronts: what the 3-D and the 2-D tilers refuse, and the switches that they set."""

from dataclasses import replace
from math import prod

from npu_ops.core.chips import KIB
from npu_ops.core.decisions import Draft
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.errors import GRAPH_FAILED
from npu_ops.ops.conv import checks, outline
from npu_ops.ops.conv.a950.layer import INDEX_BYTES, LONGEST_SIDE, Layer, packed_weight_bytes
from npu_ops.ops.conv.buffers import PACKED_SCALE_BYTES
from npu_ops.ops.conv.case import AnyConv
from npu_ops.ops.conv.checks import LARGEST_SIZE
from npu_ops.ops.conv.cube import cube

MOST_GROUPS = 65535
WIDEST_BORDER_WINDOW = 511


def layer_of(case: AnyConv, draft: Draft) -> Layer:
    _check(case, draft)
    flat, bias = case.spatial_rank == 2, element_bytes(case.bias_dtype) if case.bias else 0
    vector, scalar = case.route == "vector", flat and case.geometry.out_channels == 1
    layer = Layer(
        case=case,
        cube=cube(case.geometry, element_bytes(case.compute_dtype), bias * (not vector), False),
        chip=case.soc,
        flat=flat,
        scale_bytes=PACKED_SCALE_BYTES * (case.route == "fixpipe" and not scalar),
        out_bytes=element_bytes(case.stored_dtype),
        ub_constant_bytes=vector * (8 if bias == 4 else 10),  # a 16-bit bias is held twice
    )
    layer = _flat_switches(layer, draft) if flat else _deep_switches(layer, draft)
    return _with_groups(layer, draft) if case.groups > 1 else layer


def _check(case: AnyConv, draft: Draft) -> None:
    shape, chip = case.geometry, case.soc
    checks.require_cores(case, draft)
    smallest = min(chip.l0a_bytes, chip.l0b_bytes, chip.l0c_bytes)
    rule = f"Each L0 buffer must have {KIB} bytes, and UB {INDEX_BYTES}"
    fact = f"The smallest L0 buffer has {smallest} bytes and UB {chip.ub_bytes}. {rule}"
    holds = smallest >= KIB and chip.ub_bytes >= INDEX_BYTES
    draft.require("tiler.buffers", rule, holds, GRAPH_FAILED, fact, l0=smallest, ub=chip.ub_bytes)
    limits = [
        ("largest size of x", max(case.x.shape), LARGEST_SIZE),
        ("largest size of the weight", max(case.weight.shape), LARGEST_SIZE),
        ("largest size of the output", max(shape.out), LARGEST_SIZE),
        ("largest stride", max(shape.stride), LARGEST_SIZE),
        ("largest dilation", max(shape.dilation), LARGEST_SIZE),
        ("largest pad", max(shape.pads), LARGEST_SIZE),
        ("number of groups", case.groups, MOST_GROUPS),
        ("number of outputs in a channel", prod(shape.out), 2**32 - 1),
    ]
    if case.spatial_rank == 3:
        plane = prod(shape.size) * element_bytes(case.compute_dtype)
        limits = [
            *checks.unfold_limits(case),
            *limits,
            ("byte size of a channel", plane, 2**40 - 1),
        ]
    checks.require_limits(draft, limits)


def rows_fit(layer: Layer, draft: Draft) -> bool:
    """Whether M mode, which loads whole input rows, can serve the layer."""
    width, least, l1 = layer.cube.shape.size[2], layer.least_bytes(False), layer.chip.l1_bytes
    rule = f"W is at most {LONGEST_SIDE:,}, and the whole input rows under 16 outputs fit L1"
    holds = width <= LONGEST_SIDE and least <= l1
    return draft.test("m_mode.rows_fit", rule, holds, W=width, bytes=least, l1_bytes=l1)


def _deep_switches(layer: Layer, draft: Draft) -> Layer:
    least, l1 = layer.least_bytes(True), layer.chip.l1_bytes
    if least <= l1 or rows_fit(layer, Draft()):
        return layer
    rule = "Where not even the window under 16 outputs fits L1, it is loaded a piece at a time"
    draft.decide("front.split", rule, "split", bytes=least, l1_bytes=l1)
    rule, least = "One tap under 16 outputs must fit L1", layer.least_bytes(True, 1)
    fact = f"One tap under 16 outputs of 16 channels takes {least:,} bytes, but L1 has {l1:,}"
    draft.require("front.tap_fits", rule, least <= l1, GRAPH_FAILED, fact, bytes=least, l1_bytes=l1)
    return replace(layer, split=True)


def _flat_switches(layer: Layer, draft: Draft) -> Layer:
    case = layer.case
    shape, least = case.geometry, layer.least_bytes(True)
    limits = [
        *checks.unfold_limits(case),
        ("smallest tile's byte size", least, layer.chip.l1_bytes),
    ]
    past = [(what, value, most) for what, value, most in limits if value > most]
    rule = "The unfold instruction cannot encode the call, or its smallest tile overflows L1"
    if draft.test("front.dma", rule, bool(past), **{what: value for what, value, _ in limits}):
        what, value, most = past[0]
        message = (
            f"The {what} is {value:,}, above {most:,}, so the cube core cannot unfold the input. "
            "The vector cores do it, copying one output position at a time."
        )
        draft.find("slow_path", "note", message)
    slow = bool(past) or (shape.has_window_in_border and max(shape.reach) > WIDEST_BORDER_WINDOW)
    one_row = {shape.size[0], shape.kernel[0], shape.stride[0], shape.dilation[0]} == {1}
    conv1d = not slow and one_row and not any(shape.pads[:2])
    return replace(layer, dma=bool(past), slow=slow, conv1d=conv1d) if slow or conv1d else layer


def _with_groups(layer: Layer, draft: Draft) -> Layer:
    one = layer.cube
    pack = cube(one.shape, one.item_bytes, one.bias_bytes)
    needed, room = 2 * packed_weight_bytes(pack), layer.chip.ub_bytes - INDEX_BYTES
    packed = not (layer.split or layer.slow) and needed <= room
    draft.decide(
        "front.groups",
        "Pack the fewest groups that fill whole blocks of channels, if UB holds their "
        "block-diagonal weight twice and the whole window is unfolded at once",
        outline.pack_words(pack) if packed else "one group at a time",
        weight_bytes=needed,
        room_bytes=room,
    )
    return replace(layer, cube=pack, packed=True) if packed else layer
