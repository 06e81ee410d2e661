"""Which elements of its sources a call used for one element of its result."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npu_ops.ascendc.machine.instructions import Copy, Fold, Route, Rule, Scalar, Span
from npu_ops.ascendc.machine.lanes import lane_start
from npu_ops.ascendc.machine.layout import BLOCK, UB_BYTES, Record
from npu_ops.ascendc.machine.reductions import group_lanes, ordering_of, result_bytes
from npu_ops.ascendc.machine.serving import INSTRUCTIONS
from npu_ops.ascendc.machine.types import BIT, shown_dtype, width_of
from npu_ops.ascendc.provenance.watching import Element, Watched, byte_at, ordinal_of
from npu_ops.ascendc.stepping import Mark
from npu_ops.core.boxes import round_up
from npu_ops.core.trace import Mode, Trace
from npu_ops.core.words import count

SHOWN_SOURCES = 3  # of a call that has many
_FOLDED = {
    Fold.SUM: "It adds up {elements}.",
    Fold.MAX: "It takes the largest of {elements}.",
    Fold.MIN: "It takes the smallest of {elements}.",
}


class Sources(NamedTuple):
    elements: Sequence[Element] = ()
    remark: str = ""
    scalar: bool = False  # a number from the kernel's own code takes part
    padding: bool = False


def sources_of(
    trace: Trace, seen: Watched, span: range, write: Record, element: Element
) -> Sources:
    row, accesses = INSTRUCTIONS[seen.call["op"]], trace.accesses_of(span)
    reads = accesses[accesses["mode"] == Mode.READ]
    if row.family == "scalars":
        return Sources(scalar=not row.action & Scalar.RAW)
    if row.family == "copies":
        return _copied(seen.call, reads[0], write, element)
    if row.family in ("vector", "gather"):
        return _lanewise(seen, reads, element)
    if row.family == "reductions":
        return _reduced(seen, reads, element)
    ordinal, width = ordinal_of(write, element.address) or 0, width_of(element.type)
    if row.shape:
        sources = [Element(int(r["buffer"]), int(byte_at(r, ordinal)), element.type) for r in reads]
        return Sources(sources)
    if row.name == "Brcb" and len(accesses) == 2:
        address = int(byte_at(reads[0], ordinal // BLOCK * width))
        return Sources([Element(int(reads[0]["buffer"]), address, element.type)])
    if not len(reads):
        return Sources()
    code = int(seen.call["operands"][1]["type"]) or element.type
    ordinals = np.arange(0, int(reads[0]["size"]) * int(reads[0]["count"]), width_of(code))
    picked = _pick(seen, reads[0], byte_at(reads[0], ordinals), code)
    remark = "We do not know which lanes of its sources this call used; these are some of them."
    return Sources(picked, remark)


def _lanewise(seen: Watched, reads: NDArray[Any], element: Element) -> Sources:
    row, call, target = INSTRUCTIONS[seen.call["op"]], seen.call, seen.streams[0]
    repeat = lane = 0
    for repeats, lanes in _grid(seen):
        starts: Any = lane_start(target, repeats, lanes)
        hit = (starts <= element.address) & (element.address < starts + width_of(int(target.bits)))
        if target.bits == 1 and element.type == BIT:
            hit &= lanes % 8 == element.bit
        if hit.any():
            at = np.argwhere(hit)[-1]
            repeat, lane = int(repeats[at[0], 0]), int(lanes[at[1]])

    def source(number: int) -> Element:
        address = int(lane_start(seen.streams[number], repeat, lane))
        code = BIT if seen.streams[number].bits == 1 else int(call["operands"][number]["type"])
        read = next(each for each in reads if ordinal_of(each, address) is not None)
        return Element(int(read["buffer"]), address, code, lane % 8)

    if row.family == "gather":
        offset = int(seen.value(source(2))[0])
        address = int(call["operands"][1]["address"] + call["args"][0]) + offset
        return Sources([Element(int(reads[-1]["buffer"]), address, element.type), source(2)])
    numbers = [
        n for n in range(0 if row.rule & Rule.READS_TARGET else 1, 4) if seen.streams[n].bits
    ]
    scalar = not seen.streams[2].bits and row.shape != "unary" and row.name not in ("Cast", "Copy")
    if row.rule & Rule.SELECT:
        first = bool(seen.value(source(3))[0])
        numbers, scalar = [n for n in numbers if n != (2 if first else 1)], scalar and not first
    return Sources([source(number) for number in numbers], scalar=scalar)


def _reduced(seen: Watched, reads: NDArray[Any], element: Element) -> Sources:
    call, span = seen.call, INSTRUCTIONS[seen.call["op"]].action
    code, fold = int(call["operands"][1]["type"]), Fold(call["args"][0] % len(Fold))
    starts, numbers = [], []
    for repeats, lanes in _grid(seen):
        starts.append(np.ravel(lane_start(seen.streams[1], repeats, lanes)))
        numbers.append(np.ravel(repeats * seen.lanes + lanes))
    addresses, lane_numbers = np.concatenate(starts), np.concatenate(numbers)
    if span != Span.TENSOR:
        width, target = width_of(code), call["operands"][0]
        size = result_bytes(ordering_of(span, fold, call["args"][1]), width)
        each = group_lanes(span, width)
        repeat, lane = np.divmod(lane_numbers, seen.lanes)
        groups = repeat * target["repeat_stride"] * (seen.lanes // each) + lane // each
        addresses = addresses[groups == (element.address - target["address"]) // size]
    picked = _pick(seen, reads[0], addresses, code, fold)
    remark = _FOLDED[fold].format(elements=count(len(addresses), "element"))
    some = f" {len(picked)} of them follow." if 1 < len(picked) < len(addresses) else ""
    return Sources(picked, remark + some)


def _pick(
    seen: Watched, read: Record, addresses: Any, code: int, fold: int = Fold.SUM
) -> list[Element]:
    """The first that is junk; else the winner; else the first ones and the last."""
    data, marks = seen.content(int(read["buffer"]), addresses, width_of(code))
    if (marks == Mark.JUNK).any():
        chosen = [int(np.argmax(marks == Mark.JUNK))]
    elif fold != Fold.SUM:
        values = data.view(shown_dtype(code)).astype(float)
        chosen = [int(values.argmax() if fold == Fold.MAX else values.argmin())]
    else:
        chosen = sorted({*range(min(SHOWN_SOURCES - 1, len(addresses))), len(addresses) - 1})
    return [Element(int(read["buffer"]), int(addresses[at]), code) for at in chosen]


def _grid(seen: Watched) -> Iterator[tuple[Any, Any]]:
    """The repeats, as a column, and the lanes of each piece."""
    for lane, lanes, first, repeats in seen.pieces:
        yield (
            np.arange(first, first + min(repeats, UB_BYTES))[:, None],
            np.arange(lane, lane + lanes),
        )


def _copied(call: Record, read: Record, write: Record, element: Element) -> Sources:
    form, route, _, size, _, left, right, _ = call["args"].tolist()
    ordinal = ordinal_of(write, element.address) or 0
    if route == Route.LOAD and form >= Copy.SHORT_PADDED:
        width = width_of(int(call["operands"][0]["type"]))
        size &= 2**21 - 1 if form == Copy.PADDED else 2**16 - 1
        row, column = divmod(ordinal, round_up((left + right) * width + size, BLOCK))
        if not 0 <= column - left * width < size:
            return Sources(remark="It pads the row.", padding=True)
        ordinal = row * size + column - left * width
    source = element._replace(buffer=int(read["buffer"]), address=int(byte_at(read, ordinal)))
    if write["mode"] == Mode.ATOMIC:
        return Sources([source, element], "The store is atomic, so it combines these two.")
    return Sources([source])
