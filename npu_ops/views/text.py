"""Words and tables as escaped HTML. Streamlit's own elements read Markdown into user text."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Literal

from npu_ops.core.decisions import Finding
from npu_ops.core.words import count
from npu_ops.views import surface
from npu_ops.views.glossary import PIPE_WORDS, TERM, TERMS

Tone = Literal["answer", "good", "error", "warning", "note"]

SEVERITIES = {"error": "Error", "warning": "Warning", "note": "Note"}
VERDICT_TONES: dict[bool | None, Tone] = {True: "good", False: "error", None: "warning"}
LONGEST_WORD = 20
STYLE = """
.npu abbr {text-decoration: underline dotted; text-underline-offset: 3px; cursor: help}
.npu {overflow-wrap: anywhere; margin: 0}
.npu-aside {opacity: 0.75; font-size: 0.9rem}
.npu-problem {color: #e5484d; font-size: 0.85rem}
.npu-call {border-left: 4px solid var(--c); padding: 0.4rem 0.75rem; border-radius: 3px;
  background: color-mix(in srgb, var(--c) 11%, transparent)}
.npu-answer {--c: #2f7de1; font-size: 1.08rem} .npu-good {--c: #30a46c} .npu-error {--c: #e5484d}
.npu-warning {--c: #e0a100} .npu-note {--c: #8a93a1; font-size: 0.92rem}
.npu details {display: inline-block} .npu details[open] {display: block}
.npu summary {cursor: pointer; font-size: 0.85rem; opacity: 0.75; white-space: nowrap}
.npu details p {margin: 0.2rem 0; font-size: 0.92rem}
.npu-meters {display: flex; gap: 0.3rem 1.2rem; font-size: 0.85rem}
.npu-meters > div {flex: 1; max-width: 24rem}
.npu-meter {height: 0.5rem; outline: 1px solid #8a93a166; margin-top: 0.15rem; display: flex}
.npu-lanes {--b: #4c8fdb} .npu-lanes > div {margin-bottom: 0.35rem} .npu-lanes small {opacity: 0.8}
.npu-strip {display: flex; height: 0.8rem; outline: 1px solid #8a93a166}
.npu-strip i {min-width: 3px}
.npu-cells {display: grid; grid-template-columns: repeat(8, 1fr); gap: 2px; margin-top: 3px;
  font-size: 0.75rem; line-height: 1.25; text-align: center; white-space: nowrap}
.npu-cells small {display: block; font-size: 0.62rem} .npu-cells span {padding: 1px 0 3px}
.npu-cells .npu-leap {border-left: 2px dotted currentColor}
.npu-keys {display: flex; flex-wrap: wrap; gap: 0 0.7rem; font-size: 0.8rem}
.npu-keys i {display: inline-block; width: 1rem; height: 0.7rem; margin-right: 0.25rem}
.npu-data {background: color-mix(in srgb, var(--b) 35%, transparent)}
.npu-junk {background: repeating-linear-gradient(45deg, #e5484d40 0 1px, #0000 1px 5px),
  repeating-linear-gradient(-45deg, #e5484d40 0 1px, #0000 1px 5px)}
.npu-stale {background: repeating-linear-gradient(45deg, #e0a10066 0 2px, #0000 2px 6px)}
.npu-padding {background: repeating-linear-gradient(#8a93a177 0 1px, #0000 1px 3px)}
.npu-masked {background: radial-gradient(#8b77dd 0.8px, #0000 1.2px) 0 0 / 4px 4px}
.npu-read {box-shadow: inset 0 3px #2f7de1} .npu-written {box-shadow: inset 0 -3px #d6249f}
.npu-ranked {width: 100%; table-layout: fixed; border-collapse: collapse; font-size: 0.88rem;
  line-height: 1.3}
.npu-rank {border-top: 1px solid rgba(138, 147, 161, 0.3)} .npu-rank details {margin-left: 5.2%}
.npu-ranked td {vertical-align: top; padding: 0.3rem 0.4rem; border: 0; width: 10.5%}
.npu-ranked td:first-child {width: 4.5%} .npu-ranked td:is(:nth-child(2), :last-child) {width: 20%}
.npu-ranked td:nth-child(3) {width: 24%} .npu-ranked small {display: block; opacity: 0.75}
.npu-heads {font-weight: 600; border: 0} .npu-chosen {background: #2f7de11c}
.npu-table {overflow-x: auto}
.npu-table table {border-collapse: collapse; width: 100%; font-size: 0.9rem;
  font-variant-numeric: tabular-nums; overflow-wrap: normal}
.npu-table th, .npu-table td {text-align: left; vertical-align: top; padding: 0.25rem 0.6rem;
  border-bottom: 1px solid rgba(138, 147, 161, 0.3)}
.npu-table tr[class] {background: color-mix(in srgb, var(--c) 14%, transparent); font-size: inherit}
"""


def _show(markup: str) -> None:
    surface.current().html(markup)


def code(source: str) -> None:
    surface.current().code(source)


def marked(text: object) -> str:
    """Escaped text, with a tooltip on each glossary term."""
    if isinstance(text, str) and text in PIPE_WORDS:
        return f'<abbr title="{escape(PIPE_WORDS[text])}">{text}</abbr>'
    return TERM.sub(
        lambda term: f'<abbr title="{escape(TERMS[term[0]])}">{term[0]}</abbr>', escape(str(text))
    )


def heading(text: str) -> None:
    _show(f'<h3 class="npu">{marked(text)}</h3>')


def say(text: str, lead: str = "") -> None:
    _show(f'<p class="npu">{_led(lead, text)}</p>')


def aside(text: str) -> None:
    _show(f'<p class="npu npu-aside">{marked(text)}</p>')


def problem(text: str) -> None:
    """What is wrong with the field just above."""
    _show(f'<p class="npu npu-problem" role="alert">{marked(text)}</p>')


def callout(tone: Tone, text: str, lead: str = "", notes: Sequence[tuple[str, str]] = ()) -> None:
    """One boxed statement, with any notes folded at its end, each a lead and a text.

    The lead names the tone in words, so colour is not the only cue.
    """
    body = _led(lead, text)
    if notes:
        lines = "".join(f"<p>{_led(*note)}</p>" for note in notes)
        body += f" <details><summary>{count(len(notes), 'note')}</summary>{lines}</details>"
    _show(f'<div class="npu npu-call npu-{tone}">{body}</div>')


def finding(found: Finding) -> None:
    callout(found.severity, found.message, f"{SEVERITIES[found.severity]}, {found.id}:")


def as_notes(findings: Iterable[Finding]) -> list[tuple[str, str]]:
    """For a callout to fold."""
    return [(f"{each.id}:", each.message) for each in findings]


def _led(lead: str, text: str) -> str:
    return f"<b>{marked(lead)}</b> {marked(text)}" if lead else marked(text)


def meters(rows: Iterable[tuple[str, str, Sequence[tuple[float, str]]]]) -> None:
    """Bars side by side, each a lead, a text, and its parts as (share of the bar, colour)."""
    blocks = []
    for lead, text, parts in rows:
        fills = "".join(
            f'<div style="width: {share:.1%}; background: {colour}"></div>'
            for share, colour in parts
        )
        blocks.append(f'<div>{_led(lead, text)}<div class="npu-meter">{fills}</div></div>')
    _show(f'<div class="npu npu-meters">{"".join(blocks)}</div>')


def table(
    heads: Sequence[str], rows: Iterable[Sequence[object]], tones: Sequence[Tone | None] = ()
) -> None:
    """A static table; row i is tinted with tones[i]."""
    body = []
    for number, row in enumerate(rows):
        tone = tones[number] if number < len(tones) else None
        cells = "".join(f"<td>{_breakable(cell)}</td>" for cell in row)
        body.append(f'<tr class="npu-{tone}">{cells}</tr>' if tone else f"<tr>{cells}</tr>")
    head = "".join(f"<th>{marked(cell)}</th>" for cell in heads)
    _show(f'<div class="npu npu-table"><table><tr>{head}</tr>{"".join(body)}</table></div>')


def _breakable(cell: object) -> str:
    """Only a very long word, such as a row of bits, may be broken to fit the page."""
    long = max(map(len, str(cell).split()), default=0) > LONGEST_WORD
    return f'<span class="npu">{marked(cell)}</span>' if long else marked(cell)
