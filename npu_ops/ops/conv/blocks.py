"""The sizes of the blocks in L1 while a tiler searches for them. A is the input, B the weight."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from npu_ops.core.boxes import cdiv
from npu_ops.core.decisions import Draft
from npu_ops.ops.conv.candidates import Ladder
from npu_ops.ops.conv.nest import INPUT_BIT, WEIGHT_BIT

KEPT = ("neither", "the input", "the weight", "both")
ORDERS = ("M first", "N first")


@dataclass
class Blocks:
    state: dict[str, int]  # sizes, slot counts and flags
    pins: Mapping[str, int]  # the user's, which never change
    ladders: dict[str, Ladder]  # each size's candidates
    size: Callable[..., int]  # the bytes of a state, given as keywords
    l1_bytes: int

    def __post_init__(self) -> None:
        self.take(0, *self.ladders)

    def __getitem__(self, name: str) -> int:
        return self.state[name]

    def set(self, **changes: int) -> None:
        self.state.update(changes, **self.pins)

    def take(self, index: int, *names: str) -> None:
        self.set(**{name: self.ladders[name][index] for name in names})

    def fits(self, **changes: int) -> bool:
        return self.size(**self.state | changes) <= self.l1_bytes

    def largest(self, name: str, most: float = float("inf")) -> int:
        """The largest candidate that fits, all else unchanged; 0 if none does."""
        ladder = self.ladders[name]
        fitting = ladder.leading(lambda value: value <= most and self.fits(**{name: value}))
        return ladder[fitting - 1] if fitting else 0

    def grown(self, name: str) -> int:
        """The same, but the first candidate if none fits."""
        return self.largest(name) or self.ladders[name][0]

    def grow(self, name: str) -> bool:
        """Give a size that value, and say whether it is its last candidate."""
        self.set(**{name: self.grown(name)})
        return self[name] >= self.ladders[name][-1]


# The state of an `L1Search`, but for its sizes and slots.
FLAGS = dict.fromkeys(("keeps_a", "keeps_b", "n_first", "bypass", "bias_full", "scale_full"), 0)


def pins_of(
    given: Mapping[str, int], sizes: Mapping[str, str], flags: Mapping[str, str] = {}
) -> dict[str, int]:
    """The user's fields, by the names that `sizes` and `flags` give them in a state."""
    pins = {key: given[name] for name, key in sizes.items() if given.get(name)}
    pins |= {key: bool(given[name]) for name, key in flags.items() if name in given}
    if "pBufferFlag" in given:
        pins["slots_a"] = 1 + bool(given["pBufferFlag"] & INPUT_BIT)
        pins["slots_b"] = 1 + bool(given["pBufferFlag"] & WEIGHT_BIT)
    return pins


class Footprint(NamedTuple):
    """The bytes of L1 that an operand of one core's share would take."""

    whole: int
    least: int  # its smallest block
    all_k: int  # all of K for one L0 tile
    reload: int  # what the tiler charges for loading it again, in a unit of its own


@dataclass(frozen=True, kw_only=True)
class L1Search:
    """How both chips' M modes fill L1, once the L0 tile is chosen. HW mode on a 910B does too.

    The blocks' sizes are k_a x m_a for the input, and k_b x n_b for the weight.
    """

    l1: Blocks
    room: int  # the bytes of L1 beside one tile's biases and scales
    input: Footprint
    weight: Footprint
    depths: int
    positions: int
    channels: int
    rows: int = 0  # in HW mode, the output rows that the positions make
    may_bypass: bool = False
    retries_weight_slots: bool = False

    def keep(self, input: bool, weight: bool, rule: str, draft: Draft) -> None:
        """Make these operands resident, by that rule."""
        l1 = self.l1
        l1.set(keeps_a=input, keeps_b=weight)
        if input:
            l1.set(slots_a=1)
            l1.take(-1, "k_a", "m_a")
        if weight:
            l1.set(slots_b=1)
            l1.take(-1, "k_b", "n_b")
        figures = {"input_bytes": self.input.whole, "weight_bytes": self.weight.whole}
        draft.decide("l1.resident", rule, KEPT[input + 2 * weight], **figures, room_bytes=self.room)

    def retry_weight_slots(self) -> None:
        if self.retries_weight_slots:
            self.l1.set(slots_b=2 if self.l1.fits(slots_b=2) else 1)

    def size_blocks(self, draft: Draft) -> None:
        """Grow the blocks of whatever is not resident."""
        l1 = self.l1
        if l1["keeps_a"] and l1["keeps_b"]:
            return
        if l1["keeps_a"]:
            rule = "Beside a resident input, grow the weight in K, then N"
            l1.set(n_first=True)
            if self.may_bypass and self.input.whole + self.weight.least > self.room:
                rule = "No block of the weight fits beside the resident input, so it bypasses L1"
                l1.set(bypass=True)
            elif l1.grow("k_b"):
                l1.grow("n_b")
        elif l1["keeps_b"]:
            rule = "Beside a resident weight, grow the input in K, then M"
            if l1.grow("k_a"):
                l1.grow("m_a")
        else:
            rule = self._stream_both(draft)
        weight = "bypasses L1" if l1["bypass"] else f"{l1['k_b']} x {l1['n_b']}"
        draft.decide(
            "l1.tiles",
            rule,
            f"input {l1['m_a']} x {l1['k_a']}, weight {weight}, {ORDERS[l1['n_first']]}",
            least_input_bytes=self.input.least,
            least_weight_bytes=self.weight.least,
            room_bytes=self.room,
        )

    def _stream_both(self, draft: Draft) -> str:
        """Size both blocks where neither operand is resident; return the rule that applied."""
        l1, a, b, room = self.l1, self.input, self.weight, self.room
        if a.all_k + b.all_k <= room:
            l1.take(-1, "k_a", "k_b")
            m, n, rows = l1.grown("m_a"), l1.grown("n_b"), self.rows or 1
            if n_first := self._n_first_is_cheaper(
                rows * cdiv(self.positions // rows, m), n, draft
            ):
                l1.set(n_first=True, m_a=m)
            else:
                l1.set(n_b=n)
            if self.rows:
                l1.grow("n_b" if n_first else "m_a")
            return "All of K fits for both, so grow the one whose loop is outermost"
        input_can, weight_can = a.all_k + b.least <= room, a.least + b.all_k <= room
        tiles, n = cdiv(self.positions, l1.ladders["m_a"].unit), l1.ladders["n_b"].unit
        if input_can and (not weight_can or self._n_first_is_cheaper(tiles, n, draft)):
            l1.set(n_first=True)
            l1.take(-1, "k_a")
            self.retry_weight_slots()
            l1.grow("k_b")
            l1.grow("m_a")
            return "Hold all of K for the input, then grow the weight in K and the input in M"
        if weight_can:
            l1.take(-1, "k_b")
            l1.grow("k_a")
            l1.grow("n_b")
            return "Hold all of K for the weight, then grow the input in K and the weight in N"
        if self.may_bypass and a.least + b.least > room:
            l1.set(bypass=True)
            return "The two smallest tiles do not fit together, so the weight bypasses L1"
        self.retry_weight_slots()
        k = l1.ladders["k_a"].largest(lambda k: l1.fits(**{"k_a": k, "k_b": k, **l1.pins}))
        l1.set(k_a=k, k_b=k)
        return "All of K fits for neither, so grow both in K together"

    def _n_first_is_cheaper(self, m_blocks: int, n: int, draft: Draft) -> bool:
        a, b = self.input.reload, self.weight.reload
        n_first = self.depths * (a + b * m_blocks)
        m_first = self.depths * a * cdiv(self.channels, n) + b
        rule = "N first, which reloads the weight, moves less than M first, which reloads the input"
        return draft.test("l1.order", rule, n_first < m_first, n_first=n_first, m_first=m_first)
