"""CircularPad's tiler, on the 910B. A plane, the last two axes, is never shared between cores."""

from functools import partial
from math import prod

from npu_ops.core.assignment import even_shares
from npu_ops.core.boxes import round_up
from npu_ops.core.chips import BLOCK_BYTES, WORKSPACE_BYTES
from npu_ops.core.decisions import Draft, Fields, NoTiling, Unusable
from npu_ops.core.steps import Allocation
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import count
from npu_ops.ops.pad.geometry import reads, within_limits
from npu_ops.ops.pad.limits import pad_fact, read_as_pairs
from npu_ops.ops.pad.tiling.call import PadCall
from npu_ops.ops.pad.tiling.circular_steps import SLOT_BYTES, CircularKernel
from npu_ops.ops.pad.tiling.tiles import SliceTiles

DTYPE_DIGITS = {"int8": 1, "float16": 2, "bfloat16": 3, "float32": 4, "int32": 5}
HELD_BACK_BYTES = 256  # of UB, by the platform query


def small_capable(call: PadCall, draft: Draft) -> bool:
    *_, rows, columns = read_as_pairs(call.case)
    plane = rows.kept * round_up(columns.out, BLOCK_BYTES // call.item_bytes)
    room = call.case.soc.ub_bytes // 2 // call.item_bytes
    rule = "The kept rows of a plane, padded and in whole blocks, are less than half of UB"
    return draft.test("circular_small.plane", rule, plane < room, elements=plane, room=room)


def small(call: PadCall, fields: Fields, draft: Draft) -> Tiling:
    columns, block = read_as_pairs(call.case)[-1], BLOCK_BYTES // call.item_bytes
    widths = (columns.before, columns.kept, columns.after)
    return _tile(call, True, [round_up(max(width, 0), block) for width in widths], fields, draft)


def big(call: PadCall, fields: Fields, draft: Draft) -> Tiling:
    *_, rows, columns = read_as_pairs(call.case)
    row = columns.out * call.item_bytes
    if row > SLOT_BYTES and max(rows[1:]) > 0:
        message = (
            f"An output row takes {row:,} bytes and the kernel's buffer {SLOT_BYTES:,}. The tiler "
            "tests only the input's row, so the kernel copies the top or bottom pad 0 rows at a "
            "time, and divides by zero."
        )
        raise NoTiling("circular_row", message)
    strips = [round_up(max(pad, 1), BLOCK_BYTES // call.item_bytes) for pad in columns[1:]]
    pairs = zip(strips, columns[1:], strict=True)
    return _tile(call, False, [p if s > columns.extent else s for s, p in pairs], fields, draft)


def _tile(call: PadCall, fits: bool, widths: list[int], fields: Fields, draft: Draft) -> Tiling:
    """`widths` are the parts of a row in the workspace."""
    case, chip, axes = call.case, call.case.soc, read_as_pairs(call.case)
    _check(call)
    planes, rows = prod(case.x.shape[:-2]), axes[-2].kept
    rule = "A core takes whole volumes if the third-last axis is padded, so that it can wrap it"
    deep = draft.test("circular.volumes", rule, len(axes) > 2 and axes[-3].padded, planes=planes)
    unit = axes[-3].extent if deep else 1
    noun = "volume" if deep else "plane"
    used, shares = _shares(planes // unit, noun, unit, chip.vector_cores, fields)
    parts = "left margin + row + right margin" if fits else "left strip + right strip"
    rule = f"{rows} kept rows x ({' + '.join(map(str, widths))}): {parts}"
    length = fields.derive("workspaceLen", rows * sum(widths), rule)

    shape = tuple(axis.out for axis in axes)
    assignment = even_shares(used, *shares) if prod(shape) else even_shares(used, 0, 0)
    staged = partial(reads, case.axes, "circular")
    tiles = SliceTiles(shape, len(axes) - 2 - deep, assignment, shares[0] + 1, None, staged)
    used_widths = [max(width, 0) for width in widths]
    kernel = CircularKernel(axes, call.item_bytes, fits, used_widths, max(length, 0), unit, tiles)
    workspace = (planes * length * 4 + WORKSPACE_BYTES) % 2**64
    _short_workspace(kernel, length, workspace, length != rows * sum(widths), draft)
    _past_ub(kernel, chip.ub_bytes, draft)
    buffers = [Allocation("queue", "UB", SLOT_BYTES, 2, queue=True)]
    if kernel.sideways:
        least = rows * sum(used_widths) * call.item_bytes
        buffers.append(Allocation("workspace", "GM", max(planes * length * 4, least)))
    return Tiling(
        key=(300 if deep else 200) + 10 * DTYPE_DIGITS[case.x.dtype] + (1 if fits else 2),
        workspace=workspace,
        tiles=tiles,
        why_idle=f"x has {count(planes // unit, noun)}, and cores never share one, however large.",
        loops=kernel.outline(),
        allocations=buffers,
        record=kernel.record,
    )


def _shares(jobs: int, noun: str, unit: int, cores: int, fields: Fields) -> tuple[int, list[int]]:
    """The cores used; the jobs of `unit` planes that each takes, and how many take one more."""
    rule = f"min({count(jobs, noun)}, {count(cores, 'core')})"
    used = fields.derive("blockDim", min(jobs, cores), rule, least=1)
    cores = used if "blockDim" in fields.given and used != jobs else cores
    shares = []
    for name, share, sign in (
        ("perCoreTaskNum", jobs // cores, "//"),
        ("tailTaskNum", jobs % cores, "mod"),
    ):
        rule = f"{count(jobs, noun)} {sign} {count(cores, 'core')}, x {count(unit, 'plane')}"
        if (mine := fields.derive(name, share * unit, rule, least=0)) % unit:
            raise Unusable(f"{name} is {mine}, which splits a volume of {unit} planes.")
        shares.append(mine // unit)
    return used, shares


def _check(call: PadCall) -> None:
    if 0 in (shape := call.case.x.shape)[:-2]:
        message = (
            f"x has the shape {list(shape)}, and CircularPad's tiler counts an extent of 0 as 1, "
            "so its kernel copies planes of an empty tensor."
        )
        raise NoTiling("circular_empty", message)
    for number, axis in enumerate(read_as_pairs(call.case)):
        if not within_limits(axis, "circular"):
            fact = pad_fact(number, axis, "circular")
            raise NoTiling("pad_limit", f"CircularPad's tiler reads the pads in pairs. {fact}.")


def _short_workspace(
    kernel: CircularKernel, length: int, workspace: int, own: bool, draft: Draft
) -> None:
    needed = kernel.axes[-2].kept * sum(kernel.widths) * kernel.sideways
    if length >= needed:
        return
    message = f"workspaceLen is {length:,}, and the kernel uses {needed:,} elements a plane."
    if needed:
        message += " So planes overwrite each other's columns."
    if not own:
        message += " The tiler counts a negative pad as a strip of negative width."
    if length < 0:
        message += f" The workspace comes to {workspace:,} bytes, not {WORKSPACE_BYTES:,} or more."
    draft.find("overlap" if own else "short_workspace", "error" if own else "warning", message)


def _past_ub(kernel: CircularKernel, ub_bytes: int, draft: Draft) -> None:
    if (excess := 2 * SLOT_BYTES - ub_bytes) > 0:
        message = (
            f"The kernel's queue takes {2 * SLOT_BYTES:,} bytes on any chip, which is {excess:,} "
            f"more than the {ub_bytes:,} bytes of UB that the tiler is told."
        )
        harmless = excess <= HELD_BACK_BYTES
        if harmless:
            message += " The platform holds those back, but they exist."
        place = {"memory": "UB", "bytes": 2 * SLOT_BYTES, "capacity": ub_bytes}
        draft.find("overflow", "note" if harmless else "warning", message, **place)
    if (needed := kernel.least_slot_bytes) > SLOT_BYTES:
        message = (
            f"One copy takes {needed:,} bytes, and a slot of the kernel's queue has "
            f"{SLOT_BYTES:,}: the tiler goes by the size of UB, and the kernel does not."
        )
        draft.find("slot_overflow", "warning", message)
