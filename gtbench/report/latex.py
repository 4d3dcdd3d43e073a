"""Tables as LaTeX that needs only booktabs, and fits the pages of a plain article."""

from __future__ import annotations

import math
from collections.abc import Iterator

from gtbench.report.formats import line_name
from gtbench.report.layout import Line, Section, Table

_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "±": r"$\pm$",
        "−": "$-$",
        "–": "--",
        "°": r"$^\circ$",
        "†": r"$^\dagger$",
        "‡": r"$^\ddagger$",
        "\n": " ",
    }
)
_LINES_ON_A_PAGE = 44
_SECTION_LINES = 2  # its title and its rule
_NOTE_WIDTH = 85
# Characters that fill the line at each size.
_SIZES = {r"\small": 68, r"\footnotesize": 74, r"\scriptsize": 80, r"\tiny": math.inf}


def latex(table: Table) -> str:
    """One float or, if that would not fit on a page, several with the notes after them."""
    notes = [_escaped(note.strip()) + r"\par" for note in table.notes]
    note_lines = sum(math.ceil(len(note) / _NOTE_WIDTH) for note in table.notes)
    pages = list(_pages(table.sections))
    if len(pages) == 1 and _height(pages[0]) + note_lines <= _LINES_ON_A_PAGE:
        return "\n".join([*_float(table, table.title, pages[0], notes), ""])
    floats = list(_float(table, table.title, pages[0], []))
    for page in pages[1:]:
        floats += _float(table, f"{table.title} (continued)", page, [])
    return "\n".join([*floats, r"\clearpage", r"{\footnotesize\raggedright", *notes, "}", ""])


def _escaped(text: str) -> str:
    return text.translate(_ESCAPES)


def _height(sections: list[Section]) -> int:
    return sum(_SECTION_LINES + len(section.lines) for section in sections)


def _pages(sections: list[Section]) -> Iterator[list[Section]]:
    """A section is split only if it is longer than a page."""
    page: list[Section] = []
    most = _LINES_ON_A_PAGE - _SECTION_LINES
    for section in sections:
        for start in range(0, len(section.lines), most):
            part = Section(section.title, section.lines[start : start + most])
            if _height([*page, part]) > _LINES_ON_A_PAGE:
                yield page
                page = []
            page.append(part)
    yield page


def _texts(line: Line) -> list[str]:
    return [line_name(line), *(entry.text.replace(" ± ", "±") for entry in line.entries)]


def _size(table: Table) -> str:
    rows = [table.headings, *(_texts(line) for each in table.sections for line in each.lines)]
    width = sum(1 + max(map(len, column)) for column in zip(*rows, strict=True))
    width = max(width, *(len(section.title) for section in table.sections))
    return next(size for size, most in _SIZES.items() if width <= most)


def _float(table: Table, title: str, sections: list[Section], notes: list[str]) -> Iterator[str]:
    columns = len(table.headings)
    yield r"\begin{table}[htbp]"
    yield rf"\caption{{{_escaped(title)}}}"
    yield rf"\centering{_size(table)}\setlength{{\tabcolsep}}{{3pt}}"
    yield rf"\begin{{tabular}}{{@{{}}l{'r' * (columns - 1)}@{{}}}}"
    yield r"\toprule"
    yield " & ".join(map(_escaped, table.headings)) + r" \\"
    for section in sections:
        yield r"\midrule"
        yield rf"\multicolumn{{{columns}}}{{@{{}}l}}{{\emph{{{_escaped(section.title)}}}}} \\"
        for line in section.lines:
            name, *texts = map(_escaped, _texts(line))
            marked = (
                rf"\textbf{{{text}}}" if entry.best else text
                for entry, text in zip(line.entries, texts, strict=True)
            )
            yield " & ".join([name, *marked]) + r" \\"
    yield r"\bottomrule"
    yield r"\end{tabular}\par\smallskip\footnotesize\raggedright"
    yield from notes
    yield r"\end{table}"
