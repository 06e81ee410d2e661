"""DumpTensor, in the form that the vendor's prints."""

from math import prod

from npu_ops.ascendc.machine.layout import UB_BYTES
from npu_ops.ascendc.machine.serving import Call, served
from npu_ops.ascendc.machine.types import dtype_of

_MOST_BYTES = 30 * 1024  # the device prints nothing for a larger call


@served("DumpTensor")
def _dump(call: Call) -> None:
    """`args` are desc, the count, whether it is GM, the rank, and up to four extents."""
    address, _, code, _, _ = call.operand(0)
    tag, count, in_gm, rank, *extents = call.args
    dtype, machine = dtype_of(code), call.machine
    call.note()
    space = machine.memory if in_gm else machine.ub[:UB_BYTES]
    size = count * dtype.itemsize
    if not (0 <= size <= _MOST_BYTES and 0 <= address <= len(space) - size):
        return
    if machine.printed.room <= 0:
        return
    numbers, shape = space[address : address + size].view(dtype).tolist(), extents[:rank]
    words = [str(number) if dtype.kind in "iu" else f"{number:.6f}" for number in numbers]
    if 1 < rank <= len(extents) and min(shape) > 0 and prod(shape) <= _MOST_BYTES:
        words = (words + ["-"] * prod(shape))[: prod(shape)]
        for extent in shape[:0:-1]:
            words = [
                f"[{', '.join(words[at : at + extent])}]" for at in range(0, len(words), extent)
            ]
    body = (",\n" if rank > 1 else ", ").join(words)
    machine.printed.write(
        f"DumpTensor: desc={tag}, addr={address:x}, data_type={dtype.name}, "
        f"position={'GM' if in_gm else 'UB'}, dump_size={count}\n[{body}]\n"
    )
