"""Recording what a PyTorch model calls. Meta tensors are enough, so nothing need be computed."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn.modules import module as modules
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from npu_ops.core.chips import Chip
from npu_ops.models import calls
from npu_ops.models.calls import Described, ModelCall
from npu_ops.models.reports import ModelReport
from npu_ops.models.torch_calls import from_function, is_known

_NO_KERNEL = (
    "empty",
    "new_empty",
    "_unsafe_view",
    "_local_scalar",
    "sym_",
    "is_",
    "lift",
    "_record",
)


@contextmanager
def recording(soc: str | Chip | None) -> Iterator[ModelReport]:
    report = ModelReport(kind="capture", name="PyTorch").on_chip(soc or calls.DEFAULT_CHIP)
    tape = _Tape(report.soc)
    with (
        modules.register_module_forward_pre_hook(tape.enter),
        modules.register_module_forward_hook(tape.leave, always_call=True),
        _CircularPads(tape),
        _Kernels(tape),
    ):
        try:
            yield report
        finally:
            report.calls.extend(calls.counted(tape.calls))


class _Tape:
    def __init__(self, soc: Chip) -> None:
        self.soc, self.thread, self.paused = soc, threading.get_ident(), False
        self.calls: list[ModelCall] = []
        self.paths: dict[int, str] = {}  # by a module's id
        self.inside: list[str] = []

    def enter(self, module: torch.nn.Module, *_: Any) -> None:
        if threading.get_ident() != self.thread:  # the hooks are those of the whole process
            return
        if not self.inside:
            self.paths = {id(each): path for path, each in module.named_modules()}
        self.inside.append(self.paths.get(id(module)) or type(module).__name__)

    def leave(self, *_: Any) -> None:
        if threading.get_ident() == self.thread:
            del self.inside[-1:]

    def record(self, function: str, arguments: Any, keywords: Any, result: Any) -> None:
        results = _value(result if isinstance(result, list | tuple) else [result])
        outputs = [each for each in results if isinstance(each, Described)]
        arguments, keywords = _value(arguments), {key: _value(v) for key, v in keywords.items()}
        call = ModelCall(
            name=self.inside[-1] if self.inside else function,
            kernel=function,
            soc=self.soc,
            shapes=calls.shapes_text(arguments) or calls.shapes_text(outputs),
        )
        found = calls.attempt(from_function, function, arguments, keywords, outputs)
        self.calls.append(calls.with_case(call, found))


def _value(item: Any) -> Any:
    if isinstance(item, torch.Tensor):
        return Described(() if item.is_nested else tuple(item.shape), str(item.dtype))
    return [_value(each) for each in item] if isinstance(item, list | tuple) else item


class _Kernels(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, tape: _Tape) -> None:
        super().__init__()
        self.tape = tape

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        # Under inference_mode, a function arrives before it is taken apart into its kernels.
        if is_known(name) or name == "_convolution_mode":
            with self:
                if (result := func.decompose(*args, **kwargs)) is not NotImplemented:
                    return result
        result = func(*args, **kwargs)
        if not (self.tape.paused or func.is_view or name.startswith(_NO_KERNEL)):
            self.tape.record(name, args, kwargs, result)
        return result


class _CircularPads(TorchFunctionMode):  # type: ignore[misc]
    """The dispatcher sees only the copies that such a pad is made of."""

    def __init__(self, tape: _Tape) -> None:
        super().__init__()
        self.tape = tape

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        is_pad = getattr(func, "__name__", "") == "pad"
        if not is_pad or "circular" not in (*args[2:3], kwargs.get("mode")):
            return func(*args, **kwargs)
        self.tape.paused = True
        try:
            result = func(*args, **kwargs)
        finally:
            self.tape.paused = False
        self.tape.record("pad", args, kwargs, result)
        return result
