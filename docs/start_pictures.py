"""Draw the pictures on the Start page's cards: each is its own view's figure, without the text.

Run `python docs/start_pictures.py` after adding a card or changing a figure. It needs Playwright,
and Chromium on PATH.
"""

import shutil
from html import escape
from pathlib import Path

import plotly.graph_objects as go
from playwright.sync_api import sync_playwright

from npu_ops import ascendc, execute, notebook, views
from npu_ops.models import examples
from npu_ops.views.gallery import GALLERY, GalleryEntry
from npu_ops.views.registry import PAGES, page_views

FOLDER = Path(__file__).parents[1] / "npu_ops" / "ui" / "pictures"
SIZE = {"width": 330, "height": 150}
OTHER_VIEWS = {"engines": "pad.engines", "lessons": "cores"}
LAST_FIGURE = ("convolution", "pipeline")


def figures_of(example: GalleryEntry) -> list[go.Figure]:
    if example.page == "model":
        return views.render_report(examples.example(example.options["model.example"])).figures
    case = example.case or notebook.lesson("cores-and-tails")["demo"].case
    usual = page_views(example.page)[0].id if example.page in PAGES else ""
    return views.render(case, OTHER_VIEWS.get(example.picture, example.view or usual)).figures


def figure_of(example: GalleryEntry) -> go.Figure:
    drawn = figures_of(example)[-(example.picture in LAST_FIGURE)].to_dict()
    layout = drawn["layout"] | SIZE | {"showlegend": False, "margin": dict.fromkeys("lrtb", 2)}
    for name in [name for name in layout if name[1:5] == "axis"]:
        layout[name] |= {"visible": False, "scaleanchor": False, "automargin": False}
    return go.Figure(drawn["data"], layout | {"template": "none"})


def source_of(example: GalleryEntry) -> str:
    """The lines around the example's first finding."""
    case = ascendc.example(example.source)
    finding = execute(case).findings[0]
    lines = case["files"][finding.file].split("\n")[finding.line - 5 : finding.line + 2]
    rows = [escape(line[4:].replace("AscendC::", "")) for line in lines]
    rows[4] = f'<mark style="background: #e5484d; color: white">{rows[4]}</mark>'
    look = "margin: 0; color: #7c8ca3; font: bold 12px/21px monospace; overflow: hidden"
    return '<pre style="{}">{}</pre>'.format(look, "\n".join(rows))


def main() -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport=SIZE, device_scale_factor=1.5)
        for example in (example for row in GALLERY.values() for example in row):
            if example.source:
                page.set_content(source_of(example))
            else:
                page.set_content(figure_of(example).to_html(config={"staticPlot": True}))
                page.wait_for_selector(".main-svg")
            page.add_style_tag(content="body {margin: 0} text {display: none}")
            page.screenshot(path=FOLDER / f"{example.picture}.png", omit_background=True)


if __name__ == "__main__":
    main()
