"""Small files of every format, as (name, bytes), written without the readers' help."""

import io
import zipfile

import numpy as np
import safetensors.numpy

GRID = np.arange(6, dtype=np.float32).reshape(2, 3)

# What torch.save pickles for {"w": torch.arange(6.0).reshape(2, 3).t()}, less its memo.
PICKLE = (
    b"\x80\x02}X\x01\x00\x00\x00wctorch._utils\n_rebuild_tensor_v2\n((X\x07\x00\x00\x00storage"
    b"ctorch\nFloatStorage\nX\x01\x00\x00\x000X\x03\x00\x00\x00cpuK\x06tQ"
    b"K\x00K\x03K\x02\x86K\x01K\x03\x86\x89ccollections\nOrderedDict\n)RtRs."
)

DUMP = """opType=AddCustom, DumpHead: AIV-0, CoreType=AIV, block dim=8
DumpTensor: desc=5, addr=0x40, data_type=float16, position=UB, dump_size=4
[0.099976, -2.000000, inf, 4.000000]
opType=AddCustom, DumpHead: AIV-1, CoreType=AIV, block dim=8
DumpTensor: desc=5, addr=40, data_type=int32, position=GM, dump_size=4
shape is [2, 3], dumpSize is 4, dumpSize is smaller than shapeSize
[[1,2,3],
[4,-,-]]
[INFO] done in 3 ms
"""


def saved(name, save, *arguments, **named):
    file = io.BytesIO()
    save(file, *arguments, **named)
    return name, file.getvalue()


def npy(array):
    return saved("a.npy", np.save, array)


def zipped(name, members, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for member, data in members.items():
            archive.writestr(zipfile.ZipInfo(member), data, compression)
    return name, file.getvalue()


def pt(pickle=PICKLE):
    return zipped("a.pt", {"a/data.pkl": pickle, "a/data/0": GRID.tobytes()})


SAMPLES = [
    npy(GRID),
    zipped("a.npz", {"a.npy": npy(GRID)[1]}),
    zipped("b.npz", {"a.npy": npy(GRID)[1]}, zipfile.ZIP_DEFLATED),
    pt(),
    ("a.safetensors", safetensors.numpy.save({"a": GRID})),
    ("a.bin", GRID.tobytes()),
    ("Add.a.1.2.output.0.2_3.float32.ND.bin", GRID.tobytes()),
    ("a.txt", b"tensor([[0.0000, 1.0000, 2.0000],\n [3.0000, 4.0000, 5.0e+00]], device='npu:0')"),
    ("dump.txt", DUMP.encode()),
]
