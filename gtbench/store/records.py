"""A folder of records. Each is one safetensors file with JSON in its header."""

from __future__ import annotations

import logging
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

_log = logging.getLogger("gtbench")


@dataclass(frozen=True)
class Record:
    path: Path
    meta: dict[str, Any]

    @property
    def key(self) -> str:
        return self.path.stem

    def tensors(self, group: str) -> dict[str, Tensor]:
        return files.read_tensors(self.path, f"{group}/")


class Store:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()

    def path(self, kind: Kind, key: str) -> Path:
        return self.folder / kind / f"{key}.safetensors"

    def get(self, kind: Kind, key: str) -> Record | None:
        """The record, or None if it is absent or damaged: its work is then done again."""
        path = self.path(kind, key)
        try:
            meta = files.read_meta(path)
            newer = meta["format"] > FORMAT
        except files.UNREADABLE:
            return None
        if newer:
            raise RequestError(f"{path} was written by a newer gtbench. Upgrade to read it.")
        return Record(path, meta)

    def all(self, kind: Kind, prefix: str = "") -> Iterator[Record]:
        for path in sorted((self.folder / kind).glob(f"{prefix}*.safetensors")):
            if record := self.get(kind, path.stem):
                yield record
            else:
                _log.warning("%s is damaged and was left out. Repeat its run to replace it.", path)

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
        with self._explaining_write_errors():
            self.folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.folder).close()

    @contextmanager
    def _explaining_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RequestError(
                f"Cannot write to the store {self.folder} ({error.strerror}). "
                "Put that right, or choose another folder with --store."
            ) from error
