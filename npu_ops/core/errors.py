"""The two errors that the package raises, and the limits it states."""

MAX_RANK = 16
MAX_CORES = 4096
MAX_TILES = 2**62
MAX_TILING_VALUE = 2**48
MAX_TENSOR_BYTES = 2**32
GRAPH_FAILED, INVALID = "GRAPH_FAILED", "ACLNN_ERR_PARAM_INVALID"  # the usual refusals
NO_VALUES = "NO_VALUES"  # the status where the vendor accepts a call that no kernel could serve


class CaseError(ValueError):
    """Input that is malformed, or past one of our own limits."""


class Refused(ValueError):
    """A call that the vendor's stack refuses. `status` is the vendor's name for the refusal."""

    def __init__(self, status: str, message: str) -> None:
        super().__init__(status, message)
        self.status = status
        self.message = message

    def __str__(self) -> str:
        return f"{self.status}: {self.message}"


def check_cores(cores: int) -> None:
    if cores > MAX_CORES:
        raise CaseError(f"{cores} cores is past the limit of {MAX_CORES}")


def check_tile_count(tiles: int) -> None:
    if tiles >= MAX_TILES:
        raise CaseError(f"{tiles:.3g} tiles is past the limit of 2^62")
