"""Where trials are kept: a journal file in the store, or a database."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from typing import Any

import optuna
from optuna.storages import journal
from optuna.trial import FrozenTrial

from gtbench.errors import RequestError
from gtbench.experiment.tuning.trial import Direction, TrialRecord
from gtbench.store.records import Store

_STALE_LOCK_SECONDS = 10
_CONNECT_SECONDS = 10
_ATTRIBUTE = "gtbench"


class Storage:
    def __init__(self, store: Store, url: str | None) -> None:
        self._url = url
        self._journal = store.folder / "studies" / "journal.log"
        self._where = str(self._journal) if url is None else _without_password(url)
        self._studies: dict[str, optuna.Study] = {}

    def read(self, name: str) -> list[TrialRecord]:
        """A study's trials from the first on, without a gap. It writes nothing."""
        if self._url is None and not self._journal.exists():
            return []
        with self._explaining_errors():
            if name not in self._names:
                return []
            study = optuna.load_study(study_name=name, storage=self._backend)
            found = {}
            for trial in study.get_trials(deepcopy=False):
                if fields := trial.user_attrs.get(_ATTRIBUTE):
                    progress = dict(sorted(trial.intermediate_values.items()))
                    found[fields["number"]] = TrialRecord(**fields, progress=progress)
        count = next(number for number in range(len(found) + 1) if number not in found)
        return [found[number] for number in range(count)]

    def open(self, name: str, directions: Sequence[Direction], about: dict[str, Any]) -> None:
        with self._explaining_errors():
            self._studies[name] = optuna.create_study(
                storage=self._backend, study_name=name, directions=directions, load_if_exists=True
            )
            if name not in self._names:
                self._studies[name].set_user_attr(_ATTRIBUTE, about)

    def add(self, name: str, trial: FrozenTrial, record: TrialRecord) -> None:
        trial = copy.copy(trial)
        fields = {key: value for key, value in asdict(record).items() if key != "progress"}
        trial.user_attrs = {_ATTRIBUTE: fields}
        with self._explaining_errors():
            self._studies[name].add_trial(trial)

    @cached_property
    def _names(self) -> set[str]:
        return set(optuna.get_all_study_names(self._backend))

    @cached_property
    def _backend(self) -> optuna.storages.BaseStorage:
        if self._url is not None:
            timeout = {"connect_timeout": _CONNECT_SECONDS}
            engine = {"pool_pre_ping": True, "connect_args": timeout}
            return optuna.storages.RDBStorage(self._url, engine if "postgres" in self._url else {})
        self._journal.parent.mkdir(parents=True, exist_ok=True)
        path = str(self._journal.resolve())
        lock = journal.JournalFileSymlinkLock(path, grace_period=_STALE_LOCK_SECONDS)
        return optuna.storages.JournalStorage(journal.JournalFileBackend(path, lock))

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            remedy = "Check that it can be written, or move it away to start afresh."
            if isinstance(error, ImportError):
                remedy = "Install gtbench with the extra `postgres`."
            elif self._url is not None:
                remedy = "Check the URL and that the server runs, or leave out --storage."
            raise RequestError(
                f"Cannot use the storage {self._where} ({cause}). {remedy}"
            ) from None


def _without_password(url: str) -> str:
    import sqlalchemy

    try:
        return sqlalchemy.make_url(url).set(query={}).render_as_string(hide_password=True)
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise RequestError(
            "storage must be a database URL, such as postgresql://USER@HOST/DATABASE."
        ) from None
