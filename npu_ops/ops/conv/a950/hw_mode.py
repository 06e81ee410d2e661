"""HW mode: a tile is ho x wo outputs, and L1 holds only the window under a block of them.

The input's K in L1, `a`, counts channels; on the slow path (`dma`), unfolded columns.
"""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from math import gcd

from npu_ops.core.boxes import cdiv
from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.decisions import Draft, Unusable
from npu_ops.core.errors import GRAPH_FAILED
from npu_ops.ops.conv.a950 import sizing
from npu_ops.ops.conv.a950.layer import LONGEST_COPY, LONGEST_SIDE, WEIGHT_COST, CoreShare
from npu_ops.ops.conv.blocks import KEPT, ORDERS, Blocks, pins_of
from npu_ops.ops.conv.candidates import Ladder, divisors, grown, largest_divisor, steps
from npu_ops.ops.conv.checks import LONGEST_LOAD
from npu_ops.ops.conv.cube import FRACTAL, SUM_BYTES, up16

SIZES = ("a", "k_b", "ho", "wo", "n_b")
L0_SIDES = ("hoL0", "woL0", "nL0")


def search(job: CoreShare, given: Mapping[str, int], draft: Draft) -> dict[str, int]:
    """The fields that the tiler chooses. A given field is held, and the rest fit around it."""
    return sizing.finished(job, _HwModeSearch(job, given, draft).run(), given, draft)


class _HwModeSearch:
    def __init__(self, job: CoreShare, given: Mapping[str, int], draft: Draft) -> None:
        self.job, self.given, self.draft = job, given, draft
        layer, cube, chip = job.layer, job.layer.cube, job.layer.chip
        self.layer, self.cube, self.chip = layer, cube, chip
        self.w16, self.n16, self.n_first = up16(job.width), up16(job.co), False
        self.kh, self.kw = (1, 1) if layer.split else cube.shape.kernel[1:]
        pins = pins_of(given, {"kBL1": "k_b", "hoL1": "ho", "woL1": "wo", "nBL1": "n_b"})
        least = self._size(cube.c0, self.kh * self.kw * cube.c0, 1, FRACTAL, FRACTAL, 2, 2)
        slots = 1 if layer.dma or least > chip.l1_bytes else 2
        state = {name: pins.get(name, slots) for name in ("slots_a", "slots_b")}
        self.sides = self._l0_sides()
        self.tile = self._l0_tile()
        if layer.split or layer.dma:
            self._choose_piece(state)
        self.taps = self.kh * self.kw
        self.cut = layer.split or self.taps < layer.taps
        self.unfolding = 1 if layer.dma else self.taps  # columns of K for each unit of `a`
        if "kAL1" in given:
            pins["a"] = cdiv(given["kAL1"], self.unfolding)
        self.all_a = cube.k if layer.dma else cube.c1 * cube.c0  # of one depth tap
        self.all_b = cube.k if layer.dma else cube.planes * self.taps * cube.c0
        whole = self._input(cube.shape.kernel[0] * self.all_a, job.height, self.w16)
        self.input_whole = whole * (layer.taps if layer.dma else 1)
        self.weight_whole = self.all_b * self.n16 * cube.item_bytes
        self.l1 = Blocks(state, pins, self._ladders(), self._size, chip.l1_bytes)

    def run(self) -> dict[str, int]:
        layer, l1 = self.layer, self.l1
        keeps_weight = self._size_blocks()
        if self._covers_input() and not layer.split and l1["a"] == self.all_a:
            l1.set(slots_a=1)
        size, rest = self._size(**l1.state), (self.n16 - l1["n_b"]) * layer.channel_bytes
        room = size < l1.l1_bytes and size + rest <= l1.l1_bytes
        full = self.cube.bias_bytes * self.n16 <= LONGEST_COPY and (keeps_weight or room)
        k_a, k_b = l1["a"] * self.unfolding, l1["k_b"]
        k_l0 = self._k_step(gcd(k_a, k_b))
        if layer.split or layer.dma:
            k_a = k_b = min(k_a, k_b)
        piece = sizing.ub_piece(layer, self.tile[1], self.tile[2], self.tile[0] == 1)
        slots_a, slots_b = self._l0_slots(k_l0) if k_l0 == self.all_b else (2, 2)
        ho, wo, n = self.tile
        sums = layer.sum_slots(ho * wo, n)
        return {
            **dict(zip(L0_SIDES, self.tile, strict=True)),
            "kL0": k_l0,
            "hoL1": l1["ho"],
            "woL1": l1["wo"],
            "kAL1": k_a,
            "kBL1": k_b,
            "nBL1": l1["n_b"],
            "pBufferFlag": sizing.slot_flags(slots_a, slots_b, sums, l1["slots_a"], l1["slots_b"]),
            "iterateMNOrder": self.n_first,
            "biasFullLoadFlag": full,
            "fixpParamsFullLoadFlag": full,
            **({"khL1": self.kh, "kwL1": self.kw} if layer.split or layer.dma else {}),
            **piece,
        }

    def _input(self, a: int, ho: int, wo: int) -> int:
        cube = self.cube
        area = ho * wo if self.layer.dma else cube.span(1, ho, self.kh) * cube.span(2, wo, self.kw)
        return a * cube.item_bytes * area

    def _size(
        self, a: int, k_b: int, ho: int, wo: int, n_b: int, slots_a: int, slots_b: int
    ) -> int:
        channel = slots_b * k_b * self.cube.item_bytes + self.layer.channel_bytes
        return slots_a * self._input(a, ho, wo) + n_b * channel

    def _in_ub(self, ho: int, wo: int) -> bool:
        return BLOCK_BYTES * ho * wo <= self.chip.ub_bytes

    def _l0_sides(self) -> list[list[int]]:
        job, chip = self.job, self.chip
        most = min(chip.l0a_bytes, chip.l0c_bytes) // (2 * BLOCK_BYTES)
        sides = (
            steps(job.height, most // job.width),
            steps(self.w16 // FRACTAL, cdiv(most, FRACTAL), FRACTAL),
            self.layer.l0_sides(self.n16, chip.l0b_bytes),
        )
        held = zip(L0_SIDES, sides, strict=True)
        return [[self.given[name]] if name in self.given else side for name, side in held]

    def _l0_tile(self) -> list[int]:
        layer, chip, c0 = self.layer, self.chip, self.cube.c0
        k_b = c0 if layer.dma else self.kh * self.kw * c0

        def valid(ho: int, wo: int, n: int) -> bool:
            return (
                2 * BLOCK_BYTES * ho * wo <= chip.l0a_bytes
                and SUM_BYTES * ho * wo * n <= chip.l0c_bytes
                and layer.holds_channels(n)
                and self._size(c0, k_b, ho, wo, n, 1, 1) <= chip.l1_bytes
                and (not layer.dma or self._in_ub(ho, wo))
            )

        tile = grown(self.sides, valid, lambda ho, wo, n: (2, 1, 0) if n < ho * wo else (1, 0, 2))
        self.draft.decide(
            "l0.tile",
            "From 1 x 16 x 16, step the channels while they are fewer than the positions, else the "
            "columns, then the rows, until a step does not fit",
            "{} x {} positions x {} channels".format(*tile),
            **dict(zip(("ho_sizes", "wo_sizes", "n_sizes"), self.sides, strict=True)),
        )
        return tile

    def _choose_piece(self, slots: Mapping[str, int]) -> None:
        """With `split` this counts the input's taps twice, so pieces come out small."""
        l1, (_, height, width) = self.chip.l1_bytes, self.cube.shape.kernel

        def size(kh: int, kw: int) -> int:
            self.kh, self.kw = kh, kw
            return self._size(kh * kw * self.cube.c0, kh * kw * self.cube.c0, *self.tile, **slots)

        for name, whole in (("khL1", height), ("kwL1", width)):
            if whole % self.given.get(name, 1):
                raise Unusable(f"{name} is {self.given[name]}, which does not divide {whole} taps.")
        if (least := size(1, 1)) > l1 and not self.given:
            rule = "One tap under the L0 tile must fit L1"
            fact = f"One tap under the L0 tile takes {least:,} bytes, but L1 has {l1:,}"
            if slots["slots_a"] > 1:
                fact += ". The tiler sized that tile for one slot, and then asks for two"
            self.draft.refuse("l1.piece", rule, GRAPH_FAILED, fact, bytes=least, l1_bytes=l1)
        across, down = Ladder(1, divisors(width)), Ladder(1, divisors(height))
        kw = self.given.get("kwL1") or across.largest(lambda n: size(1, n) <= l1)
        kh = self.given.get("khL1") or down.largest(lambda n: size(n, kw) <= l1)
        rule = "L1 holds the widest piece of the window that fits, then the tallest"
        self.draft.decide("l1.piece", rule, f"{kh} x {kw} taps", bytes=size(kh, kw), l1_bytes=l1)

    def _ladders(self) -> dict[str, Ladder]:
        cube, (ho, wo, n), plane = self.cube, self.tile, self.taps * self.cube.c0
        step = self.given.get("kL0", 1)  # a given one needs loads that end where its steps do
        blocks = tuple(d for d in divisors(cube.c1) if d * plane % step == 0) or (cube.c1,)
        ladders = {
            "a": Ladder(plane // self.unfolding, blocks),
            "k_b": Ladder(plane, blocks),
            "ho": Ladder(ho, divisors(max(self.job.height // ho, 1))),
            "wo": Ladder(wo, divisors(cdiv(self.w16, wo))),
            "n_b": Ladder(n, divisors(cdiv(self.n16, n))),
        }
        if not self.layer.dma:
            ladders["a"] = ladders["a"].up_to(LONGEST_LOAD // self.taps)
            for name, axis, taps in (("ho", 1, self.kh), ("wo", 2, self.kw)):
                ladder = ladders[name]
                ladders[name] = ladder.up_to(ladder.largest(self._addressable(axis, taps)))
        return ladders

    def _addressable(self, axis: int, taps: int) -> Callable[[int], bool]:
        return lambda outputs: self.cube.span(axis, outputs, taps) <= LONGEST_SIDE

    def _residents(self) -> tuple[bool, bool]:
        job, layer, l1, dma = self.job, self.layer, self.l1, self.layer.dma
        a, room = self.input_whole, l1.l1_bytes
        b = self.weight_whole + self.n16 * layer.channel_bytes
        whole = (
            not (self.cut or l1.pins.keys() & {"a", "ho", "wo"})
            and self._addressable(1, self.kh)(job.height)
            and self._addressable(2, self.kw)(self.w16)
            and (
                self._in_ub(job.height, self.w16) if dma else job.height * self.w16 <= LONGEST_SIDE
            )
        )
        weight_may = not (self.cut or l1.pins.keys() & {"k_b", "n_b"})
        input_fits = whole and a + self._size(**l1.state | {"slots_a": 0}) <= room
        input_fits &= dma or self.cube.c1 * self.cube.plane_k <= LONGEST_LOAD
        weight_fits = weight_may and b + self._size(**l1.state | {"n_b": 0}) <= room
        heavier = b + (WEIGHT_COST - 1) * self.weight_whole >= a
        both = whole and weight_may and a + b <= room
        keep_b = both or (weight_fits and (heavier or not input_fits))
        keep_a = both or (input_fits and not keep_b)
        self.draft.decide(
            "l1.resident",
            "Both stay in L1 if they fit together; else the heavier of those that fit, where the "
            f"weight counts {WEIGHT_COST} times",
            KEPT[keep_a + 2 * keep_b],
            input_bytes=a,
            weight_bytes=self.weight_whole,
            l1_bytes=room,
        )
        return keep_a, keep_b

    def _size_blocks(self) -> bool:
        """Return whether the weight is resident."""
        l1, (keep_a, keep_b) = self.l1, self._residents()
        if keep_a:
            l1.set(
                slots_a=1, a=self.cube.shape.kernel[0] * self.all_a, ho=self.job.height, wo=self.w16
            )
        if keep_b:
            l1.set(slots_b=1, k_b=self.all_b, n_b=self.n16)
        if keep_a and keep_b:
            return True
        if keep_b:
            rule = "Beside a resident weight, grow the input in K, then its columns and rows"
            self._grow("a")
            self._grow_area()
        elif keep_a:
            rule, self.n_first = "Beside a resident input, grow the weight in K, then N", True
            self._grow("k_b")
            self._grow("n_b")
        else:
            rule = self._stream_both()
        if not all(l1[name] for name in SIZES):
            self._give_up()
        blocks = (
            f"input {l1['ho']} x {l1['wo']} x {l1['a'] * self.unfolding}, weight {l1['k_b']} x"
            f" {l1['n_b']}, {ORDERS[self.n_first]}"
        )
        self.draft.decide("l1.tiles", rule, blocks, bytes=self._size(**l1.state))
        return keep_b

    def _give_up(self) -> None:
        l1 = self.l1
        l1.take(0, *(name for name in SIZES if not l1[name]))
        if not self.given:  # a user's sizes are drawn, with their overflow
            rule = "The smallest blocks under the L0 tile must fit L1"
            size, room = self._size(**l1.state), l1.l1_bytes
            fact = f"The smallest blocks under the L0 tile take {size:,} bytes; L1 has {room:,}"
            self.draft.refuse("l1.least", rule, GRAPH_FAILED, fact, bytes=size, l1_bytes=room)

    def _grow(self, name: str) -> None:
        """A load of a whole depth tap goes on to take several."""
        l1, value = self.l1, self.l1.largest(name)
        if name != "n_b" and value == l1.ladders[name][-1] and not self.layer.split:
            taps = range(1, self.cube.shape.kernel[0] + 1)
            value *= bisect_left(taps, True, key=lambda j: not l1.fits(**{name: j * value}))
        l1.set(**{name: value})

    def _grow_area(self) -> None:
        l1 = self.l1
        l1.take(0, "ho")
        for name, other in (("wo", "ho"), ("ho", "wo")):
            first, across = l1.ladders[name][0], max(l1[other], 1)
            most = (self.chip.ub_bytes // BLOCK_BYTES if self.layer.dma else LONGEST_SIDE) // across
            l1.set(**{name: l1.largest(name, max(most, first * self.layer.dma))})

    def _zigzag(self) -> None:
        l1, inputs, weights = self.l1, self.l1.ladders["a"], self.l1.ladders["k_b"]
        l1.take(0, "ho", "wo", "n_b")
        pair = {"a": 0, "k_b": 0}
        for turn in range(min(2 * len(inputs), 2 * len(weights) - 1)):
            step = {"a": inputs[turn // 2], "k_b": weights[(turn + 1) // 2]}
            if not l1.fits(**step | dict(l1.pins)):
                break
            pair = step
        l1.set(**pair)

    def _covers_input(self) -> bool:
        return self.l1["ho"] >= self.job.height and self.l1["wo"] >= self.job.width

    def _stream_both(self) -> str:
        """Size both blocks where neither operand is resident; return the rule that applied."""
        l1, heavier = self.l1, WEIGHT_COST * self.weight_whole >= self.input_whole

        def holds(a: int, k_b: int) -> bool:
            return l1.fits(a=a, k_b=k_b) and (self.layer.dma or a * self.layer.taps <= LONGEST_LOAD)

        input_can, weight_can = holds(self.all_a, l1["k_b"]), holds(l1["a"], self.all_b)
        if holds(self.all_a, self.all_b):
            rule = "All of K fits for both, so grow the weight in N, then the input's area"
            l1.set(a=self.all_a, k_b=self.all_b)
            self._grow("n_b")
            self._grow_area()
        elif weight_can and (heavier or not input_can):
            rule = "Hold all of K for the weight, then grow the input in K and the weight in N"
            l1.set(k_b=self.all_b)
            self._grow("a")
            self._grow("n_b")
        elif input_can:
            rule = "Hold all channels of the input, then grow the weight in K and the input's area"
            self.n_first = True
            l1.set(a=self.all_a)
            self._grow("k_b")
            self._grow_area()
        else:
            rule, self.n_first = "All of K fits for neither, so grow them in K by turns", heavier
            self._zigzag()
        if not all(l1[name] for name in SIZES) or not l1.fits():
            rule, self.n_first = "Two slots do not fit, so grow one of each in K by turns", False
            l1.set(slots_a=1, slots_b=1)
            self._zigzag()
        all_input = self._covers_input() and l1["a"] >= self.all_a
        if all_input != (l1["n_b"] >= self.job.co and l1["k_b"] >= self.all_b):
            self.n_first = all_input
        return rule

    def _whole_tile(self) -> tuple[bool, bool]:
        """Whether one L0 tile has all of the share's positions, and all of its channels."""
        ho, wo, n = self.tile
        return self.job.height <= ho and self.job.width <= wo, self.n16 <= n

    def _k_step(self, shared: int) -> int:
        (ho, wo, n), l1 = self.tile, self.l1
        most, each = self.layer.longest_step(ho * wo, n), self.all_b * self.cube.item_bytes
        one_load = l1["a"] == self.all_a and l1["k_b"] == self.all_b
        fits = ho * wo * each <= self.chip.l0a_bytes and n * each <= self.chip.l0b_bytes
        rule = "kL0 is the largest divisor of the L1 blocks' K of which two fit L0A and L0B"
        k = largest_divisor(shared, self.cube.c0, most)
        if all(self._whole_tile()) and one_load and fits:
            rule, k = "The share is one tile, and all of its K fits L0A and L0B once", self.all_b
        k = self.given.get("kL0", k)
        self.draft.decide("l0.step", rule, f"kL0 {k}", shared_k=shared, l0_columns=most)
        return k

    def _l0_slots(self, k_l0: int) -> tuple[int, int]:
        """One step covers K, so an operand that stays needs only one slot."""
        one_a, one_b = self._whole_tile()
        rule = "One step covers K, so an operand that never changes has one slot"
        if not (one_a or one_b):
            rule = "One step covers K, so the outer operand is sized anew, with one slot if larger"
            sums = self.layer.sum_slots(self.tile[0] * self.tile[1], self.tile[2])
            if self.given.get("iterateMNOrder", self.n_first):
                one_a = any([self._regrow(1, "wo", k_l0, sums), self._regrow(0, "ho", k_l0, sums)])
            else:
                one_b = self._regrow(2, "n_b", k_l0, sums)
        outcome = "L0A {}, L0B {}; {} x {} x {}".format(2 - one_a, 2 - one_b, *self.tile)
        self.draft.decide("l0.slots", rule, outcome)
        return 2 - one_a, 2 - one_b

    def _regrow(self, side: int, block: str, k_l0: int, sums: int) -> bool:
        """Size one side of the L0 tile anew, toward a square; say whether it became larger."""
        chip, tile, before = self.chip, self.tile, self.tile[side]
        sizes = [size for size in self.sides[side] if self.l1[block] % size == 0]
        if len(sizes) <= 1:
            return False
        tile[side], step = sizes[0], 2 * k_l0 * self.cube.item_bytes
        for size in sizes[1:]:
            ho, wo, n = (size if i == side else now for i, now in enumerate(tile))
            if side == 2:
                allowed = step * n <= chip.l0b_bytes and self.layer.holds_channels(n)
            else:
                allowed = step * ho * wo <= chip.l0a_bytes
            if not allowed or sums * SUM_BYTES * ho * wo * n > chip.l0c_bytes:
                break
            tile[side] = size
            if (n >= ho * wo) if side == 2 else (ho * wo >= n):
                break
        return tile[side] > before
