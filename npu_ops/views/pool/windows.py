"""Views of the windows, and of the selected output's winner."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from math import isnan
from typing import Any

from npu_ops.core.arrays import Array, numbers
from npu_ops.core.boxes import box_text, size, slices, unravel
from npu_ops.core.words import count, span
from npu_ops.figures import pool
from npu_ops.ops.pool.case import PoolCase, Problem, problem_of
from npu_ops.views import answer, charts, layout, text
from npu_ops.views.registry import View
from npu_ops.views.scene import Scene


@dataclass(frozen=True)
class Winner:
    x: Array
    value: float
    index: int
    place: tuple[int, ...]  # in x


def _winner(scene: Scene[PoolCase]) -> Winner | None:
    if (inputs := scene.inputs()) is None:
        return None
    y, indices = scene.compute(inputs, tuple((i, i + 1) for i in scene.selected))
    place = (*scene.selected[:-3], *unravel(indices.item(), scene.case.x.shape[-3:]))
    return Winner(inputs["x"], float(y.item()), indices.item(), place)


def _in_words(problem: Problem) -> str:
    lengths = [
        " or ".join(f"{length:,}" for length in sorted({windows.of(0)[1], widest}))
        for windows, widest in zip(problem.windows, problem.widest, strict=True)
    ]
    uneven = [name for name, rule in zip("DHW", problem.windows, strict=True) if rule.divisor > 1]
    overlap = f"Neighbours overlap along {', '.join(uneven)}." if uneven else "None overlap."
    return "Windows are {} deep, {} high and {} wide. {}".format(*lengths, overlap)


def _windows(scene: Scene[PoolCase]) -> None:
    problem, selected = problem_of(scene.plan), scene.selected
    text.say(f"{_in_words(problem)} Click an output to see its window and winner.")
    shown = charts.output_window(scene, pool.READABLE**2, _widest_axes(problem))
    headline = layout.box()  # filled last, so that the output never waits for a compile
    left, right = layout.columns([2, 3])
    with left:
        charts.cell_chart(scene, "pool.y", pool.window_sizes(scene.plan, shown, selected), shown)
    with right:
        winner = _winner(scene)
        corner = [start for start, _ in problem.window(selected)]
        part = pool.input_slice(problem, shown, winner.place if winner else corner)
        values = numbers(winner.x[part.indices], problem.dtype) if winner else None
        figure = pool.windows_over_slice(
            problem, part, selected, values, winner.place if winner else None
        )

        def select_reader(index: tuple[int, ...]) -> None:
            """Of the outputs that read this input, the nearest to the one selected."""
            spans = zip(selected, pool.readers(problem, index), strict=True)
            scene.select([min(max(at, start), stop - 1) for at, (start, stop) in spans])

        charts.cell_chart(scene, "pool.x", figure, part, select_reader)
    with headline:
        _headline(scene, problem, winner)
    _detail(scene, problem, winner, unfolded=False)
    answer.element(scene)


def _widest_axes(problem: Problem) -> tuple[int, int]:
    """H and W, unless one of them is flat and D is not."""
    rank = len(problem.shape)
    down, across = sorted(sorted(range(rank - 3, rank), key=lambda a: problem.shape[a] > 1)[1:])
    return down, across


def explain(scene: Scene[PoolCase]) -> None:
    problem, winner = problem_of(scene.plan), _winner(scene)
    _headline(scene, problem, winner)
    _detail(scene, problem, winner, unfolded=True)


def _headline(scene: Scene[PoolCase], problem: Problem, winner: Winner | None) -> None:
    name, box = f"y{list(scene.selected)}", problem.window(scene.selected)
    words = f"It is the maximum of {count(size([box]), 'input')}, x{box_text(box)}."
    if winner is None:
        text.callout("note", words, f"{name}:")
        return
    (d, h, w), (_, height, width) = winner.place[-3:], problem.inputs
    index = f"({d}×{height} + {h})×{width} + {w} = {winner.index}"
    which = (
        f"The last NaN wins: x{list(winner.place)}, index {index}."
        if isnan(winner.value)
        else f"The winner: x{list(winner.place)}, index {index}."
    )
    text.callout("good", f"{words} {which}", f"{name} = {winner.value:.5g}:")


def _detail(
    scene: Scene[PoolCase], problem: Problem, winner: Winner | None, unfolded: bool
) -> None:
    if winner:
        planes = partial(_planes, scene, problem, winner)
        layout.fold(scene, "planes", "The whole window, plane by plane", planes, unfolded)
    _arithmetic(scene, problem)


def _planes(scene: Scene[PoolCase], problem: Problem, winner: Winner) -> None:
    box = problem.window(scene.selected)
    part = pool.around_winner(box, winner.place)
    values = numbers(winner.x[slices(part)], problem.dtype)
    charts.chart(scene, "pool.window", pool.window_planes(part, values, winner.place))
    if part != box:
        text.aside("The window is too large to draw whole: this part is around the winner.")


def _arithmetic(scene: Scene[PoolCase], problem: Problem) -> None:
    rows = []
    for axis, (o, i, n) in enumerate(
        zip(scene.selected[-3:], problem.inputs, problem.outputs, strict=True)
    ):
        start, stop = problem.windows[axis].of(o)
        sums = f"floor({o} × {i} / {n}) = {start}", f"ceil({o + 1} × {i} / {n}) = {stop}"
        rows.append(("DHW"[axis], o, *sums, span(start, stop)))
    text.table(("Axis", "Output", "Window starts at", "and stops before", "Inputs"), rows)


def _axes(scene: Scene[PoolCase]) -> None:
    problem, selected = problem_of(scene.plan), scene.selected

    def clicked(point: Mapping[str, Any]) -> None:
        if "customdata" in point:
            (axis, output), index = point["customdata"], list(selected)
            index[axis - 3] = output
            scene.select(index)

    text.say(f"{_in_words(problem)} Each bar is one output's window; click it to select it.")
    charts.chart(scene, "pool.axes", pool.axis_windows(scene.plan, selected), clicked)
    if max(problem.outputs) > pool.WINDOWS_SHOWN:
        text.aside(f"A long axis shows the {pool.WINDOWS_SHOWN} windows around the selected one.")
    _arithmetic(scene, problem)


WINDOWS = View("pool.windows", "Windows", _windows)
AXES = View("pool.axes", "Along each axis", _axes)
