"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gtbench.plugin.registry import Registry, installed

DEFAULT_STORE = Path("results")


class Format(StrEnum):
    TABLE = "table"
    MARKDOWN = "markdown"
    LATEX = "latex"
    CSV = "csv"
    JSON = "json"


def argument(metavar: str, help: str) -> object:
    return typer.Argument(metavar=metavar, help=help)


def option(metavar: str, help: str) -> object:
    return typer.Option(metavar=metavar, help=help)


def flag(name: str, help: str) -> object:
    return typer.Option(name, help=help)


def _repeatable(*flags: str, help: str) -> object:
    return typer.Option(*flags, metavar="NAME[:KEY=VALUE,...]", help=f"{help} Repeat it for more.")


SuiteName = Annotated[
    str | None, argument("SUITE", "A suite's name or TOML file. Options override it.")
]
Datasets = Annotated[list[str] | None, _repeatable("-d", "--dataset", help="A dataset.")]
Methods = Annotated[list[str] | None, _repeatable("-m", "--method", help="A method.")]
Attacks = Annotated[list[str] | None, _repeatable("-a", "--attack", help="An attack.")]
Metrics = Annotated[list[str] | None, _repeatable("--metric", help="A column to show.")]
Seeds = Annotated[int | None, option("N", "Run seeds 0 to N - 1. [default: 5]")]
Epochs = Annotated[int | None, option("N", "Epochs, for methods given without their own.")]
Select = Annotated[
    str | None,
    option("RULE", "What picks checkpoints: a sum such as 'accuracy - 0.5*sp_gap', or 'native'."),
]
Devices = Annotated[
    list[str] | None, option("auto|cpu|cuda[:N]", "Where to train. Repeat it for several GPUs.")
]
Jobs = Annotated[
    int | None, option("N", "CPU processes; 1 trains in this one. [default: all cores]")
]
Cluster = Annotated[str | None, option("ADDRESS", "Train on this Ray cluster: HOST:PORT or auto.")]
Shard = Annotated[str | None, option("I/N", "Do only part I of N, counting from 1.")]
StoreFolder = Annotated[Path, option("DIR", "Where results are kept.")]
OutputFormat = Annotated[
    Format,
    typer.Option(
        case_sensitive=False, help="latex needs booktabs. csv and json have a row for each seed."
    ),
]
DryRun = Annotated[bool, flag("--dry-run", "Only list the work, and what is cached.")]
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
