"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from gtbench.plugin.registry import Registry, installed

Plugins = Annotated[
    list[Path] | None,
    typer.Option("--plugin", metavar="FILE.py", help="Also use the classes in this file."),
]


def registry_with(scripts: list[Path] | None) -> Registry:
    registry = installed()
    for script in scripts or ():
        from gtbench.plugin.script import add_script

        add_script(registry, script)
    return registry
