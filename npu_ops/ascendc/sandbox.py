"""Running compiled code: its memory, the few things that it may ask of us, and its budgets.

The code always runs on a thread of its own. The thread that waits for it stays free to take
Ctrl-C, and its ticks are when the budgets are looked at.
"""

import ctypes
import re
import struct
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from itertools import pairwise
from queue import Empty, SimpleQueue
from time import thread_time
from typing import Any, NamedTuple, TypeVar

import wasmtime

from npu_ops.ascendc import libc, wasm
from npu_ops.ascendc.diagnostics import undefined_error
from npu_ops.ascendc.printout import Printout
from npu_ops.ascendc.progress import announce, reporting
from npu_ops.ascendc.project import ROOT
from npu_ops.ascendc.toolchain import MAX_MEMORY_BYTES, STACK_BYTES
from npu_ops.core.arrays import Array
from npu_ops.core.errors import CaseError
from npu_ops.core.steps import Site
from npu_ops.core.words import byte_size

TICK_SECONDS = 0.02
IDLE_SECONDS = 2.0  # of CPU time in which a tiler does not end, or a kernel issues nothing
RUN_SECONDS = 300.0  # of CPU time for a whole run
HOST_BYTES = 2**28  # stack, statics and heap
MAX_STATIC_BYTES = 2**26
PLACED_BYTES = 2**24  # at the end of the host's memory, for what Python passes in
MAX_MESSAGES = 100_000

CAUSES = {
    "division": "An integer is divided by zero.",
    "quotient": "An integer division overflows.",
    "null": "A null pointer is used.",
    "index": "An index lies outside its array.",
    "address": "An address outside all memory is used, or the stack is full.",
    "recursion": "The calls nest too deeply; look for a recursion that never ends.",
    "endless": "This code was still running after {detail:g} s; look for a loop that never ends.",
    "memory": "The code asks for more memory than the sandbox has.",
    "free": "Memory is freed twice, or was never allocated.",
    "abort": "The code calls abort().",
    "exit": "The code calls exit({detail}).",
    "assert": "The assertion `{detail}` fails.",
    "library": 'The C++ library throws the exception "{detail}".',
    "trap": "The code reaches a trap, or calls through a bad pointer.",
    "blocks": "The kernel is launched with {detail:,} blocks, but a launch needs 1 to 65,535.",
    "key": "The tiling key is {detail}, and the key's declaration has no kernel for it.",
    "copy": "The copy runs past the end of {detail}, which has {size:,} bytes.",
}
_GUEST_CAUSES = ("division", "null", "index", "memory", "free", "abort", "assert", "library", "key")
_TRAPS = {
    wasmtime.TrapCode.INTEGER_DIVISION_BY_ZERO: "division",
    wasmtime.TrapCode.INTEGER_OVERFLOW: "quotient",
    wasmtime.TrapCode.MEMORY_OUT_OF_BOUNDS: "address",
    wasmtime.TrapCode.STACK_OVERFLOW: "recursion",
}
_SIGNATURES = {
    "tell": "qqqq:", "fail": "qq:", "exit": "q:", "format": "qqqq:q", "parse": "qqq:q",
    "file": "qqqq:q", "values": "q:q", "wait": "q:", "launch": "qqqqq:", "allocate": "qq:q",
    "copy": "qqq:q", "fill": "qqq:q", "step": "q:i", "serve": "q:i",
}  # fmt: skip
_FRAME = re.compile(rf"at \S*?{ROOT}(.+):(\d+):(\d+)$", re.M)

Result = TypeVar("Result")
_here = threading.local()


class Crash(Exception):
    """The user's code cannot go on. `cause` is a key of CAUSES."""

    def __init__(self, cause: str, detail: Any = "", size: int = 0) -> None:
        self.cause, self.detail = cause, detail
        self.message = CAUSES[cause].format(detail=detail, size=size)
        self.site: Site | None = None


class Cancelled(BaseException):
    """Unwinds a thread whose run has ended elsewhere."""


class GuestMessage(NamedTuple):
    topic: str
    text: str
    numbers: tuple[int, ...]


def sections(messages: Sequence[GuestMessage], topic: str) -> list[Sequence[GuestMessage]]:
    """Each starts with a message of this topic, and ends before the next."""
    starts = [at for at, each in enumerate(messages) if each.topic == topic]
    return [messages[start:stop] for start, stop in pairwise([*starts, len(messages)])]


class Sandbox:
    """One module with fresh memory: `host_bytes` for itself, and then `device_bytes`."""

    def __init__(
        self, module: wasm.Module, device_bytes: int = 0, host_bytes: int = HOST_BYTES
    ) -> None:
        if module.least_bytes > STACK_BYTES + MAX_STATIC_BYTES:
            limit = byte_size(MAX_STATIC_BYTES)
            raise CaseError(f"the source's static variables are past the limit of {limit}")
        if host_bytes + device_bytes > MAX_MEMORY_BYTES:
            limit = byte_size(MAX_MEMORY_BYTES - host_bytes)
            raise CaseError(f"the tensors and the workspace are past the limit of {limit} in all")
        self.module, self.host_bytes = module, host_bytes
        self.shared = wasm.Memory(host_bytes + device_bytes)
        self.memory = wasm.view(self.shared)
        self.messages: list[GuestMessage] = []
        self.printed = Printout()
        self.cancelled = False
        self.seconds = 0.0
        self._placed = host_bytes - PLACED_BYTES
        self._functions: list[tuple[wasm.Import, Callable[..., Any]]] = []

    def link(self, offered: Mapping[str, Any] = {}) -> None:
        """`offered` are further imports: functions, or (address, state) of native ones."""
        own = dict(tell=self._tell, fail=self._fail, exit=self._exit, file=self.file)
        offered = {**own, "format": self._format, "parse": self._parse, **offered}
        self.linker = wasmtime.Linker(wasm.engine())
        self.linker.allow_shadowing = True
        self.linker.define(wasmtime.Store(wasm.engine()), "env", "memory", self.shared)
        for each in self.module.imports:
            if each.module == "npu":
                fits = _SIGNATURES.get(each.name) == each.signature
                function = offered.get(each.name) if fits else None
            else:
                function = libc.maths(each.name, each.signature.partition(":")[2] or "d")
            if isinstance(function, tuple):
                wasm.define(self.linker, each, *function)
            else:
                wasm.define(self.linker, each, _dispatch, len(self._functions))
                self._functions.append((each, function or _undefined(each.name)))

    def close(self) -> None:
        """Break the cycles, so that the memory goes as soon as its last view does."""
        self._functions.clear()

    def run(self, body: Callable[[], Result]) -> Result:
        results = []
        Fiber(self, lambda: results.append(body())).resume()
        return results[0]

    def listen(self, body: Callable[["Instance"], object], **offered: Any) -> list[GuestMessage]:
        """A whole run with one instance and no cores. Returns what the code has told us."""
        with closing(self):
            self.link(offered)
            self.run(lambda: body(Instance(self)))
        return self.messages

    def span(self, address: int, size: int) -> Array:
        if not 0 <= address <= address + size <= self.memory.size:
            raise Crash("address")
        return self.memory[address : address + size]

    def read(self, address: int, size: int) -> bytes:
        return self.span(address, size).tobytes()

    def write(self, address: int, data: bytes) -> None:
        self.span(address, len(data)).data[:] = data

    def string(self, address: int) -> bytes:
        return self.read(address, min(4096, self.memory.size - address)).partition(b"\0")[0]

    def text(self, address: int) -> str:
        return self.string(address).decode(errors="replace")

    def place(self, data: bytes) -> int:
        """The address of a copy."""
        address = self._placed
        self._placed += -(-len(data) // 16) * 16
        if self._placed > self.host_bytes:
            raise CaseError(f"host code can be given at most {byte_size(PLACED_BYTES)} of values")
        self.write(address, data)
        return address

    def file(self, action: int, file: int, address: int, size: int) -> int:
        """There are no files but the two that print."""
        if file not in (1, 2) or self.string(action) != b"write":
            return -1
        if (room := self.printed.room) > 0:
            self.printed.write(self.read(address, min(size, room)).decode(errors="replace"))
        return size

    def _tell(self, topic: int, text: int, numbers: int, count: int) -> None:
        if len(self.messages) < MAX_MESSAGES and 0 <= count <= 1024:
            values = struct.unpack(f"<{count}q", self.read(numbers, 8 * count))
            self.messages.append(
                GuestMessage(self.text(topic)[:20], self.text(text)[:1024], values)
            )

    def _fail(self, cause: int, detail: int) -> None:
        known = (name := self.text(cause)) in _GUEST_CAUSES
        raise Crash(name if known else "trap", self.text(detail)[:300].strip())

    def _exit(self, status: int) -> None:
        raise Crash("exit", status)

    def _format(self, address: int, capacity: int, text: int, arguments: int) -> int:
        result = libc.formatted(self.string(text), arguments, self.read, self.string)
        if capacity:
            self.write(address, result[: capacity % 2**64 - 1] + b"\0")
        return len(result)

    def _parse(self, text: int, base: int, address: int) -> int:
        used, number = libc.parsed(self.string(text), base)
        self.write(address, number)
        return used


class _Undefined(Exception):
    """A call of a function that nothing defines."""


def _undefined(name: str) -> Callable[..., None]:
    def call(*arguments: Any) -> None:
        raise _Undefined(name)

    return call


class Instance:
    """The module's functions, for the thread that made it."""

    def __init__(
        self,
        sandbox: Sandbox,
        patience: float | None = None,
        progress: Callable[[], object] = lambda: None,
    ) -> None:
        """It is stopped once `progress` has not changed for `patience` seconds."""
        self.sandbox, self._progress = sandbox, progress
        self._patience = patience or IDLE_SECONDS
        self._seen: object = None
        self._idle, self._clock = 0.0, thread_time()
        self.failure: BaseException | None = None
        self._store = wasmtime.Store(wasm.engine())
        _here.instance = self
        wasm.on_tick(self._store, _tick)
        try:
            instance = sandbox.linker.instantiate(self._store, sandbox.module.native)
        except (wasmtime.WasmtimeError, wasmtime.Trap) as error:
            raise self.failure or CaseError(f"the code cannot be loaded: {error!s:.300}") from None
        self._exports: Any = instance.exports(self._store)

    def start(self) -> None:
        """Run the static constructors. One instance does, for all."""
        self.call("npu_start", self.sandbox.host_bytes - PLACED_BYTES, self.sandbox.host_bytes)

    def set_stack(self, top: int) -> None:
        self._exports["__stack_pointer"].set_value(self._store, top)

    def call(self, name: str, *arguments: int) -> int:
        try:
            return wasm.call(self._store, self._exports[name], arguments)
        except (wasmtime.WasmtimeError, wasmtime.Trap) as error:
            code = error.trap_code if isinstance(error, wasmtime.Trap) else None
            failure = self.failure or Crash(_TRAPS.get(code, "trap"))  # type: ignore[arg-type]
            frames = [(f, int(n), int(c)) for f, n, c in _FRAME.findall(str(error)) if int(n)]
        self.failure, site = None, Site(*frames[0]) if frames else None
        if isinstance(failure, Crash):
            failure.site = failure.site or site
        if isinstance(failure, _Undefined):
            raise undefined_error(str(failure), site)
        raise failure

    def may_go_on(self) -> bool:
        spent, self._clock = thread_time() - self._clock, thread_time()
        self.sandbox.seconds += spent
        # One long call of our own, such as numba's first, is not the code's idling.
        self._idle += min(spent, 5 * TICK_SECONDS)
        if (now := self._progress()) != self._seen:
            self._seen, self._idle = now, 0.0
        if self.sandbox.cancelled:
            self.failure = Cancelled()
        elif self._idle > self._patience:
            self.failure = Crash("endless", self._patience)
        elif self.sandbox.seconds > RUN_SECONDS:
            self.failure = CaseError(f"the run is past the limit of {RUN_SECONDS:g} s")
        return self.failure is None


@wasm.HostFunction
def _dispatch(number: int, caller: int, values: int, count: int) -> int:
    instance = _here.instance
    try:
        wanted, function = instance.sandbox._functions[number]
        result = function(*wanted.arguments.unpack(ctypes.string_at(values, wanted.arguments.size)))
        if (code := wanted.signature[-1]) != ":":
            ctypes.memmove(values, packed := struct.pack(code, result), len(packed))
        return 0
    except BaseException as failure:
        instance.failure = failure
        return wasm.new_trap()


_tick = wasm.tick_callback(lambda: _here.instance.may_go_on())


class Fiber:
    """A thread that runs only while another waits in `resume`."""

    def __init__(self, sandbox: Sandbox, body: Callable[[], object]) -> None:
        self._sandbox, self.finished = sandbox, False
        self._go, self._back = SimpleQueue[None](), SimpleQueue[BaseException | str | None]()
        self._thread = threading.Thread(target=self._run, args=(body,), daemon=True)

    def resume(self) -> None:
        """Returns when the body pauses or ends, and raises what it raises."""
        try:
            if self._thread.ident:
                self._go.put(None)
            else:
                self._thread.start()
            failure = self._outcome()
        except BaseException:
            self.cancel()
            raise
        if failure:
            raise failure

    def _outcome(self) -> BaseException | None:
        while True:
            try:
                if not isinstance(word := self._back.get(timeout=TICK_SECONDS), str):
                    return word
                announce(word)
            except Empty:
                wasm.engine().increment_epoch()

    def pause(self) -> None:
        """Called by the body."""
        self._back.put(None)
        self._go.get()
        if self._sandbox.cancelled:
            raise Cancelled

    def cancel(self) -> None:
        self._sandbox.cancelled = True
        self._go.put(None)
        while self._thread.is_alive():
            wasm.engine().increment_epoch()
            self._thread.join(TICK_SECONDS)

    def _run(self, body: Callable[[], object]) -> None:
        failure = None
        try:
            with reporting(self._back.put):
                body()
        except BaseException as error:
            failure = error
        self.finished = True
        self._back.put(failure)
