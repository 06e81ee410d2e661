"""PyTorch as a peer."""

from collections.abc import Callable
from itertools import cycle

import numpy as np
import torch

DEFAULT_THREADS = torch.get_num_threads()
PAD_MODES = {
    "constant": "constant",
    "edge": "replicate",
    "reflect": "reflect",
    "circular": "circular",
}
TURN = 4  # calls in a row with one number of threads


def as_tensor(array: np.ndarray) -> torch.Tensor:
    """The same memory, bfloat16 included."""
    if array.dtype.name != "bfloat16":
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)


def at_its_best(call: Callable[[], object]) -> Callable[[], object]:
    """The call at default threads and at one, in turns, so that the better time counts.

    PyTorch's threads can stall for milliseconds, for many calls in a row.
    """
    turns = cycle([1] * TURN + [DEFAULT_THREADS] * TURN)

    def turn() -> object:
        if (threads := next(turns)) != torch.get_num_threads():
            torch.set_num_threads(threads)
        return call()

    return turn
