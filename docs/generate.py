"""Rewrites the parameter tables and the quoted files in the docs. `make docs` runs it."""

import re
from pathlib import Path

import gtbench
from gtbench.plugin.params import parameters
from gtbench.plugin.registry import installed

BLOCK = re.compile(r"(<!-- parameters: (\w+) ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)
FILE = re.compile(r"(<!-- file: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
SHARED = {"method": gtbench.BackboneMethod, "attack": gtbench.Attack, "dataset": gtbench.Dataset}


def table(kind, name):
    """One plugin's parameters, without those it shares unchanged; `shared` names those."""
    shared = parameters(SHARED[kind].Params)
    listed = shared.values()
    if name != "shared":
        own = parameters(installed().find(kind, name).load().Params)
        listed = [
            parameter for parameter in own.values() if parameter != shared.get(parameter.name)
        ]
    rows = [("parameter", "default", "meaning", "search"), (":--",) * 4]
    for parameter in listed:
        key, default, meaning, allowed, search = parameter.columns()
        if not allowed.startswith(("a number", "a whole number", "true or")):
            meaning = f"{meaning}: {allowed}"
        rows.append((f"`{key}`", default, meaning, search))
    width = 4 if kind == "method" else 3
    return "".join(f"| {' | '.join(row[:width])} |\n" for row in rows)


def listing(path):
    file = Path(__file__).parents[1] / path
    language = {".py": "python", ".toml": "toml"}[file.suffix]
    return f"```{language}\n{file.read_text('utf-8')}```\n"


def refreshed(text):
    text = FILE.sub(lambda block: block[1] + listing(block[2]) + block[3], text)
    return BLOCK.sub(lambda block: block[1] + table(block[2], block[3]) + block[4], text)


if __name__ == "__main__":
    for page in Path(__file__).parent.rglob("*.md"):
        page.write_text(refreshed(page.read_text("utf-8")), "utf-8")
