"""The chip, as a launch sees it: global memory handed out in pieces, and cores that take turns."""

from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.core import event

from npu_ops.ascendc import wasm
from npu_ops.ascendc.machine import GM_GUARD, UB_SPAN, Machine, Probe
from npu_ops.ascendc.machine.machine import RegionRole
from npu_ops.ascendc.progress import announce
from npu_ops.ascendc.sandbox import HOST_BYTES, Crash, Fiber, Instance, Sandbox
from npu_ops.ascendc.toolchain import STACK_BYTES
from npu_ops.core.boxes import round_up
from npu_ops.core.case import Tensor
from npu_ops.core.chips import Chip
from npu_ops.core.errors import CaseError
from npu_ops.core.words import byte_size

ALIGNMENT = 512
FRAME_BYTES = 512  # more than the frame of a function that reports the stack's end


class _Compiling(event.Listener):  # type: ignore[misc]
    def on_start(self, happening: Any) -> None:
        announce("Compiling the simulator's own loops, once for this machine.")

    def on_end(self, happening: Any) -> None:
        pass


event.register("numba:run_pass", _Compiling())


def room_for(sizes: list[int]) -> int:
    """The device memory that pieces of these sizes take."""
    return round_up(UB_SPAN, ALIGNMENT) + GM_GUARD + sum(map(_stride, sizes))


def _stride(size: int) -> int:
    return round_up(size, ALIGNMENT) + GM_GUARD


class LaunchStopped(Exception):
    """The launch ended early. The machine has the finding."""


@dataclass
class Core:
    """A block that has started. All share one stack and one set of statics, so a core that
    pauses takes its own along."""

    fiber: Fiber
    block: int = -1


class Device:
    def __init__(
        self,
        module: wasm.Module,
        device_bytes: int,
        chip: Chip,
        auto_sync: bool,
        probe: Probe | None,
        host_bytes: int = HOST_BYTES,
        offered: dict[str, Any] | None = None,
    ) -> None:
        self.sandbox = sandbox = Sandbox(module, device_bytes, host_bytes)
        self.chip = chip
        self.machine = machine = Machine(sandbox.memory, host_bytes, chip, auto_sync, probe)
        sandbox.printed = machine.printed
        self._next = host_bytes + room_for([])
        self._core: Core | None = None
        step = (machine.step_function, machine.state_address)
        sandbox.link({"step": step, "serve": machine.serve, "wait": self._wait, **(offered or {})})

    def close(self) -> None:
        self.sandbox.close()

    def allocate(self, name: str, size: int, role: RegionRole, tensor: Tensor | None = None) -> int:
        address = self._next
        self._next += _stride(size)
        if self._next > self.sandbox.memory.size:
            limit = byte_size(self.sandbox.memory.size - self.sandbox.host_bytes)
            raise CaseError(f"the program's device buffers are past the limit of {limit} in all")
        wasm.prefer_huge_pages(self.sandbox.span(address, size))
        self.machine.map(name, address, size, role, tensor)
        return address

    def start(self, patience: float | None = None) -> Instance:
        """The first instance, on the calling fiber. The caller runs its constructors."""
        instance = Instance(self.sandbox, patience)
        start, stop = (instance.call("npu_statics", end) for end in (0, 1))
        self._statics = self.sandbox.span(start, stop - start)
        self._loaded = self._statics.copy()
        return instance

    def launch(self, blocks: int, workspace: int, stack: int, *call: Any) -> None:
        """Make `call` (an export and its arguments) once for each block, below `stack`.

        Raises LaunchStopped. As on the chip, a block starts only when a core is free.
        """
        machine, pending, paused = self.machine, deque(range(blocks)), deque[Core]()
        self._top = min(max(stack - FRAME_BYTES, 0), STACK_BYTES) // 16 * 16
        self._initial = self._statics.copy()
        machine.launch(blocks, workspace)
        try:
            while core := self._next_core(pending, paused, call):
                self._core = core
                core.fiber.resume()
                paused += [] if core.fiber.finished else [core]
        except Crash as crash:
            if not machine.stopped:
                machine.crashed(crash.message, crash.site)
        finally:
            self._core = None
            for core in paused:
                core.fiber.cancel()
        machine.finish()
        if machine.ended_early:
            raise LaunchStopped
        self._statics[:] = self._initial

    def _next_core(
        self, pending: deque[int], paused: deque[Core], call: tuple[Any, ...]
    ) -> Core | None:
        """None once all blocks have ended, or none can go on."""
        if pending and len(paused) < max(self.chip.vector_cores, 1):
            core: Core = Core(Fiber(self.sandbox, lambda: self._work(core, pending, call)))
            return core
        for _ in paused.copy():
            if self.machine.ready(paused[0].block):
                return paused.popleft()
            paused.rotate(-1)
        if paused:
            self.machine.deadlock()
        return None

    def _work(self, core: Core, pending: deque[int], call: tuple[Any, ...]) -> None:
        machine = self.machine
        self._statics[:] = self._loaded  # a new instance waits for ever on a flag among them
        instance = Instance(self.sandbox, None, lambda: (core.block, machine.executed))
        instance.set_stack(self._top)
        while pending:
            core.block = pending.popleft()
            self._statics[:] = self._initial
            machine.enter(core.block)
            instance.call(*call)
            machine.leave(core.block)

    def _wait(self, frame: int) -> None:
        if (core := self._core) is None:
            raise Crash("trap")
        stack = self.sandbox.memory[max(frame - FRAME_BYTES, 0) : self._top]
        same = np.array_equal(self._statics, self._initial)
        saved, statics = stack.copy(), self._initial if same else self._statics.copy()
        core.fiber.pause()
        stack[:], self._statics[:] = saved, statics
        self.machine.enter(core.block)
