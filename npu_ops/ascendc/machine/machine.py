"""The vector cores of one run: their state, and what the sandbox asks of them."""

import hashlib
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npu_ops.ascendc.machine import (
    arithmetic,
    copies,
    cores,
    dispatch,
    gather,
    gm,
    journal,
    queues,
    reductions,
    scalars,
    shuffles,
    vector,
    warming,
)
from npu_ops.ascendc.machine.buffers import Placing
from npu_ops.ascendc.machine.faults import ALL_BITS, GRADE_SHIFT, FaultKind, Grade
from npu_ops.ascendc.machine.layout import (
    BLOCK,
    CALL,
    GM_GUARD,
    JUNK_BYTE,
    OPERATIONS,
    REGIONS,
    ROW,
    STATE,
    TABLE_ROWS,
    UB_BYTES,
    UB_SPAN,
    Record,
    Reply,
    S,
)
from npu_ops.ascendc.machine.meetings import Meetings
from npu_ops.ascendc.machine.native import c_function, exported
from npu_ops.ascendc.machine.probing import NEVER, Probe
from npu_ops.ascendc.machine.serving import INSTRUCTIONS, SERVERS, Call, NoWork, Stopped
from npu_ops.ascendc.machine.types import BrokenRecord
from npu_ops.ascendc.printout import Printout
from npu_ops.core.case import Tensor
from npu_ops.core.chips import Chip
from npu_ops.core.errors import CaseError
from npu_ops.core.trace import ACCESS, INSTRUCTION, Buffer, Role, Site

MOST_INSTRUCTIONS = 2**25
_FAMILIES = {
    "queues": queues.order,
    "copies": copies.copy,
    "scalars": scalars.scalar,
    "vector": vector.vector,
    "reductions": reductions.reduce,
    "gather": gather.gather,
    "broadcast": gather.broadcast,
    "transpose": shuffles.transpose,
    "gather_mask": shuffles.gather_mask,
}
_ROOM = 2**15  # more rows than one record can add to any table
_FIRST_ROWS = 3 * 2**17
_JUNK_FILLED = 2**28  # bytes of a workspace that really hold junk; the rest is only tagged so

# A "partial" output may be left partly unwritten, and a "buffer" is a program's own allocation.
RegionRole = Literal["input", "output", "inout", "partial", "workspace", "tiling", "buffer"]


class Region(NamedTuple):
    name: str
    address: int
    size: int
    role: RegionRole
    dtype: str
    shape: tuple[int, ...]
    blocks: NDArray[np.uint32]


def _address(array: NDArray[Any]) -> int:
    return array.ctypes.data


@cache
def _table() -> NDArray[Any]:
    """Of the instructions, as yet without their handlers."""
    return np.array([(0, i.action, i.rule, i.block_bits, i.repeat_bits) for i in INSTRUCTIONS], ROW)


class Machine:
    """Addresses are offsets into `memory`. The kernel's own data lies below UB, and GM above."""

    def __init__(
        self,
        memory: NDArray[np.uint8],
        ub_address: int,
        chip: Chip,
        auto_sync: bool,
        probe: Probe | None = None,
    ) -> None:
        self.memory, self.ub_address = memory, ub_address
        self.chip, self.auto_sync = chip, auto_sync
        self.ub = memory[ub_address : ub_address + UB_SPAN]
        self.printed = Printout()
        self.regions: list[Region] = []
        self.buffers: dict[Buffer, int] = {}
        self.launches: list[int] = []
        self.crash: tuple[str, Site] | None = None
        self.results: list[bytes] = []  # digests, taken once a scalar read has met a tag
        self.meetings, self.placing, self.workspace = Meetings(0), Placing(), 0
        self._probe, self._next_visit = probe, 0 if probe else NEVER
        self._paused: dict[int, cores.Paused] = {}
        self._running: int | None = None
        self.record_address = 0  # of the record that is being served
        self._sites: dict[int, Site] = {0: Site("", 0)}

        self._whole_state = np.zeros(1, STATE)
        self.state = m = self._whole_state[0]
        self.state_address = _address(self._whole_state)
        self.step_function: int = c_function(dispatch.step, dispatch.SIGNATURE).address
        self.core_state, self.staged = m["core"], m["staged"]
        self.core_bytes = self._whole_state["core"].view(np.uint8)
        m["memory"], m["memory_bytes"], m["ub"] = _address(memory), len(memory), _address(self.ub)
        m["step_limit"], m["work_limit"] = 2**21, 2**31
        m["core"]["ub_filled"] = UB_SPAN
        m["sighting_index"]["count"] = FaultKind.LEFT
        for row in (FaultKind.FRESH, FaultKind.LEFT):
            seen = m["sightings"][row]
            seen["fault"], seen["root"], seen["bits"] = row, row, ALL_BITS
        m["table"][: len(INSTRUCTIONS)] = _table()
        self.instructions, self.openers = np.empty(0, INSTRUCTION), np.empty(0, np.uint8)
        self.accesses, self.pool = np.empty(0, ACCESS), np.empty((0, BLOCK), np.uint16)
        self._make_room()
        self.whole_ub, self.reserved_ub = (
            self.buffer_row(Buffer(name, "UB", 0, UB_BYTES)) for name in ("UB", "library scratch")
        )
        if probe:
            probe.begin(self)

    @property
    def core(self) -> int:
        return int(self.state["block"])

    @property
    def executed(self) -> int:
        return int(self.state["executed"])

    @property
    def stopped(self) -> bool:
        return bool(self.state["stopped"])

    @property
    def ended_early(self) -> bool:
        return self.stopped or self.crash is not None

    def native(self, function: Callable[..., Any], *numbers: int) -> int:
        """Call an inner function with the state."""
        result: int = exported(function)(self.state_address, *numbers)
        return result

    def _make_room(self) -> None:
        """For the next record in each table, and so that compiled code stops for the probe."""
        m = self.state
        instructions, accesses = int(m["instruction_count"]), int(m["access_count"])
        if max(instructions, accesses // 2) > MOST_INSTRUCTIONS:
            raise CaseError(
                f"the kernel runs more than {MOST_INSTRUCTIONS:,} instructions, which is our "
                "limit: give it smaller tensors"
            )
        if instructions + _ROOM >= len(self.instructions):
            self.instructions = self._grown("instructions", self.instructions, instructions)
            self.openers = self._grown("openers", self.openers, instructions)
        if accesses >= m["access_limit"]:
            self.accesses = self._grown("accesses", self.accesses, accesses)
            m["access_limit"] = len(self.accesses) - _ROOM
        if m["pool_count"] >= m["pool_limit"]:
            self.pool = self._grown("pool", self.pool, int(m["pool_count"]))
            m["pool_limit"] = len(self.pool) - _ROOM
        m["attention"] = min(
            len(self.instructions) - _ROOM, MOST_INSTRUCTIONS + 1, self._next_visit
        )

    def _grown(self, name: str, table: NDArray[Any], used: int) -> NDArray[Any]:
        """Pages that are never touched cost nothing, and a copy costs more than the instructions
        did. So a table that outgrows its first size gets room for the longest run."""
        rows = max(MOST_INSTRUCTIONS, 2 * used) if used else _FIRST_ROWS
        grown = np.empty((rows + 2 * _ROOM, *table.shape[1:]), table.dtype)
        grown[:used].view(np.uint8)[...] = table[:used].view(np.uint8)
        self.state[name] = _address(grown)
        return grown

    def site(self, row: int) -> Site:
        if row not in self._sites:
            start, place = (int(self.state[name][row]) for name in ("site_files", "site_places"))
            text = self.memory[start : start + 1024].tobytes().partition(b"\0")[0]
            file = text.decode(errors="replace")
            self._sites[row] = Site(file, place >> 32, place & 0xFFFFFFFF)
        return self._sites[row]

    def buffer_row(self, buffer: Buffer) -> int:
        if len(self.buffers) >= 2**15:
            raise CaseError(
                "the cores set up more than 32,768 different buffers, which is our limit"
            )
        return self.buffers.setdefault(buffer, len(self.buffers))

    def sight(self, fault: FaultKind, *figures: int, buffer: int = -1, other: int = 0) -> int:
        """Count a sighting at the current line, and return its row."""
        a, b, c, *_ = *(min(max(figure, -(2**62)), 2**62) for figure in figures), 0, 0, 0
        return self.native(journal.sighted, fault, other, buffer, a, b, c)

    def overflow(self, buffer: int, total: int) -> None:
        row = self.sight(FaultKind.OVERFLOW, total, buffer=buffer)
        self.state["sightings"][row]["a"] = max(self.state["sightings"][row]["a"], total)

    def map(
        self, name: str, address: int, size: int, role: RegionRole, tensor: Tensor | None = None
    ) -> None:
        """Make a tensor in GM known. All but "input", "inout" and "tiling" start as junk."""
        if len(self.regions) == REGIONS:
            raise CaseError(
                f"the program allocates more than {REGIONS} buffers, which is our limit"
            )
        floor = self.ub_address + UB_SPAN + GM_GUARD
        assert floor <= address <= len(self.memory) - size - GM_GUARD, "a tensor lacks its guards"
        m, tag = self.state, 0
        buffer = self.buffer_row(Buffer(name, "GM", address, size))
        if role not in ("input", "inout", "tiling"):
            m["site"] = 0
            tag = Grade.JUNK << GRADE_SHIFT | self.sight(FaultKind.NEVER_STORED, buffer=buffer)
            filled = min(size, _JUNK_FILLED) if role == "workspace" else size
            self.memory[address : address + filled] = JUNK_BYTE
        count = size // BLOCK + 1
        blocks = np.full(count, tag, np.uint32) if tag else np.zeros(count, np.uint32)
        dtype, shape = (tensor.dtype, tensor.shape) if tensor else ("uint8", (size,))
        writable = role not in ("input", "tiling")
        region = address, size, buffer, _address(blocks), writable, bool(tag)
        m["regions"][len(self.regions)] = region
        self.regions.append(Region(name, address, size, role, dtype, shape, blocks))
        m["region_count"] = len(self.regions)
        # A core may go through its tensors a few times before it has anything to store.
        data = min(size, 2**18 if role == "workspace" else 2**26)
        m["step_limit"] = min(m["step_limit"] + 4 * data, MOST_INSTRUCTIONS // 2)
        m["work_limit"] += 256 * data

    def region_around(self, address: int) -> int | None:
        spans = enumerate(self.regions)
        return next((i for i, r in spans if r.address <= address < r.address + r.size), None)

    def set_gm_tags(self, address: int, size: int, tags: NDArray[np.uint16] | None = None) -> None:
        """With no tags, the bytes become clean."""
        if (index := self.region_around(address)) is None:
            return
        offset, step = address - self.regions[index].address, size if tags is None else _ROOM
        for at in range(0, size, max(step, 1)):
            self._make_room()
            given = 0 if tags is None else _address(tags[at:])
            self.native(gm.put_tags, index, offset + at, min(step, size - at), given)

    def host_wrote(self, address: int, size: int) -> None:
        self.set_gm_tags(address, size)

    def host_read(self, address: int, size: int) -> None:
        """These bytes are a result, so any tag on them is a fault."""
        if (index := self.region_around(address)) is None or self.ended_early:
            return
        region = self.regions[index]
        size = min(size, region.address + region.size - address)
        self.state["site"] = 0
        if region.blocks[: -(-region.size // BLOCK)].any():
            self.native(gm.judge, index, address - region.address, size)
        if self.state["scalar_suspects"]:
            self.results.append(hashlib.sha1(self.memory[address : address + size].data).digest())

    def launch(self, block_dim: int, workspace: int = 0) -> None:
        self.launches.append(int(self.state["instruction_count"]))
        self.meetings, self.workspace = Meetings(block_dim), workspace
        self._paused.clear()
        self._running = None

    def enter(self, block: int) -> None:
        """Before a block starts or resumes."""
        m = self.state
        if block == self._running:
            return
        if self._running is not None:
            self._visit(leaving=True)
            self._paused[self._running] = cores.save(self)
        m["block"] = self._running = block
        if paused := self._paused.pop(block, None):
            cores.restore(self, paused)
        else:
            cores.start(self)
        self._make_room()
        m["op"], m["site"], m["opener"] = 0, 0, 1
        self.native(journal.emit, Role.NOTE, S, 0, 0)

    def leave(self, block: int) -> None:
        """After a block's entry has returned: what it left behind is a fault."""
        self.enter(block)
        self._visit(leaving=True)
        cores.sight_leftovers(self)
        self._running = None

    def ready(self, block: int) -> bool:
        return block not in self.meetings.waits or self.meetings.waits[block].is_over()

    def deadlock(self) -> None:
        waits, m = self.meetings.waits, self.state
        m["block"] = first = min(waits)
        m["site"], m["stopped"] = waits[first].site, 1
        blocks, most = self.meetings.blocks, self.chip.vector_cores
        fault = FaultKind.TOO_MANY_BLOCKS if blocks > most == len(waits) else FaultKind.CORES_STUCK
        self.sight(fault, len(waits), blocks, most)

    def crashed(self, message: str, site: Site | None) -> None:
        self.crash = message, site or Site("", 0)
        self.state["opener"] = 0
        self.sight(FaultKind.TRAP)

    def finish(self) -> None:
        """After each launch."""
        self._visit(leaving=True)
        for region in self.regions:
            if region.role in ("output", "partial", "inout"):
                self.host_read(region.address, region.size)
        for row in range(1, int(self.state["site_index"]["count"]) + 1):
            self.site(row)
        if self.state["sighting_index"]["count"] == TABLE_ROWS - 1:
            raise CaseError("the kernel has faults on more lines than we can keep apart")

    def _visit(self, leaving: bool) -> None:
        if self._probe and self.state["instruction_count"] >= self._next_visit:
            self._next_visit = self._probe.visit(self, leaving)

    def serve(self, address: int) -> int:
        """Do what compiled code could not do with the record that it has just been given."""
        m = self.state
        self.record_address = address
        self._visit(leaving=False)
        if self.stopped:
            return Reply.STOP
        self._make_room()
        try:
            return self._serve(address)
        except NoWork:
            return Reply.DONE
        except BrokenRecord:
            self.sight(FaultKind.BROKEN_RECORD, address)
        except Stopped:
            pass
        m["stopped"] = 1
        return Reply.STOP

    def _serve(self, address: int) -> Reply:
        m, op = self.state, int(self.state["op"])
        known = op < min(len(INSTRUCTIONS), OPERATIONS)
        if not known or not 0 <= address <= self.ub_address - CALL.itemsize:
            raise BrokenRecord
        instruction = INSTRUCTIONS[op]
        if instruction.family != "served":
            if not m["table"][op]["handler"]:
                warming.wait_for(instruction.family)
                handler = c_function(_FAMILIES[instruction.family]).address
                rows = [i for i, row in enumerate(INSTRUCTIONS) if row.family == instruction.family]
                m["table"]["handler"][rows] = handler
            if m["wanted"] > 0:
                variant, row = arithmetic.Variant.of(int(m["wanted"])), m["wanted_row"]
                if not row:
                    raise BrokenRecord
                m["loops"][row] = arithmetic.loop_address(variant)
                m["loop_support"][row] = arithmetic.support(variant)
            if m["wanted"] >= 0:
                m["visited"] = 1
                return Reply.AGAIN
        if instruction.name not in SERVERS:
            raise BrokenRecord
        m["steps"] += 16  # so that an endless loop of slow calls ends as soon
        call = Call(self, self.record(), instruction.name)
        with np.errstate(all="ignore"):
            return SERVERS[instruction.name](call) or Reply.DONE

    def record(self) -> Record:
        """The one that is being served."""
        return np.ndarray(1, CALL, self.memory, self.record_address)[0]
