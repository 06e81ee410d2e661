"""The basic block's loads into L1, once its tile and its split are chosen."""

from collections.abc import Mapping
from typing import NamedTuple, NoReturn

from npu_ops.core.boxes import cdiv, round_down
from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.decisions import Draft
from npu_ops.core.errors import GRAPH_FAILED
from npu_ops.ops.conv.a950 import m_mode, sizing
from npu_ops.ops.conv.a950.basic_block import Option
from npu_ops.ops.conv.a950.layer import CoreShare
from npu_ops.ops.conv.candidates import divisors, largest_divisor
from npu_ops.ops.conv.checks import LONGEST_LOAD
from npu_ops.ops.conv.cube import up16


class _Loads(NamedTuple):
    rule: str
    n_first: bool
    input_channels: int
    weight_channels: int
    m_blocks: int = 1
    n_blocks: int = 1
    slots_a: int = 2
    slots_b: int = 2


def search(
    best: Option, pieces: int, job: CoreShare, given: Mapping[str, int], draft: Draft
) -> dict[str, int]:
    """`pieces` is hoDim. Around a user's fields, the search of m_mode, whose kernel this is."""
    if given:
        own_tile = given.keys() & {"hoL0", "nL0", "innerBatch"}
        tile = {} if own_tile else {"hoL0": best.m, "nL0": best.n, "innerBatch": best.items}
        return m_mode.search(job, tile | dict(given), draft)
    return sizing.finished(job, _BlockSearch(best, pieces, job, draft).run(), given, draft)


class _BlockSearch:
    def __init__(self, best: Option, pieces: int, job: CoreShare, draft: Draft) -> None:
        self.best, self.job, self.draft, layer = best, job, draft, job.layer
        self.lanes, self.one_m = layer.cube.c1 * layer.cube.c0, best.one_m or best.m >= job.height
        self.room = layer.chip.l1_bytes - layer.channel_bytes * (job.co if best.full else best.n)
        self.m_blocks = cdiv(best.m_blocks, pieces)
        self.n_blocks = cdiv(best.n_blocks, best.on_channels)
        # The bytes of one channel under a tile.
        self.a, self.b = best.items * best.inputs, layer.taps * best.n

    def run(self) -> dict[str, int]:
        best, job, layer = self.best, self.job, self.job.layer
        loads = {"both": self._both, "neither": self._neither}.get(best.keeps, self._one)()
        all_m = best.items >= job.batch if best.items > 1 else loads.m_blocks * best.m >= job.height
        all_n = loads.n_blocks * best.n >= job.co
        keeps_input = all_m and loads.input_channels == self.lanes
        keeps_weight = all_n and loads.weight_channels == self.lanes
        slots_a, slots_b = 1 if keeps_input else loads.slots_a, 1 if keeps_weight else loads.slots_b
        n_first = loads.n_first if slots_a == slots_b else slots_a == 1
        k_a, k_b = loads.input_channels * layer.taps, loads.weight_channels * layer.taps
        m = up16(job.height) if all_m else loads.m_blocks * best.m
        n = job.co if all_n else loads.n_blocks * best.n
        outcome = f"input {m} x {k_a}, weight {k_b} x {n}"
        self.draft.decide(
            "l1.tiles", loads.rule, outcome, all_of_k=best.keeps, room_bytes=self.room
        )
        most = layer.longest_step(best.items * best.m, best.n)
        rule = "Two steps of 32 columns of K must fit L0A and L0B"
        fact = f"Two slots of L0A and L0B hold {most} columns of K for this tile, but a step has 32"
        self.draft.require("l0.room", rule, most >= BLOCK_BYTES, GRAPH_FAILED, fact, columns=most)
        k_l0 = largest_divisor(min(k_a, k_b), BLOCK_BYTES, most)
        rule = "kL0 is the largest divisor of the shorter load of which two fit L0A and L0B"
        self.draft.decide("l0.step", rule, f"kL0 {k_l0}", shared_k=min(k_a, k_b), l0_columns=most)
        sums = layer.sum_slots(best.items * best.m, best.n)
        return {
            "hoL0": best.m,
            "kL0": k_l0,
            "nL0": best.n,
            "hoL1": m,
            "kAL1": k_a,
            "kBL1": k_b,
            "nBL1": n,
            "innerBatch": best.items,
            "pBufferFlag": sizing.slot_flags(2, 2, sums, slots_a, slots_b),
            "iterateMNOrder": n_first or (keeps_input and not keeps_weight),
            "biasFullLoadFlag": best.full,
            "fixpParamsFullLoadFlag": best.full,
        }

    def _refuse(self, needed: int) -> NoReturn:
        rule = "One slot of each operand must fit L1"
        fact = f"One slot of each operand takes {needed:,} bytes, but L1 has room for {self.room:,}"
        self.draft.refuse("l1.tiles", rule, GRAPH_FAILED, fact, bytes=needed, room_bytes=self.room)

    def _n_first(self, otherwise: bool) -> bool:
        return not self.best.one_n and (self.one_m or otherwise)

    def _both(self) -> _Loads:
        best, job, cube, lanes = self.best, self.job, self.job.layer.cube, self.lanes
        area = cube.shape.batch * cube.shape.area
        n_first = self._n_first(
            cdiv(area, best.on_outputs) <= job.layer.taps * cdiv(job.co, best.on_channels)
        )
        m, n, a = self.m_blocks, self.n_blocks, self.a * lanes
        b, weight = cube.k * min(best.n, job.co), cube.k * min(n * best.n, job.co)
        rule = "The input stays, beside two blocks of the weight"
        input_stays = m * a + 2 * b, _Loads(rule, True, lanes, lanes, m, 1)
        rule = "The weight stays, beside two blocks of the input"
        weight_stays = 2 * a + weight, _Loads(rule, False, lanes, lanes, 1, n)
        for needed, loads in (
            (m * a + weight, _Loads("The whole share of both stays", False, lanes, lanes, m, n)),
            *((input_stays, weight_stays) if n_first else (weight_stays, input_stays)),
            (2 * a + 2 * b, _Loads("Two blocks of each fit", n_first, lanes, lanes)),
            (a + b, _Loads("Only one block of each fits", n_first, lanes, lanes, 1, 1, 1, 1)),
        ):
            if needed <= self.room:
                return loads
        self._refuse(a + b)

    def _one(self) -> _Loads:
        """One operand has all of K, and the other takes what is left."""
        best, job, cube, lanes = self.best, self.job, self.job.layer.cube, self.lanes
        if best.keeps == "weight":
            taken, unit = cube.k * (min(best.n, job.co) if best.one_n else 2 * best.n), self.a
        elif self.one_m:
            area = min(self.m_blocks * best.inputs, cube.shape.area)
            taken, unit = best.items * lanes * area * (1 + (1 < best.items < job.batch)), self.b
        else:
            taken, unit = 2 * self.a * lanes, self.b
        for slots in (2, 1):
            channels = round_down(min((self.room - taken) // (slots * unit), lanes), BLOCK_BYTES)
            if channels > 0 and best.keeps == "weight":
                rule = "The weight has all of K, and the input as many channels as then fit"
                return _Loads(rule, False, channels, lanes, slots_a=slots)
            if channels > 0:
                rule = "The input has all of K, and the weight as many channels as then fit"
                return _Loads(
                    rule, True, lanes, channels, self.m_blocks if self.one_m else 1, slots_b=slots
                )
        self._refuse(taken + BLOCK_BYTES * unit)

    def _neither(self) -> _Loads:
        best, room, lanes = self.best, self.room, self.lanes
        for slots_a, slots_b in ((2, 2), (1, 2) if self._n_first(best.n_first) else (2, 1), (1, 1)):
            if (c := round_down(room // (slots_a * self.a + slots_b * self.b), BLOCK_BYTES)) > 0:
                break
        else:
            self._refuse(BLOCK_BYTES * (self.a + self.b))
        even = (BLOCK_BYTES * d for d in divisors(lanes // BLOCK_BYTES)[1:] if BLOCK_BYTES * d <= c)
        c = max(even, default=c)  # so that K has no tail
        a, b = slots_a * self.a * c, slots_b * self.b * c
        if not best.one_n and (self.one_m or best.n <= best.m):
            # The cap was meant for the channels, not for this multiple of them.
            times = min(min(room - b, self.a * lanes) // a, LONGEST_LOAD // self.job.layer.taps)
            rule = "Both take the same channels, and the input a multiple from the spare room"
            return _Loads(rule, True, c * max(times, 1), c, 1, 1, slots_a, slots_b)
        rule = "Both take the same channels, and the weight a multiple from the spare room"
        times = min(room - a, self.b * lanes) // b
        return _Loads(rule, False, c, c * max(times, 1), 1, 1, slots_a, slots_b)
