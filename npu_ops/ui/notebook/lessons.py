"""The Lessons page: the list, and one lesson to read from top to bottom."""

import streamlit as st

from npu_ops.core.errors import CaseError
from npu_ops.notebook.lessons import IN_ASCEND_C, IN_PRACTICE, LESSONS, ON_TILING, lesson
from npu_ops.ui import current, screen
from npu_ops.ui.notebook import cells, opened
from npu_ops.ui.notebook.opened import OpenNotebook
from npu_ops.ui.notebook.page import news
from npu_ops.views import surface, text

PAGE = "pages/lessons.py"
COLUMNS = 2
LINKED = "lesson.linked"
# A link within one page keeps the scroll position. This runs again whenever its text changes.
TO_THE_TOP = """<script>/* {} */
document.querySelector('[data-testid="stMain"]').scrollTo(0, 0)
</script>"""


@surface.on(screen.SCREEN)
def lessons_page() -> None:
    current.leave()
    name = st.query_params.get("lesson", "")
    script = TO_THE_TOP.format(name if name in LESSONS else "")
    st.container(key="script-top").html(script, unsafe_allow_javascript=True)
    if name in LESSONS:
        _read(name)
        return
    st.container(horizontal=True).title("Lessons")
    text.callout(
        "answer",
        "Each lesson has one idea, a tensor small enough to count, something to change and watch, "
        "and a broken case to repair. It opens as a copy, which is yours to keep and to rewrite.",
    )
    text.heading("Tiling, in pictures")
    _cards(list(ON_TILING))
    text.heading("Writing Ascend C: a short kernel to repair in each")
    _cards(list(IN_ASCEND_C))


def _cards(names: list[str]) -> None:
    saved = opened.store().names()
    for row in range(0, len(names), COLUMNS):
        for column, name in zip(st.columns(COLUMNS), names[row:], strict=False):
            with column.container(border=True, height="stretch"):
                _link(name, f"**:primary[{_numbered(name)}]**")
                text.aside(LESSONS[name])
                if copies := _copies(name, saved):
                    with st.container(horizontal=True):
                        _link(name, "Continue your copy", notebook=copies[0])
                        for copy in copies[1:]:
                            _link(name, f"Earlier copy `{copy}`", notebook=copy)
                        _link(name, "Start a new copy", fresh="1")


def _copies(name: str, saved: list[str]) -> list[str]:
    """The latest first."""
    return [each for each in saved if each.startswith(f"lesson-{name}")]


def _numbered(name: str) -> str:
    return f"{list(LESSONS).index(name) + 1}\\. {lesson(name).title}"


def _link(name: str, label: str, **more: str) -> None:
    st.page_link(PAGE, label=label, query_params={"lesson": name, **more})


def _opened(name: str) -> OpenNotebook:
    """The copy being read while the link stays as it was; else the link's copy, or the latest."""
    opened.wait_for_last_edits()
    book, link, problem = opened.current(), st.query_params.to_dict(), ""
    if book and st.session_state.get(LINKED) == (book.serial, link):
        return book
    copies = [] if "fresh" in link else _copies(name, opened.store().names())
    if copy := link.get("notebook", copies[0] if copies else ""):
        try:
            return opened.resume(copy, name)
        except CaseError as error:
            problem = opened.unopened(error)
    book = opened.begin(lesson(name), lesson=name)
    book.notice = problem
    return book


def _read(name: str) -> None:
    book = _opened(name)
    book.follow_file()
    link = {"lesson": name} | ({"fresh": "1"} if "fresh" in st.query_params else {})
    link = {"lesson": name, "notebook": book.saved.name} if book.saved else link
    st.query_params.from_dict(link)
    st.session_state[LINKED] = book.serial, link
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title(_numbered(name))
        st.page_link(PAGE, label="All lessons", icon=":material/list:")
        st.page_link("pages/notebook.py", label="Edit this copy", icon=":material/edit:")
    news(book)
    cells.draw_all(book, reading=True)
    for other in IN_PRACTICE.get(name, ()):
        _link(other, f"Do it in real Ascend C: **{_numbered(other)}**")
    following = list(LESSONS)[list(LESSONS).index(name) + 1 :]
    if following:
        _link(following[0], f"**:primary[Next: {_numbered(following[0])}]**")
