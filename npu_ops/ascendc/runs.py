"""One run of a planned kernel, on fresh memory."""

import struct
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field

from npu_ops.ascendc.device import Device, LaunchStopped, room_for
from npu_ops.ascendc.launch import (
    Argument,
    GmTensor,
    KernelLaunch,
    TilingBytes,
    Workspace,
    crash_finding,
)
from npu_ops.ascendc.machine import Machine, Probe
from npu_ops.ascendc.sandbox import Crash
from npu_ops.ascendc.toolchain import STACK_BYTES
from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.case import Tensor
from npu_ops.core.chips import Chip
from npu_ops.core.decisions import Finding
from npu_ops.core.errors import CaseError

COPIED_BYTES = 2**22  # a larger output stays where it is, and keeps the sandbox's memory alive


@dataclass
class FinishedRun:
    machine: Machine
    outputs: dict[str, Array] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)  # those that are not the machine's
    files: dict[str, bytes] = field(default_factory=dict)
    launches: list[tuple[str, int]] = field(default_factory=list)  # a program's: kernel, blocks
    status: int | None = None


def as_tensor(data: Array, tensor: Tensor) -> Array:
    """A view of its bytes."""
    return data.view(arrays.numpy_dtype(tensor.dtype)).reshape(tensor.shape)


def run_kernel(
    launch: KernelLaunch,
    inputs: Mapping[str, Array],
    chip: Chip,
    auto_sync: bool,
    probe: Probe | None,
) -> FinishedRun:
    operands, sizes = launch.operands, []
    for name, each in operands.items():
        arrays.check_size(name, each.tensor.shape, each.tensor.dtype)
        if each.tensor.dtype == "int4":
            raise CaseError(f"{name} is int4, which we do not pack yet; give its bytes as int8")
        sizes.append(each.tensor.nbytes)
    for argument in launch.arguments:
        if isinstance(argument, Workspace):
            arrays.check_size("the workspace", (argument.size,), "uint8")
            sizes.append(argument.size)
    sizes += [2**20 for each in launch.arguments if isinstance(each, TilingBytes | list)]
    with closing(Device(launch.module(), room_for(sizes), chip, auto_sync, probe)) as device:
        run, sandbox = FinishedRun(device.machine), device.sandbox
        placed = {name: _place(device, each, inputs) for name, each in operands.items()}
        addresses = [_address(device, each, placed) for each in launch.arguments]
        pairs = zip(launch.arguments, addresses, strict=True)
        workspace = next((at for each, at in pairs if isinstance(each, Workspace)), 0)
        table = sandbox.place(struct.pack(f"<{len(addresses)}q", *addresses))
        try:
            sandbox.run(lambda: device.start().start())
            with suppress(LaunchStopped):
                device.launch(launch.block_dim, workspace, STACK_BYTES, "npu_block", table)
        except Crash as crash:
            run.findings.append(crash_finding(crash))
    for name, (_, tensor, role, _) in operands.items():
        if role != "input":
            data = sandbox.span(placed[name], tensor.nbytes)
            data = data.copy() if data.size < COPIED_BYTES else data
            run.outputs[name] = as_tensor(data, tensor)
    return run


def _place(device: Device, operand: GmTensor, inputs: Mapping[str, Array]) -> int:
    name, tensor, role, initial = operand
    address = device.allocate(name, tensor.nbytes, role, tensor)
    data = device.sandbox.span(address, tensor.nbytes)
    if role in ("input", "inout"):
        data[:] = inputs[name].reshape(-1).view("u1")
    elif initial is not None:
        as_tensor(data, tensor)[...] = arrays.cast(initial, tensor.dtype)
        device.machine.host_wrote(address, tensor.nbytes)
    return address


def _address(device: Device, argument: Argument, placed: Mapping[str, int]) -> int:
    if argument is None:
        return 0
    if isinstance(argument, GmTensor):
        return placed[argument.name]
    if isinstance(argument, Workspace):
        return device.allocate("workspace", argument.size, "workspace")
    if isinstance(argument, bytes):
        return device.sandbox.place(argument)
    listed = isinstance(argument, list)
    data = _tensor_list(argument, placed) if isinstance(argument, list) else argument.data
    address = device.allocate("tensor list" if listed else "tiling", len(data), "tiling")
    device.sandbox.write(address, data)
    return address


def _tensor_list(operands: list[GmTensor], placed: Mapping[str, int]) -> bytes:
    """As npu_tensor_list.h reads it."""
    shapes = [each.tensor.shape for each in operands]
    words = [word for shape in shapes for word in (len(shape) | len(shapes) << 32, *shape)] or [0]
    words = [8 * (1 + len(words)), *words, *(placed[each.name] for each in operands)]
    return struct.pack(f"<{len(words)}q", *words)
