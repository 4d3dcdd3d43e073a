"""Suite files: a request written down as TOML."""

from __future__ import annotations

import math
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

import tomli_w

from gtbench.errors import RequestError, suggest
from gtbench.experiment.request import CLEAN, Request, Settings, Tuned, as_list
from gtbench.files import digest, explaining_write_errors, write_bytes
from gtbench.plugin.registry import installed
from gtbench.plugin.spec import label_of

MAX_BYTES = 2**24
MAX_GRID = 10_000
_LISTS = ("datasets", "methods", "attacks", "metrics")
_REQUEST = (*_LISTS, "seeds", "epochs", "select")
_TUNE = ("trials", "timeout", "sampler", "objectives", "trial_seeds", "batch", "prune", "space")
_SETTINGS = ("dataset", "method", "poisoning", "trials", "seconds", "params")
_EXPORT_HEADER = "# Winners of gtbench tune. Exporting again replaces this file.\n"

Published = Mapping[tuple[str, str, str], Mapping[str, float]]
"""A paper's figures in percent, by the labels of the dataset, method and attack, and by metric."""


@dataclass(frozen=True)
class Suite:
    request: dict[str, Any] = field(default_factory=dict)
    """Arguments of `make_request`."""
    tune: dict[str, Any] = field(default_factory=dict)
    """Arguments of `make_options`."""
    settings: Settings = field(default_factory=dict)
    path: Path | None = None
    description: str = ""
    notes: Mapping[str, str] = field(default_factory=dict)
    """What has to be said of a dataset's results, by its label."""
    published: Published = field(default_factory=dict)

    def notes_for(self, datasets: Iterable[str]) -> list[str]:
        return [
            f"{name}: {self.notes[name]}" for name in dict.fromkeys(datasets) if name in self.notes
        ]


def read_suite(path: str | Path | None) -> Suite:
    if path is None:
        return Suite()
    path = _located(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES >> 20} MB")
        content = tomllib.loads(path.read_text("utf-8-sig"))
        top = _table(
            content,
            (*_REQUEST, "description", "notes", "published", "tune", "settings"),
            "the suite",
        )
        request = {key: top[key] for key in _REQUEST if key in top}
        request |= {key: _expanded(top[key], key) for key in _LISTS if key in top}
        settings = _as_studies(dict(map(_settings, as_list(top.get("settings")))))
        _check_names(settings, request, "settings")
        tune, notes = _table(top.get("tune", {}), _TUNE, "[tune]"), top.get("notes", {})
        description = top.get("description", "")
        if not (
            isinstance(notes, dict)
            and all(isinstance(t, str) for t in [description, *notes.values()])
        ):
            raise ValueError("description must be text, and notes a table with text for datasets")
        published = {k: v for entry in as_list(top.get("published")) for k, v in _published(entry)}
        _check_names(published, request, "published")
        return Suite(request, tune, settings, path, description, notes, published)
    except OSError as error:
        raise RequestError(
            f"Cannot read the suite {path} ({error.strerror}). Give a TOML file, or name datasets "
            "with -d and methods with -m."
        ) from error
    except UnicodeError as error:
        raise RequestError(f"{path} is not UTF-8 text. Save it as that.") from error
    except (ValueError, RecursionError) as error:
        stop = "" if str(error).endswith((".", "?")) else "."
        raise RequestError(f"{path}: {error}{stop}") from error


def _located(given: str | Path) -> Path:
    """A name without a folder or an ending is that of an installed suite."""
    path, suites = Path(given).expanduser(), installed().suites
    if isinstance(given, Path) or path.suffix or path.name != given:
        return path
    if given.lower() not in suites and not path.is_file():
        raise RequestError(
            f"There is no suite '{given}'. {suggest(given.lower(), suites)} A dataset needs -d, "
            "and a method -m."
        )
    return suites.get(given.lower(), path)


def _published(entry: Any) -> list[tuple[tuple[str, str, str], dict[str, float]]]:
    """An entry may stand for several attacks, where a paper leaves open which it used."""
    figures = {"attack": CLEAN} | entry if isinstance(entry, dict) else {}
    dataset, method, attacks = (figures.pop(key, None) for key in ("dataset", "method", "attack"))
    named = all(isinstance(name, str) for name in [dataset, method, *as_list(attacks)])
    if not (named and all(isinstance(figure, int | float) for figure in figures.values())):
        raise ValueError("[[published]] needs a dataset, a method, and a number for each metric")
    numbers: Any = figures
    names = label_of(str(dataset), {}), label_of(str(method), {})
    return [((*names, label_of(attack, {})), numbers) for attack in as_list(attacks)]


def _table(given: Any, known: tuple[str, ...], what: str) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise ValueError(f"{what} must be a table")
    table = {key.lower().replace("-", "_"): value for key, value in given.items()}
    if len(table) < len(given):
        raise ValueError(f"{what} has one key in two spellings")
    for key in table.keys() - known:
        raise ValueError(f"{what} has no key '{key}'. {suggest(key, known)}")
    return table


def _expanded(items: Any, what: str) -> list[Any]:
    """A table stands for each combination of the values in its lists."""
    expanded: list[Any] = []
    for item in as_list(items):
        if isinstance(item, str):
            expanded.append(item)
            continue
        if not (isinstance(item, dict) and isinstance(item.get("name"), str)):
            raise ValueError(f'each of {what} must be text, or a table such as {{name = "..."}}')
        axes = {key: as_list(values) for key, values in item.items() if key != "name"}
        for key in (key for key, values in axes.items() if not values):
            raise ValueError(f"the list for {key} of {item['name']} is empty")
        if len(expanded) + math.prod(map(len, axes.values())) > MAX_GRID:
            raise ValueError(f"{what} expands to more than {MAX_GRID:,} items")
        for values in product(*axes.values()):
            expanded.append((item["name"], dict(zip(axes, values, strict=True))))
    return expanded


def _settings(given: Any) -> tuple[tuple[str, str, str], Tuned]:
    entry = {"poisoning": CLEAN} | _table(given, _SETTINGS, "[[settings]]")
    kinds = {"dataset": str, "method": str, "poisoning": str, "params": dict}
    if not all(isinstance(entry.get(key), kind) for key, kind in kinds.items()):
        raise ValueError("[[settings]] needs a dataset and a method as text, and a table of params")
    trials, seconds = entry.get("trials"), entry.get("seconds")
    if not (isinstance(trials, int | None) and isinstance(seconds, int | float | None)):
        raise ValueError("trials and seconds in [[settings]] must be numbers")
    params: Any = entry["params"]
    tuned = Tuned(params, trials, seconds)
    dataset, method, poisoning = (label_of(entry[key], {}) for key in _SETTINGS[:3])
    return (dataset, method, poisoning), tuned


def _as_studies(settings: Settings) -> Settings:
    """One method's settings on one dataset make one row of a report, whatever the poisoning."""
    together: dict[tuple[str, str], list[object]] = {}
    for which, tuned in settings.items():
        together.setdefault(which[:2], []).append((which[2], tuned.settings))
    return {
        which: replace(t, study=digest(repr(together[which[:2]]))) for which, t in settings.items()
    }


def _check_names(
    entries: Iterable[tuple[str, str, str]], request: dict[str, Any], key: str
) -> None:
    """An entry for a misspelt name would silently go unused."""
    for which in entries:
        for what, name in zip(_LISTS, which, strict=False):
            labels = [
                label_of(item, {}) if isinstance(item, str) else label_of(*item)
                for item in request.get(what, [])
            ]
            if what in request and name not in (*labels, CLEAN):
                raise ValueError(
                    f"[[{key}]] names '{name}', which is not in {what}. {suggest(name, labels)}"
                )


def check_export(path: Path, request: Request) -> None:
    """Before any work, so that none ends in a file that cannot be written."""
    if request.shard:
        raise RequestError(
            "A shard knows only its own winners. Export without --shard, afterwards."
        )
    if not path.parent.is_dir():
        raise RequestError(f"Cannot export to {path}: there is no folder {path.parent}.")
    if path.exists() and not (path.is_file() and path.read_bytes().startswith(b"# Winners of")):
        raise RequestError(f"{path} exists and is not an earlier export. Choose another name.")


def export_winners(path: Path, request: Request, winners: Settings) -> None:
    settings = [
        {"dataset": dataset, "method": method, "poisoning": poisoning}
        | {"trials": tuned.trials, "seconds": round(tuned.seconds or 0, 1)}
        | {"params": {key: "none" if v is None else v for key, v in tuned.settings.items()}}
        for (dataset, method, poisoning), tuned in winners.items()
        if tuned.settings is not None
    ]
    suite = {
        **{key: [spec.label for spec in getattr(request, key)] for key in _LISTS[:3]},
        "seeds": request.seeds,
        **({"select": request.select} if request.select else {}),
        "settings": settings,
    }
    with explaining_write_errors(path):
        write_bytes(path, (_EXPORT_HEADER + tomli_w.dumps(suite)).encode())
