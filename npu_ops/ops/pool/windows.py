"""Which inputs each output covers along one axis."""

from math import gcd
from typing import NamedTuple

from npu_ops.core.boxes import Span

SCANNED_PIECES = 1024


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

    def total(self, outputs: Span) -> int:
        """The summed lengths of adaptive windows. Neighbours share an input, or meet exactly."""
        first, stop = outputs
        if first >= stop:
            return 0
        start, end = self.under(outputs)
        meetings = (stop - 1) // self.divisor - first // self.divisor
        return end - start + (stop - first - 1) - meetings

    def fullest(self, factor: int, pieces: int) -> int:
        """Of the first pieces of `factor` outputs, the one that covers the most inputs."""
        scanned = range(min(pieces, self.divisor, SCANNED_PIECES))
        return max(scanned, key=lambda piece: piece * factor * self.step % self.divisor, default=0)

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
