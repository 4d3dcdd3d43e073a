"""Nettack's test that flips leave the degrees with the power law that they had."""

import math

import numpy as np
from numpy.typing import NDArray

_LEAST_DEGREE = 2
_CUTOFF = 0.004

Degrees = NDArray[np.int64]
Numbers = NDArray[np.float64]


def _summary(degrees: Degrees) -> tuple[Numbers, Numbers]:
    """Whether each degree counts, and its logarithm if so."""
    counted = (degrees >= _LEAST_DEGREE).astype(float)
    return counted, counted * np.log(np.maximum(degrees, 1))


def _totals(degrees: Degrees) -> Numbers:
    """The sums of `_summary` over all nodes."""
    nodes = np.bincount(degrees)
    return np.stack(_summary(np.arange(len(nodes)))) @ nodes


def _log_likelihood(count: Numbers, logs: Numbers) -> Numbers:
    exponent = 1 + count / (logs - count * math.log(_LEAST_DEGREE - 0.5))
    return count * (np.log(exponent) + exponent * math.log(_LEAST_DEGREE)) - (exponent + 1) * logs


def passes(
    clean: Degrees, current: Degrees, first: Degrees, second: Degrees, sign: Degrees
) -> NDArray[np.bool_]:
    """For flips whose ends have the degrees `first` and `second`; `sign` is -1 for a removal."""
    before = _totals(clean)
    after = [
        now + new_first - old_first + new_second - old_second
        for now, new_first, old_first, new_second, old_second in zip(
            _totals(current),
            *map(_summary, (first + sign, first, second + sign, second)),
            strict=True,
        )
    ]
    with np.errstate(invalid="ignore", divide="ignore"):
        apart = _log_likelihood(before[0], before[1]) + _log_likelihood(after[0], after[1])
        return 2 * (apart - _log_likelihood(before[0] + after[0], before[1] + after[1])) < _CUTOFF
