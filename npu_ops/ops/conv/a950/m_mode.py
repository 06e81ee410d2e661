"""M mode: H and W are one axis, and L1 holds whole input rows.

It sizes the L0 tile, decides what stays in L1, sizes the L1 blocks, and last the step along K.
"""

from collections.abc import Mapping
from math import gcd

from npu_ops.core.boxes import cdiv, round_up
from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.decisions import Draft
from npu_ops.core.errors import GRAPH_FAILED
from npu_ops.ops.conv.a950 import sizing
from npu_ops.ops.conv.a950.layer import LONGEST_COPY, LONGEST_SIDE, WEIGHT_COST, CoreShare
from npu_ops.ops.conv.blocks import KEPT, Blocks, pins_of
from npu_ops.ops.conv.candidates import Ladder, divisors, k_lengths, k_step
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
        self.layer, self.cube, self.chip = layer, cube, chip = (
            job.layer,
            job.layer.cube,
            job.layer.chip,
        )
        self.m16, self.n16, self.n_first = up16(job.height), up16(job.co), False
        self.keeps_input = self.keeps_weight = False
        pins = pins_of(given, _SIZES, _FLAGS)
        slots_a, slots_b = self._slots()
        slots_a, slots_b = pins.get("slots_a", slots_a), pins.get("slots_b", slots_b)
        self.m_l0, self.n_l0 = self._l0_tile(slots_a, slots_b)
        self.items = given.get("innerBatch") or self._inner_batch()
        depth = k_lengths(cube, given.get("kL0"))
        ladders = {
            "k_a": depth.up_to(LONGEST_LOAD),
            "m_a": Ladder(self.m_l0, divisors(cdiv(self.m16, self.m_l0))).up_to(LONGEST_SIDE),
            "k_b": depth,
            "n_b": Ladder(self.n_l0, divisors(cdiv(self.n16, self.n_l0))),
        }
        state = {"slots_a": slots_a, "slots_b": slots_b, "bias_full": 0, "scale_full": 0}
        self.l1 = Blocks(state, pins, ladders, self._size, chip.l1_bytes)
        self.l1.take(0, *ladders)
        # Reference sizes in bytes: the whole share, the smallest tile, all of K for one L0 tile.
        self.room = chip.l1_bytes - self.n_l0 * layer.channel_bytes
        self.input_whole = self.items * cube.planes * BLOCK_BYTES * layer.band(job.height)
        self.input_least = slots_a * self.items * BLOCK_BYTES * layer.band(self.m_l0)
        self.input_all_k = cube.planes * self.input_least
        self.weight_whole = cube.k * self.n16 * cube.item_bytes
        self.weight_all_k = slots_b * cube.k * self.n_l0 * cube.item_bytes
        self.weight_least = max(self.weight_all_k // cube.planes, chip.l0b_bytes)

    def run(self) -> dict[str, int]:
        layer, l1 = self.layer, self.l1
        self._require_room()
        self._choose_residents()
        self._size_blocks()
        if layer.channel_bytes:  # so a flag may be set for a tensor that is absent
            for flag, each in (
                ("bias_full", self.cube.bias_bytes),
                ("scale_full", layer.scale_bytes),
            ):
                l1.set(**{flag: l1.fits(**{flag: 1}) and each * self.n16 <= LONGEST_COPY})
        if not self.keeps_weight:
            l1.set(slots_b=2 if l1.fits(slots_b=2) else 1)
        k_l0, slots_a, slots_b = self._k_step()
        sums = layer.sum_slots(self.items * self.m_l0, self.n_l0)
        return {
            "hoL0": self.m_l0,
            "kL0": k_l0,
            "nL0": self.n_l0,
            "hoL1": self.m16 if self.keeps_input else l1["m_a"],
            "kAL1": l1["k_a"],
            "kBL1": l1["k_b"],
            "nBL1": self.n16 if self.keeps_weight else l1["n_b"],
            "innerBatch": self.items,
            "pBufferFlag": sizing.slot_flags(slots_a, slots_b, sums, l1["slots_a"], l1["slots_b"]),
            "iterateMNOrder": self.n_first,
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
        rule = "the input starts with two slots if they fit; the weight, if an L0B's worth does too"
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
        m, n = sizing.grown([ms, ns], valid, lambda m, n: (0, 1) if m <= n else (1, 0))
        rule = "from 16 x 16, step the smaller side, or else the other, until a step does not fit"
        self.draft.decide("l0.tile", rule, f"{m} positions x {n} channels", m_sizes=ms, n_sizes=ns)
        return m, n

    def _inner_batch(self) -> int:
        job, cube, chip, m, n = self.job, self.cube, self.chip, self.m_l0, self.n_l0
        whole_plane = cube.m <= job.height <= m
        if not (self.layer.flat and cube.shape.groups == 1 and job.batch > 1 and whole_plane):
            return 1
        plane = BLOCK_BYTES * cube.shape.size[1] * cube.shape.size[2]
        room = chip.l1_bytes - n * cube.bias_bytes - 2 * BLOCK_BYTES * n * self.layer.taps
        limits = {
            "share": job.batch,
            "l0a": chip.l0a_bytes // (2 * BLOCK_BYTES * m),
            "l0c": chip.l0c_bytes // (2 * SUM_BYTES * m * n),
            "l1": room // (2 * plane),
        }
        most = min(limits.values())
        items = cdiv(job.batch, cdiv(job.batch, most)) if most >= 1 else 1
        rule = "a tile that holds a whole plane takes as many batch items as fit, in even passes"
        self.draft.decide("l0.inner_batch", rule, f"innerBatch {items}", **limits)
        return items

    def _require_room(self) -> None:
        layer, l1 = self.layer, self.chip.l1_bytes
        least = round_up(self.items * BLOCK_BYTES * layer.band(FRACTAL), BLOCK_BYTES)
        least += FRACTAL * (BLOCK_BYTES * layer.taps + layer.channel_bytes)
        if least > l1 and not self.given:
            rule = "the smallest blocks must fit L1"
            fact = "The smallest blocks take {bytes:,} bytes, but L1 has {l1_bytes:,}"
            self.draft.refuse("l1.least", rule, GRAPH_FAILED, fact, bytes=least, l1_bytes=l1)

    def _size(
        self,
        k_a: int,
        m_a: int,
        k_b: int,
        n_b: int,
        slots_a: int,
        slots_b: int,
        bias_full: int,
        scale_full: int,
    ) -> int:
        layer, each = self.layer, self.cube.item_bytes
        size = self.cube.bias_bytes * (self.n16 if bias_full else self.n_l0)
        size += layer.scale_bytes * (self.n16 if scale_full else self.n_l0)
        if self.keeps_input:
            size += slots_a * self.input_whole
        else:
            size += slots_a * self.items * (k_a // layer.taps) * each * layer.band(m_a)
        return size + slots_b * (self.weight_whole if self.keeps_weight else k_b * n_b * each)

    def _choose_residents(self) -> None:
        a, b, room, l1 = self.input_whole, self.weight_whole, self.room, self.l1
        a_may = self.m16 <= LONGEST_SIDE and not l1.pins.keys() & {"k_a", "m_a"}
        b_may = not l1.pins.keys() & {"k_b", "n_b"}
        a, b = a * l1.pins.get("slots_a", 1), b * l1.pins.get("slots_b", 1)
        weight_fits = b_may and b + self.input_least <= room
        if a_may and b_may and a + b <= room:
            rule, keep_a, keep_b = "both stay in L1 if they fit together", True, True
            weight_fits = True
        elif weight_fits and a <= WEIGHT_COST * b:
            rule = f"the weight, which counts {WEIGHT_COST} times, stays if it outweighs the input"
            keep_a, keep_b = False, True
        else:
            rule = "the input stays if a weight block fits beside it; else the reverse"
            keep_a = a_may and a + self.weight_least <= room
            keep_b = weight_fits and not keep_a
        if keep_a and 1 < self.items < self.job.batch:
            rule = "the input would fit, but more batch items follow, so only the weight can stay"
            keep_a, keep_b = False, weight_fits
            l1.set(slots_a=2)
        self.keeps_input, self.keeps_weight = keep_a, keep_b
        if keep_a:
            l1.set(slots_a=1)
            l1.take(-1, "k_a", "m_a")
        if keep_b:
            l1.set(slots_b=1)
            l1.take(-1, "k_b", "n_b")
        kept = KEPT[keep_a + 2 * keep_b]
        self.draft.decide("l1.resident", rule, kept, input_bytes=a, weight_bytes=b, room_bytes=room)
        if keep_a and l1["k_a"] < self.cube.k and not self.given:
            message = (
                f"The tiler counts the input as resident, but one load takes only {l1['k_a']:,} of "
                f"K's {self.cube.k:,} columns. So it is reloaded for every tile, through one slot."
            )
            self.draft.find("input_reloaded", "warning", message)

    def _size_blocks(self) -> None:
        if self.keeps_input and self.keeps_weight:
            return
        if self.keeps_input:
            rule, self.n_first = "beside a resident input, grow the weight in K, then N", True
            if self.l1.grow("k_b"):
                self.l1.grow("n_b")
        elif self.keeps_weight:
            rule = "beside a resident weight, grow the input in K, then M"
            if self.l1.grow("k_a"):
                self.l1.grow("m_a")
        else:
            rule = self._stream_both()
        l1, order = self.l1, "N first" if self.n_first else "M first"
        self.draft.decide(
            "l1.tiles",
            rule,
            f"input {l1['m_a']} x {l1['k_a']}, weight {l1['k_b']} x {l1['n_b']}, {order}",
            least_input_bytes=self.input_least,
            least_weight_bytes=self.weight_least,
            room_bytes=self.room,
        )

    def _n_first_is_cheaper(self, m: int, n: int) -> bool:
        """The estimate weighs the input's elements against the bytes of one tile of the weight."""
        job, weight = self.job, WEIGHT_COST * self.weight_all_k
        elements = self.cube.planes * self.cube.c0 * self.layer.band(job.height)
        n_first = job.depths * (elements + weight * cdiv(job.height, m))
        m_first = job.depths * elements * cdiv(job.co, n) + weight
        rule = "N first, which reloads the weight, moves less than M first, which reloads the input"
        return self.draft.test(
            "l1.order", rule, n_first < m_first, n_first=n_first, m_first=m_first
        )

    def _stream_both(self) -> str:
        """Size both blocks where neither operand is resident; return the rule that applied."""
        l1 = self.l1
        if self.input_all_k + self.weight_all_k <= self.room:
            l1.take(-1, "k_a", "k_b")
            m, n = self.l1.grown("m_a"), self.l1.grown("n_b")
            self.n_first = self._n_first_is_cheaper(m, n)
            l1.set(**{"m_a": m} if self.n_first else {"n_b": n})
            return "all of K fits for both, so grow the one whose loop is outermost"
        input_can = self.input_all_k + self.weight_least <= self.room
        weight_can = self.input_least + self.weight_all_k <= self.room
        if input_can and (not weight_can or self._n_first_is_cheaper(self.m_l0, self.n_l0)):
            self.n_first = True
            l1.take(-1, "k_a")
            self.l1.grow("k_b")
            self.l1.grow("m_a")
            return "hold all of K for the input, then grow the weight in K and the input in M"
        if weight_can:
            l1.take(-1, "k_b")
            self.l1.grow("k_a")
            self.l1.grow("n_b")
            return "hold all of K for the weight, then grow the input in K and the weight in N"
        l1.grow_in_step()
        return "all of K fits for neither, so grow both in K together"

    def _k_step(self) -> tuple[int, int, int]:
        """kL0, and the slots of L0A and L0B."""
        job, shared = self.job, gcd(self.l1["k_a"], self.l1["k_b"])
        most = self.layer.longest_step(self.items * self.m_l0, self.n_l0)
        k = self.given.get("kL0") or k_step(shared, self.cube.c0, most)
        rule = "kL0 is the largest divisor of the L1 blocks' K of which two fit L0A and L0B"
        self.draft.decide("l0.step", rule, f"kL0 {k}", shared_k=shared, l0_columns=most)
        if k != self.cube.k:
            return k, 2, 2
        one_a, one_b = job.height <= self.m_l0 and self.items >= job.batch, job.co <= self.n_l0
        if not (one_a or one_b):
            one_a = bool(self.given.get("iterateMNOrder", self.n_first))
            one_b = not one_a
        rule = (
            "one step covers K, so an operand that never changes, or else the outer, has one slot"
        )
        self.draft.decide("l0.slots", rule, f"L0A {2 - one_a}, L0B {2 - one_b}")
        return k, 2 - one_a, 2 - one_b
