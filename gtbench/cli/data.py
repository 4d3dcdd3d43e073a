"""`gtbench data`."""

from typing import Annotated

import typer

app = typer.Typer(help="Work with datasets.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def fetch(names: Annotated[list[str], typer.Argument(metavar="NAME...")]) -> None:
    """Download, check and parse datasets now, so that later runs need no network."""
    from gtbench.data.loading import load_graph

    for name in names:
        print(f"{name}: {load_graph(name)}")
