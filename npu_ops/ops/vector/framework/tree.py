"""The order in which a reduction folds the chunks of its axis, and the scratch it ends with."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from npu_ops.core.boxes import cdiv, round_up
from npu_ops.core.chips import BLOCK_BYTES, VECTOR_BYTES


class Round(NamedTuple):
    """`width` pair ops: accumulator j takes in number `first + j`, a chunk or an accumulator."""

    width: int
    first: int
    halves: bool  # folds the upper half of the accumulators; else takes in leftover chunks


class Pair(NamedTuple):
    """a<into> = PAIR(left, right). "c3" is a chunk of the input, and "a1" an accumulator."""

    into: int
    left: str
    right: str


def leaves(chunks: int) -> int:
    """The chunks that start as accumulators: the largest power of two among them."""
    return 1 << chunks.bit_length() - 1


def rounds(chunks: int) -> Iterator[Round]:
    """Each halving, followed by as many leftover chunks if there are still enough."""
    width = taken = leaves(chunks)
    while width := width // 2:
        yield Round(width, width, True)
        if chunks - taken >= width:
            yield Round(width, taken, False)
            taken += width


def chunks_folded(done: Sequence[Round]) -> int:
    """How many chunks each accumulator holds after these rounds."""
    chunks = 1
    for each in done:
        chunks += chunks if each.halves else 1
    return chunks


def pair(chunks: int, number: int) -> Pair:
    """One of the chunks - 1 pair ops: pair(7, 2) is a0 = PAIR(a0, c4)."""
    for count, (width, first, halves) in enumerate(rounds(chunks)):
        if number < width:
            left = "a" if count else "c"
            return Pair(number, f"{left}{number}", f"{left if halves else 'c'}{first + number}")
        number -= width
    raise IndexError(f"{chunks} chunks have {chunks - 1} pair ops")


def scratch_shape(
    opcode: str, shape: Sequence[int], axis: int, element_bytes: int
) -> tuple[int, ...] | None:
    """The temporary that the final op needs for an accumulator of `shape`."""
    width = shape[axis]
    if axis < len(shape) - 1:
        return (cdiv(width, 2), round_up(shape[-1], 8)) if "SUM" in opcode else None
    repeat = VECTOR_BYTES // element_bytes
    if width <= repeat:
        scratch = (1, BLOCK_BYTES // element_bytes)
    else:
        scratch = (shape[axis - 1], max(width // (2 * repeat), 1) * repeat)
    return scratch if axis else scratch[1:]
