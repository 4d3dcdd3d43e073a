"""Finding the table in a grid: below titles, above totals, and without empty rows."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gtbench.data.importing.column import Column, Flags, as_text, flags, fold, matches
from gtbench.data.importing.readers import TOP_ROWS, Grid
from gtbench.data.importing.wording import counted, listed, quoted
from gtbench.errors import RequestError

COMMENT = r"(?:```|#$|[#%][#%\s]|%$).*"
_IF_GARBLED = " If those are garbled, give the file's --encoding."
_TOTALS = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt\w*|totale|итого|合计|合計|합계):?")
_STATISTICS = re.compile(r"(average|avg|mean|median|mittelwert|min(imum)?|max(imum)?|count):?")


@dataclass(frozen=True)
class Table:
    source: str
    columns: list[Column]
    dropped: list[str]
    """Which rows of the file were left out, and why."""

    @property
    def num_rows(self) -> int:
        return len(self.columns[0].rows)

    def find(self, name: str, option: str) -> Column:
        found = [column for column in self.columns if column.name == name.strip()]
        found = found or [column for column in self.columns if fold(column.name) == fold(name)]
        if len(found) > 1:
            raise RequestError(
                f"{self.source} has {len(found)} columns called {quoted(name)}, given for "
                f"{option}. Rename or delete all but one."
            )
        if not found:
            raise RequestError(
                f"{self.source} has no column {quoted(name)}, given for {option}. Its columns are "
                f"{listed((column.name for column in self.columns), 60)}."
                + ("" if all(c.name.isascii() for c in self.columns) else _IF_GARBLED)
            )
        return found[0]


def top_rows(grid: Grid) -> list[tuple[str, ...]]:
    heads = (as_text(column[:TOP_ROWS]).to_pylist() for column in grid.columns)
    return list(zip(*heads, strict=True))


def node_table(grid: Grid, named: Sequence[str]) -> Table:
    """The header is the row that has the most of the columns that the user named."""
    if grid.header is not None:
        return cut(grid, grid.header, 0)
    wanted, top = set(map(fold, named)), top_rows(grid)
    merits = [(len(wanted & set(map(fold, row))), sum(map(bool, row))) for row in top]
    header = merits.index(max(merits))
    if merits[header][0] == 0:  # only its names matter now, for the message that lists them
        header = next(at for at, (_, filled) in enumerate(merits) if 2 * filled > max(merits)[1])
    return cut(grid, top[header], header + 1)


def cut(grid: Grid, header: Sequence[str] | None, start: int) -> Table:
    """The rows from `start` on. Without a header, columns are named by their number."""
    has_row_names = header is not None and _has_row_names(grid, start)
    header = ["", *header[:-1]] if header and has_row_names else header
    names = header or [str(at + 1) for at in range(len(grid.columns))]
    rows = np.arange(start, len(grid.columns[0]) if grid.columns else 0) + 1
    filled = [_filled(cells[start:]) for cells in grid.columns]
    columns = [
        Column(grid.source, name.strip(), cells[start:], rows)
        for name, cells in zip(names, grid.columns, strict=True)
    ]
    counts = sum(filled, np.zeros(len(rows), np.int32))
    reasons = {"empty": counts == 0}
    if grid.header is None and counts.any():
        first = next(c for c, has in zip(columns, filled, strict=True) if has.any())
        reasons |= _remarks(first, columns, counts)
    keep = ~np.any(list(reasons.values()), axis=0)
    if not keep.any():
        raise RequestError(f"{grid.source} has no rows of data. Export it again.")
    if grid.separator:
        _check_widths(grid, start, header is not None and not has_row_names, filled, keep)
        _check_quotes(columns, grid.separator)
    dropped = [f"{counted(int(which.sum()), 'row')} ({why})" for why, which in reasons.items()]
    dropped = [note for note, which in zip(dropped, reasons.values(), strict=True) if which.any()]
    if above := start - (header is not None and grid.header is None):
        dropped.insert(0, f"{counted(above, 'row')} (above the table)")
    columns = [
        column
        for column, has in zip(columns, filled, strict=True)
        if (header and column.name) or has[keep].any()
    ]
    if not keep.all():
        mask, rows = pa.array(keep), rows[keep]
        columns = [replace(c, cells=c.cells.filter(mask), rows=rows) for c in columns]
    return Table(grid.source, columns, dropped)


def _has_row_names(grid: Grid, start: int) -> bool:
    """R's write.table begins every row but the header with the row's name."""
    last, first = grid.columns[-1], grid.columns[0][start:]
    return (
        grid.separator in (" ", "\t")
        and len(grid.columns) > 1
        and grid.columns[-2][start - 1].is_valid
        and not last[start - 1].is_valid
        and last[start:].null_count == 0
        and bool(_filled(last[start:]).all())
        and pc.count_distinct(first).as_py() == len(first)
    )


def _check_quotes(columns: list[Column], separator: str) -> None:
    """Two stray quotation marks make one cell of all the rows between them."""
    whole_row = f"\n([^{separator}\n]*[{separator}]){{{min(len(columns) - 1, 1000)}}}[^\n]*\n"
    for column in columns if len(columns) > 2 and separator != " " else []:
        if pc.any(pc.match_substring(column.cells, "\n")).as_py():
            swallowing = flags(pc.match_substring_regex(column.text, whole_row))
            if swallowing.any():
                raise RequestError(
                    f"{column.at(swallowing.argmax())} starts with a quotation mark that is closed "
                    "only some rows later. Remove it, or close it in that cell."
                )


def _filled(cells: pa.ChunkedArray) -> Flags:
    if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type):
        return flags(pc.not_equal(as_text(cells), ""))
    return flags(cells.is_valid())


def _remarks(first: Column, columns: list[Column], counts: np.ndarray) -> dict[str, Flags]:
    """Rows that are about the data and not part of it."""
    text = as_text(first.cells)
    comments = flags(pc.is_in(text, pa.array(["#", "%"])))
    comments[counts == 1] = matches(text.filter(counts == 1), COMMENT)
    notes, totals = np.zeros_like(comments), np.zeros_like(comments)
    for at in np.flatnonzero((counts > 0) & ~comments)[::-1][:TOP_ROWS].tolist():
        words = fold(text[at].as_py())
        leading = next(
            cells for c in columns if (cells := as_text(c.cells[at : at + 1]))[0].as_py()
        )
        title, is_sparse = fold(leading[0].as_py()), counts[at] < counts.max() - 1
        is_new = not words or text[:at].index(text[at]).as_py() < 0
        # Max may be a person, but then the row is filled like the others.
        if is_new and (_TOTALS.fullmatch(title) or (is_sparse and _STATISTICS.fullmatch(title))):
            totals[at] = True
        elif counts[at] == 1 and words.count(" ") >= 2:
            notes[at] = True
        else:
            break
    return {"comment": comments, "totals": totals, "note below the table": notes}


def _check_widths(
    grid: Grid, start: int, has_header: bool, filled: list[Flags], keep: Flags
) -> None:
    """A row with a cell too many or too few has its values under the wrong names."""
    model = start - 1 if has_header else start + int(keep.argmax())
    cells = [cell for column in grid.columns if (cell := column[model].as_py()) is not None]
    width = max(at + 1 for at, cell in enumerate(cells) if cell.strip())
    too_few = flags(grid.columns[width - 1][start:].is_null())
    wrong = keep & np.any([too_few, *filled[len(cells) :]], axis=0)
    if wrong.any():
        at = start + int(wrong.argmax())
        row = [cell for column in grid.columns if (cell := column[at].as_py()) is not None]
        raise RequestError(
            f"{grid.source}, row {at + 1} has {counted(len(row), 'cell')} where row {model + 1} "
            f"has {width}: {listed(row)}. Give every row the same cells, with quotation marks "
            f"around any that holds {grid.separator!r}."
        )
