"""Where imported datasets are kept. Nothing here imports torch, so that listing is instant."""

import json
import os
from pathlib import Path

import platformdirs
import safetensors

IMPORTED = "your imports"
_SUFFIX = ".safetensors"


def _folder() -> Path:
    home = os.environ.get("GTBENCH_HOME") or platformdirs.user_data_dir("gtbench")
    return Path(home).expanduser().absolute() / "datasets"


def path_of(name: str) -> Path:
    return _folder() / f"{name}{_SUFFIX}"


def paths() -> list[Path]:
    return sorted(_folder().glob(f"[!.]*{_SUFFIX}"))


def summary(path: Path) -> str:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return json.loads(file.metadata()["gtbench"])["summary"]
    except Exception:  # loading the dataset reports what is wrong with it
        return "Cannot be read."
