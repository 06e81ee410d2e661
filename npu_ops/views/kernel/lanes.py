"""A core's buffers at one moment: each as a strip of its lanes, with values under it."""

from collections.abc import Sequence
from html import escape
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npu_ops.ascendc.stepping import BufferState, Mark, Moment
from npu_ops.figures import theme
from npu_ops.views import fields, layout, surface
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Field

ROW, ROWS = 8, 8  # of values
PIECES = 160  # of a strip, at most
SHOWN_BUFFERS = 24
MEANINGS = {
    Mark.DATA: "Values that the kernel loaded or computed",
    Mark.JUNK: "Never written, or made from what never was",
    Mark.STALE: "Left from before this buffer's AllocTensor",
    Mark.PADDING: "What a copy put in to fill a block",
    Mark.MASKED: "Inside a repeat of this call, but switched off by its mask",
}


def label(buffer: BufferState) -> str:
    return f"{buffer.name} slot {buffer.slot}" if buffer.use else buffer.name


def number(value: Any) -> str:
    """Short enough for a cell."""
    return str(value) if isinstance(value, int | np.integer) else f"{float(value):.4g}"


def buffers(scene: Scene[Any], moment: Moment) -> None:
    """Past SHOWN_BUFFERS, only those that the call touched."""
    parts = [
        _buffer(each, _colour(scene, each))
        for place, each in enumerate(moment.buffers)
        if each.values.size and (place < SHOWN_BUFFERS or each.read.any() or each.written.any())
    ]
    keys = "".join(
        f'<span title="{words}"><i class="npu-{mark.name.lower()}"></i>{mark.name.lower()}</span>'
        for mark, words in MEANINGS.items()
    )
    keys += (
        '<span><i class="npu-read"></i>read</span><span><i class="npu-written"></i>written</span>'
    )
    body = (
        f'{"".join(parts)}<div class="npu-keys">{keys}</div>' if parts else "No buffer is set up."
    )
    surface.current().html(f'<div class="npu npu-lanes">{body}</div>')


def _colour(scene: Scene[Any], buffer: BufferState) -> str:
    tiling = scene.plan.tiling
    return theme.buffer_colours(tiling)[buffer.name] if tiling else theme.MUTED


def _buffer(buffer: BufferState, colour: str) -> str:
    is_blank = bool((buffer.marks == Mark.JUNK).all()) and not buffer.written.any()
    facts = [buffer.use, "" if is_blank else f"{buffer.values.size:,} × {buffer.dtype}"]
    if (at := np.flatnonzero(buffer.read)).size:
        facts.append(f"the call reads {at.size:,} from {at[0]:,}")
    if (at := np.flatnonzero(buffer.written)).size:
        facts.append(f"the call writes {at.size:,} from {at[0]:,}")
    head = f"<b>{escape(label(buffer))}</b> <small>{' · '.join(filter(None, facts))}</small>"
    shows_values = not is_blank or buffer.read.any()
    values = _cells(buffer, lanes_at_edges(buffer)) if shows_values else ""
    return f'<div style="--b: {colour}">{head}{_strip(buffer)}{values}</div>\n'


def _kinds(buffer: BufferState) -> NDArray[np.uint8]:
    """Lanes that look alike have the same number."""
    return np.asarray(buffer.marks * 4 + buffer.read + 2 * buffer.written, np.uint8)


def _classes(kind: int) -> str:
    touch = " npu-written" if kind & 2 else " npu-read" if kind & 1 else ""
    return f"npu-{Mark(kind >> 2).name.lower()}{touch}"


def _strip(buffer: BufferState) -> str:
    """Where lanes change too often to draw, a piece looks like the least ordinary of them."""
    kinds = _kinds(buffer)
    starts = np.flatnonzero(np.diff(kinds, prepend=255))
    if starts.size > PIECES:
        starts = np.linspace(0, kinds.size, PIECES, endpoint=False).astype(int)
    looks, pieces = np.maximum.reduceat(kinds, starts).tolist(), []
    for kind, (start, stop) in zip(looks, pairwise([*starts.tolist(), kinds.size]), strict=True):
        words = f"{start:,} to {stop - 1:,}: {Mark(kind >> 2).name.lower()}"
        pieces.append(
            f'<i class="{_classes(kind)}" style="flex: {stop - start}" title="{words}"></i>'
        )
    return f'<div class="npu-strip">{"".join(pieces)}</div>'


def lanes_at_edges(buffer: BufferState) -> list[int]:
    """One row: the first lanes, and those on either side of where the lanes change."""
    size = buffer.values.size
    changes = np.flatnonzero(np.diff(_kinds(buffer))) + 1
    lanes: list[int] = []
    for edge in (*changes[:3].tolist(), size):
        lanes += [edge - 1, edge] if changes.size > 1 else [edge - 2, edge - 1, edge, edge + 1]
    wanted = dict.fromkeys(lane for lane in (0, *lanes[: ROW - 2], *range(ROW)) if 0 <= lane < size)
    return sorted(list(wanted)[:ROW])


def _cells(buffer: BufferState, lanes: Sequence[int]) -> str:
    kinds, cells = _kinds(buffer), []
    for before, lane in zip([lanes[0] - 1, *lanes], lanes, strict=False):
        value, mark = buffer.values[lane], Mark(buffer.marks[lane])
        classes = _classes(kinds[lane]) + " npu-leap" * (lane > before + 1)
        note = f" {mark.name.lower()}" if mark else ""
        cells.append(
            f'<span class="{classes}" title="[{lane}] = {value!s}{note}">'
            f"<small>{lane}{note} </small>{number(value)} </span>"
        )
    return f'<div class="npu-cells">{"".join(cells)}</div>'


def inside(scene: Scene[Any], moment: Moment) -> None:
    """Any lanes of one buffer; at first, of the one that the call wrote or read."""
    held = {label(each): each for each in moment.buffers if each.values.size}
    if not held:
        return
    usual = max(held, key=lambda name: (held[name].written.any(), held[name].read.any()))
    with layout.row("bottom"):
        field = Field("select", "Look inside", fields.labelled(list(held)), width=220)
        buffer = held[fields.option(scene, "buffer", field, usual)]
        field = fields.number_field("From lane", buffer.values.size)
        first = fields.option(scene, "lane", field, 0)
    cells = _cells(buffer, range(first, min(first + ROW * ROWS, buffer.values.size)))
    colour = _colour(scene, buffer)
    surface.current().html(f'<div class="npu npu-lanes" style="--b: {colour}">{cells}</div>')
