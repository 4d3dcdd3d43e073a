"""Files as grids of cells, before anything is known about headers or meanings."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, Literal

import chardet
import clevercsv
import pandas as pd
import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq
import python_calamine

from gtbench.data.importing import limits
from gtbench.data.importing.options import Options
from gtbench.data.importing.wording import listed, quoted
from gtbench.errors import RequestError

Source = str | Path | pd.DataFrame
Telltale = Callable[[list[str]], bool]

TOP_ROWS = 100
EXACT_FLOATS = 2**53
_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_PARQUET = {".parquet", ".pq"}
_OTHER_FORMATS = {".pkl", ".pickle", ".pt", ".pth", ".npy", ".mat", ".json", ".jsonl", ".zip"}
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_ROWS_AT_ONCE = 10_000


@dataclass(frozen=True)
class Grid:
    """Columns of cells. In a text file, null is a cell past the end of its row."""

    source: str
    form: str
    columns: list[pa.ChunkedArray]
    header: list[str] | None = None
    """The column names, in a format that keeps them apart from the rows."""
    separator: str | None = None


def read_grid(
    given: Source, role: Literal["nodes", "edges"], options: Options, telltale: Telltale
) -> Grid:
    """`telltale` knows a row of the wanted table, which picks it from a workbook's sheets."""
    most_rows = limits.NODES if role == "nodes" else limits.EDGES
    sheet = options.nodes_sheet if role == "nodes" else options.edges_sheet
    if isinstance(given, pd.DataFrame):
        return _from_frame(given, f"the frame of {role}", most_rows)
    path = path_from(given)
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise RequestError(
            f"{path} is not in a format that gtbench reads. Save it as CSV, Parquet, Excel or .npz."
        )
    with reading(path):
        if suffix in _WORKBOOKS:
            return _from_workbook(path, role, sheet, telltale)
        if suffix in _PARQUET:
            return _from_parquet(path, most_rows)
        return _from_text(path, most_rows, options.encoding)


def path_from(given: str | Path) -> Path:
    try:
        return Path(given).expanduser()
    except RuntimeError:  # ~name is no user's home, so it may be a file's name
        return Path(given)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Checks the file's size, and turns what its reader raises into a message."""
    if not path.is_file():
        raise RequestError(f"There is no file {path}. Check the path.")
    limits.check(str(path), path.stat().st_size, limits.FILE_BYTES, "bytes")
    try:
        yield
    except RequestError:
        raise
    except UnicodeError as error:
        raise RequestError(f"{path} cannot be read ({error}). Give its --encoding.") from error
    except Exception as error:  # each library has its own kinds for a damaged file
        raise RequestError(
            f"{path} cannot be read ({error}). Check that it is whole and that its name ends as "
            "its format does."
        ) from error


def _from_text(path: Path, most_rows: int, encoding: str | None) -> Grid:
    with pa.input_stream(path) as stream:  # unpacks .gz and .bz2
        content = stream.read(limits.FILE_BYTES + 1)
    limits.check(str(path), len(content), limits.FILE_BYTES, "bytes")
    limits.check(str(path), content.count(b"\n") - 1, most_rows, "rows")
    encoding = encoding or chardet.detect(content, max_bytes=len(content) + 1)["encoding"]
    if encoding is None:
        raise RequestError(f"{path} is not text. Save it as CSV, Parquet or Excel.")
    if all(re.search(rb"(?m)^\d+%s+\d+\r?$" % blank, content[:20_000]) for blank in (b"\t", b" ")):
        content = content.replace(b"\t", b" ")  # a list of edges that was typed with both
    text = io.TextIOWrapper(io.BytesIO(content), encoding)
    sample = "".join(text.readlines(20_000))[:200_000].replace("\0", "")
    if not sample.strip():
        raise RequestError(f"{path} is empty. Export it again.")
    # "Lee, Ann<tab>Ray, Bob" splits as evenly at its commas, but nobody types tabs into names.
    tabbed = all("\t" in line for line in sample.splitlines()) and not re.search("[,;]\t", sample)
    dialect = clevercsv.Detector().detect(sample, delimiters="\t" if tabbed else _SEPARATORS)
    separator = (dialect and dialect.delimiter) or ","
    text.seek(0)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        top = list(islice(reader, TOP_ROWS))
        parts = _batches(str(path), top)
        body = _regular_body(content, encoding, separator, reader.line_num, len(top[-1]))
        parts += _batches(str(path), reader) if body is None else [body]
    except csv.Error as error:
        raise RequestError(
            f"{path}, line {reader.line_num}: {error}. Look for a stray or unclosed quotation "
            "mark on this line or above it."
        ) from error
    form = f"{encoding.lower()} text, separated by {_SEPARATORS[separator]}"
    return Grid(str(path), form, _joined(parts), separator=separator)


def _regular_body(content: bytes, encoding: str, separator: str, skip: int, width: int) -> Any:
    """The lines after the first `skip`, if each is a row of `width` cells. Else None.

    Arrow is much faster than `csv`, but takes neither ragged rows nor padded quotes.
    """
    names = list(map(str, range(width)))
    if not names or f'{separator} "'.encode() in content:
        return None
    try:
        body = arrow_csv.read_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(
                column_names=names, skip_rows=skip, encoding=encoding, block_size=2**24
            ),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowException:
        return None
    lines = content.count(b"\n") + (not content.endswith(b"\n"))
    return body if skip + len(body) == lines else None  # an unclosed quote swallows lines


def _joined(parts: list[pa.Table]) -> list[pa.ChunkedArray]:
    return pa.concat_tables(parts, promote_options="default").columns


def _batches(source: str, rows: Iterable[Sequence[str]]) -> list[pa.Table]:
    # The garbage collector soon stops visiting tuples of text, but would keep visiting lists.
    pending, parts = (tuple(row) or ("",) for row in rows), []
    while batch := list(islice(pending, _ROWS_AT_ONCE)):
        limits.check(source, max(map(len, batch)), limits.COLUMNS, "columns")
        columns = enumerate(zip_longest(*batch))
        parts.append(pa.table({str(at): pa.array(cells, pa.string()) for at, cells in columns}))
    return parts


def _from_workbook(path: Path, role: str, wanted: str | None, telltale: Telltale) -> Grid:
    remedy = "Save the sheet as CSV."
    limits.check(str(path), path.stat().st_size, limits.WORKBOOK_BYTES, "bytes", remedy)
    with python_calamine.CalamineWorkbook.from_path(path) as book:
        names = [n for n in book.sheet_names if n.strip().lower() == (wanted or role).lower()]
        every = (
            book.get_sheet_by_name(name, load_merged_cells=True)
            for name in names or book.sheet_names
        )
        sheets = [sheet for sheet in every if sheet.height]
        if not sheets:
            raise RequestError(f"{path} is empty. Export it again.")
        if len(sheets) > 1:
            sheets = [sheet for sheet in sheets if any(map(telltale, _rows(sheet, TOP_ROWS)))]
        if len(sheets) != 1 or (wanted and not names):
            raise RequestError(
                f"{path} has the sheets {listed(book.sheet_names, 30)}. Choose one with "
                f"--{role}-sheet."
            )
    return Grid(
        str(path), f"sheet {quoted(sheets[0].name)}", _joined(_batches(str(path), _rows(sheets[0])))
    )


def _rows(sheet: python_calamine.CalamineSheet, most: int | None = None) -> Iterator[list[str]]:
    rows = sheet.to_python(skip_empty_area=False, nrows=most)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or []:
        for row in rows[top + 1 : bottom + 1] if left == right < len(rows[0]) else []:
            row[left] = rows[top][left]  # a cell merged down a column holds for all its rows
    return (list(map(_as_text, row)) for row in rows)


def _as_text(cell: Any) -> str:
    exactly_whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < EXACT_FLOATS
    return str(int(cell) if exactly_whole else cell)


def _from_parquet(path: Path, most_rows: int) -> Grid:
    with pq.ParquetFile(path) as file:
        _check_shape(str(path), file.metadata.num_rows, file.metadata.num_columns, most_rows)
        table = file.read()
    return Grid(str(path), "Parquet", table.columns, table.column_names)


def _from_frame(frame: pd.DataFrame, source: str, most_rows: int) -> Grid:
    _check_shape(source, *frame.shape, most_rows)
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    typed = (c.astype("string") if _is_mixed(c) else c for _, c in frame.items())
    columns = [pa.table({"cells": pa.array(column, from_pandas=True)})[0] for column in typed]
    return Grid(source, "pandas", columns, list(map(str, frame.columns)))


def _is_mixed(column: "pd.Series[Any]") -> bool:
    """Arrow has no type for numbers among words, nor for whole numbers past 64 bits."""
    return column.dtype == object and not column.map(pd.api.types.is_list_like).any()


def _check_shape(source: str, rows: int, columns: int, most_rows: int) -> None:
    limits.check(source, rows, most_rows, "rows")
    limits.check(source, columns, limits.COLUMNS, "columns")
    limits.check(source, rows * columns, limits.FEATURE_VALUES, "cells")
