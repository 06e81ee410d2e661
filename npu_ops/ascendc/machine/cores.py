"""One core's state at a time is live. This starts it, sets it aside, and judges its end."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from npu_ops.ascendc.machine.buffers import Placing
from npu_ops.ascendc.machine.faults import FRESH, FaultKind
from npu_ops.ascendc.machine.layout import (
    BLOCK,
    CORE,
    EVENTS,
    FIRST_SLOT,
    JUNK_BYTE,
    REGISTER,
    RESERVED,
    UB_BYTES,
    UB_SPAN,
    WHOLE_UB,
    Use,
)
from npu_ops.core.arrays import Array

if TYPE_CHECKING:
    from npu_ops.ascendc.machine.machine import Machine

_SLOTS_AT = CORE.fields["slots"][1]  # type: ignore[index]


class Paused(NamedTuple):
    parts: list[tuple[Array, Array]]  # each place that the core has used, and a copy of it
    filled: int
    placing: Placing
    polled_bytes: bytes | None


def _polled_bytes(machine: "Machine") -> bytes:
    address, reach = (int(machine.core_state[name]) for name in ("poll_address", "poll_reach"))
    return machine.memory[max(address - reach, 0) : address + reach + BLOCK].tobytes()


def _clear(machine: "Machine", kept: int = 0) -> None:
    """Of what the last core left, but for the first `kept` bytes of UB."""
    core, tags = machine.core_state, machine.state["tags"]
    filled = int(core["ub_filled"])
    machine.ub[kept:filled], tags[kept:filled] = JUNK_BYTE, FRESH
    machine.ub[UB_BYTES:], tags[UB_BYTES:] = 0, 0
    core["queues"]["count"][: len(machine.placing.owners) + 1] = 0


def start(machine: "Machine") -> None:
    m, core = machine.state, machine.core_state
    _clear(machine)
    machine.core_bytes[:_SLOTS_AT] = 0
    machine.placing = Placing()
    core["mask_low"] = core["mask_high"] = -1
    core["pad_tag"], core["slots_used"], core["scale"] = FRESH, FIRST_SLOT, 0x3C00
    for slot, low, high, buffer in (
        (WHOLE_UB, 0, UB_BYTES, machine.whole_ub),
        (REGISTER, UB_BYTES, UB_SPAN, machine.whole_ub),
        (RESERVED, 0, UB_BYTES, machine.reserved_ub),
    ):
        core["slots"][slot] = low, high - low, low, high, 0, buffer, 0, Use.PLAIN, -1, 0, 0, 0
    m["steps"] = m["work"] = 0


def save(machine: "Machine") -> Paused:
    m, core = machine.state, machine.core_state
    polling = machine.core not in machine.meetings.waits
    polled = _polled_bytes(machine) if polling else None
    filled, end = int(core["ub_filled"]), _SLOTS_AT + core["slots"][: core["slots_used"]].nbytes
    queues = core["queues"][: len(machine.placing.owners) + 1].view(np.uint8)
    used = machine.core_bytes[:end], queues, machine.ub[UB_BYTES:]
    parts = [(place, place.copy()) for place in (*used, machine.ub[:filled], m["tags"][:filled])]
    return Paused(parts, filled, machine.placing, polled)


def restore(machine: "Machine", paused: Paused) -> None:
    _clear(machine, paused.filled)
    machine.placing = paused.placing
    for place, copy in paused.parts:
        place[:] = copy
    if paused.polled_bytes not in (None, _polled_bytes(machine)):
        machine.state["polled"] = 1


def sight_leftovers(machine: "Machine") -> None:
    m, core = machine.state, machine.core_state
    if core["up"].any():
        up, slots = core["up"].copy(), core["slots"][FIRST_SLOT : core["slots_used"]]
        for slot in slots[(slots["use"] == Use.FREE) & (slots["event"] >= 0)]:
            up[slot["pair"] * EVENTS + slot["event"]] -= 1  # a TPipe that is never destroyed
        for flag in np.flatnonzero(up > 0).tolist():
            m["site"] = core["set_site"][flag]
            machine.sight(FaultKind.UNPAIRED_SET, *divmod(flag, EVENTS))
    for fault, mode, site in (
        (FaultKind.COUNTER_LEFT, "counter", "mode_site"),
        (FaultKind.ATOMIC_LEFT, "atomic_loop", "atomic_site"),
    ):
        if core[mode]:
            m["site"] = core[site]
            machine.sight(fault)
