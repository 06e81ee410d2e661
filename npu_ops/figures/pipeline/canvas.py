"""Where a timeline's lanes and times fall in the figure."""

from collections.abc import Mapping
from dataclasses import dataclass

from npu_ops.analysis.hazards import Hazard
from npu_ops.analysis.trial import FlagTrial
from npu_ops.core.steps import Pipe

# The y axis counts pixels, and sizes along x assume a plot this wide.
PLOT_PX, PIPE_PX, BAR_PX, SLOT_PX = 860, 44, 24, 18
LETTER_PX = 7.7  # more than it is, so that a label also fits the narrower plot of a small window
MAX_RACES = 24  # drawn at once


@dataclass(frozen=True)
class Canvas:
    trial: FlagTrial
    start: float  # the cycles shown
    end: float
    pipes: Mapping[Pipe, float]  # each lane's middle
    slots: Mapping[tuple[str, int], float]
    width: int = PLOT_PX

    @property
    def pixel(self) -> float:
        return (self.end - self.start) / self.width

    @property
    def races(self) -> list[Hazard]:
        return [hazard for hazard in self.trial.hazards if hazard.place][:MAX_RACES]

    def us(self, cycles: float) -> float:
        return self.trial.model.microseconds(cycles)

    def shows(self, start: float, end: float) -> bool:
        return start <= self.end and end >= self.start

    def lane(self, step: int) -> float:
        return self.pipes[self.trial.program.steps[step].pipe]
