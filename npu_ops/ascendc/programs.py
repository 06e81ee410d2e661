"""Running a program with its own main(): device buffers, launches, and its virtual files."""

import posixpath
import re
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from npu_ops.ascendc import entries, host, syntax, wasm
from npu_ops.ascendc.case import SourceCase
from npu_ops.ascendc.device import Device, LaunchStopped
from npu_ops.ascendc.launch import MAX_BLOCKS, crash_finding
from npu_ops.ascendc.machine import Probe
from npu_ops.ascendc.project import Project
from npu_ops.ascendc.runs import FinishedRun, as_tensor
from npu_ops.ascendc.sandbox import Crash
from npu_ops.core.arrays import Array
from npu_ops.core.decisions import Finding
from npu_ops.core.errors import CaseError
from npu_ops.core.words import byte_size

MAIN_SECONDS = 20.0  # of CPU time, without its launches
HOST_BYTES = 2**31
DEVICE_BYTES = 2**31
MAX_FILE_BYTES = 2**30  # of all that it writes
MAX_OPEN_FILES = 1000
_CREATE, _TRUNCATE, _APPEND = 0o100, 0o1000, 0o2000


def program_module(project: Project) -> wasm.Module:
    def build() -> wasm.Module:
        if len(project.mains) > 1:
            first, second = project.mains[:2]
            raise CaseError(f"{first} and {second} both have a main(); give just one")
        names = [name for text in project.files.values() for name in syntax.includes(text)]
        launched = {
            each.name: (file, each)
            for file in project.kernels
            for text in project.texts([file])
            for each in syntax.entries(text)
            if f"aclrtlaunch_{each.name}.h" in names and not each.template
        }
        macros, bodies = entries.launchers({name: each for name, (_, each) in launched.items()})
        units = []
        for file in project.units:
            own = [body for name, body in bodies.items() if launched[name][0] == file]
            units.append(project.unit("program", [file], macros, "\n".join(own)))
        return wasm.load(units)

    return project.once("program", build)


@dataclass
class OpenFile:
    data: Any  # a bytearray if it can be written
    at: int = 0


class VirtualFiles:
    """An input named x is the file x.bin or input_x.bin, in any folder."""

    def __init__(self, inputs: Mapping[str, Array]) -> None:
        self._inputs = inputs
        self.written: dict[str, bytearray] = {}
        self.missing: dict[str, None] = {}
        self._open: dict[int, OpenFile] = {}
        self._room = MAX_FILE_BYTES

    def open(self, path: str, flags: int) -> int:
        path = posixpath.normpath(path)
        stem = posixpath.splitext(posixpath.basename(path))[0]
        names = [n for n in (path, stem, stem.removeprefix("input_")) if n in self._inputs]
        if len(self._open) + len(self.written) + len(self.missing) >= MAX_OPEN_FILES:
            return -1
        data: Any
        if flags & _TRUNCATE or (flags & _CREATE and path not in self.written):
            data = self.written[path] = bytearray()
        elif path in self.written:
            data = self.written[path]
        elif names:
            data = self._inputs[names[0]].reshape(-1).view("u1").data
        else:
            self.missing[path] = None
            return -1
        number = max(self._open, default=2) + 1
        self._open[number] = OpenFile(data, len(data) if flags & _APPEND else 0)
        return number

    def act(self, action: str, number: int, memory: Any, offset: int) -> int:
        """`memory` is the bytes to read into or to write, or where a seek counts from."""
        if (file := self._open.get(number)) is None:
            return -1
        if action == "seek":
            file.at = max({1: file.at, 2: len(file.data)}.get(memory, 0) + offset, 0) % 2**62
            return file.at
        if action == "read":
            piece = file.data[file.at : file.at + len(memory)]
            memory[: len(piece)] = piece
            file.at += len(piece)
            return len(piece)
        if action == "write" and isinstance(file.data, bytearray):
            gap = max(file.at - len(file.data), 0)
            self._room -= gap + len(memory)
            if self._room < 0:
                raise CaseError(f"the program writes over {byte_size(MAX_FILE_BYTES)} of files")
            file.data += bytes(gap)
            file.data[file.at : file.at + len(memory)] = memory
            file.at += len(memory)
            return len(memory)
        del self._open[number]
        return 0 if action == "close" else -1


class HostProgram:
    def __init__(
        self,
        module: wasm.Module,
        case: SourceCase,
        inputs: Mapping[str, Array],
        auto_sync: bool,
        probe: Probe | None,
    ) -> None:
        names = ("allocate", "copy", "fill", "launch", "file")
        offered = {name: getattr(self, f"_{name}") for name in names}
        self._device = Device(module, DEVICE_BYTES, case.soc, auto_sync, probe, HOST_BYTES, offered)
        self._sandbox, self._case = self._device.sandbox, case
        self._files, self._run = VirtualFiles(inputs), FinishedRun(self._device.machine)
        self._buffers: dict[str, range] = {}
        self._launching = False

    def run(self) -> FinishedRun:
        run = self._run
        with closing(self._device):
            try:
                run.status = self._sandbox.run(self._main)
            except LaunchStopped:
                pass
            except Crash as crash:
                if crash.cause == "exit":
                    run.status = crash.detail
                else:
                    run.findings.append(crash_finding(crash, host=True))
        run.files = {path: bytes(data) for path, data in self._files.written.items()}
        if missing := list(self._files.missing):
            stem = posixpath.splitext(posixpath.basename(missing[0]))[0]
            message = (
                f"The program tried to read {', '.join(missing[:6])}, and found no such file."
                f" Give each as an input that is named like the file, such as {stem}."
            )
            run.findings.append(Finding("missing_file", "warning", message, {"files": missing}))
        if run.status:
            message = f"The program ended with status {run.status}."
            run.findings.append(Finding("exit_status", "warning", message, {"status": run.status}))
        return run

    def _main(self) -> int:
        sandbox, instance = self._sandbox, self._device.start(MAIN_SECONDS)
        host.set_platform(instance, instance.call("npu_platform"), self._case.soc)
        instance.start()
        arguments = sandbox.place(sandbox.place(b"main\0").to_bytes(16, "little"))
        mains = [
            name for name in ("__main_argc_argv", "__main_void") if name in sandbox.module.exports
        ]
        if not mains:
            raise CaseError("the program has no main() once its #if lines are followed")
        return (instance.call(mains[0], 1, arguments) + 2**31) % 2**32 - 2**31

    def _allocate(self, expression: int, size: int) -> int:
        text = re.sub(r"\[.*?\]|\bvoid\b", "", self._sandbox.text(expression))
        name = stem = ["buffer", *re.findall(r"[A-Za-z_]\w*", text)][-1]
        while name in self._buffers:
            name = f"{stem}#{sum(each.partition('#')[0] == stem for each in self._buffers) + 1}"
        tensor = self._case.outputs.get(name)
        if tensor and tensor.nbytes != size:
            raise CaseError(
                f"the program allocates {size:,} bytes for {name}, not {tensor.nbytes:,}"
            )
        address = self._device.allocate(name, size % 2**64, "buffer", tensor)
        self._buffers[name] = range(address, address + size)
        return address

    def _buffer_at(self, address: int, size: int) -> str | None:
        """The device buffer that these bytes lie in; None for the host's memory."""
        if address + size <= self._sandbox.host_bytes:
            return None
        for name, place in self._buffers.items():
            if address in place:
                # The allocation has some slack, which no result depends on.
                if address + size > place.stop + -place.stop % 32 + 32:
                    raise Crash("copy", name, len(place))
                return name
        raise Crash("address")

    def _copy(self, target: int, source: int, size: int) -> int:
        written, read = self._buffer_at(target, size), self._buffer_at(source, size)
        self._sandbox.span(target, size)[:] = self._sandbox.span(source, size)
        if written:
            self._run.machine.host_wrote(target, min(size, self._buffers[written].stop - target))
        elif read:
            place = self._buffers[read]
            self._run.machine.host_read(source, min(size, place.stop - source))
            data, tensor = self._sandbox.span(place.start, len(place)), self._case.outputs.get(read)
            self._run.outputs[read] = (as_tensor(data, tensor) if tensor else data).copy()
        return 0

    def _fill(self, target: int, byte: int, size: int) -> int:
        written = self._buffer_at(target, size)
        self._sandbox.span(target, size)[:] = byte % 256
        if written:
            self._run.machine.host_wrote(target, min(size, self._buffers[written].stop - target))
        return 0

    def _launch(self, name: int, blocks: int, function: int, closure: int, stack: int) -> None:
        if self._launching:
            raise Crash("trap")
        if not 0 < blocks <= MAX_BLOCKS:
            raise Crash("blocks", blocks)
        self._run.launches.append((self._sandbox.text(name), blocks))
        # A direct launch has no workspace of the framework's, so the kernel is given its own.
        spaces = [at for name, at in self._buffers.items() if "workspace" in name.lower()]
        system = self._case.soc.workspace_bytes
        workspace = spaces[-1].start + system * (len(spaces[-1]) >= system) if spaces else 0
        self._launching = True
        self._device.launch(blocks, workspace, stack, "npu_run", function, closure)
        self._launching = False

    def _file(self, action: int, number: int, address: int, size: int) -> int:
        sandbox = self._sandbox
        if (verb := sandbox.text(action)) == "open":
            return self._files.open(sandbox.text(address), number)
        if number in (1, 2):
            return sandbox.file(action, number, address, size)
        memory = sandbox.span(address, size).data if verb in ("read", "write") else address
        return self._files.act(verb, number, memory, size)
