"""What a plan leaves for the run: which code to launch, and on what."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from npu_ops.ascendc import wasm
from npu_ops.ascendc.case import SourceCase
from npu_ops.ascendc.sandbox import Crash
from npu_ops.core.case import Tensor, integer
from npu_ops.core.decisions import Finding, Output
from npu_ops.core.errors import CaseError
from npu_ops.core.tiles import UnknownTiles
from npu_ops.core.tiling import Tiling

if TYPE_CHECKING:
    from npu_ops.ascendc.machine.machine import RegionRole

MAX_BLOCKS = 65535
SETTINGS = ("block_dim", "key", "workspace")  # what `tiling` may hold besides the struct's fields


class GmTensor(NamedTuple):
    """A tensor in global memory."""

    name: str
    tensor: Tensor
    role: "RegionRole"
    initial: float | None = None


def gm_tensors(inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor]) -> dict[str, GmTensor]:
    """An output with the name of an input is the same memory."""
    found = {name: GmTensor(name, tensor, "input") for name, tensor in inputs.items()}
    for name, tensor in outputs.items():
        if name in inputs and inputs[name].nbytes != tensor.nbytes:
            raise CaseError(f"{name} is both an input and an output, so both need one size")
        found[name] = GmTensor(name, tensor, "inout" if name in inputs else "output")
    return found


def as_outputs(tensors: Mapping[str, Tensor]) -> list[Output]:
    return [Output(name, tensor.shape, tensor.dtype) for name, tensor in tensors.items()]


class Workspace(NamedTuple):
    size: int


class TilingBytes(NamedTuple):
    data: bytes


# Plain bytes are passed by value, a list is a dynamic input or output, and None is absent.
Argument = GmTensor | list[GmTensor] | Workspace | TilingBytes | bytes | None


@dataclass(frozen=True)
class KernelLaunch:
    module: Callable[[], wasm.Module]  # builds it, which a plan alone does not need
    block_dim: int
    arguments: Sequence[Argument]
    printed: str = ""  # by the host code

    @property
    def operands(self) -> dict[str, GmTensor]:
        lists = (each if isinstance(each, list) else [each] for each in self.arguments)
        return {each.name: each for items in lists for each in items if isinstance(each, GmTensor)}


def source_tiling(
    case: SourceCase, name: str, settings: Mapping[str, Any], data: Mapping[str, Any], origin: str
) -> Tiling:
    given = {path.partition(".")[0] for path in case.tiling or ()}
    return Tiling(
        template=name,
        key=settings.get("key"),
        block_dim=settings.get("block_dim"),
        workspace=settings.get("workspace"),
        fidelity="user",
        data=data,
        derivations={field: "given" if field in given else origin for field in data},
        tiles=UnknownTiles(),
        chip_cores=case.soc.vector_cores,
    )


def given_settings(case: SourceCase) -> dict[str, int]:
    given = {name: value for name, value in (case.tiling or {}).items() if name in SETTINGS}
    found = {name: n if type(n) is int else integer(n) for name, n in given.items()}
    for name, value in found.items():
        if not 0 <= value < 2**64:
            raise CaseError(f"tiling.{name}: {value} is not in 0..2^64-1")
    return found


def crash_finding(crash: Crash, **place: Any) -> Finding:
    if crash.site:
        place = {**crash.site._asdict(), **place}
    return Finding("crash", "error", crash.message, place)
