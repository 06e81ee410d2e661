"""The A2's vector core: what each record does to UB and GM, and to the tags on their bytes."""

from npu_ops.ascendc.machine import functions, library, printing, rearranging  # noqa: F401
from npu_ops.ascendc.machine.declarations import generated_headers
from npu_ops.ascendc.machine.layout import GM_GUARD, UB_SPAN
from npu_ops.ascendc.machine.machine import Machine
from npu_ops.ascendc.machine.probing import Probe

__all__ = ["GM_GUARD", "UB_SPAN", "Machine", "Probe", "generated_headers"]
