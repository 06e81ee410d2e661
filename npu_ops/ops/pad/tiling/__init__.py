"""The templates of a pad, and the choice among them."""

from collections.abc import Sequence

from npu_ops.core.decisions import Draft, Fields, Launch
from npu_ops.core.templates import NO_KERNEL, Template, first_capable
from npu_ops.core.tiling import Tiling
from npu_ops.ops.pad.case import PadCase
from npu_ops.ops.pad.tiling import circular, model, simt, slicing, widths
from npu_ops.ops.pad.tiling.call import PadCall, call_of

Table = tuple[Template[PadCall], ...]  # by priority

PAD_950: Table = (
    Template("slice", "A pure crop, by the Slice operator's tiler", slicing.tile, slicing.capable),
    Template("simt", "A thread for each element, with no tiles in UB", simt.tile, simt.capable),
    Template("huge_width", "A row, or a piece of one, at a time", widths.huge, widths.huge_capable),
    Template("normal_width", "Whole rows, padded in UB", widths.normal, widths.normal_capable),
    Template("scatter", "Short rows put into a filled tile", widths.short, widths.scatter_capable),
    Template("gather", "Short rows pulled through a vector of indices", widths.short),
)
CIRCULAR: Table = (
    Template("circular_small", "A whole plane at a time", circular.small, circular.small_capable),
    Template("circular_big", "Some rows of a plane at a time", circular.big),
)
MODEL: Table = (Template(model.NAME, "Rows are loaded, padded in UB and stored", model.tile),)

_FIRST_FIELDS = (
    "dimNum inShape outShape inStride outStride leftPad threadNum blockDim ubAxis ubFactor"
    " ubTotalCount ubPerCount outTileSize additionTileSize"
)
KNOWN_FIELDS = (
    f"{_FIRST_FIELDS} blkIndex blkFactor blkTailFactor ubIndex ubTailFactor ubTailTailFactor ubSize"
    " ubSizeInput mainCoreNum blockLen perCoreTaskNum tailTaskNum workspaceLen"
)


def tile(case: PadCase, draft: Draft, launches: Sequence[Launch]) -> Tiling | None:
    """The tiling of the first launch."""
    kernel = launches[0].kernel
    if kernel == "CircularPad":
        table = CIRCULAR
    else:
        rule = "The vendor has published the tiler: that of PadV3 and MirrorPad on the 950"
        public = case.soc.family == "950" and kernel in ("PadV3", "MirrorPad")
        table = PAD_950 if draft.test("tiler.public", rule, public, kernel=kernel) else MODEL
    if (cores := case.soc.vector_cores) < 1:
        draft.no_kernel("no_cores", f"The chip has {cores} vector cores to give tiles to.")
        draft.remarks.append(NO_KERNEL)
        return None
    call = call_of(case, launches, draft)
    template = first_capable(table, call, case.soc, draft)
    return template.tiling(call, Fields(case.tiling or {}), cores, draft)


def release_note(case: PadCase) -> str:
    """For a tiling that version 0.1.0 could have drawn."""
    given = case.tiling or {}
    usable = 0 not in (given.get("blockDim"), given.get("ubFactor"))
    negative = any(isinstance(value, int) and value < 0 for value in given.values())
    if negative or not usable or not given.keys() <= set(_FIRST_FIELDS.split()):
        return ""
    return (
        "Version 0.1.0 may have allowed this tiling, since it drew every pad with one simple model."
        " Now each kernel has its own merged axes, shares and buffers."
    )
