"""The user's own convolution tiling: how a tiler takes it, its faults, and values that work.

Gaps, overflows and idle cores are found for every operator alike. These are the cube's own rules.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from math import lcm
from typing import Any, NoReturn

from npu_ops.core.boxes import cdiv, round_up
from npu_ops.core.decisions import Draft, Fields, Finding, Unusable
from npu_ops.ops.conv.candidates import divisors
from npu_ops.ops.conv.case import AnyConv
from npu_ops.ops.conv.checks import LONGEST_LOAD
from npu_ops.ops.conv.cube import FRACTAL
from npu_ops.ops.conv.nest import CHANNEL, POSITION
from npu_ops.ops.conv.tiles import ConvTiles

MOST_HALVINGS = 8
# The chosen fields for which 0 is a value. A kernel cannot loop over any other of 0.
MAY_BE_ZERO = {
    *("pBufferFlag", "iterateMNOrder", "biasFullLoadFlag", "fixpParamsFullLoadFlag"),
    *("bl1BypassFlag", "al1FullLoad", "bl1FullLoad", "kBL1", "nBL1", "mUB"),
}
_SHARES = [f"singleCore{axis}" for axis in ("Batch", "GroupOpt", "Do", "Co", "M", "Ho", "Wo")]
_WEIGHT_IN_L1 = ("kBL1", "nBL1", "bl1BypassFlag")
_SIZES = ("kL0", "mL0", "hoL0", "woL0", "nL0", "mAL1", "hoL1", "woL1", "kAL1", "kBL1", "nBL1")

Chooser = Callable[[Mapping[str, int], Draft], dict[str, int]]


def choose(
    chooser: Chooser, rules: Mapping[str, str], fields: Fields, draft: Draft
) -> dict[str, int]:
    """Run a chooser. Of the user's fields it is held only to those that it would choose otherwise.

    So the vendor's own values, typed in, give the vendor's tiling.
    """
    trial = Draft()
    try:
        free = chosen = chooser({}, trial)
        given = {
            name: Fields(fields.given).derive(name, free[name], "", int(name not in MAY_BE_ZERO))
            for name in rules
            if name in fields.given
        }
        held: dict[str, int] = {}
        while more := {name: v for name, v in given.items() if chosen[name] != v}:
            held, trial = held | more, Draft()
            chosen = chooser(held, trial) | held
    finally:
        draft.decisions += trial.decisions
        draft.findings += trial.findings
    for name, rule in rules.items():
        fields.derive(name, (free if name in given else chosen)[name], rule)
    return chosen


def refuse_bypass() -> NoReturn:
    raise Unusable(
        "This tiling has the weight bypass L1, which this call's kernel cannot do. Version 0.1.0"
        " allowed that, since it drew the call with the 910B's plain kernel; now the vendor's is"
        " shown."
    )


def follow(settled: Iterable[tuple[str, int, str]], fields: Fields, draft: Draft) -> dict[str, int]:
    """Derive the fields that the case and the chosen fields settle, and return all the data.

    In that, each of them has its right value, whatever the user gave.
    """
    data = dict(fields.data)
    for name, value, rule in settled:
        fields.settle(name, value, rule, draft)
        data[name] = value
    return data


def report_misfits(
    draft: Draft, tiles: ConvTiles, fields: Fields, m_tile: str, m_block: str
) -> None:
    """One finding for all sizes that are no whole number of what they are made of.

    `m_tile` and `m_block` are this template's names for the positions in L0 and in L1.
    """
    sentences, nearest, nest = [], {}, tiles.nest
    for name, unit, reason in _units(tiles, m_tile, m_block):
        value = fields.data[name]
        if value % unit and name in fields.given:
            below = value // unit * unit
            nearest[name] = sorted({below or unit, below + unit}, key=lambda n: abs(n - value))
            options = " or ".join(map(str, sorted(nearest[name])))
            sentences.append(f"{name} is {value}, but {options} would do. {reason}")
    if sentences:
        draft.find("bad_field", "error", " ".join(sentences), fields=nearest)
    _report_stray_step(draft, tiles, fields)
    unfolds = nest.staging in ("rows", "window")
    if unfolds and nest.k_al1 > LONGEST_LOAD + nest.cube.c0 and "kAL1" in fields.given:
        most = max(LONGEST_LOAD // nest.piece_k, 1) * nest.piece_k
        message = f"kAL1 is {nest.k_al1}, but the unfold instruction reaches only {LONGEST_LOAD}."
        draft.find("bad_field", "error", message, fields={"kAL1": [most]})


def _units(tiles: ConvTiles, m_tile: str, m_block: str) -> Iterator[tuple[str, int, str]]:
    nest, cube, channels = tiles.nest, tiles.nest.cube, tiles.axes[CHANNEL]
    for name in (m_tile, "nL0"):
        yield name, FRACTAL, f"The cube multiplies in blocks of {FRACTAL}."
    yield "kL0", cube.c0, f"The cube takes K in blocks of {cube.c0}."
    if channels.each < cube.n and channels.pieces > 1:
        yield "singleCoreCo", FRACTAL, f"Cores cannot share a block of {FRACTAL} channels."
    if nest.m_al1 < tiles.axes[POSITION].each:
        yield m_block, nest.m_l0, f"A block is made of whole tiles of {m_tile} = {nest.m_l0}."
    if not nest.bypass and nest.n_bl1 < channels.each:
        yield "nBL1", nest.n_l0, f"A block is made of whole tiles of nL0 = {nest.n_l0}."
    stale = f"A load must end where a step of kL0 = {nest.k_l0} does, or later steps read old data."
    if not nest.input_chunks.sound:
        planes = f"The input comes in whole planes of {nest.piece_k}."
        yield "kAL1", lcm(nest.piece_k, nest.k_l0), f"{planes} {stale}"
    if not nest.weight_chunks.sound:
        yield "kBL1", nest.k_l0, stale


def _report_stray_step(draft: Draft, tiles: ConvTiles, fields: Fields) -> None:
    """The user's kL0 beside chunks that the tiler could not fit around it."""
    nest = tiles.nest
    for name, chunks in (("kAL1", nest.input_chunks), ("kBL1", nest.weight_chunks)):
        if not chunks.sound and name not in fields.given:
            message = (
                f"kL0 is {nest.k_l0}, but loads of {name} = {chunks.length} do not end where its "
                "steps do, so later steps read old data."
            )
            draft.find("bad_field", "error", message)
            return


def remedies(case: AnyConv, finding: Finding) -> Iterator[Mapping[str, Any]]:
    given = case.tiling or {}
    if nearest := finding.place.get("fields"):
        for choice in (0, -1):
            yield {"tiling": given | {name: values[choice] for name, values in nearest.items()}}
    if not finding.place and (given.get("bl1BypassFlag") or 0 in map(given.get, ("kBL1", "nBL1"))):
        yield {
            "tiling": {name: v for name, v in given.items() if name not in _WEIGHT_IN_L1} or None
        }
    if finding.id == "gap":
        yield from ({"tiling": given | change} for change in _covering(given, finding))
    if finding.id == "overflow":
        for name in _SIZES:
            yield from ({"tiling": given | {name: size}} for size in _smaller(name, given))


def _covering(given: Mapping[str, int], finding: Finding) -> Iterator[dict[str, int]]:
    """The smallest share that reaches the end. The pieces so far end where the gap starts."""
    covered, extent = finding.place["ranges"][0]
    for name in (name for name in _SHARES if given.get(name) and covered % given[name] == 0):
        size = cdiv(extent, max(covered // given[name], 1))
        yield {name: round_up(size, FRACTAL) if name == "singleCoreCo" and size < extent else size}


def _smaller(name: str, given: Mapping[str, int]) -> list[int]:
    """Whole fractions of a size, which keep its alignment more often than not."""
    size = given.get(name, 0)
    if size < 2 * FRACTAL:
        return []
    parts = [size // part for part in divisors(size)[1:] if size // part % (FRACTAL // 2) == 0]
    return parts[:: cdiv(len(parts), MOST_HALVINGS) or 1]
