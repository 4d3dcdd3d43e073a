"""`gtbench run`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gtbench.cli.options import Plugins, registry_with


class Format(StrEnum):
    TABLE = "table"
    MARKDOWN = "markdown"
    LATEX = "latex"
    CSV = "csv"
    JSON = "json"


def _repeatable(*flags: str, help: str) -> object:
    return typer.Option(*flags, metavar="NAME[:KEY=VALUE,...]", help=f"{help} Repeat it for more.")


def run(
    dataset: Annotated[list[str] | None, _repeatable("-d", "--dataset", help="A dataset.")] = None,
    method: Annotated[list[str] | None, _repeatable("-m", "--method", help="A method.")] = None,
    attack: Annotated[list[str] | None, _repeatable("-a", "--attack", help="An attack.")] = None,
    metric: Annotated[list[str] | None, _repeatable("--metric", help="A column to show.")] = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="Run seeds 0 to N - 1.")] = 5,
    epochs: Annotated[
        int | None, typer.Option(metavar="N", help="Epochs, for methods given without their own.")
    ] = None,
    select: Annotated[
        str | None,
        typer.Option(
            metavar="RULE",
            help="What picks checkpoints: a sum such as 'accuracy - 0.5*sp_gap', or 'native'.",
        ),
    ] = None,
    device: Annotated[
        str, typer.Option(metavar="auto|cpu|cuda[:N]", help="Where to train.")
    ] = "auto",
    jobs: Annotated[
        int | None,
        typer.Option(metavar="N", help="CPU processes; 1 trains in this one. [default: all cores]"),
    ] = None,
    store: Annotated[Path, typer.Option(metavar="DIR", help="Where results are kept.")] = Path(
        "results"
    ),
    format: Annotated[
        Format, typer.Option(case_sensitive=False, help="csv and json have a row for each seed.")
    ] = Format.TABLE,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the work.")] = False,
    plugin: Plugins = None,
) -> None:
    """Train and compare methods. What the store already holds is not trained again.

    Without -d and -m, compares MLP, GCN and DICT on the built-in graph, under edge noise.
    """
    from gtbench.cli import output
    from gtbench.experiment.request import make_request
    from gtbench.store.records import Store

    request = make_request(
        registry_with(plugin), dataset, method, attack, metric, seeds, epochs, select, device, jobs
    )
    if dry_run:
        output.list_work(request, Store(store))
    elif not output.run_and_print(request, Store(store), format, metrics_chosen=bool(metric)):
        raise typer.Exit(1)
