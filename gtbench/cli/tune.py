"""`gtbench tune`."""

from pathlib import Path
from typing import Annotated

import typer

from gtbench.cli import options


def tune(
    suite: options.SuiteName = None,
    dataset: options.Datasets = None,
    method: options.Methods = None,
    attack: options.Attacks = None,
    metric: options.Metrics = None,
    trials: Annotated[
        int | None, typer.Option(metavar="N", help="Trials in each study. [default: 50]")
    ] = None,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Time for each study.")
    ] = None,
    objective: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SUM",
            help="What picks trials, if not --select: 'accuracy + attacked_accuracy'. "
            "Repeat it for a front.",
        ),
    ] = None,
    sampler: Annotated[
        str | None, typer.Option(metavar="tpe|random|grid", help="[default: tpe]")
    ] = None,
    trial_seeds: Annotated[
        int | None, typer.Option(metavar="N", help="Seeds that a trial averages. [default: 1]")
    ] = None,
    batch: Annotated[
        int | None,
        typer.Option(metavar="N", help="Trials asked for at once. [default: 4; 8 on a GPU]"),
    ] = None,
    prune: Annotated[
        bool | None, typer.Option("--prune/--no-prune", help="Stop trials that fall behind.")
    ] = None,
    storage: Annotated[
        str | None, typer.Option(metavar="URL", help="Keep trials in a database, not in the store.")
    ] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="FILE.toml", help="Write the winners as a suite.")
    ] = None,
    seeds: options.Seeds = None,
    epochs: options.Epochs = None,
    select: options.Select = None,
    device: options.Devices = None,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    shard: options.Shard = None,
    store: options.StoreFolder = options.DEFAULT_STORE,
    format: options.OutputFormat = options.Format.TABLE,
    dry_run: options.DryRun = False,
    plugin: options.Plugins = None,
) -> None:
    """Tune each method on validation nodes with the same budget, then test its winner once.

    Parameters given with -m stay fixed. The same command with more trials continues the studies.
    """
    from gtbench.cli import output, work
    from gtbench.experiment.api import tuner_for
    from gtbench.experiment.execute import execute
    from gtbench.experiment.suite import read_suite
    from gtbench.report.studies import study_tables
    from gtbench.store.records import Store

    what = {"datasets": dataset, "methods": method, "attacks": attack, "metrics": metric}
    how = {"seeds": seeds, "epochs": epochs, "select": select}
    where = {"device": device, "jobs": jobs, "cluster": cluster, "shard": shard}
    budget = {"trials": trials, "timeout": timeout, "trial_seeds": trial_seeds, "batch": batch}
    search = {"objectives": objective, "sampler": sampler, "prune": prune, "storage": storage}
    registry, arguments = options.registry_with(plugin), what | how | where
    written = read_suite(suite)
    tuner = tuner_for(registry, written, arguments, budget | search, Store(store), export)
    if dry_run:
        work.list_trials(tuner)
        return
    with work.resumable(Store(store)), tuner.request.executor() as executor:
        tuner.run(executor, show_progress=True)
        work.say_trials(tuner)
        plan = tuner.final_plan(work.for_scale(tuner.request))
        done = execute(plan, executor, show_progress=True)
    output.print_tables(study_tables(tuner.in_order()), format)
    work.print_results(plan, done, written, format)
