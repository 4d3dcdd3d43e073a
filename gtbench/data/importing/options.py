"""What a user says about the files to import."""

from dataclasses import dataclass
from typing import Literal

Decimal = Literal["point", "comma"]
DateOrder = Literal["day-first", "month-first", "year-first"]


@dataclass(frozen=True)
class Options:
    """The options of `gtbench data import`, under the same names."""

    id: str | None = None
    label: str | None = None
    sensitive: str | None = None
    split: str | None = None
    positive: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    knn: int | None = None
    source: str | None = None
    target: str | None = None
    skip_unknown: bool = False
    decimal: Decimal | None = None
    dates: DateOrder | None = None
    encoding: str | None = None
    nodes_sheet: str | None = None
    edges_sheet: str | None = None
