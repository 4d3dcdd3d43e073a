"""Stored predictions, scored on test nodes: one row for each dataset, method, attack and seed."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from torch import Tensor

from gtbench.engine.job import Failure
from gtbench.errors import RequestError, Undefined
from gtbench.experiment.execute import Work
from gtbench.experiment.plan import Cell, Plan
from gtbench.experiment.request import CLEAN, Tuned
from gtbench.plugin.attack import AdaptiveAttack
from gtbench.plugin.metric import Metric
from gtbench.plugin.predictions import Predictions
from gtbench.plugin.randomness import fixed_arithmetic
from gtbench.plugin.spec import Spec
from gtbench.store.records import Record, Store

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("dataset", "method", "attack", "seed", "status", "collapsed", "seconds")


@dataclass(frozen=True)
class AttackFacts:
    mode: str
    adaptive: bool
    flips: int | None = None
    """The pairs, or binary features, that were really flipped."""
    budget: tuple[str, float] | None = None
    """What alone it may change, as a `Budget` names it, and how much; None if it is targeted."""

    @staticmethod
    def of(described: Mapping[str, Any]) -> AttackFacts:
        allowed = {kind: size for kind, size in described["budget"].items() if size}
        budget, changes = None, described["changes"]
        if list(allowed) == ["edges"] and not described["targeted"]:
            budget = "edges", allowed["edges"] / max(described["graph_edges"], 1)
        elif list(allowed) in (["features"], ["entries"]) and not described["targeted"]:
            (budget,) = allowed.items()
        flips = (
            None if changes is None else int(changes.get("edges", 0) + changes.get("entries", 0))
        )
        return AttackFacts(described["settings"]["mode"], described["adaptive"], flips, budget)

    @property
    def access(self) -> str:
        return "adaptive" if self.adaptive else "transfer"


@dataclass(frozen=True, eq=False)
class Row:
    dataset: str
    method: str
    attack: str
    seed: int
    select: str
    """The rule that chose its checkpoint."""
    status: Literal["ok", "failed", "skipped"] = "ok"
    reason: str = ""
    seconds: float = math.nan
    """How long the model behind this row took to train."""
    predictions: Predictions | None = None
    scores: dict[str, float] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    """Why a metric has no score."""
    inapplicable: frozenset[str] = frozenset()
    """The missing metrics that no choice of nodes would give a value."""
    caveats: tuple[str, ...] = ()
    attacked: AttackFacts | None = None
    tuned: Tuned | None = None
    record: Record | None = None

    @cached_property
    def collapsed(self) -> bool:
        return self.predictions is not None and bool(self.predictions.collapsed)

    def without_result(self, failure: Failure) -> Row:
        return replace(
            self, status="skipped" if failure.skipped else "failed", reason=failure.message
        )


class Scorer:
    def __init__(self, store: Store, metrics: Sequence[Spec[Metric]]) -> None:
        self._store = store
        self._metrics = {spec.label: spec.cls(spec.params) for spec in metrics}
        self._truths: dict[str, tuple[dict[str, Tensor], int]] = {}

    def score(self, row: Row, record: Record, clean_key: str | None) -> Row:
        """`row`, filled in from the record of a run or an evasion, and the clean run beside it."""
        clean = self._store.get("runs", clean_key) if clean_key else None
        predictions, nodes = self._on_all_nodes(record)
        if clean is not None:
            predictions = replace(predictions, clean=self._on_all_nodes(clean)[0])
        predictions = predictions.on(nodes)
        scores, missing, inapplicable = {}, {}, set()
        with fixed_arithmetic():
            for label, metric in self._metrics.items():
                try:
                    value = float(metric.compute(predictions))
                    if math.isnan(value):
                        missing[label] = metric.why_missing(predictions)
                    else:
                        scores[label] = value
                except Undefined as reason:
                    missing[label] = str(reason)
                    inapplicable.add(label)
                except Exception as error:
                    missing[label] = f"it raised {Failure.of(error).message}"
        trained = record if "seconds" in record.meta else clean
        return replace(
            row,
            seconds=trained.meta["seconds"] if trained else math.nan,
            predictions=predictions,
            record=record,
            scores=scores,
            missing=missing,
            inapplicable=frozenset(inapplicable),
            caveats=tuple(record.meta["caveats"]),
        )

    def _on_all_nodes(self, record: Record) -> tuple[Predictions, Tensor]:
        truth, num_groups = self._truth(record)
        outputs = record.tensors("outputs")
        predictions = Predictions(
            outputs["logits"],
            truth["y"],
            truth.get("sensitive"),
            num_groups,
            outputs.get("flipped_logits"),
        )
        return predictions, outputs.get("scored_nodes", truth["test_nodes"])

    def _truth(self, record: Record) -> tuple[dict[str, Tensor], int]:
        key = record.meta["data"]
        if key not in self._truths:
            data = self._store.get("data", key)
            if data is None:
                raise RequestError(
                    f"{self._store.path('data', key)} is missing or damaged. "
                    f"Any run on {record.meta['dataset']} with this store writes it again."
                )
            self._truths[key] = data.tensors("truth"), data.meta["num_groups"]
        return self._truths[key]


def collect(plan: Plan, work: Work) -> list[Row]:
    scorer = Scorer(plan.store, plan.request.metrics)
    return [_row(cell, plan.store, work, scorer) for cell in plan.cells]


def _row(cell: Cell, store: Store, work: Work, scorer: Scorer) -> Row:
    attack = cell.attack.label if cell.attack else CLEAN
    row = Row(cell.data.spec.label, cell.method.label, attack, cell.seed, str(cell.data.rule))
    if cell.planned:
        row = replace(row, attacked=AttackFacts.of(cell.planned.description()))
    elif cell.attack:
        adaptive = issubclass(cell.attack.cls, AdaptiveAttack)
        row = replace(row, attacked=AttackFacts(cell.attack.params.mode, adaptive))
    if cell.run is None:
        assert cell.obstacle is not None
        return row.without_result(cell.obstacle)
    row, key = replace(row, tuned=cell.tuned), cell.evasion_key or cell.run.key
    if record := store.get("evasions" if cell.evasion_key else "runs", key):
        if row.attacked and row.attacked.adaptive:
            row = replace(row, attacked=AttackFacts.of(record.meta["attack"]))
        return scorer.score(row, record, cell.clean.key if cell.clean else None)
    lost = Failure("its record vanished from the store; run it again")
    return row.without_result(work.failures.get(key) or work.failures.get(cell.run.key, lost))


def as_dicts(rows: Sequence[Row], metrics: Sequence[Spec[Metric]]) -> list[dict[str, Any]]:
    """The columns about attacks and tuning come last, and only if some row has use for them."""
    further = (
        {
            "mode": lambda row: row.attacked and row.attacked.mode,
            "access": lambda row: row.attacked and row.attacked.access,
            "flips": lambda row: row.attacked and row.attacked.flips,
        }
        if any(row.attacked for row in rows)
        else {}
    )
    if any(row.tuned for row in rows):
        further |= {
            "settings": lambda row: row.tuned and json.dumps(row.tuned.settings, default=str),
            "trials": lambda row: row.tuned and row.tuned.trials,
            "tuning_seconds": lambda row: row.tuned and row.tuned.seconds,
        }
    return [
        {column: getattr(row, column) for column in COLUMNS}
        | {metric.label: row.scores.get(metric.label, math.nan) for metric in metrics}
        | {column: value(row) for column, value in further.items()}
        for row in rows
    ]


def explanations(rows: Sequence[Row]) -> list[str]:
    """Why rows failed or were skipped and why scores are missing, each said once."""
    failed_seeds: dict[tuple[str, str], list[int]] = {}
    for row in rows:
        under = "" if row.attack == CLEAN else f" under {row.attack}"
        cell = f"{row.method} on {row.dataset}{under}"
        if row.status == "failed":
            failed_seeds.setdefault((f"{cell} failed", row.reason), []).append(row.seed)
        elif row.status == "skipped":
            failed_seeds.setdefault((f"{cell} was skipped", row.reason), [])
        for metric, reason in row.missing.items():
            if metric not in row.inapplicable:
                failed_seeds.setdefault((f"{metric} is missing on {row.dataset}", reason), [])
    notes = []
    for (what, reason), seeds in failed_seeds.items():
        which = f" (seeds {', '.join(map(str, seeds))})" if seeds else ""
        notes.append(f"{what}{which}: {reason.rstrip('.')}.")
    return notes


def methods_by_caveat(rows: Sequence[Row]) -> dict[str, list[str]]:
    pairs = dict.fromkeys((caveat, row.method) for row in rows for caveat in row.caveats)
    return {caveat: [method for its, method in pairs if its == caveat] for caveat, _ in pairs}


def caveat_notes(rows: Sequence[Row]) -> list[str]:
    caveats = methods_by_caveat(rows)
    return [f"{method} {caveat}." for caveat in caveats for method in caveats[caveat]]


def as_frame(rows: Sequence[Row], metrics: Sequence[Spec[Metric]]) -> pd.DataFrame:
    import pandas as pd  # the command line does without it, and starts sooner

    columns = [*COLUMNS, *(metric.label for metric in metrics)]
    frame = pd.DataFrame(as_dicts(rows, metrics), columns=None if rows else columns)
    frame.attrs["notes"] = explanations(rows) + caveat_notes(rows)
    return frame
