"""Notes: Markdown with $formulas$, made unable to fetch anything wherever they are shown.

The page and Jupyter parse Markdown themselves, each a little differently. So nothing here depends
on agreeing with their parsers: the characters that would open an image or a tag are parted.
Fenced code is taken out first and shown on its own, so that it can be copied as it was typed.
"""

import re
from collections.abc import Iterator
from html import escape, unescape
from typing import NamedTuple
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline

JOINER = "\u2060"  # takes no room and allows no line break
PLAIN_COLON = rf"\:{JOINER}"  # the backslash stops a directive, and the joiner an emoji
MAX_FORMULA_CHARACTERS = 2000

_FORMULA = re.compile(r"\$\$([^$]+)\$\$|\$([^$\n]+)\$(?!\d)")  # "$5 or $6" is none
_DISPLAYED = re.compile(r"^\$\$([^$`~\n]+)\$\$$", re.M)  # Streamlit would set it inline
_TAG = re.compile(r"<(?=[A-Za-z/!?])")
_BARE_TAG = re.compile(r"<(?!/?code>)(?=[A-Za-z/!?])")
_CODE = re.compile(r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)")
# Any other language might be a diagram, and those can hold images.
_LANGUAGES = ("python", "c", "cpp", "json", "bash")
_FENCE = re.compile(r"^([^`\n]*?(?:`{3,}+(?!.*`)|~{3,}+))[ \t]*+(?=.)", re.M)
# Streamlit reads `:red`, `:smile:` and `:material/home:` as markup, but for code, TeX and URLs.
_COLON = re.compile(rf"`[^`\n]+`|\\.|{_FORMULA.pattern}|\]\(\S*|://\S*|(?P<colon>:)(?=\w|[+-]1:)")
# TeX commands that can put a URL or a style into MathJax's output.
_STYLING = re.compile(
    r"\\(?=href|url|style|class|cssId|data|bbox|require|unicode|mmlToken|includegraphics|html"
    r"|enclose|b?x?cancel|(?:text|f|define|row|cell|column)?color|setOptions)"
)
_ATTRIBUTES = {
    *("accent", "columnalign", "display", "displaystyle", "fence", "form", "linethickness"),
    *("mathvariant", "maxsize", "minsize", "movablelimits", "stretchy", "width"),
}


class Part(NamedTuple):
    text: str
    language: str | None  # None for Markdown


def parts(text: str) -> Iterator[Part]:
    """A note cut at its fenced code."""
    lines, done = re.split(r"\r\n?|\n", text), 0
    for token in MarkdownIt("js-default").disable("inline").parse(text):
        if token.type == "fence" and token.map and not token.level:
            language = token.info.strip().replace("c++", "cpp")
            yield Part("\n".join(lines[done : token.map[0]]), None)
            yield Part(token.content, language if language in _LANGUAGES else "text")
            done = token.map[1]
    yield Part("\n".join(lines[done:]), None)


def _without_images(text: str) -> str:
    return _FENCE.sub(r"\1text ", re.sub(r"\r\n?", "\n", text).replace("![", f"!{JOINER}["))


def for_page(text: str) -> str:
    """For Streamlit, which shows HTML as text by itself. `]{` would open a directive's styles."""
    text = _COLON.sub(lambda match: PLAIN_COLON if match["colon"] else match[0], text)
    return _DISPLAYED.sub(r"$$\n\1\n$$", _without_images(text).replace("]{", "] {"))


def for_jupyter(text: str) -> list[str]:
    """Markdown cells. Code gets one of its own, in a fence that nothing in it can close."""
    cells = []
    for part, language in parts(text):
        if language:
            fence = "```" + max(re.findall("`+", part), key=len, default="")
            cells.append(f"{fence}{language}\n{part.rstrip()}\n{fence}")
        elif part.strip():
            part = _CODE.sub(_inert_code, part)
            part = _FORMULA.sub(lambda formula: _TAG.sub("< ", formula[0]), _without_images(part))
            cells.append(_STYLING.sub(r"\\ ", _BARE_TAG.sub("&lt;", part)))
    return cells


def _inert_code(span: re.Match[str]) -> str:
    """Code that looks like a tag or an image, as entities: it is copied as it was typed."""
    code = span[2]
    if not (_TAG.search(code) or "![" in code):
        return span[0]
    return f"<code>{''.join(c if c.isalnum() or c == ' ' else f'&#{ord(c)};' for c in code)}</code>"


def literal(text: str) -> str:
    """One line of Markdown that shows exactly this text. A `_` within a word needs no escape."""
    return re.sub(r"[][\\`*$<>#|~&!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def plain(text: str) -> str:
    """Text for one of Streamlit's elements that read Markdown."""
    return literal(text).replace(":", PLAIN_COLON)


def as_html(text: str) -> str:
    """Formulas become MathML, which browsers draw with no script and no font to load."""
    parser = MarkdownIt("js-default").disable("image")
    parser.inline.ruler.before("escape", "formula", _formula)
    return str(parser.render(text))


def _formula(state: StateInline, silent: bool) -> bool:
    if not (match := _FORMULA.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push("html_inline", "", 0).content = _mathml(match[1] or match[2], bool(match[1]))
    state.pos = match.end()
    return True


def _mathml(tex: str, block: bool) -> str:
    try:
        if len(tex) <= MAX_FORMULA_CHARACTERS:
            return _markup(convert_to_element(tex, display="block" if block else "inline"))
    except Exception:  # the converter has a dozen errors for bad TeX, with no common base
        pass
    return f"<code>{escape(tex)}</code>"


def _markup(element: Element) -> str:
    """The converter's own serializer would pass on tags, links and styles from the TeX."""
    kept = [f' {key}="{escape(value)}"' for key, value in element.items() if key in _ATTRIBUTES]
    inside = escape(unescape(element.text or "")) + "".join(map(_markup, element))
    return f"<{element.tag}{''.join(kept)}>{inside}</{element.tag}>"
