"""A CSV file as the vendor's tools write it, or as a spreadsheet saves it again."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from npu_ops.core.arrays import Array
from npu_ops.core.errors import CaseError
from npu_ops.files.typed import check_bytes
from npu_ops.models.headers import Header

MAX_ROWS = 2**24
MAX_TABLE_BYTES = 2**34
NO_ROWS = "the table has a header but no rows"
_BLOCK_BYTES = 2**22


class Column(NamedTuple):
    """Row r holds `values[codes[r]]`. A profile has few different values in many rows."""

    values: list[str]
    codes: Array

    def at(self, rows: Array) -> list[str]:
        return [self.values[code] for code in self.codes[rows].tolist()]


@dataclass(frozen=True)
class Table:
    rows: int
    cells: Mapping[str, Any]  # pyarrow's arrays, for the columns that the file has

    def texts(self, key: str) -> Column:
        """A column that the file lacks is empty throughout."""
        if key not in self.cells:
            return Column([""], np.zeros(self.rows, np.int32))
        cells = self.cells[key].dictionary_encode().combine_chunks()
        values = [value.decode(errors="replace").strip() for value in cells.dictionary.to_pylist()]
        codes = np.from_dlpack(cells.indices)  # `to_numpy` would import pandas
        return Column(["" if value == "N/A" else value for value in values], codes)

    def numbers(self, key: str) -> Array | None:
        """None unless every cell is a plain number."""
        with suppress(ValueError):
            return np.from_dlpack(self.cells[key].cast("float64").combine_chunks())
        return None


def read_table(
    source: Path | bytes,
    header: Header,
    wanted: Mapping[str, Collection[str]],
    varied: Collection[str] = (),
) -> Table:
    """Each wanted column, under any of its names. Those that are `varied` repeat few values."""
    import pyarrow

    check_bytes(source, MAX_TABLE_BYTES)
    places = {
        key: str(at)
        for key, names in wanted.items()
        for at, name in reversed(list(enumerate(header.names)))
        if name in names
    }
    coded = pyarrow.dictionary(pyarrow.int32(), pyarrow.binary())
    types = {at: pyarrow.binary() if key in varied else coded for key, at in places.items()}
    table = _parsed(source, header, types)
    if not 0 < table.num_rows <= MAX_ROWS:
        too_long = f"the table is past the limit of {MAX_ROWS:,} rows"
        raise CaseError(too_long if table.num_rows else NO_ROWS)
    return Table(table.num_rows, {key: table[at] for key, at in places.items()})


def _parsed(source: Path | bytes, header: Header, types: Mapping[str, Any]) -> Any:
    """A regular table is read on all threads. Any other is read in order, so rows have numbers."""
    import pyarrow
    from pyarrow import csv as arrow_csv

    encoding = "utf8" if header.encoding.startswith("utf-8") else header.encoding
    ragged: list[Any] = []

    def judge(row: Any) -> str:
        if not re.search(r"\w", row.text) or row.text.startswith("#"):
            return "skip"
        ragged.append(row)
        return "error"

    def read(is_regular: bool) -> Any:
        return arrow_csv.read_csv(
            pyarrow.BufferReader(source) if isinstance(source, bytes) else str(source),
            arrow_csv.ReadOptions(
                use_threads=is_regular,
                block_size=_BLOCK_BYTES,
                skip_rows=header.line + 1,
                column_names=list(map(str, range(len(header.names)))),
                encoding=encoding,
            ),
            arrow_csv.ParseOptions(
                delimiter=header.delimiter,
                newlines_in_values=not is_regular,
                invalid_row_handler=None if is_regular else judge,
            ),
            arrow_csv.ConvertOptions(include_columns=list(types), column_types=types),
        )

    if encoding == "utf8":  # any other is decoded by Python, which pyarrow's threads must not call
        with suppress(pyarrow.ArrowInvalid):
            return read(is_regular=True)
    try:
        return read(is_regular=False)
    except (pyarrow.ArrowInvalid, UnicodeError) as error:
        for row in ragged:
            raise CaseError(
                f"row {row.number:,} has {row.actual_columns} cells, but the header has "
                f"{row.expected_columns}; is the file cut short?"
            ) from None
        damaged = f"the table is damaged: {error!s:.200}"
        raise CaseError(damaged if header.following else NO_ROWS) from None


class Groups(NamedTuple):
    """Equal items, numbered in the order in which they first come."""

    codes: Array  # each item's group
    firsts: Array  # each group's first item


def equal_rows(*columns: Array) -> Groups:
    """Of columns of small natural numbers: ([7, 7, 7], [1, 0, 1]) has the codes [0, 1, 0]."""
    key, size = np.zeros(len(columns[0]), np.int64), 1
    for codes in columns:
        if size * (width := int(codes.max(initial=0)) + 1) >= 2**62:
            key, size = _groups("int64", key).codes.astype(np.int64), len(key)
        if width > 1:
            key *= width
            key += codes
            size *= width
    return _groups("int64", key)


def equal_runs(values: Array, starts: Array) -> Groups:
    """Of the runs from each start to the next: [5, 6, 5, 6, 5] cut at [0, 2, 4] gives [0, 0, 1]."""
    return _groups("large_binary", np.append(starts, len(values)) * values.itemsize, values)


def _groups(kind: str, *buffers: Array) -> Groups:
    """pyarrow groups by hashing, where numpy would sort."""
    import pyarrow

    size, parts = len(buffers[0]) + 1 - len(buffers), [None, *map(pyarrow.py_buffer, buffers)]
    items = pyarrow.Array.from_buffers(pyarrow.type_for_alias(kind), size, parts)
    coded = items.dictionary_encode()
    codes = np.from_dlpack(coded.indices) if size else np.zeros(0, np.int32)
    return Groups(
        codes, np.maximum.accumulate(codes).searchsorted(np.arange(len(coded.dictionary)))
    )
