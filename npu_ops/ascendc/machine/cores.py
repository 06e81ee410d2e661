"""One core's state at a time is live. This starts it, sets it aside, and judges its end."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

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

if TYPE_CHECKING:
    from npu_ops.ascendc.machine.machine import Machine


class Paused(NamedTuple):
    core: NDArray[np.uint8]
    ub: NDArray[np.uint8]
    tags: NDArray[np.uint16]
    placing: Placing
    polled_bytes: bytes | None


def _polled_bytes(machine: "Machine") -> bytes:
    address, reach = (int(machine.core_state[name]) for name in ("poll_address", "poll_reach"))
    return machine.memory[max(address - reach, 0) : address + reach + BLOCK].tobytes()


def wipe_ub(machine: "Machine") -> None:
    filled = int(machine.core_state["ub_filled"])
    machine.ub[:filled], machine.state["tags"][:filled] = JUNK_BYTE, FRESH
    machine.ub[UB_BYTES:], machine.state["tags"][UB_BYTES:] = 0, 0


def start(machine: "Machine") -> None:
    m, core = machine.state, machine.core_state
    machine.core_bytes[: CORE.fields["slots"][1]] = 0  # type: ignore[index]
    core["queues"]["count"][: len(machine.placing.owners) + 1] = 0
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
    tags = m["tags"][: core["ub_filled"]].copy()
    return Paused(machine.core_bytes.copy(), machine.ub.copy(), tags, machine.placing, polled)


def restore(machine: "Machine", paused: Paused) -> None:
    m = machine.state
    machine.core_bytes[:], machine.ub[:], machine.placing = paused.core, paused.ub, paused.placing
    m["tags"][: len(paused.tags)] = paused.tags
    if paused.polled_bytes not in (None, _polled_bytes(machine)):
        m["polled"] = 1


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
