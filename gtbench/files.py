"""Where gtbench keeps files, and how it writes them so that a kill never leaves half of one."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from gtbench.errors import RequestError

UNREADABLE = (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError)


def cache_folder() -> Path:
    return Path(os.environ.get("GTBENCH_CACHE") or platformdirs.user_cache_dir("gtbench"))


def digest(*parts: Any) -> str:
    """A hash of tensors (by content) and JSON-like values."""
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, Tensor):
            hasher.update(f"{part.dtype}{tuple(part.shape)}".encode())
            hasher.update(part.detach().cpu().reshape(-1).contiguous().numpy().data)
        else:
            hasher.update(json.dumps(part, sort_keys=True).encode())
        hasher.update(b"\0")
    return hasher.hexdigest()[:32]


def digest_of_named(tensors: Mapping[str, Tensor]) -> str:
    return digest(*(part for item in sorted(tensors.items()) for part in item))


def write_tensors(path: Path, tensors: Mapping[str, Tensor], meta: Mapping[str, Any]) -> None:
    """Write one safetensors file, with `meta` as JSON in its header, all or nothing."""
    # safetensors refuses views and tensors that share memory.
    owned = {
        name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
    write_bytes(path, safetensors.torch.save(owned, {"gtbench": json.dumps(meta)}))


def write_bytes(path: Path, content: bytes) -> None:
    """All or nothing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def explaining_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RequestError(
            f"Cannot write {path} ({error.strerror}). Choose another path."
        ) from error


def read_meta(path: Path) -> dict[str, Any]:
    with safetensors.safe_open(path, "pt") as file:
        return json.loads(file.metadata()["gtbench"])


def read_tensors(path: Path, prefix: str = "") -> dict[str, Tensor]:
    """The tensors whose names start with `prefix`, without it."""
    with safetensors.safe_open(path, "pt") as file:
        names = [name for name in file.offset_keys() if name.startswith(prefix)]
        return {name.removeprefix(prefix): file.get_tensor(name) for name in names}
