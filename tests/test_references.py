"""The authors' settings, scaling and rule give their code's results. See docs/fairness.md."""

import runpy

import pytest

from helpers import ROOT

REFERENCES = runpy.run_path(ROOT / "benchmarks" / "reference_runs.py")


@pytest.mark.real_data
@pytest.mark.parametrize(("name", "seeds"), [("GCN, German", 3), ("FairVGNN, German", 1)])
def test_results_agree_with_the_reference_runs(name, seeds, store):
    frame, misses = REFERENCES["compare"](name, seeds=seeds, store=store)
    assert misses == []
    assert frame.collapsed.all() == (name == "FairVGNN, German")
