"""The sizes of the blocks in L1 while a tiler searches for them. A is the input, B the weight."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from npu_ops.ops.conv.candidates import Ladder
from npu_ops.ops.conv.nest import INPUT_BIT, WEIGHT_BIT

KEPT = ("neither", "the input", "the weight", "both")


@dataclass
class Blocks:
    state: dict[str, int]  # sizes, slot counts and flags
    pins: Mapping[str, int]  # the user's, which never change
    ladders: dict[str, Ladder]  # each size's candidates
    size: Callable[..., int]  # the bytes of a state, given as keywords
    l1_bytes: int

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

    def grow_in_step(self) -> None:
        """Give both operands the same K, the largest that fits."""
        k = self.ladders["k_a"].largest(lambda k: self.fits(**{"k_a": k, "k_b": k, **self.pins}))
        self.set(k_a=k, k_b=k)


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
