"""How cores wait for one another: SyncAll, and signals on channels."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from npu_ops.ascendc.machine.layout import ALL_PIPES, Reply, S
from npu_ops.ascendc.machine.serving import Request, served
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


def _signal(request: Request, channel: Hashable, role: Role, pipe: int) -> None:
    meetings = request.machine.meetings
    request.emit(role, pipe, meetings.channels.setdefault(channel, len(meetings.channels)))
    if role != Role.RECEIVE:
        meetings.sent[channel, request.machine.core] += 1


def _await(request: Request, channel: Hashable, senders: range, shared: bool = False) -> bool:
    """True once every sender has signalled again. A shared signal is used up by any receiver."""
    meetings, block = request.machine.meetings, request.machine.core
    listener = channel, None if shared else block

    def is_over() -> bool:
        return all(meetings.sent[channel, sender] > meetings.heard[listener] for sender in senders)

    if not is_over():
        meetings.waits[block] = Wait(int(request.state["site"]), is_over)
        return False
    meetings.waits.pop(block, None)
    meetings.heard[listener] += 1
    return True


def _receive(request: Request, channel: Hashable, senders: range, shared: bool = False) -> Reply:
    if not _await(request, channel, senders, shared):
        return Reply.PAUSE
    _signal(request, channel, Role.RECEIVE, S)
    return Reply.DONE


@served("SyncAll")
def _sync_all(request: Request) -> Reply:
    meetings = request.machine.meetings
    if request.machine.core not in meetings.waits:
        _signal(request, "all", Role.SYNC_CORES, S)
    parties = request.args[0] if request.args[0] > 0 else meetings.blocks
    parties += bool(request.args[1])  # SyncAll<false> waits for cube cores too, and there are none
    return Reply.DONE if _await(request, "all", range(parties)) else Reply.PAUSE


def _group(request: Request, mode: int) -> range:
    block, blocks = request.machine.core, request.machine.meetings.blocks
    if mode not in (0, 1):
        place = request.machine.site(int(request.state["site"]))
        raise CaseError(f"{place}: {request.name} with a cube core is not supported yet")
    return range(blocks) if mode == 0 else range(block & -2, min(block | 1, blocks - 1) + 1)


@served("CrossCoreSetFlag")
def _set_cross_flag(request: Request) -> None:
    mode, pipe, flag = request.args[:3]
    group = _group(request, mode)
    request.machine.meetings.modes[flag] = mode
    _signal(request, ("flag", flag, group), Role.SIGNAL, pipe % ALL_PIPES)


@served("CrossCoreWaitFlag")
def _wait_cross_flag(request: Request) -> Reply:
    flag = request.args[0]
    group = _group(request, request.machine.meetings.modes.get(flag, 0))
    return _receive(request, ("flag", flag, group), group)


def _begin_wait(request: Request) -> None:
    """The calls that poll a workspace first end all of the core's own work."""
    if request.machine.core not in request.machine.meetings.waits:
        request.emit(Role.BARRIER_ALL, S)


@served("IBSet")
def _set_for_another(request: Request) -> None:
    block, event = request.args[:2]
    request.emit(Role.BARRIER_ALL, S)
    _signal(request, ("ib", block, event), Role.SIGNAL, S)
    if block != request.machine.core:
        request.machine.meetings.sent[("ib", block, event), block] += 1


@served("IBWait")
def _wait_for_another(request: Request) -> Reply:
    block, event = request.args[:2]
    _begin_wait(request)
    return _receive(request, ("ib", block, event), range(block, block + 1), shared=True)


@served("NotifyNextBlock")
def _notify_next(request: Request) -> None:
    request.emit(Role.BARRIER_ALL, S)
    _signal(request, ("turn", request.machine.core), Role.SIGNAL, S)


@served("WaitPreBlock")
def _wait_for_previous(request: Request) -> Reply:
    block = request.machine.core
    _begin_wait(request)
    return _receive(request, ("turn", block - 1), range(max(block - 1, 0), block))


@served("GetBlockIdx")
def _identify(request: Request) -> None:
    """With the count of blocks, the user's workspace and the address of UB."""
    machine = request.machine
    request.call["args"][:4] = (
        machine.core,
        machine.meetings.blocks,
        machine.workspace,
        machine.ub_address,
    )
