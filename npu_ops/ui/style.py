"""The style sheets and the script of the app's pages."""

from pathlib import Path

from npu_ops.views import text

_FRAME = """<style>
[data-testid="stMainBlockContainer"] {padding: 2.6rem 2.2rem 3rem; max-width: 1600px}
[data-testid="stMainBlockContainer"] h1 {padding: 0 0 0.9rem}
[data-testid="stHorizontalBlock"] h1 {padding: 0 0 0.7rem !important}
.stTabs [role="tabpanel"] {display: none}
.stTabs [role="tablist"] {flex-wrap: wrap; row-gap: 0}
[data-testid="stHeader"] {height: 2.6rem; min-height: 2.6rem}
[data-testid="stMainBlockContainer"] [data-testid="stVerticalBlock"] {row-gap: 0.65rem}
.npu-chart {height: 100%; overflow: hidden; position: relative; isolation: isolate}
.npu-cell-layer {position: absolute; inset: 0; width: 100%; height: 100%; z-index: -1;
  text-anchor: middle; shape-rendering: crispEdges}
.npu-unhovered .hoverlayer {opacity: 0}
/* Firefox would cut a menu's name short for a fraction of a pixel. */
[data-testid="stPopoverButton"][kind="tertiary"] * {overflow: visible !important}
/* Text that plotly leaves in its own grey takes the theme's colour. */
.npu-chart text[style*="fill: rgb(68, 68, 68)"]:not(.bartext-inside) {
  fill: currentColor !important}
div:has(> [class*="st-key-script"]) {display: none}
/* The source stays in sight while its pictures scroll. */
[data-testid="stColumn"]:has(.npu-editor) {position: sticky; top: 2.8rem; align-self: flex-start}
[data-stale="true"]:has(.npu-editor) {opacity: 1 !important}
[class*="st-key-bench"] .npu {font-size: 0.92rem; line-height: 1.45}
[class*="st-key-bench"] [data-testid="stBaseButton-tertiary"], [class*="-example-"] button {
  min-height: 0; color: #2f7de1}
[class*="st-key-bench"] [class*="-finding-"] {margin: -0.5rem 0 -0.2rem}
[class*="st-key-bench-"] {--editor-height: 32rem}
/* At the top, a toast would cover the toolbar. */
[data-testid="stToastContainer"] {top: auto !important; bottom: 1rem}
/* Word of a failed save stays in sight. */
div:has(> .st-key-news) {position: sticky; top: 2.6rem; z-index: 99; backdrop-filter: blur(40px)}
</style>"""
STYLE = f"{_FRAME}<style>{text.STYLE}</style>"
SCRIPT = "".join(
    f"<script>{Path(__file__).with_name(name).read_text()}</script>"
    for name in ("unsent_text.js", "one_render.js")
)
PRESENTING = """<style>
[data-testid="stMainBlockContainer"] {padding: 0.5rem 3rem 2rem !important}
[data-testid="stHorizontalBlock"] h1 {font-size: 1.5rem !important}
[data-testid="stHeader"] {background: none; pointer-events: none}
[data-testid="stHeader"] * {pointer-events: none}
[data-testid="stHeader"] button {pointer-events: auto}
</style>"""
CARDS = """<style>
/* A card is one link, whose words wrap. */
[class*="st-key-card-"] {position: relative}
[class*="st-key-card-"]:hover {border-color: #2f7de1}
[class*="st-key-card-"] * {position: static !important; white-space: normal !important}
[class*="st-key-card-"] img {display: block; width: 100%; aspect-ratio: 11 / 5}
[class*="st-key-card-"] a {padding: 0; background: none !important}
[class*="st-key-card-"] a p {font-size: 1rem; line-height: 1.3; padding: 0.3rem 0}
[class*="st-key-card-"] a::after {content: ""; position: absolute; inset: 0}
</style>"""
