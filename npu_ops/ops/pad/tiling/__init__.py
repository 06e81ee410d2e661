"""The templates of a pad, and the choice among them."""

from collections.abc import Sequence

from npu_ops.core.decisions import Draft, Fields, Launch
from npu_ops.core.templates import Template, first_capable
from npu_ops.core.tiling import Tiling
from npu_ops.ops.pad.case import PadCase
from npu_ops.ops.pad.tiling import circular, model, simt, slicing, widths
from npu_ops.ops.pad.tiling.call import NoTiling, PadCall, call_of

Table = tuple[Template[PadCall, Tiling], ...]  # by priority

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

KNOWN_FIELDS = (
    "dimNum inShape outShape inStride outStride leftPad threadNum blockDim ubAxis ubFactor"
    " ubTotalCount ubPerCount outTileSize additionTileSize blkIndex blkFactor blkTailFactor"
    " ubIndex ubTailFactor ubTailTailFactor ubSize ubSizeInput mainCoreNum blockLen"
    " perCoreTaskNum tailTaskNum workspaceLen"
)


def tile(case: PadCase, draft: Draft, launches: Sequence[Launch]) -> Tiling | None:
    """The tiling of the first launch."""
    kernel = launches[0].kernel
    if kernel == "CircularPad":
        table = CIRCULAR
    else:
        rule = "the vendor has published the tiler: that of PadV3 and MirrorPad on the 950"
        public = case.soc.family == "950" and kernel in ("PadV3", "MirrorPad")
        table = PAD_950 if draft.test("tiler.public", rule, public, kernel=kernel) else MODEL
    try:
        if (cores := case.soc.vector_cores) < 1:
            raise NoTiling("no_cores", f"The chip has {cores} vector cores to give tiles to.")
        call = call_of(case, launches, draft)
        template = first_capable(table, call, case.soc, draft)
        assert template  # each table's last takes whatever is left
        return template.tile(call, Fields(case.tiling or {}), draft)
    except NoTiling as reason:
        draft.find(reason.id, "warning", reason.message)
        draft.served = False
        draft.remarks.append("No kernel can serve this call as it stands.")
        draft.why_no_buffers = reason.message
        return None
