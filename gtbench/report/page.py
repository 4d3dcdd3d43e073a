"""A report as one HTML page that needs no other file."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from html import escape

from gtbench.report.figures.canvas import Plot
from gtbench.report.formats import line_name
from gtbench.report.layout import Table

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="generator" content="gtbench">
<title>gtbench report</title>
<style>
:root { color-scheme: light dark; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem; }
h2 { font-size: 1.1rem; margin: 2.5rem 0 .5rem; }
.wide { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .2rem .7rem; text-align: right; white-space: nowrap; }
th:first-child { text-align: left; }
thead th { border-bottom: 2px solid; }
th[scope=row] { font-weight: normal; }
th[scope=rowgroup] { padding-top: .8rem; border-bottom: 1px solid #8886; }
.marked, .notes { opacity: .7; }
.notes { font-size: .85rem; white-space: pre-wrap; }
img { max-width: 100%; margin: 1rem 0; background: white; display: block; }
</style>
<h1>gtbench report</h1>
"""


def html_page(tables: Sequence[Table], plots: Sequence[Plot], notes: Sequence[str]) -> str:
    images = [
        f'<img alt="{escape(plot.title)}" '
        f'src="data:image/svg+xml;base64,{base64.b64encode(plot.content("svg")).decode()}">'
        for plot in plots
    ]
    figures = ["<h2>Figures</h2>", *images] if images else []
    return _HEAD + "\n".join([*map(_table, tables), _notes(notes), *figures, "</html>", ""])


def _table(table: Table) -> str:
    headings = "".join(f'<th scope="col">{escape(heading)}</th>' for heading in table.headings)
    parts = [f"<h2>{escape(table.title)}</h2>", '<div class="wide" tabindex="0"><table>']
    parts.append(f"<thead><tr>{headings}</tr></thead>")
    for section in table.sections:
        span = f'scope="rowgroup" colspan="{len(table.headings)}"'
        parts.append(f"<tbody><tr><th {span}>{escape(section.title)}</th></tr>")
        for line in section.lines:
            texts = (f"<b>{escape(e.text)}</b>" if e.best else escape(e.text) for e in line.entries)
            cells = "".join(f"<td>{text}</td>" for text in texts)
            start = '<tr class="marked">' if line.mark else "<tr>"
            parts.append(f'{start}<th scope="row">{escape(line_name(line))}</th>{cells}</tr>')
        parts.append("</tbody>")
    return "\n".join([*parts, "</table></div>", _notes(table.notes)])


def _notes(notes: Sequence[str]) -> str:
    lines = "\n".join(map(escape, notes))
    return f'<p class="notes">{lines}</p>' if notes else ""
