"""Ways to put cores on two axes of blocks, in the order in which the vendor meets them.

Ties go to the first, and the vendor keeps the pairs in a C++ hash set. So the order here is that
of such a set in GCC's library.
"""

from collections.abc import Iterable, Iterator
from math import gcd, sqrt

from npu_ops.ops.conv.candidates import divisors

Pair = tuple[int, int]

BUCKETS = (13, 29, 59, 127)  # a set that is as full as its buckets moves on to the next


def pairs(cores: int, x: int, y: int, guesses: Pair, more: Iterable[Pair] = ()) -> list[Pair]:
    """(i, j) with i * j <= cores, for x by y blocks. The guesses are at i.

    pairs(32, 49, 2, (4, 28)) is [(16, 2), (1, 2), (32, 1)].
    """
    found: list[Pair] = []
    buckets = BUCKETS[0]
    for pair in dict.fromkeys((*_proposed(cores, x, y, guesses), *more)):
        if len(found) == buckets != BUCKETS[-1]:
            buckets, before, found = BUCKETS[BUCKETS.index(buckets) + 1], found, []
            for earlier in before:
                _insert(found, earlier, buckets)
        _insert(found, pair, buckets)
    return found


def _insert(found: list[Pair], pair: Pair, buckets: int) -> None:
    """Before the first pair of its bucket, or in front."""
    bucket = (pair[0] ^ pair[1]) % buckets
    found.insert(
        next((at for at, (i, j) in enumerate(found) if (i ^ j) % buckets == bucket), 0), pair
    )


def _proposed(cores: int, x: int, y: int, guesses: Pair) -> Iterator[Pair]:
    def near(guess: float) -> Iterator[Pair]:
        above = [d for d in divisors(cores) if d > guess][:1]
        for divisor in above + [d for d in divisors(cores) if d >= guess][:1]:
            if cores // (i := min(divisor, x)) <= y:
                yield i, cores // i

    for guess in guesses:
        yield from near(guess)
    on_x, on_y = gcd(cores, x), gcd(cores, y)
    yield on_x, min(y, cores // on_x)
    yield min(x, cores // on_y), on_y
    if on_x == 1:
        yield min(x, cores), cores // min(x, cores)
    if on_y == 1:
        yield cores // min(y, cores), min(y, cores)
    if cores in (on_x, on_y):
        yield from near(sqrt(cores))
