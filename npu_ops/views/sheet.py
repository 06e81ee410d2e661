"""A view's words, tables and figures, collected with no browser."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from html import escape, unescape
from typing import Any

import plotly.graph_objects as go
from plotly.io import templates

from npu_ops.views import text
from npu_ops.views.surface import Align, Box, Listing

STYLE = f"""<style>{text.STYLE}
.npu-columns {{display: flex; gap: 1rem}} .npu-columns > div {{min-width: 0}}
.npu-listing {{font-size: 11px}} .npu-listing mark {{padding: 0; border: none; font: inherit}}
.npu-sheet .npu {{margin: 0.5rem 0}}
</style>"""


@dataclass
class _Part:
    """A box: its markup before and after, and what was drawn in it."""

    stack: list["_Part"] = field(repr=False)
    tags: tuple[str, str] = ("", "")
    items: list["str | go.Figure | _Part"] = field(default_factory=list)

    def __enter__(self) -> None:
        self.stack.append(self)

    def __exit__(self, *_: object) -> None:
        self.stack.pop()

    def leaves(self, tagged: bool) -> Iterator[str | go.Figure]:
        inside = [
            leaf
            for item in self.items
            for leaf in (item.leaves(tagged) if isinstance(item, _Part) else [item])
        ]
        yield from [self.tags[0], *inside, self.tags[1]] if inside and tagged else inside


class Sheet:
    """What a view shows, without its controls. It prints as text, and Jupyter draws it."""

    def __init__(self) -> None:
        self._stack: list[_Part] = []
        self._stack.append(_Part(self._stack))

    @property
    def figures(self) -> list[go.Figure]:
        return [leaf for leaf in self._stack[0].leaves(False) if not isinstance(leaf, str)]

    def __str__(self) -> str:
        markup = "\n".join(each for each in self._stack[0].leaves(False) if isinstance(each, str))
        lines = re.sub(r"</t[dh]>(?=<t[dh])", " | ", re.sub("</tr>(?=<tr)|<p>", "\n", markup))
        return unescape(re.sub("<[^>]*>", "", lines))

    def to_html(self, name: str) -> str:
        """For a page that has STYLE and plotly. `name` keeps its figures apart from others."""
        options = dict(full_html=False, include_plotlyjs=False, config={"displayModeBar": False})
        parts = (
            leaf
            if isinstance(leaf, str)
            else _on_white(leaf).to_html(**options, validate=False, div_id=f"{name}-{number}")
            for number, leaf in enumerate(self._stack[0].leaves(True))
        )
        return f'<div class="npu-sheet">{"".join(parts)}</div>'

    def _ipython_display_(self) -> None:
        """As plotly's own type of output, since `Figure.show` would need nbformat for that."""
        from IPython.display import display

        display({"text/html": STYLE}, raw=True)
        for leaf in self._stack[0].leaves(False):
            bundle: dict[str, Any] = {"text/html": leaf}
            if not isinstance(leaf, str):
                bundle = {"application/vnd.plotly.v1+json": json.loads(_on_white(leaf).to_json())}
            display(bundle, raw=True)

    # The rest is the `Surface` that views draw on.

    def html(self, markup: str) -> None:
        self._stack[-1].items.append(markup)

    def code(self, source: str) -> None:
        self.html(f"<pre>{escape(source)}</pre>")

    def chart(self, scene: object, name: str, figure: go.Figure, on_click: object) -> None:
        self._stack[-1].items.append(figure)

    def editor(self, scene: object, name: str, listing: Listing, *_: object) -> None:
        """Each file with numbered lines. The first, and those with findings, are unfolded."""
        marks = {mark.site[:2]: mark for mark in reversed(listing.marks)}
        for file, content in listing.files.items():
            lines = []
            for number, line in enumerate(content.removesuffix("\n").split("\n"), 1):
                lines.append(escape(f"{number:4}  {line}"))
                if mark := marks.get((file, number)):
                    look = f'class="npu-call npu-{mark.severity}" title="{escape(mark.message)}"'
                    lines[-1] = f"<mark {look}>{lines[-1]}  <b>[{escape(mark.label)}]</b></mark>"
            is_open = file == listing.first.file or any(file == marked for marked, _ in marks)
            with self.details(file, is_open):
                self.html('<pre class="npu-listing">{}</pre>'.format("\n".join(lines)))

    def _control(self, *_: Any, **__: Any) -> None:
        """A sheet has none."""

    field = button = link = download = upload = uploads = tabs = close_menu = menu = _control

    def _part(self, opening: str = "", closing: str = "") -> _Part:
        self._stack[-1].items.append(part := _Part(self._stack, (opening, closing)))
        return part

    def panel(self, scene: object, view: str) -> Box:
        return self._part()

    def box(self, width: int | None) -> Box:
        return self._part()

    def row(self, align: Align, wrap: bool, stretch: bool) -> Box:
        return self._part()

    def columns(self, widths: Sequence[float], align: Align, wide_gap: bool) -> Sequence[Box]:
        with self._part('<div class="npu-columns">', "</div>"):
            return [self._part(f'<div style="flex: {width}">', "</div>") for width in widths]

    def details(self, label: str, is_open: bool) -> Box:
        opening = f"<details{' open' * is_open}><summary>{escape(label)}</summary>"
        return self._part(opening, "</details>")

    def fold(self, scene: object, name: str, label: str, is_open: bool, accept: object) -> Box:
        return self.details(label, is_open)

    def busy(self, words: str) -> Box:
        return nullcontext()

    def repeat(self, scene: object, seconds: float, draw: Callable[[], bool]) -> None:
        draw()


def _on_white(figure: go.Figure) -> go.Figure:
    """On the screen a figure has no template, and takes the theme's colours."""
    copy = go.Figure(figure.to_dict(), _validate=False)
    copy.layout.template = templates["plotly_white"]
    return copy
