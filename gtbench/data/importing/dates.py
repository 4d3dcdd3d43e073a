"""Dates as people write them, as days since 1970."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from gtbench.data.importing.column import Column, distinct, matches
from gtbench.data.importing.numbers import MOSTLY, Floats
from gtbench.data.importing.options import DateOrder
from gtbench.errors import RequestError

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?([-/.]\d\d?)?"
_YEAR_LAST = r"(\d\d?)[-/.](\d\d?)[-/.](?:\d{4}|\d\d)"
_IN_WORDS = rf"(\d\d?\.?[- ]{_MONTH}|{_MONTH}\.? \d\d?(st|nd|rd|th)?)[-., ]+\d{{2,4}}"
_TIME = r"([T, ]+\d.{0,30})?"
_EPOCH, _DAY = np.datetime64(0, "s"), np.timedelta64(1, "D")
_DAYS_IN_A_CENTURY = 36_525


def read_dates(column: Column, order: DateOrder | None) -> Floats | None:
    """NaN where missing. None if it is not a column of dates."""
    known = column.known
    shaped = matches(column.text, f"({_YEAR_FIRST}|{_YEAR_LAST}|{_IN_WORDS}){_TIME}")
    if shaped.sum() < MOSTLY * known.sum():
        return None
    spellings, which = distinct(column.text)
    text = pd.Series(spellings.to_pylist(), dtype="string")
    year_last = matches(spellings, _YEAR_LAST + _TIME)
    usable = np.bincount(which[shaped & known], minlength=len(text)) > 0
    days = np.full(len(text), np.nan)
    days[usable & ~year_last] = _days(text[usable & ~year_last], day_first=False)
    if len(unsure := text[usable & year_last]):
        order = order or _order(column, unsure, which)
        days[usable & year_last] = _days(unsure, order == "day-first", order == "year-first")
    # Libraries read 58 as 2058, which would make the oldest people the youngest.
    too_late = ~matches(spellings, r".*\d{4}.*") & (days > _days_to(np.datetime64("today")) + 3650)
    days[too_late] -= _DAYS_IN_A_CENTURY
    wrong = np.flatnonzero(known & np.isnan(days[which]))
    if len(wrong) > (1 - MOSTLY) * known.sum():
        return None
    if len(wrong):
        raise RequestError(
            f"{column.at(wrong[0])}: {column.example(wrong[0])} is not a date like the others. "
            "Correct it, name it with --missing, or give the column to --drop."
        )
    return days[which]


def _order(column: Column, text: "pd.Series[str]", which: np.ndarray) -> DateOrder:
    parts = text.str.extract(_YEAR_LAST).astype(int)
    if text.str.match(r"\d\d-(0\d|1[0-2])-([0-2]\d|3[01])\b").all():
        at = np.argmax(which == text.index[0])
        raise RequestError(
            f"{column.at(at)}: {column.example(at)} may have the year first or last. Give --dates "
            "year-first, day-first or month-first."
        )
    day_first, month_first = (parts > 12).any()
    if day_first == month_first and (unlike := parts[0] != parts[1]).any():
        at = np.argmax(which == unlike.idxmax())
        raise RequestError(
            f"{column.at(at)}: {column.example(at)} may have the day or the month first. Give "
            "--dates day-first or --dates month-first."
        )
    return "day-first" if day_first else "month-first"


def _days(text: "pd.Series[str]", day_first: bool, year_first: bool = False) -> Floats:
    days = np.full(len(text), np.nan)
    with warnings.catch_warnings(action="ignore"):
        # Reading each date by itself takes far longer than one format for all.
        usual = (
            guess_datetime_format(text.iloc[0], day_first) if len(text) and not year_first else None
        )
        for form in filter(None, [usual, "mixed"]):
            left = np.isnan(days)
            read = pd.to_datetime(
                text[left],
                format=form,
                dayfirst=day_first,
                yearfirst=year_first,
                utc=True,
                errors="coerce",
            )
            days[left] = _days_to(read.dt.tz_localize(None).to_numpy("datetime64[s]"))
    return days


def _days_to(moments: Any) -> Any:
    return (moments - _EPOCH) / _DAY


def span_of(days: Floats) -> str:
    first, last = (np.datetime64(int(day), "D") for day in (np.nanmin(days), np.nanmax(days)))
    return f"from {first} to {last}"
