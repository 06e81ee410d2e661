"""How one launch is cut up: the tiler's data, and the tiles and steps that follow from it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from npu_ops.core.chips import WORKSPACE_BYTES
from npu_ops.core.errors import CaseError
from npu_ops.core.recorder import Recorder
from npu_ops.core.steps import Allocation, Program, Site, lay_out
from npu_ops.core.tiles import NOT_RUN, Tiles, UnknownTiles

Fidelity = Literal["vendor", "model", "user"]

BUSY_SHARE = 0.75  # with fewer of the cores at work, the idle ones are worth a finding

FIDELITY_WORDS: dict[Fidelity, str] = {
    "vendor": "the vendor's tiling",
    "model": "our model, not the vendor's tiling",
    "user": "your own tiling",
}


@dataclass(frozen=True, kw_only=True)
class Tiling:
    """A template's tiler gives the tiles and the key, and `Template.tiling` adds the rest."""

    tiles: Tiles
    key: int | None = None
    workspace: int | None = WORKSPACE_BYTES
    fidelity: Fidelity = "vendor"
    template: str = ""
    block_dim: int | None = None
    data: Mapping[str, Any] = field(default_factory=dict)  # by the vendor's names
    derivations: Mapping[str, str] = field(default_factory=dict)  # how each field came about
    repeated_fields: Collection[str] = ()  # the user's, with the value that they had anyway
    chip_cores: int = 0  # cores of the kind that this kernel runs on
    why_idle: str = ""  # a sentence on the cores that get nothing; empty where that is no fault
    unused_switches: tuple[str, ...] = ()  # the operator's switches that change no step here
    loops: tuple[str, ...] = ()  # one core's loop nest as indented lines
    allocations: Sequence[Allocation] = ()  # laid out
    has_every_buffer: bool = True  # else no share of a memory can be stated
    buffers_follow_tiles: bool = False  # they are sized from the tiles, so none can be outgrown
    record: Callable[[Recorder], Program] | None = None  # writes the steps of a window
    # Where outputs differ in who stores them: each one's view of the same iterations.
    tiles_by_output: Mapping[str, Tiles] = field(default_factory=dict)
    # In a user's kernel: (output, index as for `Tiles.owner`) -> which of `sites` stored it, or -1.
    site_of: Callable[[str, Sequence[Any]], Any] | None = None
    sites: Sequence[Site] = ()
    stuck_loads: Callable[[], Iterable[str]] = tuple  # names those that lack an offset

    @property
    def has_tiles(self) -> bool:
        return not isinstance(self.tiles, UnknownTiles)

    def check_tiles(self) -> None:
        if not self.has_tiles:
            raise CaseError(NOT_RUN)

    @cached_property
    def counts(self) -> tuple[int, ...]:
        """Tiles of each launched core."""
        return tuple(map(self.tiles.count, range(self.tiles.cores)))

    @property
    def working_cores(self) -> int:
        return len(self.counts) - self.counts.count(0)

    def program(self, core: int, first: int, count: int, slots: int | None = None) -> Program:
        """The steps of up to `count` iterations from `first`.

        `slots` gives every queue that many, to compare single with double buffering.
        """
        self.check_tiles()
        if not 0 <= core < len(self.counts):
            raise CaseError(f"core {core} is not among the {len(self.counts)} launched")
        allocations = tuple(self.allocations)
        if slots is not None:
            allocations = lay_out(
                a._replace(slots=slots, events=()) if a.queue else a for a in allocations
            )
        window = range(max(first, 0), min(first + count, self.counts[core]))
        if self.record is None or not window:
            return Program(allocations, ())
        return self.record(Recorder(allocations, core, window))
