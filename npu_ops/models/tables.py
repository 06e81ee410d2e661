"""A CSV file as the vendor's tools write it, or as a spreadsheet saves it again."""

import csv
import io
import json
import re
from collections.abc import Collection, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from npu_ops.core.arrays import Array
from npu_ops.core.errors import CaseError

HEAD_BYTES = 2**19
MAX_ROWS = 2**24
_MOST_TITLE_LINES = 20


class Header(NamedTuple):
    names: list[str]  # bare: "Task Duration(us)" is "taskdurationus"
    line: int  # counted from 0
    delimiter: str
    encoding: str
    first_rows: list[dict[str, str]]


class Column(NamedTuple):
    """Row r holds `values[codes[r]]`. A profile has few different values in many rows."""

    values: list[str]
    codes: Array


def find_header(head: bytes, wanted: Collection[str]) -> Header | None:
    """The first line that has one of the `wanted` names as a cell."""
    encoding = json.detect_encoding(head)
    lines = io.StringIO(
        head.decode(encoding, "replace").replace("\0", ""), newline=None
    ).readlines()
    for at, line in enumerate(lines[:_MOST_TITLE_LINES]):
        for delimiter in ",;\t|":
            names = [re.sub(r"[\W_]", "", name).lower() for name in line.split(delimiter)]
            if len(names) > 1 and any(name in wanted for name in names):
                short = (each[: 2**16] for each in lines[at + 1 : -1])
                rows = (next(csv.reader([each], delimiter=delimiter), []) for each in short)
                first = [dict(zip(names, row, strict=False)) for row in islice(rows, 2000)]
                return Header(names, at, delimiter, encoding, first)
    return None


def read_columns(
    source: Path | bytes, header: Header, wanted: Mapping[str, Collection[str]]
) -> dict[str, Column]:
    """Each wanted column, under any of its names. One that the file lacks is empty throughout."""
    import pyarrow
    from pyarrow import csv as arrow_csv

    places = {
        key: next((str(at) for at, name in enumerate(header.names) if name in names), None)
        for key, names in wanted.items()
    }
    used = list(filter(None, places.values()))
    ragged: list[Any] = []

    def judge(row: Any) -> str:
        if not re.search(r"\w", row.text) or row.text.startswith("#"):
            return "skip"
        ragged.append(row)
        return "error"

    batches, rows = [], 0
    try:
        reader = arrow_csv.open_csv(
            pyarrow.BufferReader(source) if isinstance(source, bytes) else str(source),
            arrow_csv.ReadOptions(
                use_threads=False,
                skip_rows=header.line + 1,
                column_names=list(map(str, range(len(header.names)))),
                encoding="utf8" if header.encoding.startswith("utf-8") else header.encoding,
            ),
            arrow_csv.ParseOptions(
                delimiter=header.delimiter, newlines_in_values=True, invalid_row_handler=judge
            ),
            arrow_csv.ConvertOptions(
                include_columns=used,
                column_types=dict.fromkeys(
                    used, pyarrow.dictionary(pyarrow.int32(), pyarrow.binary())
                ),
            ),
        )
        for batch in reader:
            batches.append(batch)
            if (rows := rows + batch.num_rows) > MAX_ROWS:
                raise CaseError(f"the table is past the limit of {MAX_ROWS:,} rows")
    except (pyarrow.ArrowInvalid, UnicodeError) as error:
        for row in ragged:
            raise CaseError(
                f"row {row.number:,} has {row.actual_columns} cells, but the header has "
                f"{row.expected_columns}; is the file cut short?"
            ) from None
        if header.first_rows:
            raise CaseError(f"the table is damaged: {error!s:.200}") from None
    if not rows:
        raise CaseError("the table has a header but no rows")
    table = pyarrow.Table.from_batches(batches)
    empty = Column([""], np.zeros(rows, np.int32))
    return {key: _column(table[at].combine_chunks()) if at else empty for key, at in places.items()}


def _column(array: Any) -> Column:
    values = [value.decode(errors="replace").strip() for value in array.dictionary.to_pylist()]
    codes = np.frombuffer(array.indices.buffers()[1], np.int32, len(array))
    return Column(["" if value == "N/A" else value for value in values], codes)
