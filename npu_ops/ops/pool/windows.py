"""Which inputs each output covers along one axis."""

from math import gcd
from typing import NamedTuple

Span = tuple[int, int]


class Windows(NamedTuple):
    """Output o covers [(o*step + lead) // divisor, (o*step + reach) // divisor).

    The one form holds the adaptive rule and the wrong rules that people write in its place.
    """

    step: int
    lead: int
    reach: int
    divisor: int

    def of(self, output: int) -> Span:
        """One output's window. It is never empty: a fold always reads its first element."""
        start = (output * self.step + self.lead) // self.divisor
        return start, max((output * self.step + self.reach) // self.divisor, start + 1)

    def under(self, outputs: Span) -> Span:
        """The inputs that a range of outputs covers."""
        return self.of(outputs[0])[0], self.of(outputs[1] - 1)[1]

    def counted_from(self, origin: int) -> "Windows":
        """The same windows over an input whose first `origin` elements are cut off."""
        shift = origin * self.divisor
        return self._replace(lead=self.lead - shift, reach=self.reach - shift)


def adaptive(inputs: int, outputs: int) -> Windows:
    """From floor(o*I/O) to ceil((o+1)*I/O): 5 to 3 gives [0,2), [1,4), [3,5)."""
    common = gcd(inputs, outputs)
    step, divisor = inputs // common, outputs // common
    return Windows(step, 0, step + divisor - 1, divisor)


def widest(inputs: int, outputs: int) -> int:
    """The longest adaptive window, without visiting them.

    In lowest terms, starts fall on every fraction k/divisor; the worst is the last of them.
    """
    step, _, _, divisor = adaptive(inputs, outputs)
    return (step + 2 * divisor - 2) // divisor
