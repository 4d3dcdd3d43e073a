"""Graphs in `.npz` files: PyG's names, or the sparse layout of Nettack and DeepRobust."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse
from numpy.lib.npyio import NpzFile

from gtbench.data.importing import limits
from gtbench.data.importing.categories import read_groups, read_labels
from gtbench.data.importing.column import Column, Integers
from gtbench.data.importing.features import fill_with_medians
from gtbench.data.importing.ids import Ids
from gtbench.data.importing.nodes import Nodes, row_numbers, with_missing
from gtbench.data.importing.options import Options
from gtbench.data.importing.readers import reading
from gtbench.data.importing.sets import read_sets
from gtbench.data.importing.table import Table
from gtbench.data.importing.wording import counted, listed, quoted
from gtbench.errors import RequestError
from gtbench.graph import inputs
from gtbench.graph.graph import SPLITS

_FEATURES = ("x", "features", "node_features", "attr_matrix", "attr_data")
_LABELS = ("y", "labels", "label", "node_labels")
_GROUPS = ("sensitive", "sens")
_EDGES = ("edge_index", "edges", "adj_data", "indptr", "row")
_SPARSE_PREFIXES = {"adj_data": "adj_", "indptr": ""}


class Archive:
    def __init__(self, source: str, arrays: NpzFile) -> None:
        self.source, self._arrays = source, arrays
        self.used: dict[str, str] = {}

    @property
    def names(self) -> list[str]:
        return self._arrays.files

    def first_of(self, names: tuple[str, ...]) -> str | None:
        return next((name for name in names if name in self.names), None)

    def one_of(self, names: tuple[str, ...], part: str) -> str:
        if (name := self.first_of(names)) is None:
            raise RequestError(
                f"{self.source} has no array for the {part}. Call it {quoted(names[0])}; the "
                f"arrays there are {listed(self.names, 60)}."
            )
        return name

    def get(self, name: str, part: str) -> np.ndarray:
        self.one_of((name,), part)
        self.used[name] = part
        try:
            return self._arrays[name]
        except ValueError as error:
            raise RequestError(
                f"{self.source}: the array {quoted(name)} cannot be read ({error}). gtbench never "
                "unpickles a file; save arrays of numbers or text."
            ) from error

    def sparse(self, prefix: str, part: str) -> Any:
        pieces = (self.get(prefix + name, part) for name in ("data", "indices", "indptr"))
        matrix = scipy.sparse.csr_array(tuple(pieces), tuple(self.get(f"{prefix}shape", part)))
        matrix.check_format()  # scipy would otherwise trust the indices
        return matrix

    def column(self, name: str, part: str, size: int) -> Column:
        values = self.get(name, part)
        if part == "label" and values.ndim == 2 and values.shape[1] > 1 and _is_one_hot(values):
            values = np.where(values.any(1), values.argmax(1), -1)
        if values.shape not in ((size,), (size, 1)):
            raise RequestError(
                f"{self.source}: the array {quoted(name)} has shape {values.shape}. Give one value "
                f"for each of the {size:,} nodes."
            )
        return Column(self.source, name, pa.array(values.ravel()), np.arange(size))


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    with reading(path), path.open("rb") as file, NpzFile(file, allow_pickle=False) as arrays:
        unpacked = sum(member.file_size for member in arrays.zip.infolist()) if arrays.zip else 0
        limits.check(str(path), unpacked, limits.FILE_BYTES, "bytes once unpacked")
        yield Archive(str(path), arrays)


def nodes_of(archive: Archive, options: Options) -> Nodes:
    if options.drop or options.categorical:
        raise RequestError(
            f"--drop and --categorical are for tables, and {archive.source} is none."
        )
    x = _features(archive)
    filled = fill_with_medians(x)
    names = {
        "label": options.label or archive.one_of(_LABELS, "label"),
        "sensitive attribute": options.sensitive or archive.first_of(_GROUPS),
        "id": options.id,
        "split": options.split,
    }
    parts = {part: archive.column(name, part, len(x)) for part, name in names.items() if name}
    table = Table(archive.source, list(parts.values()), [])
    columns = dict(zip(parts, with_missing(table, options.missing).columns, strict=True))
    sensitive, split = columns.get("sensitive attribute"), columns.get("split")
    return Nodes(
        Ids(columns["id"]) if options.id else row_numbers(columns["label"]),
        x,
        [f"x[{at}]" for at in range(x.shape[1])],
        read_labels(columns["label"], options),
        read_groups(sensitive, options) if sensitive else None,
        read_sets(split) if split else _sets(archive, len(x)),
        [
            counted(len(x), "row"),
            *[f"{filled:,} missing values, filled with medians"] * bool(filled),
        ],
        [],
    )


def pairs_of(archive: Archive, num_nodes: int) -> Integers:
    """Edges as row numbers, from a list of pairs or from an adjacency matrix."""
    name = archive.one_of(_EDGES, "edges")
    if name in _SPARSE_PREFIXES:
        # For CSC this is the transpose, which is the same undirected graph.
        pairs = np.stack(archive.sparse(_SPARSE_PREFIXES[name], "edges").nonzero())
    elif name == "row":
        pairs = np.stack([archive.get(side, "edges") for side in ("row", "col")])
    else:
        pairs = archive.get(name, "edges")
        if pairs.shape[1:] == (2,) and (len(pairs) != 2 or name == "edges"):
            pairs = pairs.T
    limits.check(archive.source, pairs.size // 2, limits.EDGES, "edges")
    with _naming(archive):
        return inputs.edges(pairs, num_nodes).numpy()


def _features(archive: Archive) -> np.ndarray:
    name = archive.one_of(_FEATURES, "features")
    x = (
        archive.sparse("attr_", "features")
        if name == "attr_data"
        else archive.get(name, "features")
    )
    if x.ndim != 2 or 0 in x.shape or x.dtype.kind not in "biuf":
        raise RequestError(
            f"{archive.source}: the array {quoted(name)} is {x.dtype} of shape {x.shape}. Give a "
            "nodes × features matrix of numbers."
        )
    limits.check(archive.source, x.shape[0], limits.NODES, "nodes")
    limits.check_features(archive.source, *x.shape)
    x = x.astype(np.float32)
    return x if isinstance(x, np.ndarray) else x.toarray()


def _sets(archive: Archive, size: int) -> Integers | None:
    sets = np.full(size, -1)
    for number, split in enumerate(SPLITS):
        if (name := f"{split}_mask") in archive.names:
            with _naming(archive):
                mask = inputs.mask(archive.get(name, "split"), name, size).numpy()
            if len(shared := np.flatnonzero(mask & (sets >= 0))):
                raise RequestError(
                    f"{archive.source}: node {shared[0]} is in {name} and in another mask. Make "
                    "the masks disjoint."
                )
            sets[mask] = number
    return sets if (sets >= 0).any() else None


def _is_one_hot(values: np.ndarray) -> bool:
    return bool(np.isin(values, (0, 1)).all() and (values.sum(1) <= 1).all())


@contextmanager
def _naming(archive: Archive) -> Iterator[None]:
    try:
        yield
    except RequestError as error:
        raise RequestError(f"{archive.source}: {error}") from error
