"""M mode: H and W are one axis, and L1 holds whole input rows.

It sizes the L0 tile, decides what stays in L1, sizes the L1 blocks, and last the step along K.
"""

from collections.abc import Mapping
from math import gcd

from npu_ops.core.boxes import cdiv
from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.decisions import Draft
from npu_ops.core.errors import GRAPH_FAILED
from npu_ops.ops.conv.a950 import sizing
from npu_ops.ops.conv.a950.layer import LONGEST_COPY, LONGEST_SIDE, WEIGHT_COST, CoreShare
from npu_ops.ops.conv.blocks import FLAGS, Blocks, Footprint, L1Search, pins_of
from npu_ops.ops.conv.candidates import Ladder, divisors, grown, k_lengths, largest_divisor
from npu_ops.ops.conv.checks import LONGEST_LOAD
from npu_ops.ops.conv.cube import FRACTAL, SUM_BYTES, up16

_SIZES = {"kAL1": "k_a", "hoL1": "m_a", "kBL1": "k_b", "nBL1": "n_b"}
_FLAGS = {"biasFullLoadFlag": "bias_full", "fixpParamsFullLoadFlag": "scale_full"}


def search(job: CoreShare, given: Mapping[str, int], draft: Draft) -> dict[str, int]:
    """The fields that the tiler chooses. A given field is held, and the rest fit around it."""
    return sizing.finished(job, _MModeSearch(job, given, draft).run(), given, draft)


class _MModeSearch:
    def __init__(self, job: CoreShare, given: Mapping[str, int], draft: Draft) -> None:
        self.job, self.given, self.draft = job, given, draft
        self.layer, self.cube, self.chip = job.layer, job.layer.cube, job.layer.chip
        self.m16, self.n16 = up16(job.height), up16(job.co)
        pins = pins_of(given, _SIZES, _FLAGS)
        slots_a, slots_b = self._slots()
        slots_a, slots_b = pins.get("slots_a", slots_a), pins.get("slots_b", slots_b)
        self.m_l0, self.n_l0 = self._l0_tile(slots_a, slots_b)
        self.items = given.get("innerBatch") or self._inner_batch()
        depth = k_lengths(self.cube, given.get("kL0"))
        ladders = {
            "k_a": depth.up_to(LONGEST_LOAD),
            "m_a": Ladder(self.m_l0, divisors(cdiv(self.m16, self.m_l0))).up_to(LONGEST_SIDE),
            "k_b": depth,
            "n_b": Ladder(self.n_l0, divisors(cdiv(self.n16, self.n_l0))),
        }
        state = FLAGS | {"slots_a": slots_a, "slots_b": slots_b}
        self.l1 = Blocks(state, pins, ladders, self._size, self.chip.l1_bytes)
        self.search = self._l1_search(slots_a, slots_b)

    def _l1_search(self, slots_a: int, slots_b: int) -> L1Search:
        job, layer, cube, pins = self.job, self.layer, self.cube, self.l1.pins
        whole = (
            pins.get("slots_a", 1) * self.items * cube.planes * BLOCK_BYTES * layer.band(job.height)
        )
        least = slots_a * self.items * BLOCK_BYTES * layer.band(self.m_l0)
        channel = cube.k * cube.item_bytes
        all_k = slots_b * self.n_l0 * channel
        # The tiler weighs the input's elements against the bytes of one tile of the weight.
        elements = cube.planes * cube.c0 * layer.band(job.height)
        return L1Search(
            l1=self.l1,
            room=self.chip.l1_bytes - self.n_l0 * layer.channel_bytes,
            input=Footprint(whole, least, cube.planes * least, elements),
            weight=Footprint(
                pins.get("slots_b", 1) * self.n16 * channel,
                max(all_k // cube.planes, self.chip.l0b_bytes),
                all_k,
                WEIGHT_COST * all_k,
            ),
            depths=job.depths,
            positions=job.height,
            channels=job.co,
        )

    def run(self) -> dict[str, int]:
        layer, l1 = self.layer, self.l1
        self._require_room()
        self._choose_residents()
        self.search.size_blocks(self.draft)
        if layer.channel_bytes:  # so a flag may be set for a tensor that is absent
            for flag, each in (
                ("bias_full", self.cube.bias_bytes),
                ("scale_full", layer.scale_bytes),
            ):
                l1.set(**{flag: l1.fits(**{flag: 1}) and each * self.n16 <= LONGEST_COPY})
        if not l1["keeps_b"]:
            l1.set(slots_b=2 if l1.fits(slots_b=2) else 1)
        k_l0, slots_a, slots_b = self._k_step()
        sums = layer.sum_slots(self.items * self.m_l0, self.n_l0)
        return {
            "hoL0": self.m_l0,
            "kL0": k_l0,
            "nL0": self.n_l0,
            "hoL1": self.m16 if l1["keeps_a"] else l1["m_a"],
            "kAL1": l1["k_a"],
            "kBL1": l1["k_b"],
            "nBL1": self.n16 if l1["keeps_b"] else l1["n_b"],
            "innerBatch": self.items,
            "pBufferFlag": sizing.slot_flags(slots_a, slots_b, sums, l1["slots_a"], l1["slots_b"]),
            "iterateMNOrder": l1["n_first"],
            "biasFullLoadFlag": l1["bias_full"],
            "fixpParamsFullLoadFlag": l1["scale_full"],
            **sizing.ub_piece(layer, self.m_l0, self.n_l0, True),
        }

    def _probe(self, m: int, n: int, slots_a: int, slots_b: int, floor: int = 0) -> int:
        """What the smallest L1 blocks under an m x n tile need. Ho does not cap its rows."""
        cube = self.cube
        plane = BLOCK_BYTES * cube.shape.size[2] * cube.span(1, m // cube.shape.out[2] + 2)
        weight = max(slots_b * cube.plane_k * n * cube.item_bytes, floor)
        return slots_a * plane + weight + n * self.layer.channel_bytes

    def _slots(self) -> tuple[int, int]:
        l1 = self.chip.l1_bytes
        least, roomy = (self._probe(FRACTAL, FRACTAL, 2, 2, n) for n in (0, self.chip.l0b_bytes))
        slots = 2 if least <= l1 else 1, 2 if roomy <= l1 else 1
        rule = "The input starts with two slots if they fit; the weight, if an L0B's worth does too"
        self.draft.decide("l1.slots", rule, "input {}, weight {}".format(*slots), bytes=least)
        return slots

    def _l0_tile(self, slots_a: int, slots_b: int) -> tuple[int, int]:
        layer, chip, given = self.layer, self.chip, self.given

        def valid(m: int, n: int) -> bool:
            return (
                SUM_BYTES * m * n <= chip.l0c_bytes
                and self._probe(m, n, slots_a, slots_b) <= chip.l1_bytes
                and layer.holds_channels(n)
            )

        ms = [given["hoL0"]] if "hoL0" in given else layer.l0_sides(self.m16, chip.l0a_bytes)
        ns = [given["nL0"]] if "nL0" in given else layer.l0_sides(self.n16, chip.l0b_bytes)
        m, n = grown([ms, ns], valid, lambda m, n: (0, 1) if m <= n else (1, 0))
        rule = "From 16 x 16, step the smaller side, or else the other, until a step does not fit"
        self.draft.decide("l0.tile", rule, f"{m} positions x {n} channels", m_sizes=ms, n_sizes=ns)
        return m, n

    def _inner_batch(self) -> int:
        job, cube, chip, m, n = self.job, self.cube, self.chip, self.m_l0, self.n_l0
        whole_plane = cube.m <= job.height <= m
        if not (self.layer.flat and cube.shape.groups == 1 and job.batch > 1 and whole_plane):
            return 1
        plane = BLOCK_BYTES * cube.shape.area
        room = chip.l1_bytes - n * cube.bias_bytes - 2 * BLOCK_BYTES * n * self.layer.taps
        limits = {
            "share": job.batch,
            "l0a": chip.l0a_bytes // (2 * BLOCK_BYTES * m),
            "l0c": chip.l0c_bytes // (2 * SUM_BYTES * m * n),
            "l1": room // (2 * plane),
        }
        most = min(limits.values())
        items = cdiv(job.batch, cdiv(job.batch, most)) if most >= 1 else 1
        rule = "A tile that holds a whole plane takes as many batch items as fit, in even passes"
        self.draft.decide("l0.inner_batch", rule, f"innerBatch {items}", **limits)
        return items

    def _require_room(self) -> None:
        layer, l1 = self.layer, self.chip.l1_bytes
        least = self.items * BLOCK_BYTES * layer.band(FRACTAL)
        least += FRACTAL * (BLOCK_BYTES * layer.taps + layer.channel_bytes)
        if least > l1 and not self.given:
            rule = "The smallest blocks must fit L1"
            fact = f"The smallest blocks take {least:,} bytes, but L1 has {l1:,}"
            self.draft.refuse("l1.least", rule, GRAPH_FAILED, fact, bytes=least, l1_bytes=l1)

    def _size(self, k_a: int, m_a: int, k_b: int, n_b: int, **state: int) -> int:
        layer, each = self.layer, self.cube.item_bytes
        size = self.cube.bias_bytes * (self.n16 if state["bias_full"] else self.n_l0)
        size += layer.scale_bytes * (self.n16 if state["scale_full"] else self.n_l0)
        if state["keeps_a"]:
            size += self.search.input.whole
        else:
            size += state["slots_a"] * self.items * (k_a // layer.taps) * each * layer.band(m_a)
        block = state["slots_b"] * k_b * n_b * each
        return size + (self.search.weight.whole if state["keeps_b"] else block)

    def _choose_residents(self) -> None:
        input, weight, room, l1 = self.search.input, self.search.weight, self.search.room, self.l1
        a, b = input.whole, weight.whole
        a_may = self.m16 <= LONGEST_SIDE and not l1.pins.keys() & {"k_a", "m_a"}
        b_may = not l1.pins.keys() & {"k_b", "n_b"}
        weight_fits = b_may and b + input.least <= room
        if a_may and b_may and a + b <= room:
            rule, keep_a, keep_b = "Both stay in L1 if they fit together", True, True
            weight_fits = True
        elif weight_fits and a <= WEIGHT_COST * b:
            rule = f"The weight, which counts {WEIGHT_COST} times, stays if it outweighs the input"
            keep_a, keep_b = False, True
        else:
            rule = "The input stays if a weight block fits beside it; else the reverse"
            keep_a = a_may and a + weight.least <= room
            keep_b = weight_fits and not keep_a
        if keep_a and 1 < self.items < self.job.batch:
            rule = "The input would fit, but more batch items follow, so only the weight can stay"
            keep_a, keep_b = False, weight_fits
            l1.set(slots_a=2)
        self.search.keep(keep_a, keep_b, rule, self.draft)
        if keep_a and l1["k_a"] < self.cube.k and not self.given:
            message = (
                f"The tiler counts the input as resident, but one load takes only {l1['k_a']:,} of "
                f"K's {self.cube.k:,} columns. So it is reloaded for every tile, through one slot."
            )
            self.draft.find("input_reloaded", "warning", message)

    def _k_step(self) -> tuple[int, int, int]:
        """kL0, and the slots of L0A and L0B."""
        job, shared = self.job, gcd(self.l1["k_a"], self.l1["k_b"])
        most = self.layer.longest_step(self.items * self.m_l0, self.n_l0)
        k = self.given.get("kL0") or largest_divisor(shared, self.cube.c0, most)
        rule = "kL0 is the largest divisor of the L1 blocks' K of which two fit L0A and L0B"
        self.draft.decide("l0.step", rule, f"kL0 {k}", shared_k=shared, l0_columns=most)
        if k != self.cube.k:
            return k, 2, 2
        one_a, one_b = job.height <= self.m_l0 and self.items >= job.batch, job.co <= self.n_l0
        if not (one_a or one_b):
            one_a = bool(self.given.get("iterateMNOrder", self.l1["n_first"]))
            one_b = not one_a
        rule = (
            "One step covers K, so an operand that never changes, or else the outer, has one slot"
        )
        self.draft.decide("l0.slots", rule, f"L0A {2 - one_a}, L0B {2 - one_b}")
        return k, 2 - one_a, 2 - one_b
