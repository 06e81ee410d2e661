"""A table's header, which says what kind of file it is before numpy and pyarrow are loaded."""

import csv
import io
import json
from typing import NamedTuple

from npu_ops.files.typed import bare_name

HEAD_BYTES = 2**19
DURATION = ("durationus", "taskdurationus")  # in a profile
TTK_NAME = "testcasename"  # in a ttk list
_MOST_TITLE_LINES = 20


class Header(NamedTuple):
    names: list[str]  # bare: "Task Duration(us)" is "taskdurationus"
    line: int  # counted from 0
    delimiter: str
    encoding: str
    following: list[str]  # the first lines after it

    def first_rows(self) -> list[dict[str, str]]:
        rows = (csv.reader([line[: 2**16]], delimiter=self.delimiter) for line in self.following)
        return [dict(zip(self.names, next(row, []), strict=False)) for row in rows]


def find_header(head: bytes) -> Header | None:
    """The first line that has a profile's or a ttk list's column."""
    encoding = json.detect_encoding(head)
    text = head.decode(encoding, "replace").replace("\0", "")
    lines = io.StringIO(text, newline=None).readlines()
    for at, line in enumerate(lines[:_MOST_TITLE_LINES]):
        for delimiter in ",;\t|":
            names = list(map(bare_name, line.split(delimiter)))
            if len(names) > 1 and any(name in (TTK_NAME, *DURATION) for name in names):
                return Header(names, at, delimiter, encoding, lines[at + 1 : -1][:2000])
    return None
