"""The sizes that a tiler may choose from, at a cost that does not grow with them."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from math import gcd

from npu_ops.ops.conv.cube import Cube

_WITNESSES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37)  # they settle every number below 2^78


@dataclass(frozen=True)
class Ladder:
    """Ascending candidates: `unit` times each of `first`, then times each of `rest`."""

    unit: int
    first: tuple[int, ...]
    rest: range = range(0)

    def __len__(self) -> int:
        return len(self.first) + len(self.rest)

    def __getitem__(self, index: int) -> int:
        index += len(self) * (index < 0)
        listed = len(self.first)
        return self.unit * (self.first[index] if index < listed else self.rest[index - listed])

    def leading(self, holds: Callable[[int], bool]) -> int:
        """How many candidates pass a test that, once failed, stays failed."""
        return bisect_left(range(len(self)), True, key=lambda index: not holds(self[index]))

    def largest(self, holds: Callable[[int], bool]) -> int:
        """The last candidate that passes such a test, or the first if none does."""
        return self[max(self.leading(holds) - 1, 0)]

    def up_to(self, most: int) -> "Ladder":
        kept = max(self.leading(lambda value: value <= most), 1)
        return Ladder(self.unit, self.first[:kept], self.rest[: max(kept - len(self.first), 0)])


@lru_cache(maxsize=512)
def divisors(number: int) -> tuple[int, ...]:
    """divisors(12) is (1, 2, 3, 4, 6, 12)."""
    found = {1}
    for prime in _primes(number):
        found |= {divisor * prime for divisor in found}
    return tuple(sorted(found))


def divisors_up_to(number: int, most: int) -> list[int]:
    return [divisor for divisor in range(1, min(number, most) + 1) if number % divisor == 0]


def steps(number: int, most: int, unit: int = 1) -> list[int]:
    """The divisors and the powers of two up to both limits: steps(12, 10) is 1, 2, 3, 4, 6, 8."""
    most = max(min(number, most), 1)
    own = (divisor for divisor in divisors(max(number, 1)) if divisor <= most)
    return [unit * step for step in sorted({*own, *(1 << i for i in range(most.bit_length()))})]


@lru_cache(maxsize=512)
def core_pieces(extent: int, cores: int) -> tuple[int, ...]:
    """The pieces that an axis may be split in: those that divide it, or divide the cores."""
    of_cores = (pieces for pieces in divisors(cores) if pieces <= extent)
    return tuple(sorted({*divisors_up_to(extent, cores), *of_cores}))


def batch_pieces(batch: int, cores: int) -> tuple[int, ...]:
    return divisors(cores) if batch >= 2 * cores else core_pieces(batch, cores)


def k_lengths(cube: Cube, step: int | None = None) -> Ladder:
    """Loads of whole channel blocks that divide C1, then of whole kernel depths."""
    if step and cube.plane_k % step:  # a given kL0 needs loads that end where its steps do
        planes = step // gcd(step, cube.plane_k)
        if planes >= cube.planes:
            return Ladder(cube.k, (1,))
        return Ladder(cube.plane_k, (), range(planes, cube.planes + 1, planes))
    return Ladder(cube.plane_k, divisors(cube.c1), range(2 * cube.c1, cube.planes + 1, cube.c1))


def largest_divisor(length: int, unit: int, most: int) -> int:
    """The largest multiple of `unit` up to `most` that divides `length`; `unit` if none does."""
    return Ladder(unit, divisors(length // unit or 1)).largest(lambda step: step <= most)


def grown(
    sides: list[list[int]], valid: Callable[..., bool], turns: Callable[..., tuple[int, ...]]
) -> list[int]:
    """Step the sides of a tile through their candidates, until one step is not valid.

    `turns` says, for a tile, in which order its sides are asked whether they have a step left.
    """
    at, tile = [0] * len(sides), [side[0] for side in sides]
    going = valid(*tile)
    while going and (able := [i for i in turns(*tile) if at[i] + 1 < len(sides[i])]):
        at[able[0]] += 1
        step = [side[i] for side, i in zip(sides, at, strict=True)]
        if going := valid(*step):
            tile = step
    return tile


def _primes(number: int) -> Iterator[int]:
    for prime in _WITNESSES:
        while number % prime == 0:
            number //= prime
            yield prime
    if number > 1:
        if _is_prime(number):
            yield number
        else:
            factor = _factor(number)
            yield from (*_primes(factor), *_primes(number // factor))


def _is_prime(number: int) -> bool:
    """Miller and Rabin's test, for a number that no witness divides."""
    twos = ((number - 1) & (1 - number)).bit_length() - 1
    for witness in _WITNESSES if number > _WITNESSES[-1] ** 2 else ():
        power = pow(witness, (number - 1) >> twos, number)
        if power != 1 and all(pow(power, 1 << i, number) != number - 1 for i in range(twos)):
            return False
    return True


def _factor(number: int) -> int:
    """Pollard's rho: a proper factor of a composite, in about its fourth root of steps."""
    for shift in count(1):
        slow = fast = 2
        factor = 1
        while factor == 1:
            slow = (slow * slow + shift) % number
            fast = ((fast * fast + shift) ** 2 + shift) % number
            factor = gcd(slow - fast, number)
        if factor != number:
            break
    return factor
