"""The pipes of any operator: their timeline, what buffering gains, and the sync instructions."""

from npu_ops.ui.catalogue import View
from npu_ops.ui.pipeline import listing, timeline

TIMELINE = View("pipeline", "Timeline", timeline.draw, "buffers", timeline.PYTHON)
INSTRUCTIONS = View("instructions", "Instructions", listing.draw, "buffers", listing.PYTHON)
VIEWS = (TIMELINE, INSTRUCTIONS)
