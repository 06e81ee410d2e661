"""Where the 950's tiler gives its kernel a tiling that it mishandles.

The tilings are reproduced as they are. What a kernel does with them was read, not run.
"""

from collections.abc import Iterator, Mapping

from npu_ops.core.decisions import Draft, Severity
from npu_ops.ops.conv.a950.fields import Key
from npu_ops.ops.conv.a950.layer import LONGEST_COPY, CoreShare
from npu_ops.ops.conv.checks import LONGEST_LOAD
from npu_ops.ops.conv.nest import L0A_BIT, L0B_BIT

MISSING_2D_KEYS = (16896, 17418, 17930)
READ = "That was read in the kernel's source, not run."

Defect = tuple[str, Severity, str]


def report(job: CoreShare, data: Mapping[str, int], key: Key, fill: int, draft: Draft) -> None:
    own = _flat(job, data, key, fill) if job.layer.flat else _deep(job, data)
    for id, severity, message in (*_shared(job, data, key), *own):
        draft.find(id, severity, message)
        draft.served &= id != "no_kernel_for_key"


def _shared(job: CoreShare, data: Mapping[str, int], key: Key) -> Iterator[Defect]:
    layer, k, step, load = job.layer, job.layer.cube.k, data["kL0"], data["kAL1"]
    if step > load < k:
        message = (
            f"kL0 is {step:,}, but a load of the input has only kAL1 = {load:,} columns of K, so "
            f"the kernel divides by zero. {READ} Our values are right."
        )
        yield "step_past_load", "warning", message
    if key.l0_slots in (L0A_BIT, L0B_BIT) and step < k and key.groups != 1:
        message = (
            f"L0A and L0B have unlike slot counts, so the kernel runs a single step and sums only "
            f"{step:,} of K's {k:,} columns. {READ} Our steps and values take all of K."
        )
        yield "k_cut_short", "warning", message
    if load > LONGEST_LOAD and not layer.dma:
        message = (
            f"kAL1 is {load:,}, but the unfold instruction's offset into K ends at "
            f"{LONGEST_LOAD:,}, so the sums would be wrong. {READ}"
        )
        yield "load_too_long", "warning", message
    scales = layer.scale_bytes * min(job.co, layer.cube.n)
    if data["fixpParamsFullLoadFlag"] and scales > LONGEST_COPY:
        message = (
            f"A core's scales are {scales:,} bytes, copied at once, but a copy's length wraps "
            f"above {LONGEST_COPY:,}, so some would be missing. {READ}"
        )
        yield "scale_copy_wraps", "warning", message
    if key.value in MISSING_2D_KEYS if layer.flat else not _is_compiled(key):
        message = f"No kernel is compiled for the key {key.value}, so the launch would fail."
        yield "no_kernel_for_key", "warning", f"{message} {READ}"


def _is_compiled(key: Key) -> bool:
    """For the 3-D kernels."""
    if key.split:
        return (key.input, key.weight, key.l1_slots) == (2, 2, 3)
    if key.groups:
        return True
    return {
        (1, 1): key.l0_slots == 3,
        (2, 2): key.l0_slots != 0,
        (0, 2): key.order == 1 and key.l0_slots >= 2 and not key.l1_slots & 1,
        (2, 0): key.order == 0 and key.l0_slots in (1, 3) and not key.l1_slots & 2,
        (0, 0): key.l1_slots == 0 and (key.order == 0 or key.l0_slots != 0),
    }[key.input, key.weight]


def _deep(job: CoreShare, data: Mapping[str, int]) -> Iterator[Defect]:
    layer, load, n = job.layer, data["kAL1"], data["nL0"]
    tap = layer.cube.c1 * layer.cube.plane_k
    if not layer.split and load < layer.cube.k and load % tap and tap % load:
        message = (
            f"kAL1 is {load:,}, which neither divides one depth tap of {tap:,} columns nor is a "
            f"whole number of taps, as the kernel takes it to be. {READ}"
        )
        yield "load_across_taps", "warning", message
    if "nUB" in data and data["nUB"] < n:
        message = (
            f"UB is sized for nUB = {data['nUB']} channels, but a tile has nL0 = {n}, so its sums "
            f"would overrun their buffer. {READ} We draw pieces that fit."
        )
        yield "ub_overrun", "warning", message
    elif data.get("nUB", n) > n:
        yield "ub_unused", "note", f"UB is sized for nUB = {data['nUB']} channels; a tile has {n}."
    if data.get("mUB") == 0:
        message = (
            f"mUB is 0, so no piece of the sums reaches the vector cores, which have "
            f"{layer.chip.ub_bytes:,} bytes of UB."
        )
        yield "no_ub_piece", "warning", message
    if layer.split:
        message = (
            "The test that cuts the window into pieces reads a byte that the tiler has not set. "
            "We take it not to be 2; where it is, the call is usually refused."
        )
        yield "split_unsure", "note", message


def _flat(job: CoreShare, data: Mapping[str, int], key: Key, fill: int) -> Iterator[Defect]:
    layer, shape, k = job.layer, job.layer.cube.shape, job.layer.cube.k
    if key.inner_batch and job.height < layer.cube.m:
        message = (
            f"A tile stacks {data['innerBatch']} whole planes, but hoDim = {data['hoDim']} also "
            "cuts each plane. The kernel unfolds from row 0 on every core, so those that start "
            f"further down would store wrong values. {READ} Our values are right."
        )
        yield "stacked_plane_split", "warning", message
    columns = min(data["kAL1"], data["kBL1"])
    if layer.packed and key.weight == 0 and (columns < k or data["nBL1"] < job.co):
        message = (
            f"The key says that a pack's whole weight of {k:,} x {job.co} is in L1, but one load "
            f"has only {min(columns, k):,} columns of K and {data['nBL1']} channels. That kernel "
            f"would miss the rest. {READ} Our steps and values take it all."
        )
        yield "pack_cut_short", "warning", message
    if layer.dma and fill and any(shape.pads):
        message = (
            f"The slow path fills the border with 0, so offset_x = {fill} would be lost. {READ} "
            "Our values use offset_x."
        )
        yield "offset_x_dropped", "warning", message
    if layer.slow and not layer.dma:
        message = (
            f"A window that spans {max(shape.reach):,} lies wholly in the border, so the front "
            f"asks for the slow path, but the kernel still uses the unfold instruction. {READ}"
        )
        yield "slow_path_missed", "warning", message
