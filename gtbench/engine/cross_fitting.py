"""Scoring on validation nodes a method that was itself fitted to them."""

import torch

from gtbench.engine.job import Job, Tensors
from gtbench.engine.prediction import build
from gtbench.graph.graph import Graph
from gtbench.plugin.method import logits_of
from gtbench.plugin.predictions import Predictions
from gtbench.plugin.randomness import RandomState

FOLDS = 5


def cross_fitted_score(job: Job, graph: Graph, weights: Tensors) -> float:
    """The rule's score when each fold is predicted by a copy that was finished without it."""
    graphs = [graph, *(graph.counterfactuals() if job.rule.needs_flipped else [])]
    logits = graph.x.new_zeros(len(graphs), graph.num_nodes, graph.num_classes)
    for fold in range(min(FOLDS, len(graph.val_nodes))):
        held_out = graph.val_nodes[fold::FOLDS]
        rest = graph.val_nodes[~torch.isin(graph.val_nodes, held_out)]
        with RandomState(job.seed, graph.device):
            method = build(
                job, graph.replace(val_nodes=rest, y=graph.y.index_fill(0, held_out, -1))
            )
            method.load_state_dict(weights)
            method.eval().finish()
            with torch.no_grad():
                for into, each in zip(logits, graphs, strict=True):
                    into[held_out] = logits_of(method, method.prepared(each))[held_out]
    flipped = logits[1:] if len(graphs) > 1 else None
    predictions = Predictions(logits[0], graph.y, graph.sensitive, graph.num_groups, flipped)
    return float(job.rule.score(predictions.on(graph.val_nodes)))
