"""How cores wait for one another: SyncAll, and signals on channels."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from npu_ops.ascendc.machine.layout import ALL_PIPES, Reply, S
from npu_ops.ascendc.machine.serving import Call, served
from npu_ops.core.errors import CaseError
from npu_ops.core.trace import Role


class Wait(NamedTuple):
    site: int
    is_over: Callable[[], bool]


@dataclass
class Meetings:
    """One launch's."""

    blocks: int
    sent: Counter[Hashable] = field(default_factory=Counter)  # by channel and sender
    heard: Counter[Hashable] = field(default_factory=Counter)  # by channel and receiver
    channels: dict[Hashable, int] = field(default_factory=dict)
    modes: dict[int, int] = field(default_factory=dict)  # of each cross-core flag
    waits: dict[int, Wait] = field(default_factory=dict)


def _signal(call: Call, channel: Hashable, role: Role, pipe: int) -> None:
    meetings = call.machine.meetings
    call.emit(role, pipe, meetings.channels.setdefault(channel, len(meetings.channels)))
    if role != Role.RECEIVE:
        meetings.sent[channel, call.machine.core] += 1


def _await(call: Call, channel: Hashable, senders: range, shared: bool = False) -> bool:
    """True once every sender has signalled again. A shared signal is used up by any receiver."""
    meetings, block = call.machine.meetings, call.machine.core
    listener = channel, None if shared else block

    def is_over() -> bool:
        heard = meetings.heard[listener]  # the last sender is the likeliest to be late
        return all(meetings.sent[channel, sender] > heard for sender in reversed(senders))

    if not is_over():
        meetings.waits[block] = Wait(int(call.state["site"]), is_over)
        return False
    meetings.waits.pop(block, None)
    meetings.heard[listener] += 1
    return True


def _receive(call: Call, channel: Hashable, senders: range, shared: bool = False) -> Reply:
    if not _await(call, channel, senders, shared):
        return Reply.PAUSE
    _signal(call, channel, Role.RECEIVE, S)
    return Reply.DONE


@served("SyncAll")
def _sync_all(call: Call) -> Reply:
    meetings = call.machine.meetings
    if call.machine.core not in meetings.waits:
        _signal(call, "all", Role.SYNC_CORES, S)
    parties = call.args[0] if call.args[0] > 0 else meetings.blocks
    parties += bool(call.args[1])  # SyncAll<false> waits for cube cores too, and there are none
    return Reply.DONE if _await(call, "all", range(parties)) else Reply.PAUSE


def _group(call: Call, mode: int) -> range:
    block, blocks = call.machine.core, call.machine.meetings.blocks
    if mode not in (0, 1):
        place = call.machine.site(int(call.state["site"]))
        raise CaseError(f"{place}: {call.name} with a cube core is not supported yet")
    return range(blocks) if mode == 0 else range(block & -2, min(block | 1, blocks - 1) + 1)


@served("CrossCoreSetFlag")
def _set_cross_flag(call: Call) -> None:
    mode, pipe, flag = call.args[:3]
    group = _group(call, mode)
    call.machine.meetings.modes[flag] = mode
    _signal(call, ("flag", flag, group), Role.SIGNAL, pipe % ALL_PIPES)


@served("CrossCoreWaitFlag")
def _wait_cross_flag(call: Call) -> Reply:
    flag = call.args[0]
    group = _group(call, call.machine.meetings.modes.get(flag, 0))
    return _receive(call, ("flag", flag, group), group)


def _begin_wait(call: Call) -> None:
    """The calls that poll a workspace first end all of the core's own work."""
    if call.machine.core not in call.machine.meetings.waits:
        call.emit(Role.BARRIER_ALL, S)


@served("IBSet")
def _set_for_another(call: Call) -> None:
    block, event = call.args[:2]
    call.emit(Role.BARRIER_ALL, S)
    _signal(call, ("ib", block, event), Role.SIGNAL, S)
    if block != call.machine.core:
        call.machine.meetings.sent[("ib", block, event), block] += 1


@served("IBWait")
def _wait_for_another(call: Call) -> Reply:
    block, event = call.args[:2]
    _begin_wait(call)
    return _receive(call, ("ib", block, event), range(block, block + 1), shared=True)


@served("NotifyNextBlock")
def _notify_next(call: Call) -> None:
    call.emit(Role.BARRIER_ALL, S)
    _signal(call, ("turn", call.machine.core), Role.SIGNAL, S)


@served("WaitPreBlock")
def _wait_for_previous(call: Call) -> Reply:
    block = call.machine.core
    _begin_wait(call)
    return _receive(call, ("turn", block - 1), range(max(block - 1, 0), block))


@served("GetBlockIdx")
def _identify(call: Call) -> None:
    """With the count of blocks and the user's workspace."""
    machine = call.machine
    call.record["args"][:3] = machine.core, machine.meetings.blocks, machine.workspace
