"""Profiles and logs in the documented formats, made here."""

import csv
import io

COLUMNS = (
    "Stream ID,Name,Type,Accelerator Core,Duration(us),Block Dim,Input Shapes,Input Data Types,"
    "Input Formats,Output Shapes,Output Data Types,Output Formats"
)
PREFIX = "[ERROR] RUNTIME(77,python3):2026-01-02-03:04:05.{:03}.000 [device.cc:1]77 Report:"


def launch(name, us, inputs="", outputs="", engine="AI_VECTOR_CORE", blocks=40, stream=2):
    """Tensors are written as "2,3 FLOAT16 ND; 4 INT32 ND", with "-" for the shape of a scalar."""

    def cells(tensors):
        if not tensors:
            return ["N/A"] * 3
        shapes, dtypes, formats = map(
            ";".join, zip(*map(str.split, tensors.split(";")), strict=True)
        )
        return [f'"{shapes.replace("-", "")}"', dtypes, formats]

    kernel = name.rpartition("_")[2]
    return [stream, name, kernel, engine, us, blocks, *cells(inputs), *cells(outputs)]


def table(rows, header=COLUMNS, delimiter=","):
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator="\n")
    writer.writerows([header.split(","), *rows])
    return text.getvalue()


X, X6 = "1,3,4,8,8 DT_BF16 NCDHW", "1,4,1,8,8,16 DT_BF16 NDC1HWC0:1"
W, W4 = "20,3,1,3,3 DT_BF16 NCDHW", "9,2,16,16 DT_BF16 FRACTAL_Z_3D:1"
Y, Y6 = "1,20,4,4,4 DT_BF16 NCDHW", "1,4,2,4,4,16 DT_BF16 NDC1HWC0:1"
CONVOLUTION = [
    launch("aclnnConvolution_TransData_TransData", 1, X, X6),
    launch("aclnnConvolution_TransData_TransData", 2, W, W4),
    launch("aclnnConvolution_CastAiCore_Cast", 3, "20 DT_BF16 ND", "20 FLOAT ND"),
    launch("aclnnConvolution_Conv_Conv3DV2", 10, f"{X6};{W4};20 FLOAT ND", Y6, "AI_CORE", 8),
    launch("aclnnConvolution_TransData_TransData", 4, Y6, Y),
]
PROFILE = [
    launch(
        "aclnnReplicationPad2d_PadV3AiCpu_PadV3",
        1500.25,
        "1,3,9,8 UINT8 NCHW;8 INT64 ND;- UINT8 ND",
        "1,3,10,12 UINT8 NCHW",
        "AI_CPU",
        1,
    ),
    *CONVOLUTION[:2],
    [9, "hcom_allReduce__1_0", "hcom_allReduce_", "HCCL", 9000, 0, *["N/A"] * 6],
    *CONVOLUTION[2:],
    *CONVOLUTION,
    launch("aclnnMuls_MulAiCore_Mul", 0.5, "7,5 FLOAT ND;- FLOAT ND", "7,5 FLOAT ND"),
    launch("aclnnReduceSum_Op_ReduceSum", 9.25, "4,6,4 FLOAT ND;1 INT64 ND", "4,6 FLOAT ND"),
    launch("aclnnCast_CastAiCore_Cast", 450, "4 FLOAT ND", "4 FLOAT16 ND"),
]


def crash_lines(kernel, key, block_dim, tiling, blocks, tensors=(), task=1):
    """The runtime's lines, and the dump's if there are tensors."""
    base = 0x1000C0000400
    tiling += b"\xa5" * (-len(tiling) % 8)
    words = [0x2000000, 0, 0x3000000, base + 40, 0x4000000]
    words += [int.from_bytes(tiling[at : at + 8], "little") for at in range(0, len(tiling), 8)]
    lines = []
    for block in blocks:
        lines += [
            f"there is an aivec error exception, core id is {block + 11}, error code = 0x800000, "
            f"para base: {base:#x}.",
            "The extend info: errcode:(0x800000, 0, 0) errorStr: The DDR address of the MTE "
            f"instruction is out of range. fixp_error0 info: 0, blk:{block}, sublk:0.",
        ]
    name = f"{kernel}_{'5e' * 16}_{key}"
    lines.append(f"execute failed, stream_id=2, task_id={task}, fault kernel_name={name}, id=1.")
    for at in range(0, len(words), 20):
        listed = "".join(f"{word:#x}, " if word else "0, " for word in words[at : at + 20])
        lines.append(f"[AIC_INFO] args({at} to {at + 19}) after execute:{listed}")
    lines.append(f"tilingKey = {key}, argsSize={8 * len(words)}, blockDim={block_dim}")
    if tensors:
        lines.append(
            f"[AIC_INFO] node_name:n, node_type:aclnnAny_0_L0, stream_id:2, task_id:{task}"
        )
        lines += [f"[AIC_INFO] {each};addr:0x2000000" for each in tensors]
        lines.append("[AIC_INFO] tiling_data:" + " ".join(f"{b:#04x}" for b in tiling)[:903])
    return lines


def plog(lines):
    return "".join(f"{PREFIX.format(at)}{line}\n" for at, line in enumerate(lines))
