"""Estimated cycles of one step. docs/pipeline.md gives the formulas and how far to trust them."""

from dataclasses import dataclass
from typing import NamedTuple

from npu_ops.core.boxes import cdiv
from npu_ops.core.chips import CHIPS, KIB, VECTOR_BYTES, Chip
from npu_ops.core.steps import NO_WORK, Program, Step, Work

FIX_ELEMENTS_PER_CYCLE = 32
TABLE_BYTES_PER_CYCLE = 32  # from L1 to the bias table or the fixpipe buffer
CUBE_FACE = 16 * 16  # m x n in one cycle
# The vendor's kernels start one core for this many bytes, so no profile times a thinner launch.
LEAST_CORE_BYTES = 4 * KIB


class Constants(NamedTuple):
    """Our fit to the vendor's published profiles, in cycles; they are not the vendor's figures."""

    load_start: int  # paid by a pipe that stood idle
    load_least: int  # for each copy
    store_start: int
    l1_load_start: int
    cube_start: int
    vector_start: int
    vector_factor: int  # 2 on an A2 whose operands share a UB bank
    scalar_element: int


_A2 = Constants(550, 21, 170, 24, 61, 22, 1, 34)
_950 = Constants(610, 39, 170, 14, 92, 31, 2, 30)


class DeviceFit(NamedTuple):
    """Our fit to kernels that were timed inside running models; docs/fidelity.md has the method."""

    launch_us: float = 1.0
    launch_us_a_core: float = 0.12
    in_l2: float = 0.4  # the share of a call's bytes that L2 serves, where all of them fit it


# Bytes a microsecond from global memory and from L2, for the whole chip, where profiles exist.
_BANDWIDTHS = {
    "Ascend910B1": (1.5e6, 5.2e6),
    "Ascend910B4": (0.65e6, 3.3e6),
    "Ascend950": (1.6e6, 5.2e6),
    "Ascend950PR_9589": (1.6e6, 5.2e6),
}


@dataclass(frozen=True)
class CycleModel:
    chip: Chip
    constants: Constants
    gm_bytes_per_us: float
    l2_bytes_per_us: float
    cores: int = 1  # that share those two
    miss: float = 1.0  # the share of loaded bytes that are not in L2
    device: DeviceFit = DeviceFit()  # noqa: RUF009

    def launch_us(self, cores: int) -> float:
        return self.device.launch_us + cores * self.device.launch_us_a_core

    def in_l2(self, tensor_bytes: int) -> float:
        """The share of a call's traffic that L2 serves. It is none at twice the size of L2."""
        return self.device.in_l2 * min(max(2 - tensor_bytes / max(self.chip.l2_bytes, 1), 0), 1)

    def carrying_us(self, size: int, miss: float) -> float:
        """The time for the whole chip to move `size` bytes, of which `miss` are not in L2."""
        return size * (miss / self.gm_bytes_per_us + (1 - miss) / self.l2_bytes_per_us)

    def microseconds(self, cycles: float) -> float:
        return cycles / max(self.chip.mhz, 1)

    def cycles(self, program: Program, step: Step, idle: bool) -> float:
        """`idle` says that the pipe had to wait, so that the step pays to start it again."""
        fit, chip, work = self.constants, self.chip, step.work
        if work == NO_WORK:
            return 0
        moved = moved_bytes(program, step) if step.pipe not in ("M", "V", "S") else 0
        match step.pipe:
            case "MTE2":
                own = idle * fit.load_start + moved / max(chip.l2_read_rate, 1)
                shared = self.carrying_us(moved * self.cores, self.miss) * chip.mhz
                return max(own, work.copies * fit.load_least, shared)
            case "MTE3":
                return idle * fit.store_start + moved / max(chip.ub_to_l2_rate, 1)
            case "MTE1":
                return work.copies * fit.l1_load_start + moved / self._l1_rate(program, step)
            case "M":
                return idle * fit.cube_start + work.elements / CUBE_FACE / self._cube_depth(work)
            case "FIX":
                return (work.elements or moved / 4) / FIX_ELEMENTS_PER_CYCLE
            case "V":
                return fit.vector_start + fit.vector_factor * self._vector_cycles(work)
            case "S":
                return fit.scalar_element * max(work.elements, 1)

    def _l1_rate(self, program: Program, step: Step) -> int:
        rates = {"L0A": self.chip.l1_to_l0a_rate, "L0B": self.chip.l1_to_l0b_rate}
        targets = [program.buffers[a.buffer].memory for a in step.accesses if a.mode == "write"]
        return max(min((rates.get(t, TABLE_BYTES_PER_CYCLE) for t in targets), default=1), 1)

    def _cube_depth(self, work: Work) -> int:
        """How much of k the cube takes in a cycle."""
        if work.element_bytes < 4:
            return 32 // work.element_bytes
        return 1 if self.chip.family == "950" else 4

    def _vector_cycles(self, work: Work) -> int:
        lanes = VECTOR_BYTES // max(work.element_bytes, 2)
        if work.kind in ("exp", "div"):
            return cdiv(work.elements, 16 if self.chip.family == "950" else 32)
        if work.kind == "reduce":
            return 7 * cdiv(work.elements, lanes)
        return cdiv(work.elements, {"gather": 5, "cast": 64}.get(work.kind, lanes))


def cycle_model(chip: Chip) -> CycleModel:
    """The model for one core that has the chip to itself. The 310P borrows the A2's constants."""
    stock = CHIPS[chip.base]  # a chip with fewer cores still has the whole memory system
    cycles_per_us = stock.cube_cores * max(chip.mhz, 1)
    derived = (max(chip.ddr_rate, 1) * cycles_per_us, max(chip.l2_read_rate, 1) * cycles_per_us)
    same_rates = (chip.ddr_rate, chip.l2_read_rate) == (stock.ddr_rate, stock.l2_read_rate)
    bandwidths = _BANDWIDTHS.get(chip.base, derived) if same_rates else derived
    return CycleModel(chip, _950 if chip.family == "950" else _A2, *bandwidths)


def moved_bytes(program: Program, step: Step) -> int:
    """What a load brings in, or what a store takes out."""
    mode = "read" if step.pipe in ("MTE3", "FIX") else "write"
    moved, buffers = 0, program.buffers
    for access in step.accesses:
        if access.mode == mode and buffers[access.buffer].memory != "GM":
            moved += (
                access.nbytes if step.pipe == "MTE1" or access.useful is None else access.useful
            )
    return moved
