"""One comparison table for each dataset, apart from how it is drawn."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import torch

from gtbench.experiment.request import CLEAN
from gtbench.experiment.results import Row, methods_by_caveat
from gtbench.plugin.method import CAVEATS
from gtbench.plugin.metric import CountMetric, GapMetric, Metric
from gtbench.plugin.spec import Spec
from gtbench.report.intervals import LEVEL, Bootstrap, noise_floor

DEFAULT_COLUMNS = ("accuracy", "accuracy_drop", "balanced_accuracy", "auroc", "sp_gap", "eo_gap")
DEFAULT_COMPARED = ("accuracy", "sp_gap", "eo_gap")
SCALE_METHOD = "majority"
MISSING = "–"
_NEAR_ZERO = "°"
_SIGNS = dict(zip(CAVEATS, "†‡", strict=True))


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


def _grouped(rows: Iterable[Row], column: str) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(getattr(row, column), []).append(row)
    return groups


def build_tables(
    rows: Sequence[Row],
    metrics: Sequence[Spec[Metric]],
    chosen_by_user: bool,
    rules: Mapping[str, str],
    attack_titles: Mapping[str, str],
) -> list[Table]:
    """By default a table has the usual metrics, as far as they apply to its dataset."""
    tables = []
    for dataset, own in _grouped(rows, "dataset").items():
        shown = {spec.label: spec.cls(spec.params) for spec in metrics}
        if not chosen_by_user:
            applicable = {m for row in own for m in {*row.scores, *row.missing} - row.inapplicable}
            shown = {name: shown[name] for name in DEFAULT_COLUMNS if name in applicable}
        compared = [name for name in shown if chosen_by_user or name in DEFAULT_COMPARED]
        tables.append(_TableBuilder(shown, compared).build(own, rules[dataset], attack_titles))
    return tables


class _TableBuilder:
    def __init__(self, metrics: dict[str, Metric], compared: list[str]) -> None:
        self._metrics = metrics
        self._compared = compared
        self._differences: list[str] = []

    def build(self, rows: list[Row], rule: str, attack_titles: Mapping[str, str]) -> Table:
        sections = [
            Section(attack_titles.get(attack, attack), self._lines(attack, _grouped(own, "method")))
            for attack, own in _grouped(rows, "attack").items()
        ]
        seeds = len({row.seed for row in rows})
        spread = f"mean ± s.d. over {seeds} seeds" if seeds > 1 else "one seed"
        title = f"{rows[0].dataset}: test nodes, percent, {spread}"
        headings = ["method", *map(self._title, self._metrics)]
        return Table(title, headings, sections, self._notes(rows, sections, rule))

    def _title(self, name: str) -> str:
        metric = self._metrics[name]
        return metric.title if metric.title and name == metric.name else name

    def _lines(self, attack: str, methods: dict[str, list[Row]]) -> list[Line]:
        lines = {
            method: Line(
                method + "".join(_SIGNS.get(caveat, "*") for caveat in methods_by_caveat(rows)),
                _mark(rows),
                [self._entry(name, rows) for name in self._metrics],
            )
            for method, rows in methods.items()
        }
        ranked = {m: rows for m, rows in methods.items() if not lines[m].mark}
        for column, (name, metric) in enumerate(self._metrics.items()):
            means = {m: _mean(name, rows) for m, rows in ranked.items() if name in rows[0].scores}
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

    def _notes(self, rows: list[Row], sections: list[Section], rule: str) -> list[str]:
        lines = [line for section in sections for line in section.lines]
        notes = [f"Checkpoints chosen on validation nodes by {rule}."]
        notes += [f"{_SIGNS.get(caveat, '*')} This {caveat}." for caveat in methods_by_caveat(rows)]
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


def _mean(name: str, rows: list[Row]) -> float:
    return statistics.fmean(row.scores[name] for row in rows if name in row.scores)


def _mark(rows: list[Row]) -> str:
    counts = {
        "skipped": sum(row.status == "skipped" for row in rows),
        "failed": sum(row.status == "failed" for row in rows),
        "collapsed": sum(row.collapsed for row in rows),
    }
    return ", ".join(
        word if count == len(rows) else f"{word} {count}/{len(rows)}"
        for word, count in counts.items()
        if count
    )
