"""A plan's dictionary as text and as HTML: the same sections in two forms."""

import json
from collections.abc import Container, Mapping
from html import escape
from textwrap import fill
from typing import Any

from npu_ops.core.decisions import figures_text

WIDTH = 100
_ENCODER, _DECODER = json.JSONEncoder(check_circular=False), json.JSONDecoder(parse_constant=str)

Sections = dict[str, list[tuple[str, str]]]  # title -> rows of a label and its words


def json_data(data: Any) -> Any:
    """A deep copy in JSON's own types. JSON has no NaN or infinity, so they become strings."""
    return _DECODER.decode(_ENCODER.encode(data))


def _sections(plan: Mapping[str, Any]) -> Sections:
    tiling = plan["tiling"] or {}
    return {
        "Findings": [(f"{f['severity']} {f['id']}", f["message"]) for f in plan["findings"]],
        "Outputs": [(output["dtype"], str(output["shape"])) for output in plan["outputs"]],
        "Launches": [
            (launch["kernel"], f"{launch['engine']} {figures_text(launch['attrs'])}".strip())
            for launch in plan["launches"]
        ],
        "Tiling": [
            (name, figures_text(value) if name == "data" else str(value))
            for name, value in tiling.items()
            if value is not None
        ],
        "Decisions": [(decision["id"], _decision(decision)) for decision in plan["decisions"]],
    }


def _decision(decision: Mapping[str, Any]) -> str:
    figures = f" ({figures_text(decision['figures'])})" if decision["figures"] else ""
    return f"{decision['rule']}{figures}: {decision['outcome']}"


def _title(plan: Mapping[str, Any]) -> str:
    soc = plan["soc"]
    return f"{plan['op']} on {soc if isinstance(soc, str) else figures_text(soc)}"


def text(plan: Mapping[str, Any]) -> str:
    return as_text(_title(plan), plan["summary"], _sections(plan))


def html(plan: Mapping[str, Any]) -> str:
    folded = () if "error" in plan else ("Decisions",)
    return as_html(_title(plan), plan["summary"], _sections(plan), folded)


def _filled(sections: Sections) -> Sections:
    return {title: rows for title, rows in sections.items() if rows}


def as_text(heading: str, summary: str, sections: Sections) -> str:
    lines = [heading, fill(summary, WIDTH)]
    for title, rows in _filled(sections).items():
        lines += ["", title]
        margin = max(len(label) for label, _ in rows) + 4
        for label, body in rows:
            lead = f"  {label}".ljust(margin)
            lines.append(fill(body, WIDTH, initial_indent=lead, subsequent_indent=" " * margin))
    return "\n".join(lines)


def as_html(heading: str, summary: str, sections: Sections, folded: Container[str] = ()) -> str:
    parts = [f"<p><b>{escape(heading)}</b><br>{escape(summary)}</p>"]
    cell = '<td style="text-align:left;vertical-align:top">'
    for title, rows in _filled(sections).items():
        body = "".join(
            f"<tr>{cell}<code>{escape(label)}</code></td>{cell}{escape(words)}</td></tr>"
            for label, words in rows
        )
        state = "" if title in folded else " open"
        parts.append(f"<details{state}><summary>{title}</summary><table>{body}</table></details>")
    return "".join(parts)
