"""`gtbench list` and `gtbench show`."""

import inspect
from typing import Annotated

import typer
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from gtbench.cli.options import Plugins, registry_with
from gtbench.errors import RequestError, suggest
from gtbench.plugin.registry import BUILT_IN, KINDS, Entry


def _console() -> Console:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 120
    return console


def list_(
    kind: Annotated[
        str | None, typer.Argument(metavar="[methods|attacks|metrics|datasets]")
    ] = None,
    plugin: Plugins = None,
) -> None:
    """List what is installed."""
    kinds = [known for known in KINDS if kind is None or kind.lower() in (known, f"{known}s")]
    if not kinds:
        advice = suggest(str(kind), (f"{known}s" for known in KINDS))
        raise RequestError(f"There is no list of '{kind}'. {advice}")
    registry, console = registry_with(plugin), _console()
    width = max(len(name) for known in kinds for name in ["", *registry.entries[known]])
    for known in kinds:
        grid = Table.grid(padding=(0, 2))
        grid.add_column(style="cyan", width=width)
        for entry in registry.entries[known].values():
            origin = "" if entry.package == BUILT_IN else f" [{entry.package}]"
            grid.add_row(Text(entry.name), Text(entry.summary() + origin))
        console.print(Text(f"{known}s", "bold"), Padding(grid, (0, 0, 1, 2), expand=False))


def show(name: Annotated[str, typer.Argument(metavar="NAME")], plugin: Plugins = None) -> None:
    """Describe a method, attack, metric or dataset, with its parameters."""
    registry, bare = registry_with(plugin), name.partition(":")[0].strip()
    for kind in registry.kinds_of(bare):
        _describe(registry.find(kind, bare), _console())


def _describe(entry: Entry, console: Console) -> None:
    from gtbench.plugin.params import parameters

    cls = entry.load()
    console.print(Text.assemble((entry.name, "bold"), f" ({entry.kind}, from {entry.package})\n"))
    console.print(Text(inspect.cleandoc(cls.__doc__ or "No description.") + "\n"))
    if facts := cls.facts():
        console.print(Text("\n".join([*facts, ""])))
    table = Table("parameter", "default", "meaning", "values", "search", box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for parameter in parameters(cls.Params).values():
        name, *rest = parameter.columns()
        table.add_row(Text(name, "cyan"), *map(Text, rest))
    if table.rows:
        console.print(table)
