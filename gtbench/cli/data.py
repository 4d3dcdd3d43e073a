"""`gtbench data`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from gtbench.cli.options import Plugins, registry_with

app = typer.Typer(help="Work with datasets.", no_args_is_help=True, rich_markup_mode=None)


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def _flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


@app.command("import")
def import_(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    nodes: Annotated[Path, _option("FILE", "A row for each node, or an .npz graph.")],
    edges: Annotated[Path | None, _option("FILE", "A row for each edge, with two ids.")] = None,
    id: Annotated[str | None, _option("COL", "Node ids. [default: row numbers from 0]")] = None,
    label: Annotated[str | None, _option("COL", "The class to predict.")] = None,
    sensitive: Annotated[str | None, _option("COL", "The groups to be fair to.")] = None,
    positive: Annotated[
        list[str] | None, _option("VALUE", "The positive class. Repeat it to merge classes.")
    ] = None,
    drop: Annotated[list[str] | None, _option("COL", "Leave it out. Repeat it for more.")] = None,
    split: Annotated[str | None, _option("COL", "Holds train, val or test.")] = None,
    knn: Annotated[int | None, _option("K", "Link each node to the K most like it.")] = None,
    replace: Annotated[bool, _flag("--replace", "Overwrite an import of this name.")] = False,
    categorical: Annotated[
        list[str] | None, _option("COL", "Its values are names, not amounts. Repeatable.")
    ] = None,
    missing: Annotated[
        list[str] | None, _option("[COL=]VALUE", "Another way to say unknown. Repeatable.")
    ] = None,
    source: Annotated[str | None, _option("COL", "The edge file's column for one end.")] = None,
    target: Annotated[str | None, _option("COL", "Its column for the other end.")] = None,
    skip_unknown: Annotated[bool, _flag("--skip-unknown", "Drop edges to unknown nodes.")] = False,
    decimal: Annotated[str | None, _option("point|comma", "Settles 1.234 and 1,234.")] = None,
    dates: Annotated[
        str | None, _option("day-first|month-first|year-first", "Settles 01/02/2024.")
    ] = None,
    encoding: Annotated[str | None, _option("NAME", "Of text files. [default: detected]")] = None,
    nodes_sheet: Annotated[str | None, _option("NAME", "The workbook's sheet of nodes.")] = None,
    edges_sheet: Annotated[str | None, _option("NAME", "The workbook's sheet of edges.")] = None,
) -> None:
    """Import your own graph from CSV, TSV, Parquet, Excel or .npz files.

    Afterwards, -d NAME works wherever a dataset is named.
    """
    from gtbench.data.importing.api import import_dataset

    _print(import_dataset(**context.params))


@app.command()
def show(name: Annotated[str, typer.Argument(metavar="NAME")], plugin: Plugins = None) -> None:
    """Give a dataset's sizes, balance, homophily, trivial scores and leaking columns."""
    from gtbench.report.describe import describe_dataset

    registry_with(plugin)
    _print(describe_dataset(name))


def _print(summary: object) -> None:
    # Users' names may be in a script that the terminal's encoding lacks.
    encoding = sys.stdout.encoding or "utf-8"
    print(str(summary).encode(encoding, "backslashreplace").decode(encoding))


@app.command()
def fetch(names: Annotated[list[str], typer.Argument(metavar="NAME...")]) -> None:
    """Download, check and parse datasets now, so that later runs need no network."""
    from gtbench.data.loading import load_graph

    for name in names:
        print(f"{name}: {load_graph(name)}")
