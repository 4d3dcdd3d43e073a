"""What a metric promises."""

from __future__ import annotations

import math
from dataclasses import replace

import torch

from gtbench.checks.subject import CheckFailed, Subject, require, unchanged
from gtbench.errors import Skip, Undefined
from gtbench.plugin.metric import Metric
from gtbench.plugin.predictions import Predictions

_NODES = 400


def predictions(good: bool, classes: int = 2) -> Predictions:
    """Accurate, fair and unmoved by an attack or a flipped group; or else none of these."""
    generator, order = torch.Generator().manual_seed(0), torch.arange(_NODES)
    y, groups = order // 2 % classes, order % 2
    noise = 0.1 * torch.randn(_NODES, classes, generator=generator)
    right = 3 * torch.eye(classes)[y] + noise
    clean = Predictions(right, y, groups, 2, right[None].clone())
    if good:
        return replace(clean, clean=clean)
    by_group = (
        3 * torch.eye(classes)[torch.where(order % 5 == 0, (y + 1) % classes, groups)] + noise
    )
    return Predictions(by_group, y, groups, 2, by_group.roll(1, 1)[None], clean)


class MetricSubject(Subject[Metric]):
    def measure(self, given: Predictions) -> float:
        try:
            return self.spec.cls(self.spec.params).measure(given)
        except Undefined as reason:
            raise Skip(f"it is undefined here: {reason}") from reason


def it_gives_a_finite_number(subject: MetricSubject) -> None:
    require(math.isfinite(subject.measure(predictions(good=False))), "its value is infinite")
    bare = replace(
        predictions(False, 3), sensitive=None, num_groups=0, flipped_logits=None, clean=None
    )
    try:
        subject.measure(bare)
    except Skip:
        return
    except Exception as error:
        error.add_note("with three classes, no groups and no attack; raise gtbench.Undefined there")
        raise


def its_direction_is_right(subject: MetricSubject) -> None:
    higher = subject.spec.cls.higher_is_better
    if higher is None:
        raise Skip("it only describes")
    good, bad = (subject.measure(predictions(kind)) for kind in (True, False))
    if good == bad:
        raise Skip("it gives good and bad predictions the same value")
    if (good > bad) != higher:
        raise CheckFailed(
            f"accurate and fair predictions get {good:.3g}, and wrong and biased ones {bad:.3g}. "
            f"Set higher_is_better = {not higher}"
        )


def it_depends_on_the_predictions_alone(subject: MetricSubject) -> None:
    given = predictions(good=False)
    first, shuffled = subject.measure(given), given.on(torch.arange(_NODES) * 7 % _NODES)
    require(subject.measure(predictions(good=False)) == first, "it gave two values for one input")
    require(
        math.isclose(subject.measure(shuffled), first, rel_tol=1e-4, abs_tol=1e-6),
        "its value depends on the order of the nodes",
    )


def inputs_are_not_modified(subject: MetricSubject) -> None:
    given = predictions(good=False)
    names = (
        "logits",
        "y",
        "sensitive",
        "flipped_logits",
        "predicted",
        "counts",
        "log_probabilities",
    )
    with unchanged({name: getattr(given, name) for name in names}, "the predictions"):
        subject.measure(given)


CHECKS = [
    it_gives_a_finite_number,
    its_direction_is_right,
    it_depends_on_the_predictions_alone,
    inputs_are_not_modified,
]
