"""The pipes of any operator: their timeline, what buffering gains, and the sync instructions."""

from npu_ops.views.pipeline import listing, timeline
from npu_ops.views.registry import View

TIMELINE = View("pipeline", "Timeline", timeline.draw, "buffers")
INSTRUCTIONS = View("instructions", "Instructions", listing.draw, "buffers", TIMELINE.id)
VIEWS = (TIMELINE, INSTRUCTIONS)
