"""What `gtbench run` prints: results on stdout, everything else on stderr."""

import sys
import time
from collections import Counter
from dataclasses import replace

from rich.console import Console
from rich.table import Table
from rich.text import Text

from gtbench.experiment.execute import execute
from gtbench.experiment.plan import Plan
from gtbench.experiment.request import Request
from gtbench.experiment.results import Row, as_dicts, caveat_notes, collect, explanations
from gtbench.plugin.method import Method
from gtbench.plugin.randomness import fixed_arithmetic
from gtbench.plugin.spec import resolve
from gtbench.report import formats
from gtbench.report.tables import SCALE_METHOD, build_tables
from gtbench.store.records import Store

_ROW_FORMATS = {"csv": formats.csv_text, "json": formats.json_text}
_TEXT_TABLES = {"markdown": formats.markdown, "latex": formats.latex}


def _say(message: str) -> None:
    print(message, file=sys.stderr)


def run_and_print(request: Request, store: Store, format: str, metrics_chosen: bool) -> bool:
    """Whether every run succeeded."""
    started = time.perf_counter()
    asked = {method.label for method in request.methods}
    scale = resolve(SCALE_METHOD, Method, request.registry)
    if all(method.cls is not scale.cls for method in request.methods):
        # Also for csv and json, which leave it out: a table asked for later then trains nothing.
        request = replace(request, methods=[*request.methods, scale])
    plan = Plan(request, store)
    try:
        with request.executor() as executor:
            work = execute(plan, executor, show_progress=True)
    except KeyboardInterrupt:
        _say(f"Interrupted. Finished runs are in {store.folder}; the same command resumes.")
        raise
    rows = collect(plan, work)
    own_rows = [row for row in rows if row.method in asked]
    if format in _ROW_FORMATS:
        print(_ROW_FORMATS[format](as_dicts(own_rows, request.metrics)))
        for note in caveat_notes(own_rows):
            _say(note)
        for data in plan.datasets:
            _say(f"{data.spec.label}: checkpoints chosen on validation nodes by {data.rule}.")
    else:
        _print_tables(plan, rows, format, metrics_chosen)
    for note in explanations(own_rows):
        _say(note)
    runs = {cell.run.key for cell in plan.cells if cell.run and cell.method.label in asked}
    failed = len(runs & work.trained & work.failures.keys())
    _say(
        f"Runs: {len(runs & work.trained) - failed} trained, {len(runs - work.trained)} cached"
        f"{f', {failed} failed or skipped' if failed else ''} "
        f"({request.device}, {time.perf_counter() - started:.1f} s, store {store.folder})."
    )
    succeeded = all(row.status != "failed" for row in rows)
    if not succeeded:
        _say(f"Tracebacks are in {store.folder / 'failures'}. The same command tries them again.")
    return succeeded


def _print_tables(plan: Plan, rows: list[Row], format: str, metrics_chosen: bool) -> None:
    rules = {data.spec.label: str(data.rule) for data in plan.datasets}
    titles = {
        attack.label: f"{attack.label} ({attack.params.mode})" for attack in plan.request.attacks
    }
    with fixed_arithmetic():
        tables = build_tables(rows, plan.request.metrics, metrics_chosen, rules, titles)
    for table in tables:
        if format in _TEXT_TABLES:
            print(_TEXT_TABLES[format](table))
        else:
            formats.print_table(table, Console(highlight=False))


def list_work(request: Request, store: Store) -> None:
    counts: dict[tuple[str, str], Counter[str]] = {}
    for cell in Plan(request, store).cells:
        if cell.run is None:
            state = "skipped"
        elif cell.evasion_key:
            state = "cached" if store.get("evasions", cell.evasion_key) else "to attack"
        else:
            state = "cached" if store.get("runs", cell.run.key) else "to train"
        counts.setdefault((cell.data.spec.label, cell.method.label), Counter())[state] += 1
    states = ("to train", "to attack", "cached", "skipped")
    table = Table("dataset", "method", *states, box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for labels, count in counts.items():
        table.add_row(*map(Text, labels), *(str(count[state]) for state in states))
    Console(highlight=False).print(table)
