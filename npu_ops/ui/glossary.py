"""The vendor's terms, explained once."""

import re

TERMS = {
    "AI_CORE": "The NPU's compute cores: cube cores for matrices, vector cores for the rest.",
    "AI_CPU": "The chip's general CPU cores: the slow fallback when no AI_CORE kernel fits.",
    "aclnn": "The API layer that PyTorch calls. It may pick another kernel than the operator.",
    "GM": "Global memory: the device memory that holds whole tensors.",
    "UB": "Unified Buffer: a vector core's own memory, where tiles are staged and computed.",
    "L1": "A cube core's staging memory, between global memory and L0A and L0B.",
    "L0A": "The cube's buffer for the left matrix: the unfolded input.",
    "L0B": "The cube's buffer for the right matrix: the weights.",
    "L0C": "The cube's accumulator buffer, 4 bytes an element.",
    "L2": "The cache that all cores share in front of global memory.",
    "BT": "Bias table: the small buffer from which the cube starts its sums.",
    "FB": "Fixpipe buffer: it holds the packed scales of the channels being written out.",
    "m_mode": "The convolution template that merges H and W into one axis of positions, M.",
    "MTE1": "The pipe that copies from L1 to L0A, L0B and the bias table.",
    "MTE2": "The pipe that copies from global memory to UB or L1.",
    "MTE3": "The pipe that copies from UB to global memory.",
    "FIX": "Fixpipe: the pipe that takes results out of L0C, scaling and rounding on the way.",
    "fixpipe": "The pipe that takes results out of L0C, scaling and rounding on the way.",
    "RAW": "Read after write: the reader may see stale data.",
    "WAR": "Write after read: the reader may see the next tile's data.",
    "WAW": "Write after write: either write may win.",
    "halo": "Input at a tile's edge that a neighbouring tile loads as well.",
    "workspace": "Scratch bytes in global memory that the caller provides for a launch.",
    "block_dim": "How many cores the launch starts.",
    "blockDim": "How many cores the launch starts.",
    "blockLength": "Elements that each core takes.",
    "tileLength": "Elements in one tile: what a core stages in UB at a time.",
    "loopCount": "Full tiles that each core runs, whatever is left of its share.",
    "dataCopyPad": "1 if the kernel copies with DataCopyPad, which needs no whole blocks.",
    "bufferNum": "Buffers for each input and output; 2 is double buffering.",
    "coreRanges": "Each core's elements as [start, end), in place of blockDim and blockLength.",
    "tileShape": "A tile's extent on each axis, in the tile framework's grid.",
    "brcOperand": "For each axis: 0 if nothing is broadcast, 1 if the left is, 2 if the right is.",
    "blockFactor": "Tiles, or output points, that each core takes.",
    "blockTail": "The last core's tiles; in an even split, how many cores take one point more.",
    "useCoreNum": "Cores that get work.",
    "ubAxis": "The merged axis that is cut into tiles.",
    "ubFactor": "A tile's extent along the axis that is cut.",
    "ubPerCount": "Tiles that each core takes.",
    "ubTotalCount": "Tiles in the whole launch.",
    "outTileSize": "Bytes of one tile's buffer.",
    "huge_width": "The pad template for rows too long to hold two: the row itself is cut.",
    "normal_width": "The pad template for rows over 128 bytes: whole rows are padded in UB.",
    "PadV3": "CANN's pad operator, and the function that picks its kernel and engine.",
    "MirrorPad": "The operator that PyTorch's reflect mode reaches, in place of PadV3.",
    "CircularPad": "The kernel for circular mode. It exists on the 910B and 910_93 only.",
    "ncFactor": "Channels in one tile, batch and channel axes merged.",
    "offset_x": "The value that fills a quantized convolution's border: the input's zero point.",
    "mL0": "Output positions in one L0 tile.",
    "kL0": "The reduction length of one multiply.",
    "nL0": "Output channels in one L0 tile.",
    "mAL1": "Output positions whose input rows L1 holds at once.",
    "kAL1": "Columns of K in one load of the input to L1.",
    "kBL1": "Columns of K in one load of the weight to L1.",
    "nBL1": "Output channels whose weights L1 holds at once.",
    "pBufferFlag": "Buffers with two slots: 1 L0A, 2 L0B, 4 L0C, 8 input in L1, 16 weight in L1.",
    "C1": "How many blocks of C0 the channels take.",
    "C0": "Channels in one 32-byte block.",
    "small_pool": "The 910B's pooling template for small windows: 64 channels side by side.",
    "big_pool": "The 910B's pooling template for large windows: one output point at a time.",
    "para_pool": "The 950's pooling template for small windows: a register of channels at a time.",
    "big_kernel": "The 950's pooling template for large windows: one output point at a time.",
    "simt": "A template whose threads read global memory directly, with no tiles in UB.",
}

PIPE_WORDS = {"V": "The vector pipe.", "M": "The cube's matrix pipe.", "S": "The scalar pipe."}

TERM = re.compile(r"\b(" + "|".join(TERMS) + r")\b")


def tip(text: str) -> str | None:
    """A widget's help: the meaning of each term in `text`."""
    return "\n\n".join(f"`{t}`: {TERMS[t]}" for t in dict.fromkeys(TERM.findall(text))) or None
