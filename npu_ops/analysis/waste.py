"""A tiling that is right but slow. Arithmetic raises the suspicion, and only then is it timed."""

from typing import Any

from npu_ops.analysis.cycles import cycle_model
from npu_ops.analysis.load import busiest_core
from npu_ops.analysis.timeline import PLAYED_TILES, task_us
from npu_ops.core.decisions import Finding
from npu_ops.core.plan import Plan
from npu_ops.core.steps import reserved_bytes
from npu_ops.core.tiles import FlatTiles
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import count, duration

LEAST_US = 100  # below this, the estimate is too rough and the loss too small to warn of
LEAST_RATIO = 2
FLAT_TILES = 8  # that are timed: they are all alike, and only a factor of two matters here


def may_be_slow(plan: Plan[Any]) -> bool:
    """Whether the busiest core could near `LEAST_US`, if no steps overlapped."""
    if not (tiling := plan.tiling) or not tiling.working_cores:
        return False
    model, core = cycle_model(plan.case.soc), busiest_core(tiling)
    program = tiling.program(core, 0, 1)
    cycles = sum(model.cycles(program, step, True) * step.repeats for step in program.steps)
    return model.microseconds(cycles * tiling.counts[core]) > LEAST_US / 2


def waste(plan: Plan[Any], default: Plan[Any]) -> Finding | None:
    """The warning, if few cores or small tiles make `plan` take far longer than `default`."""
    mine, other = plan.tiling, default.tiling
    if not (mine and other and other.working_cores and (causes := _causes(mine, other))):
        return None
    slow = _time_us(plan) or 0
    if slow <= LEAST_US or not (fast := _time_us(default)) or slow < LEAST_RATIO * fast:
        return None
    message = (
        f"This tiling takes an estimated {duration(slow)}, which is {slow / fast:,.0f} times the"
        f" {duration(fast)} of the default one."
    )
    place = {"estimate_us": slow, "default_us": fast}
    return Finding("waste", "warning", " ".join([message, *causes]), place)


def _time_us(plan: Plan[Any]) -> float | None:
    """A queue of more than two slots takes longer to settle into its pace."""
    tiling = plan.tiling
    flat = tiling and isinstance(tiling.tiles, FlatTiles) and max(tiling.counts) > PLAYED_TILES
    if tiling and flat and all(buffer.slots <= 2 for buffer in tiling.allocations):
        return task_us(plan, FLAT_TILES)
    return task_us(plan)


def _causes(mine: Tiling, other: Tiling) -> list[str]:
    found = []
    most, even = (each.tiles.stored(busiest_core(each)) for each in (mine, other))
    if 2 * mine.working_cores <= other.working_cores:
        cores = count(mine.working_cores, "core")
        found.append(f"It uses {cores} where {other.working_cores} could work.")
    elif most >= 2 * even > 0:
        found.append(f"Its busiest core stores {most:,} elements where {even:,} would do.")
    tiles, fewer = sum(mine.counts), sum(other.counts)
    if tiles >= 2 * fewer:
        found.append(f"It has {tiles:,} tiles where {fewer:,} would do, and each pays to start.")
        return found
    room = reserved_bytes(other.allocations)
    for memory, size in reserved_bytes(mine.allocations).items():
        if 0 < 4 * size <= room.get(memory, 0):
            found.append(
                f"Its buffers take {size:,} bytes of {memory} where the default's take"
                f" {room[memory]:,}, so it works in many small steps."
            )
            break
    return found
