"""Everything in a store as rows, labelled so that unlike results are never pooled."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from gtbench.engine.job import Failure
from gtbench.errors import RequestError
from gtbench.experiment.request import CLEAN, Tuned
from gtbench.experiment.results import AttackFacts, Row, Scorer
from gtbench.plugin.metric import Metric
from gtbench.plugin.spec import Spec
from gtbench.store.records import Record, Store

Meta = dict[str, Any]


def stored_rows(store: Store, metrics: Sequence[Spec[Metric]]) -> list[Row]:
    if not (store.folder / "data").is_dir():
        raise RequestError(
            f"There is no store at {store.folder}. Give the folder that a run filled."
        )
    done = [*store.all("runs"), *store.all("evasions")]
    finished = {record.key for record in done}
    failed = [r for r in store.all("failures") if r.key not in finished and "method" in r.meta]
    records = sorted(done + failed, key=lambda record: record.meta["created"])
    datasets = _labels(records, lambda meta: ("", meta["dataset"], {"data": meta["data"][:8]}))
    methods = _labels(records, _method_identity)
    attacks = _labels(records, _attack_identity)
    scorer, rows = Scorer(store, metrics), []
    for record, *labels in zip(records, datasets, methods, attacks, strict=True):
        row = Row(labels[0], labels[1], labels[2], record.meta["seed"], record.meta["select"])
        meta = record.meta
        row = replace(row, attacked=meta["attack"] and AttackFacts.of(meta["attack"]))
        row = replace(row, tuned=meta["tuned"] and Tuned(**meta["tuned"]))
        if "error" in meta:
            rows.append(row.without_result(Failure(meta["error"], skipped=meta["skipped"])))
        else:
            rows.append(scorer.score(row, record))
    return sorted(rows, key=lambda r: (r.dataset, r.method, r.attack != CLEAN, r.attack, r.seed))


def _method_identity(meta: Meta) -> tuple[str, str, Meta]:
    context = {"select": meta["select"], "device": meta["device"], "code": meta["code"][:8]}
    if tuned := meta["tuned"]:
        budget = {"trials": tuned["trials"], "study": tuned["study"][:8]}
        return meta["data"], f"{meta['method']} (tuned)", budget | context
    return meta["data"], meta["method"], meta["settings"] | context


def _attack_identity(meta: Meta) -> tuple[str, str, Meta]:
    if (attack := meta["attack"]) is None:
        return "", CLEAN, {}
    return meta["data"], attack["label"], attack["settings"] | {"code": str(attack["source"])[:8]}


def _labels(
    records: Sequence[Record], identify: Callable[[Meta], tuple[str, str, Meta]]
) -> list[str]:
    """Each record's label, with whatever tells it from others of that label in the same scope."""
    spellings: dict[str, str] = {}  # `gcn:hidden=64` is `gcn`, if that came first
    identities = [
        (scope, spellings.setdefault(json.dumps([scope, details], sort_keys=True), label), details)
        for scope, label, details in (identify(record.meta) for record in records)
    ]
    seen: defaultdict[tuple[str, str], defaultdict[str, set[str]]]
    seen = defaultdict(lambda: defaultdict(set))
    for scope, label, details in identities:
        for name, value in details.items():
            seen[scope, label][name].add(json.dumps(value))
    labels = []
    for scope, label, details in identities:
        unlike = [f"{name}={v}" for name, v in details.items() if len(seen[scope, label][name]) > 1]
        labels.append(f"{label} [{', '.join(unlike)}]" if unlike else label)
    return labels
