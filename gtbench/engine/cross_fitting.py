"""Predicting on validation nodes with a method that is itself fitted to them."""

from __future__ import annotations

import torch

from gtbench.engine.job import AttackJob, Drawn, Job, Tensors
from gtbench.engine.prediction import Predictor, build
from gtbench.graph.graph import Graph
from gtbench.graph.perturbation import Perturbation
from gtbench.plugin.randomness import RandomState

FOLDS = 5


class CrossFitted:
    """Like a `Predictor`, but each fold is predicted by a copy that was finished without it."""

    def __init__(self, job: Job, graph: Graph, unfinished: Tensors) -> None:
        self._folds = []
        for fold in range(min(FOLDS, len(graph.val_nodes))):
            held_out = graph.val_nodes[fold::FOLDS]
            rest = graph.val_nodes[~torch.isin(graph.val_nodes, held_out)]
            with RandomState(job.seed, graph.device):
                method = build(
                    job, graph.replace(val_nodes=rest, y=graph.y.index_fill(0, held_out, -1))
                )
                method.load_state_dict(unfinished)
                method.eval().finish()
            self._folds.append((held_out.cpu(), Predictor(job, graph, method.state_dict())))

    def outputs(self, evasion: Perturbation | None = None) -> Tensors:
        stitched: Tensors = {}
        for held_out, predictor in self._folds:
            for name, logits in predictor.outputs(evasion).items():
                stitched.setdefault(name, logits.clone())[..., held_out, :] = logits[
                    ..., held_out, :
                ]
        return stitched

    def attack(self, job: AttackJob) -> Drawn:
        return self._folds[0][1].attack(job)
