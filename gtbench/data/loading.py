"""From a dataset and its options to the graph that every method meets."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from gtbench import files
from gtbench.data import columns, splits
from gtbench.errors import RequestError
from gtbench.graph import graph as graph_module
from gtbench.graph.graph import Graph
from gtbench.plugin.dataset import Dataset
from gtbench.plugin.params import parameters
from gtbench.plugin.registry import installed
from gtbench.plugin.source import hash_files
from gtbench.plugin.spec import Named, Spec, resolve


def load_graph(dataset: Named[Dataset]) -> Graph:
    """A dataset as methods meet it, but with every label: `load_graph("bail:scale=minmax")`."""
    return load_dataset(resolve(dataset, Dataset, installed()))


def load_dataset(spec: Spec[Dataset]) -> Graph:
    try:
        return apply_options(parsed(spec), spec.params)
    except RequestError as error:
        raise RequestError(f"{spec.label}: {error}") from error


def apply_options(graph: Graph, options: Dataset.Params) -> Graph:
    graph = splits.standard_split(graph)
    if options.split != "standard":
        graph = splits.redraw_split(graph, options.split)
    if options.labels is not None:
        graph = splits.resize_training_set(graph, options.labels)
    graph = columns.set_sensitive_feature(graph, options.sensitive_feature)
    return columns.scale_features(graph, options.scale)


def as_graph(loaded: Any) -> Graph:
    return loaded if isinstance(loaded, Graph) else Graph.from_pyg(loaded)


def parsed(spec: Spec[Dataset]) -> Graph:
    """The graph before any option is applied."""
    if not spec.cls.cached or spec.cls.fingerprint is None:
        return _parse(spec)
    own = {k: v for k, v in spec.settings.items() if k not in parameters(Dataset.Params)}
    key = files.digest(spec.cls.fingerprint, own, _graph_code())
    path = files.cache_folder() / "graphs" / f"{key}.safetensors"
    with suppress(*files.UNREADABLE):
        return Graph.from_tensors(files.read_tensors(path))
    graph = _parse(spec)
    with suppress(OSError):  # a cache that cannot be written costs only time
        files.write_tensors(path, graph.tensors(), {"dataset": spec.label})
    return graph


def _parse(spec: Spec[Dataset]) -> Graph:
    try:
        return as_graph(spec.cls(spec.params).load())
    except RequestError:
        raise
    except Exception as error:
        raise RequestError(f"its load() raised {type(error).__name__}: {error}") from error


@cache
def _graph_code() -> str:
    return hash_files(Path(graph_module.__file__).parent.glob("*.py"))
