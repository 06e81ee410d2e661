"""Traces written by hand, and a race checker that is too plain to be wrong."""

from collections import defaultdict

import numpy as np

from npu_ops.core.steps import PIPES, Site
from npu_ops.core.trace import ACCESS, INSTRUCTION, ApiCall, Buffer, Mode, Role, Trace

BUFFERS = (
    Buffer("a", "UB", 0, 64),
    Buffer("b", "UB", 64, 64),
    Buffer("x", "GM", 1024, 64),
    Buffer("y", "GM", 2048, 64),
)


class Script:
    """Each call is one instruction, on the next line unless told."""

    def __init__(self, buffers=BUFFERS):
        self.buffers, self.core, self.launches = buffers, 0, [0]
        self.instructions, self.accesses, self.operations = [], [], {}

    def add(self, role, pipe="S", peer="S", event=0, elements=0, line=None, name="", buffer=-1):
        line = len(self.instructions) if line is None else line
        work = "copy" if pipe.startswith("MTE") else "add"
        operation = self.operations.setdefault(ApiCall(name, work), len(self.operations))
        pipes = PIPES.index(pipe), PIPES.index(peer)
        self.instructions.append(
            (line, self.core, elements, buffer, operation, role, *pipes, event, 2)
        )
        return self

    def work(self, pipe, *accesses, line=None, name="Work", elements=16):
        """An access is (mode, buffer), then perhaps its offset, size, count and stride."""
        for mode, called, *shape in accesses:
            number = called
            if isinstance(called, str):
                number = [buffer.name for buffer in self.buffers].index(called)
            buffer = self.buffers[number]
            offset, size, count, stride = (*shape, *(0, buffer.size, 1, 0)[len(shape) :])
            row = (buffer.start + offset, stride, size, count, len(self.instructions), number, mode)
            self.accesses.append(row)
        return self.add(Role.WORK, pipe, line=line, name=name, elements=elements)

    def set(self, source, target, event=0):
        return self.add(Role.SET, source, target, event)

    def wait(self, source, target, event=0):
        return self.add(Role.WAIT, target, source, event)

    def flag(self, source, target, event=0):
        return self.set(source, target, event).wait(source, target, event)

    def on(self, core):
        self.core = core
        return self

    def launch(self):
        self.launches.append(len(self.instructions))
        return self

    def trace(self):
        lines = max((row[0] for row in self.instructions), default=0) + 1
        return Trace(
            np.array(self.instructions, INSTRUCTION),
            np.array(self.accesses, ACCESS),
            [Site("kernel.cpp", line) for line in range(lines)],
            list(self.operations),
            self.buffers,
            self.launches,
        )


def bytes_of(access):
    starts = (access["start"] + run * access["stride"] for run in range(access["count"]))
    return {int(start) + byte for start in starts for byte in range(access["size"])}


def ended_before(trace, auto_sync):
    """For each instruction, the set of all those that are sure to end before it starts."""
    steps, before = trace.instructions, []
    uses = defaultdict(list)
    for access in trace.accesses[trace.accesses["size"] > 0]:
        uses[access["instruction"]].append((access["buffer"], access["mode"] != Mode.READ))
    scalar = PIPES.index("S")

    def marked(index):
        stores = steps[index]["pipe"] == scalar
        return [
            (buffer, writes)
            for buffer, writes in uses[index]
            if not (stores and writes and trace.buffers[buffer].memory == "GM")
        ]

    for index, step in enumerate(steps):
        if index in trace.launches:
            known, ran, flags, sent = (defaultdict(kind) for kind in (set, set, list, set))
            met, meetings, earlier_launches = defaultdict(set), defaultdict(int), set(range(index))
        core, pipe, role = step["core"], step["pipe"], step["role"]
        mine, issued = known[core, pipe], known[core, scalar]
        issued |= earlier_launches | met[meetings[core] - 1]
        loads = {i for i in ran[core, scalar] if not any(writes for _, writes in uses[i])}
        drained = mine | issued | ran[core, pipe] | loads
        if role == Role.SET and pipe != step["peer"]:
            flags[core, pipe, step["peer"], step["event"]].append(drained)
        elif role == Role.WAIT and pipe != step["peer"]:
            mine |= flags[core, step["peer"], pipe, step["event"]].pop(0)
        elif role in (Role.BARRIER, Role.SET):
            mine |= ran[core, pipe]
        elif role in (Role.BARRIER_ALL, Role.SYNC_CORES):
            issued |= {i for other in range(len(PIPES)) for i in ran[core, other]}
            if role == Role.SYNC_CORES:
                met[meetings[core]] |= issued
                meetings[core] += 1
        elif role == Role.SIGNAL:
            sent[step["elements"]] |= drained
        elif role == Role.RECEIVE:
            issued |= sent[step["elements"]]
        for buffer, writes in marked(index) if auto_sync else ():
            for other in range(len(PIPES)):
                clash = any(
                    used == buffer and (writes or wrote)
                    for i in ran[core, other] - mine - issued - loads
                    for used, wrote in marked(i)
                )
                if clash and (pipe == scalar) != (other == scalar):
                    mine |= known[core, other] | ran[core, other]
        in_order = PIPES[pipe] in ("S", "M") or (PIPES[pipe] == "V" and auto_sync)
        before.append(mine | issued | loads | (ran[core, pipe] if in_order else set()))
        if role == Role.WORK:
            ran[core, pipe].add(index)
    return before


def naive_races(trace, auto_sync):
    """Every (first access, second access, byte) that races, and those that no write hides."""
    before, steps = ended_before(trace, auto_sync), trace.instructions
    history, every, shown = defaultdict(list), set(), set()
    hidden = set()
    rows = range(len(trace.accesses))
    accesses = trace.accesses
    for row in sorted(rows, key=lambda r: (accesses[r]["instruction"], accesses[r]["mode"] > 0)):
        index, mode = accesses[row]["instruction"], accesses[row]["mode"]
        core, memory = steps[index]["core"], trace.buffers[accesses[row]["buffer"]].memory
        if auto_sync and memory != "GM" and PIPES[steps[index]["pipe"]] == "S":
            continue
        for byte in bytes_of(accesses[row]):
            place = history[memory, byte, memory == "GM" or f"core {core}"]
            for old in place:
                earlier, modes = accesses[old]["instruction"], {mode, accesses[old]["mode"]}
                ordered = earlier == index or earlier in before[index]
                if not ordered and modes not in ({Mode.READ}, {Mode.ATOMIC}):
                    every.add((old, row, byte))
                    if (old, byte) not in hidden:
                        shown.add((old, row, byte))
                plain = mode in (Mode.WRITE, Mode.SCRATCH)
                if plain and (ordered or steps[earlier]["core"] == core):
                    hidden.add((old, byte))
            place.append(row)
    return every, shown
