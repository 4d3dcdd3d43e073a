"""The file of an imported dataset, and the `Dataset` class that stands for it."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from gtbench import files
from gtbench.data.summary import printable, sizes_in_words
from gtbench.errors import RequestError
from gtbench.graph.graph import Graph
from gtbench.plugin.dataset import Dataset, Scale
from gtbench.plugin.params import param

FORMAT = 1


@dataclass(frozen=True)
class Content:
    x: Tensor
    pairs: Tensor
    y: Tensor
    sensitive: Tensor | None
    sets: Tensor
    """0 for training, 1 for validation, 2 for test and -1 for none."""
    ids: list[str]
    features: list[str]
    classes: list[str]
    groups: list[str]
    label: str
    attribute: str | None
    scale: Scale

    def sizes(self) -> str:
        nodes, features = self.x.shape
        return sizes_in_words(nodes, self.pairs.shape[1], features)


def write(path: Path, content: Content) -> None:
    tensors = {name: value for name, value in vars(content).items() if isinstance(value, Tensor)}
    # A header may not be large enough for millions of ids.
    tensors["ids"] = torch.frombuffer(
        bytearray(json.dumps(content.ids), "ascii"), dtype=torch.uint8
    )
    names = ("features", "classes", "groups", "label", "attribute", "scale")
    about = f"{content.sizes()}. Label: {content.label}."
    if content.attribute is not None:
        about += f" Groups: {content.attribute}."
    meta = {"format": FORMAT, "summary": printable(about)}
    try:
        files.write_tensors(path, tensors, meta | {name: getattr(content, name) for name in names})
    except OSError as error:
        raise RequestError(
            f"Cannot write {path} ({error.strerror}). Set GTBENCH_HOME to a folder that you can "
            "write to."
        ) from error


def dataset_class(path: Path) -> type[Dataset]:
    with _reading(path):
        meta = files.read_meta(path)
        if meta["format"] > FORMAT:
            raise RequestError(
                f"{path} is from a newer gtbench. Upgrade, or import the data again."
            )

        class Imported(Dataset):
            __doc__ = meta["summary"]
            name = path.stem
            class_names, group_names = tuple(meta["classes"]), tuple(meta["groups"])

            class Params(Dataset.Params):
                scale: Scale = param(meta["scale"])

            @classmethod
            def facts(cls) -> list[str]:
                positive = [f"The positive class is {cls.class_names[1]!r}."]
                return [*positive * (len(cls.class_names) == 2), f"Kept in {path}."]

            def load(self) -> Graph:
                with _reading(path):
                    saved = files.read_tensors(path)
                    masks = (saved["sets"] == number for number in range(3))
                    return Graph(
                        saved["x"], saved["pairs"], saved["y"], saved.get("sensitive"), *masks
                    )

            def column_names(self) -> Sequence[str]:
                return meta["features"]

            def node_ids(self) -> Sequence[str]:
                with _reading(path):
                    return json.loads(files.read_tensors(path, "ids")[""].numpy().tobytes())

    return Imported


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except RequestError:
        raise
    except PermissionError as error:
        raise RequestError(f"{path} may not be read. Change its permissions.") from error
    except files.UNREADABLE as error:
        raise RequestError(
            f"{path} is damaged ({error}). Import the data again with --replace."
        ) from error
