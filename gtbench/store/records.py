"""A folder of records. Each is one safetensors file with JSON in its header."""

from __future__ import annotations

import logging
import os
import platform
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from gtbench import files
from gtbench.engine.job import Failure
from gtbench.errors import RequestError
from gtbench.version import __version__

FORMAT = 1

Kind = Literal["data", "attacks", "runs", "evasions", "failures", "studies", "winners", "scores"]

_SUFFIX = ".safetensors"
_FOLDERS_OF_WORK = ("attacks", "runs", "evasions", "failures")

_log = logging.getLogger("gtbench")


@dataclass(frozen=True)
class Record:
    path: Path
    meta: dict[str, Any]

    @property
    def key(self) -> str:
        return self.path.stem

    def tensors(self, group: str) -> dict[str, Tensor]:
        try:
            return files.read_tensors(self.path, f"{group}/")
        except files.UNREADABLE as error:
            raise RequestError(
                f"{self.path} can no longer be read ({_cause(error)}). Repeat the command."
            ) from error


class Store:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()

    def path(self, kind: Kind, key: str) -> Path:
        return self.folder / kind / f"{key}{_SUFFIX}"

    def get(self, kind: Kind, key: str) -> Record | None:
        """The record, or None if it is absent or damaged: its work is then done again."""
        try:
            return _read(self.path(kind, key))
        except _Unreadable:
            return None

    def all(self, kind: Kind, prefix: str = "") -> Iterator[Record]:
        for name in self._names(kind, prefix):
            path = self.folder / kind / name
            try:
                yield _read(path)
            except _Unreadable as error:
                if kind != "scores":  # which are worked out again unasked
                    _log.warning(
                        "%s cannot be read (%s) and was left out. "
                        "Delete it, and repeat the command that made it.",
                        path,
                        error,
                    )

    def _names(self, kind: Kind, prefix: str) -> list[str]:
        """Without hidden files, such as the `._` twins that macOS adds to a copied folder."""
        try:
            names = [e.name for e in os.scandir(self.folder / kind) if e.name.startswith(prefix)]
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise RequestError(
                f"Cannot read {self.folder / kind} ({error.strerror}). "
                "Put that right, or choose another folder with --store."
            ) from error
        return sorted(name for name in names if name.endswith(_SUFFIX) and name[0] != ".")

    def put(
        self, kind: Kind, key: str, meta: Mapping[str, Any], **groups: Mapping[str, Tensor]
    ) -> Record:
        stamped = {
            **meta,
            "format": FORMAT,
            "created": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "versions": {
                "gtbench": __version__,
                "torch": torch.__version__,
                "python": platform.python_version(),
            },
        }
        tensors = {f"{group}/{name}": t for group in groups for name, t in groups[group].items()}
        with self._explaining_write_errors():
            files.write_tensors(self.path(kind, key), tensors, stamped)
        return Record(self.path(kind, key), stamped)

    def put_failure(self, key: str, meta: Mapping[str, Any], failure: Failure) -> None:
        """A skip is kept too, so that a report does not take it for work that was never tried."""
        error = {"error": failure.message, "traceback": failure.traceback}
        if (known := self.get("failures", key)) is None or known.meta["error"] != failure.message:
            self.put("failures", key, {**meta, **error, "skipped": failure.skipped})

    def check_writable(self) -> None:
        """Before any work, so that none is done in vain."""
        with self._explaining_write_errors():
            self.folder.mkdir(parents=True, exist_ok=True)
            folders = [self.folder, *(self.folder / kind for kind in _FOLDERS_OF_WORK)]
            for folder in filter(Path.exists, folders):
                with tempfile.TemporaryFile(dir=folder) as file:
                    file.write(b"\0")  # a full disk still takes an empty file

    @contextmanager
    def _explaining_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RequestError(
                f"Cannot write to the store {self.folder} ({error.strerror}). "
                "Put that right, or choose another folder with --store."
            ) from error


class _Unreadable(Exception):
    pass


def _read(path: Path) -> Record:
    try:
        meta = files.read_meta(path)
        newer = meta["format"] > FORMAT
    except files.UNREADABLE as error:
        raise _Unreadable(_cause(error)) from error
    if newer:
        raise RequestError(f"{path} was written by a newer gtbench. Upgrade to read it.")
    return Record(path, meta)


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or "it is damaged"
