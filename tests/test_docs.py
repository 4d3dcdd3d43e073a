import re
import runpy

import pytest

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
    assert [name for name in names if f"`{name}`" not in text] == []


def test_the_plugin_examples_run(tmp_path):
    page = (ROOT / "docs" / "plugins.md").read_text("utf-8")
    source = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    (tmp_path / "mine.py").write_text(source)
    request = f"run --plugin mine.py -d ring -d {SMALL} -m my-gat -m confident -a cut-hubs"
    options = "--metric accuracy --metric brier --seeds 1 --epochs 3 --format csv"
    done = gtbench_command(*request.split(), *options.split(), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(",ok,") == 8
