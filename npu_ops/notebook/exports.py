"""The forms that a notebook can leave in."""

from npu_ops.core.errors import CaseError
from npu_ops.core.words import unknown
from npu_ops.notebook import programs, report
from npu_ops.notebook.document import Notebook
from npu_ops.notebook.outcomes import approved

WRITERS = {"ipynb": programs.ipynb, "py": programs.script, "html": report.html}


def export(notebook: Notebook, to: str, compiles: bool = True) -> bytes:
    """The file's content, for `to` of "ipynb", "py" or "html".

    Without `compiles`, a kernel that the user has not yet said yes to is left unrun.
    """
    if to not in WRITERS:
        raise CaseError(unknown("export", to, WRITERS))
    return WRITERS[to](approved(notebook) if compiles else notebook).encode(errors="replace")
