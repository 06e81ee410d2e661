"""The single-core tiler. The operator's is a fork of the library's; `library` picks between them.

It sizes the L0 tile, decides what stays in L1, sizes the L1 tiles, and last the step along K.
"""

from collections.abc import Mapping
from math import gcd

from npu_ops.core.boxes import cdiv, round_up
from npu_ops.core.chips import KIB
from npu_ops.core.decisions import Draft
from npu_ops.core.errors import GRAPH_FAILED
from npu_ops.ops.conv.a2.job import TilerJob
from npu_ops.ops.conv.blocks import FLAGS, Blocks, Footprint, L1Search, pins_of
from npu_ops.ops.conv.candidates import Ladder, divisors, grown, k_lengths, largest_divisor, steps
from npu_ops.ops.conv.checks import LONGEST_LOAD
from npu_ops.ops.conv.cube import FRACTAL, SUM_BYTES, up16
from npu_ops.ops.conv.nest import INPUT_BIT, L0A_BIT, L0B_BIT, L0C_BIT, WEIGHT_BIT

LONGEST_STEP = 4095  # the operator's limit on kL0


_SIZES = {"kAL1": "k_a", "mAL1": "m_a", "kBL1": "k_b", "nBL1": "n_b"}
_FLAGS = {"iterateMNOrder": "n_first", "biasFullLoadFlag": "bias_full", "bl1BypassFlag": "bypass"}


def search(job: TilerJob, given: Mapping[str, int], draft: Draft) -> dict[str, int]:
    """The fields that the tiler chooses. A given field is held, and the rest fit around it."""
    return _Search(job, given, draft).run()


class _Search:
    def __init__(self, job: TilerJob, given: Mapping[str, int], draft: Draft) -> None:
        self.job, self.given, self.draft = job, given, draft
        self.cube = cube = job.cube
        pins = pins_of(given, _SIZES, _FLAGS)
        if weight_tile := [given[name] for name in ("kBL1", "nBL1") if name in given]:
            pins.setdefault("bypass", not all(weight_tile))
        self.m16, self.n16, l1_bytes = up16(job.m), up16(job.co), job.chip.l1_bytes
        self.pointwise, self.by_rows = job.mode == "pointwise", job.mode == "hw_mode"
        self.width = cube.shape.out[2] if self.by_rows else self.m16  # that L1 blocks are cut from
        least = 2 * job.plane_bytes(FRACTAL) + FRACTAL * job.bias_bytes
        least += FRACTAL * FRACTAL * cube.item_bytes * self.pointwise  # a block of the weight
        slots_a = pins.get("slots_a", 2 if least <= l1_bytes else 1)
        slots_b = pins.get("slots_b", 1 if job.library else 2)
        self.m_l0, self.n_l0 = self._l0_tile(slots_a)
        depth = self._k_candidates()
        tiles = max(self.width // self.m_l0, 1) if self.by_rows else cdiv(self.m16, self.m_l0)
        ladders = {
            "k_a": depth if self.pointwise else depth.up_to(LONGEST_LOAD + cube.c0 * job.library),
            "m_a": Ladder(self.m_l0, divisors(tiles)),
            "k_b": depth,
            "n_b": Ladder(self.n_l0, divisors(cdiv(self.n16, self.n_l0))),
        }
        state = FLAGS | {"slots_a": slots_a, "slots_b": slots_b}
        self.l1 = Blocks(state, pins, ladders, self._size, l1_bytes)
        self.search = self._l1_search(slots_a, slots_b)

    def _l1_search(self, slots_a: int, slots_b: int) -> L1Search:
        job, k, each = self.job, self.cube.k, self.cube.item_bytes
        a, b, least = job.input_bytes, k * self.n16 * each, slots_a * job.plane_bytes(self.m_l0)
        column = self.n_l0 * each
        all_k = slots_b * k * column
        # The library weighs the input's elements against the bytes of one tile of the weight.
        reloads = (a // each, all_k) if job.library else (a, b)
        return L1Search(
            l1=self.l1,
            room=job.chip.l1_bytes - self.n_l0 * job.bias_bytes,
            input=Footprint(a, least, k * least // job.plane_k, reloads[0]),
            weight=Footprint(
                b, (2 if self.pointwise else slots_b) * job.plane_k * column, all_k, reloads[1]
            ),
            depths=job.depths,
            positions=job.m,
            channels=job.co,
            rows=job.rows * self.by_rows,
            may_bypass=not self.pointwise,
            retries_weight_slots=job.library,
        )

    def run(self) -> dict[str, int]:
        self._choose_residents()
        self.search.size_blocks(self.draft)
        self._try_full_bias()
        k_l0, l0_bits = self._k_step()
        if not self.pointwise:  # its weight is laid out anew on the way, so never bypasses L1
            self._finish(k_l0)
        l1 = self.l1
        two_sums = 2 * SUM_BYTES * self.m_l0 * self.n_l0 <= self.job.chip.l0c_bytes
        slot_bits = INPUT_BIT * (l1["slots_a"] - 1) + WEIGHT_BIT * (l1["slots_b"] - 1)
        n_b = self.n16 if l1["keeps_b"] else l1["n_b"]
        return {
            "mL0": self.m_l0,
            "kL0": k_l0,
            "nL0": self.n_l0,
            "kAL1": l1["k_a"],
            "mAL1": self.width if l1["keeps_a"] else l1["m_a"],
            "kBL1": 0 if l1["bypass"] else l1["k_b"],
            "kBL1Tail": self.job.tail(l1["k_b"]),
            "nBL1": 0 if l1["bypass"] else n_b,
            "pBufferFlag": l0_bits + L0C_BIT * two_sums + slot_bits,
            "al1FullLoad": int(l1["keeps_a"]),
            "bl1FullLoad": int(l1["keeps_b"]),
            "bl1BypassFlag": int(l1["bypass"]),
            "iterateMNOrder": int(l1["n_first"]),
            "biasFullLoadFlag": int(l1["bias_full"]),
            **self.given,
        }

    def _l0_tile(self, slots_a: int) -> tuple[int, int]:
        job, chip, each = self.job, self.job.chip, self.cube.item_bytes
        bias_table = KIB if job.library else chip.bt_bytes

        def sides(extent: int, operand_bytes: int) -> list[int]:
            return steps(extent // FRACTAL, min(operand_bytes, chip.l0c_bytes) // KIB, FRACTAL)

        def valid(m: int, n: int) -> bool:
            weight = 2 * FRACTAL * n * each
            in_l1 = slots_a * job.plane_bytes(m) + n * job.bias_bytes + weight * self.pointwise
            return (
                2 * FRACTAL * m * each <= chip.l0a_bytes
                and weight <= chip.l0b_bytes
                and SUM_BYTES * m * n <= chip.l0c_bytes
                and in_l1 <= chip.l1_bytes
                and (self.pointwise or n * job.bias_bytes <= bias_table)
            )

        ms, ns = sides(self.width, chip.l0a_bytes), sides(self.n16, chip.l0b_bytes)
        most_m, most_n = grown([ms, ns], valid, lambda m, n: (0,) if m <= n else (1, 0))
        m, n = self.given.get("mL0", most_m), self.given.get("nL0", most_n)
        if "mL0" in self.given and "nL0" not in self.given:
            n = max((n for n in ns if n <= most_n and valid(m, n)), default=FRACTAL)
        elif "nL0" in self.given and "mL0" not in self.given:
            m = max((m for m in ms if m <= most_m and valid(m, n)), default=FRACTAL)
        rule = "From 16 x 16, step the smaller side until a step is off its list or does not fit"
        self.draft.decide("l0.tile", rule, f"mL0 {m}, nL0 {n}", m_sizes=ms, n_sizes=ns)
        return m, n

    def _k_candidates(self) -> Ladder:
        cube, step = self.cube, self.given.get("kL0")
        if not self.pointwise:
            return k_lengths(cube, step)
        unit = round_up(step or 1, FRACTAL)  # the kernel transposes blocks of 16 x 16
        if cube.c0 == unit:
            return Ladder(unit, divisors(cube.c1))
        return Ladder(unit, (), range(1, max(cube.k // unit, 1) + 1))

    def _size(self, k_a: int, m_a: int, k_b: int, n_b: int, **state: int) -> int:
        job = self.job
        size = job.bias_bytes * (self.n16 if state["bias_full"] else self.n_l0)
        if state["keeps_a"]:
            size += self.search.input.whole
        else:
            size += state["slots_a"] * (k_a // job.plane_k) * job.plane_bytes(m_a)
        if state["bypass"]:
            return size
        block = state["slots_b"] * k_b * n_b * self.cube.item_bytes
        return size + (self.search.weight.whole if state["keeps_b"] else block)

    def _try_full_bias(self) -> None:
        if self.cube.bias_bytes and self.l1.fits(bias_full=True):
            self.l1.set(bias_full=True)

    def _choose_residents(self) -> None:
        input, weight, room = self.search.input, self.search.weight, self.search.room
        a, b = input.whole, weight.whole
        weight_fits = b + input.least <= room
        input_fits = a + weight.least * self.pointwise <= room
        if self.by_rows and self.width % FRACTAL:
            rule = "Rows that are no multiple of 16 long cannot stay; the weight does if it fits"
            keep_a, keep_b = False, weight_fits
        elif a + b <= room:
            rule, keep_a, keep_b = "Both stay in L1 if they fit together", True, True
        elif not self.job.library and a <= b:
            rule = "The larger, the weight, stays if an input tile fits beside it; else the reverse"
            keep_a, keep_b = not weight_fits and a + weight.least <= room, weight_fits
        else:
            rule = "The input stays if it fits; else the weight, if an input tile fits beside it"
            keep_a, keep_b = input_fits, not input_fits and weight_fits
        self.search.keep(keep_a, keep_b, rule, self.draft)

    def _k_step(self) -> tuple[int, int]:
        """kL0, and the bits of the L0 operands that get two slots."""
        cube, chip, l1 = self.cube, self.job.chip, self.l1
        shared = l1["k_a"] if l1["bypass"] else gcd(l1["k_a"], l1["k_b"])
        limit = cube.k if self.job.library else LONGEST_STEP
        room_a = chip.l0a_bytes // (self.m_l0 * cube.item_bytes)  # in columns of K
        room_b = chip.l0b_bytes // (self.n_l0 * cube.item_bytes)
        all_m, all_n, bits = self.m_l0 == self.m16, self.n_l0 == self.n16, L0A_BIT | L0B_BIT
        one_load = shared == cube.k == self.given.get("kL0", cube.k)
        if one_load and cube.k <= min(room_a, room_b, limit):
            if all_m and all_n:
                bits = 0
            elif all_m and 2 * cube.k <= room_b:
                bits = L0B_BIT
            elif all_n and 2 * cube.k <= room_a:
                bits = L0A_BIT
        if bits == L0A_BIT | L0B_BIT:
            rule = "kL0 is the largest divisor of the L1 tiles' K of which two fit L0A and L0B"
            most = min(room_a // 2, room_b // 2, shared if self.pointwise else limit)
            k = largest_divisor(shared, FRACTAL if self.pointwise else cube.c0, most)
        else:
            rule = "All of K fits L0, and an operand that has only one tile needs only one slot"
            k = cube.k
        k = self.given.get("kL0", k)
        figures = {"shared_k": shared, "l0a_columns": room_a, "l0b_columns": room_b}
        self.draft.decide("l0.step", rule, f"kL0 {k}", **figures)
        return k, bits

    def _finish(self, k_l0: int) -> None:
        l1, k_a = self.l1, self.l1["k_a"]
        if not l1["bypass"] and self.draft.test(
            "l1.bypass",
            "A weight tile in L1 that is no larger than its L0 tile goes straight to L0B",
            l1["k_b"] == k_l0 and l1["n_b"] == self.n_l0,
            l1_tile=(l1["k_b"], l1["n_b"]),
            l0_tile=(k_l0, self.n_l0),
        ):
            l1.set(bypass=True)
        if not l1["bypass"]:
            if not l1["keeps_b"]:
                self.search.retry_weight_slots()
            return
        l1.set(slots_b=1)
        ladder = l1.ladders["k_a"]
        count = ladder.leading(lambda k: l1.fits(k_a=k))
        fitting = (ladder[i] for i in reversed(range(count)))
        longer = next((k for k in fitting if k >= k_a and k % k_l0 == 0), None)
        if self.job.library and not self.given:  # the vendor's tiler crashes here
            rule = "With the weight bypassing L1, at least the smallest input tile must fit it"
            least, room = self.search.input.least, self.search.room
            figures = {"least_input_bytes": least, "room_bytes": room}
            fact = (
                f"The smallest input tile takes {least:,} bytes, but L1 has room for {room:,}, and"
                " the vendor's tiler crashes on that"
            )
            fits = longer is not None
            self.draft.require("l1.input_fits", rule, fits, GRAPH_FAILED, fact, **figures)
        l1.set(k_a=longer or k_a)
        if l1["k_a"] >= ladder[-1]:
            l1.grow("m_a")
        self._try_full_bias()
        rule = "The input takes the L1 that a bypassing weight leaves: first in K, then in M"
        self.draft.decide("l1.regrow", rule, f"input {l1['m_a']} x {l1['k_a']}")
