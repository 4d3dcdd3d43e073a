"""The authors' settings, scaling and rule give their code's results. See docs/fairness.md."""

import runpy

import pytest

from helpers import ROOT

REFERENCES = runpy.run_path(ROOT / "benchmarks" / "reference_runs.py")


@pytest.mark.real_data
@pytest.mark.parametrize("name", ["GCN, German", "FairVGNN, German"])
def test_results_agree_with_the_reference_runs(name, store):
    frame, misses = REFERENCES["compare"](name, seeds=3, store=store)
    assert misses == []
    assert frame.collapsed.all() == (name == "FairVGNN, German")
