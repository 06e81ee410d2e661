"""The high-level calls, and the rare basic ones that are built like them.

They follow the documented formulas in float32, and not the vendor's instructions, so a device's
last bits may differ.
"""

from npu_ops.ascendc.machine.library import (  # noqa: F401
    folds,
    layouts,
    norms,
    quantizing,
    shaping,
    softmax,
    sorting,
)
