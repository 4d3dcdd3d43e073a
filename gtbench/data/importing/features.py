"""From the remaining columns to features. Nothing here sees a label."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gtbench.data.importing import limits
from gtbench.data.importing.categories import read_categories
from gtbench.data.importing.column import Column, Integers, matches
from gtbench.data.importing.dates import read_dates, span_of
from gtbench.data.importing.numbers import read_numbers
from gtbench.data.importing.options import Options
from gtbench.data.importing.wording import counted, listed, quoted
from gtbench.errors import RequestError

MOST_CATEGORIES = 100
_FEW_VALUES = 20
_LARGEST = float(np.finfo(np.float32).max)
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


@dataclass(frozen=True)
class Encoded:
    """What one column became: numbers, or the one feature that is 1 in each row, or nothing."""

    note: str
    names: list[str] = field(default_factory=list)
    numbers: NDArray[np.float32] | None = None
    ones: Integers | None = None


def encode(column: Column, options: Options, categorical: bool) -> Encoded:
    kind = column.cells.type
    if isinstance(kind, _LISTS):
        return _from_lists(column)
    if pa.types.is_nested(kind) or pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        return Encoded(f"left out: cannot use values of type {kind}")
    if categorical or _has_leading_zeros(column):
        return _from_categories(column, asked=categorical)
    if (values := read_numbers(column, options.decimal)) is not None:
        return _from_numbers(column.name, values, "number")
    if (values := read_dates(column, options.dates)) is not None:
        return _from_numbers(
            column.name,
            values,
            f"date, as days since 1970, {span_of(values)}" if column.known.any() else "",
        )
    return _from_categories(column, asked=False)


def stack(source: str, blocks: Sequence[Encoded], rows: int) -> NDArray[np.float32]:
    width = sum(len(block.names) for block in blocks)
    if width == 0:
        raise RequestError(f"{source} has no column that can be a feature. Add at least one.")
    limits.check_features(source, rows, width)
    x, start = np.zeros((rows, width), np.float32), 0
    for block in blocks:
        if block.numbers is not None:
            x[:, start : start + len(block.names)] = block.numbers
        elif block.ones is not None:
            (nodes,) = np.nonzero(block.ones >= 0)
            x[nodes, start + block.ones[nodes]] = 1
        start += len(block.names)
    return x


def fill_with_medians(values: NDArray[np.floating]) -> int:
    """Fills the missing and infinite cells of a matrix in place, and counts them."""
    absent = ~(np.abs(values) <= _LARGEST)
    for at in np.flatnonzero(absent.any(0)):
        present = values[~absent[:, at], at]
        values[absent[:, at], at] = np.median(present) if len(present) else 0
    return int(absent.sum())


def _has_leading_zeros(column: Column) -> bool:
    """Postcodes and the like are names, not amounts."""
    if column.holds_numbers or not matches(column.text, r"0\d\d+").any():
        return False
    return bool(matches(column.text, r"\d+")[column.known].all())


def _from_numbers(name: str, values: NDArray[np.float64], kind: str) -> Encoded:
    present = values[np.abs(values) <= _LARGEST]
    if len(present) == 0:
        return Encoded("left out: empty")
    if present.min() == present.max():
        if len(present) == len(values):
            return Encoded("left out: constant")
        given = np.where(np.abs(values) <= _LARGEST, 0, -1)  # a tick, or nothing
        return Encoded(f"1 where it is {present[0]:g}, 0 where missing", [name], ones=given)
    if filled := fill_with_medians(values[:, None]):
        kind += f"; {filled:,} missing, filled with the median, {np.median(present):g}"
    # Single precision has seven digits, which timestamps and long codes spend on what they share.
    if (least := present.min()) and present.max() - least < 1e-4 * abs(least):
        values, kind = values - least, f"{kind}; less {least:.15g}, to keep its precision"
    return Encoded(kind, [name], values[:, None].astype(np.float32))


def _from_lists(column: Column) -> Encoded:
    lengths, items = pc.list_value_length(column.cells).unique(), pc.list_flatten(column.cells)
    numeric = pa.types.is_floating(items.type) or pa.types.is_integer(items.type)
    if len(lengths) > 1 or not numeric or len(items) == 0:
        return Encoded("left out: lists that are not all numbers of one length")
    values = items.to_numpy().astype(np.float32).reshape(len(column.rows), -1)
    note = f"list of {counted(values.shape[1], 'number')}"
    if filled := fill_with_medians(values):
        note += f"; {filled:,} missing, filled with medians"
    return Encoded(note, [f"{column.name}[{at}]" for at in range(values.shape[1])], values)


def _from_categories(column: Column, asked: bool) -> Encoded:
    given = int(column.known.sum())
    different = pc.count_distinct(column.text.filter(column.known)).as_py()
    if not asked and (different == given > 4 or different > max(given / 2, _FEW_VALUES)):
        return Encoded(f"left out: free text or ids, with {different:,} different values")
    found = read_categories(column, exact=True)
    names, missing = found.names, int((found.codes < 0).sum())
    if len(names) + bool(missing) < 2:
        return Encoded("left out: constant" if names else "left out: empty")
    if len(names) == 2 and not missing:
        note = f"1 for {quoted(names[1])}, 0 for {quoted(names[0])}"
        return Encoded(note, [column.name], ones=found.codes - 1)
    kept = np.sort(np.argsort(-found.counts, kind="stable")[:MOST_CATEGORIES])
    places = np.full(len(names), len(kept))
    places[kept] = np.arange(len(kept))
    levels = [names[at] for at in kept]
    note = f"category, a feature each for {listed(levels, 4)}"
    if len(names) > len(kept):
        levels.append("(other)")
        note += f", and one for the {len(names) - len(kept):,} rarest"
    if missing:
        note += f"; {missing:,} missing, with 0 in each"
    codes = found.recoded(places.tolist(), levels).codes
    return Encoded(note, [f"{column.name}={level}" for level in levels], ones=codes)
