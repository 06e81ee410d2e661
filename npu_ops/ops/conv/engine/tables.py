"""The tables that hold a chunk's geometry, so that the vector code has none.

They are listed once for a chunk and serve all its channels. Each walk has four axes, of which the
last runs along the lanes.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from npu_ops.ops.conv.engine.formats import SEGMENT


@register_jitable
def start_of(axes: Any, origin: Any) -> int:
    """The element that a chunk's sources count from."""
    start = 0
    for at in range(4):
        start += origin[at] * axes[at].stride * axes[at].pitch
    return start


@register_jitable
def meets_border(axis: Any, origin: int, pack: int) -> bool:
    """On an axis where two chunks both do not, they have the same segments."""
    first = origin * axis.stride - axis.before
    reach = (axis.runs - 1) * axis.dilation + (axis.length - 1) * axis.step + (pack - 1) * axis.gap
    return bool(first < 0 or first + reach >= axis.size)


@register_jitable
def list_segments(
    axes: Any, origin: Any, pack: int, run_words: int, masks: Any, segments: Any
) -> int:
    """List (source, target, mask) of the vectors that make up a plane, by rising target.

    The mask has a bit for each element that lies inside the tensor. A vector is stored whole, and
    the next overwrites what it spills. Rows share a vector where they follow on in the tensor.
    """
    a, b, c, along = axes[0], axes[1], axes[2], axes[3]
    step, count, starts = along.step * along.pitch, 0, masks[-4:]
    base = start_of(axes, origin)
    for run in range(a.runs * b.runs * c.runs * along.runs):
        rest = run
        for at in range(3, -1, -1):
            axis = axes[at]
            starts[at] = origin[at] * axis.stride - axis.before + rest % axis.runs * axis.dilation
            rest //= axis.runs
        _list_masks(along, starts[3], pack, masks)
        target, last_source, last_target = run * run_words, 0, -SEGMENT
        for i in range(starts[0], starts[0] + a.length * a.step, a.step):
            for j in range(starts[1], starts[1] + b.length * b.step, b.step):
                outer = _inside(a, i, pack) & _inside(b, j, pack)
                for k in range(starts[2], starts[2] + c.length * c.step, c.step):
                    row = outer & _inside(c, k, pack)
                    start = i * a.pitch + j * b.pitch + k * c.pitch + starts[3] * along.pitch - base
                    for first in range(0, along.length, SEGMENT):
                        live, source = min(SEGMENT, along.length - first), start + first * step
                        mask, used, shared = masks[first >> 4] & row, target - last_target, 0
                        if used < SEGMENT and source == last_source + used * step:
                            segments[count - 1, 2] |= mask << used * pack
                            shared = SEGMENT - used
                        if shared < live:
                            last_source, last_target = source + shared * step, target + shared
                            segments[count, 0], segments[count, 1] = last_source, last_target
                            segments[count, 2] = np.uint64(mask) >> np.uint64(shared * pack)
                            count += 1
                        target += live
    return count


@register_jitable
def _inside(axis: Any, index: int, pack: int) -> int:
    """A mask for a vector whose every word starts at `index` on this axis."""
    if index >= 0 and index + (pack - 1) * axis.gap < axis.size:
        return -1
    parts = 0
    for part in range(pack if axis.gap else 0):
        parts |= (0 <= index + part * axis.gap < axis.size) << part
    return parts * (0x1111111111111111 if pack == 4 else 0x55555555)


@register_jitable
def _list_masks(axis: Any, start: int, pack: int, masks: Any) -> None:
    """The mask of each vector of one row."""
    for first in range(0, axis.length, SEGMENT):
        live, index = min(SEGMENT, axis.length - first), start + first * axis.step
        mask = _inside(axis, index, pack) & _inside(axis, index + (live - 1) * axis.step, pack)
        if mask == -1:
            mask = (2 << (live * pack - 1)) - 1
        else:
            mask = 0
            for lane in range(live):
                mask |= (
                    _inside(axis, index + lane * axis.step, pack) & (1 << pack) - 1 << lane * pack
                )
        masks[first >> 4] = mask


@register_jitable
def list_outputs(
    axes: Any, corner: Any, origin: Any, lanes: int, vectors: Any, runs: Any
) -> tuple[int, int]:
    """Cover a chunk's positions with vectors, and list where their sums go. Returns both counts.

    A vector runs on into the next row of the plane if it reaches that far. Before its first step
    and from its stop on, all its positions read the border.
    """
    a, b, c, along = axes[0], axes[1], axes[2], axes[3]
    width, vector_count, run_count = min(along.chunk, along.box - corner[3]), 0, 0
    covered, next_sum, next_place, step = 0, -1, -1, along.y_pitch if along.chunk > 1 else 1
    for i in range(min(a.chunk, a.box - corner[0])):
        a_first, a_last = _steps_inside(a, origin[0] + i)
        for j in range(min(b.chunk, b.box - corner[1])):
            b_first, b_last = _steps_inside(b, origin[1] + j)
            for k in range(min(c.chunk, c.box - corner[2])):
                c_first, c_last = _steps_inside(c, origin[2] + k)
                first = a_first + b_first + c_first
                stop = a_last + b_last + c_last + (along.taps - 1) * along.tap_steps + 1
                start = ((i * b.length + j) * c.length + k) * along.length
                if covered > start:
                    shared = vector_count - 1
                    vectors[shared, 1] = min(vectors[shared, 1], first)
                    vectors[shared, 2] = max(vectors[shared, 2], stop)
                covered = max(covered, start)
                first_sum = vector_count * lanes - (covered - start)
                while covered < start + width:
                    vectors[vector_count, 0] = covered
                    vectors[vector_count, 1], vectors[vector_count, 2] = first, stop
                    vector_count, covered = vector_count + 1, covered + lanes
                place = (corner[0] + i) * a.y_pitch + (corner[1] + j) * b.y_pitch
                place += (corner[2] + k) * c.y_pitch + corner[3] * along.y_pitch
                if first_sum != next_sum or place != next_place:
                    runs[run_count, 0], runs[run_count, 1], runs[run_count, 2] = first_sum, place, 0
                    run_count += 1
                runs[run_count - 1, 2] += width
                next_sum, next_place = first_sum + width, place + width * step
    return vector_count, run_count


@register_jitable
def _steps_inside(axis: Any, output: int) -> tuple[int, int]:
    """The steps of the first and the last tap that this output may have inside the tensor."""
    start, first, last = output * axis.stride - axis.before, 0, axis.taps - 1
    while first < last and not axis.gap and start + first * axis.dilation < 0:
        first += 1
    while first < last and start + last * axis.dilation >= axis.size:
        last -= 1
    return first * axis.tap_steps, last * axis.tap_steps
