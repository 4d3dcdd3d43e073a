"""A table, apart from what it shows and how it is drawn."""

from __future__ import annotations

from dataclasses import dataclass, field

MISSING = "–"


@dataclass
class Entry:
    text: str
    best: bool = False


@dataclass
class Line:
    method: str
    mark: str
    """Collapsed, failed or skipped, if so."""
    entries: list[Entry]


@dataclass
class Section:
    title: str
    lines: list[Line]


@dataclass
class Table:
    title: str
    headings: list[str]
    sections: list[Section] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    section_heading: str = "attack"
    """What the sections' titles are, where a format gives them a column."""
