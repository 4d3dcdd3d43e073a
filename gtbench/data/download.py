"""Files from pinned URLs, always checked against their hash."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from gtbench.errors import RequestError
from gtbench.files import cache_folder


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
        if mirror and (local := Path(mirror, self.path)).is_file():
            if (found := _sha256(local)) != self.sha256:
                raise RequestError(
                    f"{local} has the wrong hash: its sha256 is {found}, not {self.sha256}. "
                    f"Replace it with {self.url}, or remove it."
                )
            return local
        import pooch  # slow to import, and a cached dataset never needs it

        pooch.get_logger().setLevel("WARNING")
        by_hand = f"Get the file with sha256 {self.sha256} by hand and save it as {target}."
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            return Path(pooch.retrieve(self.url, self.sha256, target.name, target.parent))
        except OSError as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            cause = f"HTTP {status}" if status else error.strerror or type(error).__name__
            raise RequestError(f"Could not download {self.url} ({cause}). {by_hand}") from error
        except ValueError as error:
            raise RequestError(f"{self.url} arrived with the wrong hash. {by_hand}") from error


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
