"""`gtbench report`, and the worst cases."""

import base64
import io
import re
from xml.etree import ElementTree

import pandas as pd
import pytest
from typer.testing import CliRunner

import gtbench
from gtbench.cli import app
from gtbench.report.figures.methods import pareto_front
from helpers import SMALL, records

HOSTILE = "<b>$x_$</b>"
ATTACKS = [
    f"{name}rate={rate}" for name in ("dice:", "prbcd:steps=5,block=2000,") for rate in (0.05, 0.2)
]


class Named(gtbench.BackboneMethod):
    name = HOSTILE


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    store = tmp_path_factory.mktemp("report") / "results"
    options = {"seeds": 2, "epochs": 15, "jobs": 1, "device": "cpu", "store": store}
    frame = gtbench.run(SMALL, ["gcn", "mlp", "pro-gnn:beta=0,lr=0.01", Named], ATTACKS, **options)
    gtbench.run(SMALL, [f"sage:hidden={width}" for width in (2, 16, 4)], **options)
    return store, frame


def report(store, *options):
    return CliRunner().invoke(
        app, ["report", "--store", str(store), *map(str, options)], catch_exceptions=False
    )


def test_the_worst_case_is_the_least_over_the_attacks_within_a_budget(filled):
    store, frame = filled
    means = 100 * frame.groupby(["method", "attack"]).accuracy.mean()
    table = report(store, "--metric", "accuracy").stdout.partition("worst case by budget")[2]
    cells = {
        line.split()[0]: re.findall(r"\??\d+\.\d(?= |$)", line)
        for line in table.splitlines()
        if line
    }
    small, clean = [attack for attack in ATTACKS if "0.05" in attack], means["gcn"]["clean"]
    worst = [clean, means["gcn"][small].min(), means["gcn"][ATTACKS].min()]
    assert cells["gcn"] == [f"{value:.1f}" for value in worst]
    assert [cell[0] == "?" for cell in cells["pro-gnn:beta=0,lr=0.01"]] == [False, True, True]
    assert f"Below the MLP's {means['mlp']['clean']:.1f}" in table
    assert "(evasion, adaptive, " in table


def test_a_report_trains_nothing_and_has_the_rows_of_load(filled):
    store, _ = filled
    written = [record.meta["created"] for record in records(store)]
    printed = pd.read_csv(io.StringIO(report(store, "--format", "csv").stdout))
    pd.testing.assert_series_equal(printed.accuracy, gtbench.load(store).accuracy)
    assert [record.meta["created"] for record in records(store)] == written
    some = pd.read_csv(
        io.StringIO(
            report(store, "--format", "csv", "-m", "SAGE", "-m", "gcn", "-a", "dice").stdout
        )
    )
    assert (some.method.nunique(), some.attack.nunique()) == (4, 3)


def test_figures_and_the_page_keep_names_as_text(filled, tmp_path):
    report(filled[0], "--figures", tmp_path / "figures", "--html", tmp_path / "report.html")
    names = sorted(
        path.stem.removeprefix("synthetic-nodes-200-") for path in tmp_path.glob("figures/*.pdf")
    )
    assert [name.split("-")[0] for name in names] == [
        "accuracy",
        "hidden",
        "learning",
        "training",
        "worst",
    ]
    (budgets,) = tmp_path.glob("figures/*worst*.svg")
    assert {HOSTILE, "MLP, the floor"} <= set(ElementTree.parse(budgets).getroot().itertext())
    page = (tmp_path / "report.html").read_text("utf-8")
    assert HOSTILE not in page
    assert "&lt;b&gt;$x_$" in page
    sources = re.findall(r'(?:src|href)="(.*?)"', page)
    assert [
        b"<svg" in base64.b64decode(s.removeprefix("data:image/svg+xml;base64,")) for s in sources
    ] == [True] * 5


def test_the_pareto_front_keeps_what_nothing_beats():
    assert pareto_front([(2, 80), (1, 70), (1, 75), (3, 80), (4, 90), (5, 60)]) == [
        (1, 75),
        (2, 80),
        (4, 90),
    ]


def test_a_wrong_report_is_refused(filled, tmp_path):
    (tmp_path / "file").touch()
    for store, options, message in [
        (tmp_path, [], "no store"),
        (filled[0], ["-m", "gnc"], "Did you mean gcn"),
        (filled[0], ["-m", "mlp", "--html", tmp_path / "file" / "page.html"], "Cannot write"),
    ]:
        with pytest.raises(gtbench.RequestError, match=message):
            report(store, *options)
