"""Files from pinned URLs, always checked against their hash."""

import errno
import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gtbench.errors import RequestError
from gtbench.files import cache_folder, replacing

_OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class RemoteFile:
    """A file known by its hash. `path` is its place under `GTBENCH_DATA` or in the user cache."""

    path: str
    url: str
    sha256: str

    def fetch(self) -> Path:
        """A checked local copy: from `GTBENCH_DATA`, from the user cache, or else downloaded."""
        target = cache_folder() / "downloads" / self.path
        mirror = os.environ.get("GTBENCH_DATA")
        if mirror and (local := Path(mirror, self.path).expanduser()).is_file():
            if (found := _sha256(local)) != self._digest:
                raise RequestError(
                    f"{local} has the wrong hash: its sha256 is {found}, not {self.sha256}. "
                    f"Replace it with {self.url}, or remove it."
                )
            return local
        with suppress(OSError):
            if _sha256(target) == self._digest:
                return target
        try:
            with replacing(target) as temporary:
                self._download(temporary, target)
        except OSError as error:
            raise RequestError(
                f"Cannot write {target} ({error.strerror}). Put that right, or set GTBENCH_CACHE "
                "to another folder."
            ) from error
        return target

    @property
    def _digest(self) -> str:
        return self.sha256.lower().removeprefix("sha256:")

    def _download(self, temporary: Path, target: Path) -> None:
        # Not pooch.retrieve, whose files only their owner may read, even in a shared cache.
        from pooch.downloaders import choose_downloader  # slow to import, and seldom needed

        remedy = f"Try again, or get the file with sha256 {self.sha256} and save it as {target}."
        try:
            choose_downloader(self.url)(self.url, str(temporary), None)
        except Exception as error:
            if isinstance(error, OSError) and error.errno in _OUT_OF_ROOM:
                raise
            raise RequestError(
                f"Could not download {self.url} ({_cause(error)}). {remedy}"
            ) from error
        if _sha256(temporary) != self._digest:
            raise RequestError(f"{self.url} arrived with the wrong hash. {remedy}")


def _cause(error: Exception) -> str:
    import requests

    match error:
        case requests.HTTPError(response=requests.Response(status_code=status)):
            return f"HTTP {status}"
        case requests.exceptions.ChunkedEncodingError():
            return "the connection broke midway"
        case OSError():
            return error.strerror or type(error).__name__
    return str(error).partition(". ")[0]


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
