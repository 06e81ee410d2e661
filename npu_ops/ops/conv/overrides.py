"""What can be wrong with the user's own convolution tiling, and the nearest values that work.

Gaps, overflows and idle cores are found for every operator alike. These are the cube's own rules.
"""

from collections.abc import Iterator, Mapping
from math import lcm
from typing import Any

from npu_ops.core.boxes import cdiv, round_up
from npu_ops.core.decisions import Draft, Fields, Finding
from npu_ops.ops.conv.candidates import divisors
from npu_ops.ops.conv.case import AnyConv
from npu_ops.ops.conv.cube import FRACTAL
from npu_ops.ops.conv.nest import Nest
from npu_ops.ops.conv.tiler import LONGEST_LOAD

MOST_HALVINGS = 8


def report_mismatch(draft: Draft, name: str, given: int, value: int, rule: str) -> None:
    message = f"{name} is {given}, but the other fields make it {value} ({rule}), as we draw it."
    draft.find("bad_field", "error", message, fields={name: [value]})


def report_misfits(draft: Draft, nest: Nest, fields: Fields) -> None:
    """One finding for all sizes that are no whole number of what they are made of."""
    sentences, nearest = [], {}
    for name, unit, reason in _units(nest, fields.data):
        value = fields.data[name]
        if value % unit and name in fields.given:
            below = value // unit * unit
            nearest[name] = sorted({below or unit, below + unit}, key=lambda n: abs(n - value))
            options = " or ".join(map(str, sorted(nearest[name])))
            sentences.append(f"{name} is {value}, but {reason}: {options} would do.")
    if sentences:
        draft.find("bad_field", "error", " ".join(sentences), fields=nearest)
    if nest.k_al1 > LONGEST_LOAD + nest.cube.c0 and "kAL1" in fields.given:
        most = max(LONGEST_LOAD // nest.cube.plane_k, 1) * nest.cube.plane_k
        message = f"kAL1 is {nest.k_al1}, but the unfold instruction reaches only {LONGEST_LOAD}."
        draft.find("bad_field", "error", message, fields={"kAL1": [most]})


def _units(nest: Nest, data: Mapping[str, int]) -> Iterator[tuple[str, int, str]]:
    cube = nest.cube
    for name in ("mL0", "nL0"):
        yield name, FRACTAL, f"the cube multiplies in blocks of {FRACTAL}"
    yield "kL0", cube.c0, f"the cube takes K in blocks of {cube.c0}"
    if data["singleCoreCo"] < cube.n and data.get("nDim", 1) > 1:
        yield "singleCoreCo", FRACTAL, f"cores cannot share a block of {FRACTAL} channels"
    if nest.m_al1 < data["singleCoreM"]:
        yield "mAL1", nest.m_l0, f"a block is made of whole tiles of mL0 = {nest.m_l0}"
    if not nest.bypass and nest.n_bl1 < data["singleCoreCo"]:
        yield "nBL1", nest.n_l0, f"a block is made of whole tiles of nL0 = {nest.n_l0}"
    stale = f"a load must end where a step of kL0 = {nest.k_l0} does, or later steps read old data"
    if not nest.input_chunks.sound:
        planes = f"the input comes in whole planes of {cube.plane_k}, and"
        yield "kAL1", lcm(cube.plane_k, nest.k_l0), f"{planes} {stale}"
    if not nest.weight_chunks.sound:
        yield "kBL1", nest.k_l0, stale


def remedies(case: AnyConv, finding: Finding) -> Iterator[Mapping[str, Any]]:
    given = case.tiling or {}
    if nearest := finding.place.get("fields"):
        for choice in (0, -1):
            yield {"tiling": given | {name: values[choice] for name, values in nearest.items()}}
    if finding.id == "gap":
        yield from ({"tiling": given | change} for change in _covering(case, finding))
    if finding.id == "overflow":
        for name in ("kL0", "mL0", "nL0", "mAL1", "kAL1", "kBL1", "nBL1"):
            yield from ({"tiling": given | {name: size}} for size in _smaller(name, given))


def _covering(case: AnyConv, finding: Finding) -> Iterator[dict[str, int]]:
    """The smallest share that reaches the end. The pieces so far end where the gap starts."""
    shares = {
        "output depth": "singleCoreDo",
        "output channel": "singleCoreCo",
        "Ho x Wo position": "singleCoreM",
        "group pack": "singleCoreGroupOpt",
    }
    name, (covered, extent) = shares[finding.place["unit"]], finding.place["ranges"][0]
    size = cdiv(extent, covered // (case.tiling or {})[name])
    yield {name: round_up(size, FRACTAL) if name == "singleCoreCo" and size < extent else size}


def _smaller(name: str, given: Mapping[str, int]) -> list[int]:
    """Whole fractions of a size, which keep its alignment more often than not."""
    size = given.get(name, 0)
    if size < 2 * FRACTAL:
        return []
    parts = [size // part for part in divisors(size)[1:] if size // part % (FRACTAL // 2) == 0]
    return parts[:: cdiv(len(parts), MOST_HALVINGS) or 1]
