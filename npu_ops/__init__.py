"""What the Ascend NPU stack does with an operator call, from a shape and a chip.

Names load on first use, so that planning pays for neither numpy nor numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from npu_ops.analysis.hazards import hazards as hazards
    from npu_ops.analysis.timeline import estimate as estimate
    from npu_ops.ascendc.execution import execute as execute
    from npu_ops.ascendc.sources import read_source as read_source
    from npu_ops.core.case import Case as Case
    from npu_ops.core.errors import CaseError as CaseError
    from npu_ops.core.errors import Refused as Refused
    from npu_ops.core.layouts import from_layout as from_layout
    from npu_ops.core.layouts import to_layout as to_layout
    from npu_ops.core.plan import Plan as Plan
    from npu_ops.improving import improve as improve
    from npu_ops.models.reading import capture as capture
    from npu_ops.models.reading import report as report
    from npu_ops.ops.conv.kernel import Conv3dKernel as Conv3dKernel
    from npu_ops.planning import parse_case as parse_case
    from npu_ops.planning import plan as plan
    from npu_ops.running import replay as replay
    from npu_ops.running import run as run
    from npu_ops.searching import search as search
    from npu_ops.sweeping import sweep as sweep
    from npu_ops.verification import verify as verify
    from npu_ops.verification.kernels import verify_kernel as verify_kernel

_HOMES = {
    "Case": "core.case",
    "CaseError": "core.errors",
    "Refused": "core.errors",
    "Plan": "core.plan",
    "parse_case": "planning",
    "plan": "planning",
    "replay": "running",
    "run": "running",
    "read_source": "ascendc.sources",
    "execute": "ascendc.execution",
    "improve": "improving",
    "search": "searching",
    "sweep": "sweeping",
    "verify": "verification",
    "verify_kernel": "verification.kernels",
    "report": "models.reading",
    "capture": "models.reading",
    "hazards": "analysis.hazards",
    "estimate": "analysis.timeline",
    "pad": "ops.pad.functions",
    "adaptive_max_pool3d": "ops.pool.functions",
    "conv3d": "ops.conv.functions",
    "quant_conv": "ops.conv.functions",
    "Conv3dKernel": "ops.conv.kernel",
    "pack_scale": "ops.conv.functions",
    "to_layout": "core.layouts",
    "from_layout": "core.layouts",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("ascendc", "figures", "notebook", "tile_framework", "views"):
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)
