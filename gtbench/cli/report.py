"""`gtbench report`."""

from pathlib import Path
from typing import Annotated

import typer

from gtbench.cli import options
from gtbench.errors import RequestError


def _only(*flags: str) -> object:
    return typer.Option(*flags, metavar="NAME", help="Only this one. Repeat it for more.")


def report(
    dataset: Annotated[list[str] | None, _only("-d", "--dataset")] = None,
    method: Annotated[list[str] | None, _only("-m", "--method")] = None,
    attack: Annotated[list[str] | None, _only("-a", "--attack")] = None,
    metric: options.Metrics = None,
    store: options.StoreFolder = options.DEFAULT_STORE,
    format: options.OutputFormat = options.Format.TABLE,
    figures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write figures there, as PDF and SVG.")
    ] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write one page with tables and figures.")
    ] = None,
    plugin: options.Plugins = None,
) -> None:
    """Show what the store holds, as tables and figures. It trains nothing."""
    from gtbench.cli import output
    from gtbench.experiment.history import Wanted, stored_rows
    from gtbench.experiment.request import resolve_metrics
    from gtbench.experiment.results import explanations
    from gtbench.experiment.tuning.summary import stored_summaries
    from gtbench.files import write_bytes
    from gtbench.report.studies import study_tables
    from gtbench.report.tables import build_tables
    from gtbench.store.records import Store

    metrics = resolve_metrics(metric, options.registry_with(plugin))
    wanted = Wanted(dataset or [], method or [], attack or [])
    rows = stored_rows(Store(store), metrics, wanted)
    summaries = [
        summary
        for summary in stored_summaries(Store(store))
        if wanted.covers(summary.dataset, summary.method, summary.poisoning)
    ]
    if not (rows or summaries):
        raise RequestError(f"{store} holds no such results. gtbench run makes them.")
    tables = []
    if html or format not in output.ROW_FORMATS:
        tables = build_tables(rows, metrics, bool(metric)) + study_tables(summaries)
    if format in output.ROW_FORMATS:
        output.print_data(rows, metrics, format)
    else:
        output.print_tables(tables, format)
    notes = explanations(rows)
    for note in notes:
        output.say(note)
    if not (figures or html):
        return
    from gtbench.report.figures.gallery import all_plots, save_plots
    from gtbench.report.page import html_page

    plots = all_plots(rows, metrics, summaries)
    try:
        if figures:
            save_plots(plots, figures)
            output.say(f"Wrote {len(plots)} figures to {figures}.")
        if html:
            write_bytes(html, html_page(tables, plots, notes).encode())
            output.say(f"Wrote {html}.")
    except OSError as error:
        where = " or ".join(str(path) for path in (figures, html) if path)
        raise RequestError(
            f"Cannot write {where} ({error.strerror}). Choose another path."
        ) from error
