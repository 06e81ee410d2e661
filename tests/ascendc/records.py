"""A machine that is given records directly, as the headers would pack them."""

import ctypes

import numpy as np

from npu_ops.ascendc.machine import GM_GUARD, UB_SPAN, Machine
from npu_ops.ascendc.machine.layout import CALL, PACKED, UB_BYTES, WHOLE_UB, Reply
from npu_ops.ascendc.machine.serving import INSTRUCTIONS
from npu_ops.ascendc.machine.types import NAMES
from npu_ops.core.chips import CHIPS

OPS = {row.name: number for number, row in enumerate(INSTRUCTIONS)}
CODES = {name: code for code, name in NAMES.items()}
RECORD, UB, GM_BYTES = 1024, 4096, 65536
X = UB + UB_SPAN + GM_GUARD
Y = X + GM_BYTES + GM_GUARD
MEMORY_BYTES = Y + GM_BYTES + GM_GUARD
_STEP = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 3, ctypes.c_int64)


def operand(address, dtype, block=PACKED, repeat=0, slot=WHOLE_UB):
    return address, slot, CODES[dtype], block, repeat


class Bench:
    def __init__(self, memory=None, contents=None):
        self.memory = np.zeros(MEMORY_BYTES, np.uint8) if memory is None else memory
        self.machine = machine = Machine(self.memory, UB, CHIPS["Ascend910B1"], True)
        machine.map("x", X, GM_BYTES, "input")
        machine.map("y", Y, GM_BYTES, "output")
        machine.launch(1)
        machine.enter(0)
        self.ub, self.call = machine.ub[:UB_BYTES], self.memory[RECORD:][: CALL.itemsize].view(CALL)
        self._step = _STEP(machine.step_function)
        if contents is not None:
            self.ub[: contents.nbytes] = contents.view(np.uint8)
            machine.state["tags"][:] = 0

    def send(self, name, *operands, args=(), **fields):
        self.call.view(np.uint8)[:] = 0
        self.call["op"], self.call["args"][0, : len(args)] = OPS[name], args
        for number in range(4):
            given = operands[number] if number < len(operands) else None
            self.call["operands"][0, number] = given or (0, 0, 0, PACKED, 0)
        for field, value in fields.items():
            self.call[field] = value
        assert self.go() == Reply.DONE

    def go(self, address=RECORD):
        reply = Reply.AGAIN
        while reply in (Reply.AGAIN, Reply.SERVE):
            if reply == Reply.SERVE:
                reply = self.machine.serve(address)
            else:
                value = ctypes.c_int64(address)
                self._step(self.machine.state_address, None, ctypes.byref(value), 1)
                reply = value.value
        return reply
