import re
import runpy

import pytest

from gtbench.experiment.api import request_from
from gtbench.experiment.suite import read_suite
from gtbench.experiment.tuning.options import make_options
from gtbench.plugin.registry import KINDS, installed
from helpers import ROOT, SMALL, gtbench_command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_tables_are_current_and_links_lead_somewhere(page):
    text = page.read_text("utf-8")
    assert runpy.run_path(ROOT / "docs" / "generate.py")["refreshed"](text) == text, "run make docs"
    links = re.findall(r"\]\((?!https?:)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_built_in_is_documented():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    names = [name for kind in KINDS for name in installed().entries[kind]]
    names += [name for name in installed().suites if "figure" not in name]
    assert [name for name in names if f"`{name}`" not in text] == []


def test_the_plugin_examples_run(tmp_path):
    page = (ROOT / "docs" / "plugins.md").read_text("utf-8")
    source = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    (tmp_path / "mine.py").write_text(source)
    request = f"run --plugin mine.py -d {SMALL} -m my-gat -m confident -a nudge"
    options = "--metric accuracy --seeds 1 --epochs 3 --format csv"
    done = gtbench_command(*request.split(), *options.split(), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(",ok,") == 4


def test_the_tutorial_s_files_work_without_a_package(tmp_path):
    page = (ROOT / "docs" / "tutorial.md").read_text("utf-8")
    files = re.findall(r"gtbench_example/([a-z]\w+\.py) -->\n```python\n(.*?)```", page, re.DOTALL)
    for name, source in files:
        (tmp_path / name).write_text(source)
    last = re.findall(r"    gtbench (run --plugin .*)", page)[-1]
    options = "--plugin method.py -m plain-gcn --seeds 1 --epochs 3 --jobs 2 --format csv"
    done = gtbench_command(*last.split(), *options.split(), cwd=tmp_path)
    assert done.stdout.count(",ok,") == 4, done.stderr


def test_the_suites_in_the_docs_are_valid(tmp_path):
    page, sizes = (ROOT / "docs" / "suites.md").read_text("utf-8"), []
    for text in re.findall(r"```toml\n(.*?)```", page, re.DOTALL):
        (tmp_path / "suite.toml").write_text(text)
        suite = read_suite(tmp_path / "suite.toml")
        request = request_from(installed(), suite, {})
        sizes.append((len(request.methods), make_options(request, **suite.tune).trials))
    assert sizes == [(7, 30), (1, 50)]
