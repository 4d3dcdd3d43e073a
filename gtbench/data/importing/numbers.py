"""Numbers as people write them: 1234.5, 1.234,5, 1 234,5, $1,234.50 or 12%."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gtbench.data.importing.categories import plain_number
from gtbench.data.importing.column import Column, Flags, as_text, matches
from gtbench.data.importing.options import Decimal
from gtbench.data.importing.wording import counted
from gtbench.errors import RequestError

Floats = NDArray[np.float64]

MOSTLY = 0.75
_SAMPLE = 1000
_MARKS: dict[Decimal, tuple[str, str]] = {
    "point": (".", "[, '\u2019]"),
    "comma": (",", "[. '\u2019]"),
}


def decimal_mark(columns: Sequence[Column], separator: str | None) -> Decimal | None:
    """The mark that a file's unmistakable numbers use. It settles those such as 1.234."""
    seen: set[Decimal] = set()
    for column in columns:
        if pa.types.is_string(column.cells.type):
            text = _bare(as_text(column.cells[:_SAMPLE]))
            point, comma = (_fits(text, mark) for mark in _MARKS)
            if (point != comma).any() and (point | comma).sum() >= MOSTLY * matches(
                text, ".+"
            ).sum():
                seen.add("point" if point.sum() > comma.sum() else "comma")
    if not seen and separator != ";":
        return None if _has_comma(columns) else "point"
    return seen.pop() if len(seen) == 1 else None


def _has_comma(columns: Sequence[Column]) -> bool:
    texts = (as_text(c.cells) for c in columns if pa.types.is_string(c.cells.type))
    return any(matches(text, r"\D{0,2}\d{1,3},\d{3}\D{0,2}").any() for text in texts)


def read_numbers(column: Column, usual: Decimal | None) -> Floats | None:
    """The column's values, with NaN where missing. None if it is not a column of numbers."""
    if column.holds_numbers:
        values = column.cells.cast(pa.float64(), safe=False).to_numpy().copy()
    else:
        known = column.known
        text = column.text if known.all() else column.text.filter(pa.array(known))
        found = _plain(text) if usual == "point" else None
        if found is None and (found := _spelled(column, _bare(text), usual)) is None:
            return None
        values = np.full(len(known), np.nan)
        values[known] = found
    markers = [float(number) for number in map(plain_number, column.also_missing) if number]
    values[np.isin(values, markers)] = np.nan  # -999 also means -999.0
    return values


def _plain(text: Any) -> Floats | None:
    with suppress(pa.ArrowInvalid):
        return text.cast(pa.float64()).to_numpy()
    return None


def _spelled(column: Column, text: Any, usual: Decimal | None) -> Floats | None:
    places = np.flatnonzero(column.known)
    fits = {mark: _fits(text, mark) for mark in _MARKS}
    if (fits["point"] | fits["comma"]).sum() < MOSTLY * len(places):
        return None
    readings = {mark: _convert(text, mark) for mark in _MARKS if fits[mark].all()}
    if not readings:
        wrong = places[~max(fits.values(), key=np.count_nonzero)]
        raise RequestError(
            f"{column.at(wrong[0])}: {column.example(wrong[0])} is not a number like the others "
            f"({counted(len(wrong), 'such cell')}). Correct it, name it with --missing, or give "
            "the column to --categorical or --drop."
        )
    if usual in readings:
        return readings[usual]
    first, *others = readings.values()
    if others and len(unlike := places[first != others[0]]):
        raise RequestError(
            f"{column.at(unlike[0])}: {column.example(unlike[0])} may have decimals or thousands. "
            "Give --decimal point or --decimal comma."
        )
    return first


def _bare(text: Any) -> Any:
    """Without a currency or percent sign, and in plain digits."""
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
        if matches(text, r".*[^\P{Nd}0-9].*").any():
            digits = (re.sub(r"\d", lambda digit: str(int(digit[0])), t) for t in text.to_pylist())
            text = pa.chunked_array([list(digits)])
    text = pc.replace_substring_regex(text, r"^\((.*\d.*)\)$", r"-\1")  # as accountants write
    text = pc.replace_substring_regex(text, r"^([^-]*\d[^-]*)-$", r"-\1")  # as ledgers export
    return pc.replace_substring_regex(text, r"^([+-]?)\p{Sc} ?| ?[\p{Sc}%]$", r"\1")


def _fits(text: Any, mark: Decimal) -> Flags:
    decimal, between = _MARKS[mark]
    whole = rf"\d+|[1-9]\d{{0,2}}({between}\d{{2}})*({between}\d{{3}})+"
    if mark == "comma":  # only India groups digits in pairs, and it writes a decimal point
        whole = rf"\d+|[1-9]\d{{0,2}}({between}\d{{3}})+"
    number = rf"(({whole})([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?"
    return matches(text, rf"[+-]?({number}|inf|infinity)")


def _convert(text: Any, mark: Decimal) -> Floats:
    decimal, between = _MARKS[mark]
    digits = pc.replace_substring(pc.replace_substring_regex(text, between, ""), decimal, ".")
    return digits.cast(pa.float64()).to_numpy()
