"""One comparison table for each dataset, apart from how it is drawn."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

import torch

from gtbench.experiment.request import CLEAN
from gtbench.experiment.results import Row
from gtbench.plugin.metric import CountMetric, GapMetric, Metric
from gtbench.plugin.randomness import fixed_arithmetic
from gtbench.plugin.spec import Spec
from gtbench.report.envelope import envelope_table, envelopes
from gtbench.report.groups import attack_title, grouped, mark_of, mean_of, sign_notes, signed_name
from gtbench.report.intervals import LEVEL, Bootstrap, noise_floor
from gtbench.report.layout import MISSING, Entry, Line, Section, Table

DEFAULT_COLUMNS = ("accuracy", "accuracy_drop", "balanced_accuracy", "auroc", "sp_gap", "eo_gap")
DEFAULT_COMPARED = ("accuracy", "sp_gap", "eo_gap")
SCALE_METHOD = "majority"
_NEAR_ZERO = "°"


def build_tables(
    rows: Sequence[Row], metrics: Sequence[Spec[Metric]], chosen_by_user: bool
) -> list[Table]:
    """By default a table has the usual metrics, as far as they apply to its dataset."""
    tables = []
    for own in grouped(rows, "dataset").values():
        shown = {spec.label: spec.cls(spec.params) for spec in metrics}
        if not chosen_by_user:
            applicable = {m for row in own for m in {*row.scores, *row.missing} - row.inapplicable}
            shown = {name: shown[name] for name in DEFAULT_COLUMNS if name in applicable}
        compared = [name for name in shown if chosen_by_user or name in DEFAULT_COMPARED]
        with fixed_arithmetic():
            tables.append(_TableBuilder(shown, compared).build(own))
        tables += filter(None, (envelope_table(envelope, shown) for envelope in envelopes(own)))
    return tables


class _TableBuilder:
    def __init__(self, metrics: dict[str, Metric], compared: list[str]) -> None:
        self._metrics = metrics
        self._compared = compared
        self._differences: list[str] = []

    def build(self, rows: list[Row]) -> Table:
        sections = [
            Section(attack_title(own), self._lines(attack, grouped(own, "method")))
            for attack, own in grouped(rows, "attack").items()
        ]
        seeds = len({row.seed for row in rows})
        spread = f"mean ± s.d. over {seeds} seeds" if seeds > 1 else "one seed"
        title = f"{rows[0].dataset}: test nodes, percent, {spread}"
        headings = ["method", *map(self._title, self._metrics)]
        return Table(title, headings, sections, self._notes(rows, sections))

    def _title(self, name: str) -> str:
        metric = self._metrics[name]
        return metric.title if metric.title and name == metric.name else name

    def _lines(self, attack: str, methods: dict[str, list[Row]]) -> list[Line]:
        lines = {
            method: Line(
                signed_name(rows),
                mark_of(rows),
                [self._entry(name, rows) for name in self._metrics],
            )
            for method, rows in methods.items()
        }
        ranked = {m: rows for m, rows in methods.items() if not lines[m].mark}
        for column, (name, metric) in enumerate(self._metrics.items()):
            means = {m: v for m, rows in ranked.items() if (v := mean_of(name, rows)) is not None}
            if len(means) > 1 and metric.higher_is_better is not None:
                best = (max if metric.higher_is_better else min)(means.values())
                for method, mean in means.items():
                    lines[method].entries[column].best = mean == best
        self._add_intervals(attack, methods, lines)
        return list(lines.values())

    def _entry(self, name: str, rows: list[Row]) -> Entry:
        values = [row.scores[name] for row in rows if name in row.scores]
        if not values:
            blank = all(row.status != "ok" or name in row.inapplicable for row in rows)
            return Entry("" if blank and len(self._metrics) > 1 else MISSING)
        text = self._number(name, statistics.fmean(values))
        if len(values) > 1 and all(map(math.isfinite, values)):
            text += f" ± {self._number(name, statistics.stdev(values))}"
        return Entry(text)

    def _number(self, name: str, value: float, sign: str = "") -> str:
        if self._metrics[name].percent:
            return f"{100 * value:{sign}z.1f}"
        return f"{value:{sign}z.3f}"

    def _add_intervals(
        self, attack: str, methods: dict[str, list[Row]], lines: dict[str, Line]
    ) -> None:
        runs = {
            method: {row.seed: row.predictions for row in rows if row.predictions is not None}
            for method, rows in methods.items()
            if any(row.status == "ok" and not row.collapsed for row in rows)
        }
        labels = [predictions.y for own in runs.values() for predictions in own.values()]
        if not labels or not all(torch.equal(y, labels[0]) for y in labels):
            return  # an attack that scores other nodes for each seed leaves nothing to pair
        bootstrap, baseline = Bootstrap(runs), next(iter(runs))
        for method in runs:
            differences = []
            for column, (name, metric) in enumerate(self._metrics.items()):
                if not all(name in row.scores for row in methods[method] if row.status == "ok"):
                    continue
                gap = bootstrap.gap(metric, method) if isinstance(metric, GapMetric) else None
                if gap is not None and gap.low == 0:
                    entry = lines[method].entries[column]
                    entry.text = _NEAR_ZERO + entry.text
                if method == baseline or name not in self._compared:
                    continue
                if isinstance(metric, CountMetric) and (
                    found := bootstrap.difference(metric, method, baseline)
                ):
                    mean, low, high = (self._number(name, v, "+") for v in vars(found).values())
                    differences.append(f"{self._title(name)} {mean} [{low}, {high}]")
            if differences:
                self._differences.append(
                    f"  {method} − {baseline}, {attack}: {', '.join(differences)}"
                )

    def _notes(self, rows: list[Row], sections: list[Section]) -> list[str]:
        lines = [line for section in sections for line in section.lines]
        notes = [*_rule_notes(rows), *_tuning_notes(rows)]
        notes += sign_notes(rows)
        if any("collapsed" in line.mark for line in lines):
            notes.append("collapsed: nearly constant predictions, which are never ranked.")
        scored = next((r for r in rows if r.attack == CLEAN and r.predictions is not None), None)
        if scored is not None and scored.predictions is not None:
            floors = [
                f"{self._title(name)} {self._number(name, noise_floor(metric, scored.predictions))}"
                for name, metric in self._metrics.items()
                if isinstance(metric, GapMetric) and name in scored.scores
            ]
            if floors:
                count = len(scored.predictions.y)
                notes.append(f"Noise floor of {count:,} test nodes: {', '.join(floors)}.")
        if any(entry.text.startswith(_NEAR_ZERO) for line in lines for entry in line.entries):
            notes.append(f"{_NEAR_ZERO} This gap's {LEVEL:.0%} interval reaches zero.")
        if self._differences:
            notes.append(f"Differences, with paired {LEVEL:.0%} intervals:")
        return notes + self._differences


def _rule_notes(rows: list[Row]) -> list[str]:
    rules = grouped(rows, "select")
    return [
        f"Checkpoints chosen on validation nodes by {rule}"
        + (f", for {', '.join(grouped(own, 'method'))}." if len(rules) > 1 else ".")
        for rule, own in rules.items()
    ]


def _tuning_notes(rows: list[Row]) -> list[str]:
    budgets: dict[str, set[int]] = {}
    for row in rows:
        if row.tuned and row.tuned.trials:
            budgets.setdefault(row.method, set()).add(row.tuned.trials)
    if not budgets:
        return []
    spent = (f"{m} {'/'.join(map(str, sorted(trials)))}" for m, trials in budgets.items())
    unequal = " The budgets are not equal." if len(set().union(*budgets.values())) > 1 else ""
    others = [m for m in grouped(rows, "method") if m not in budgets and m != SCALE_METHOD]
    untuned = f" Not tuned: {', '.join(others)}." if others else ""
    lengths = {r.tuned.settings.get("epochs") for r in rows if r.tuned and r.tuned.settings} - {
        None
    }
    epochs = f" Tuned at {'/'.join(sorted(map(str, lengths)))} epochs." if lengths else ""
    return [f"Tuning trials: {', '.join(spent)}.{unequal}{epochs}{untuned}"]
