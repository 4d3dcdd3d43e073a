"""DICT. docs/methods/dict.md sets out the choices made where the paper leaves them open."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

import gtbench
from gtbench import Graph, nn, param

Move = tuple[Tensor, Tensor]  # of the edge weights, and of the features


def _cost(default: float, what: str, choices: list[float]) -> float:
    return param(default, f"cost of moving {what}", above=0, max=math.inf, choices=choices)


class DICT(gtbench.BackboneMethod):
    """Trains on perturbed views with a Lipschitz penalty, for robustness and fairness at once.

    From "DICT: Uncertainty-Constrained Trustworthiness for Graph Learning". The penalty stands for
    the worst case within a Wasserstein ball of radius r. A kappa of inf switches its term off.
    """

    @dataclass(frozen=True)
    class Params(gtbench.BackboneMethod.Params):
        weight_decay: float = param(1e-5)
        r: float = param(0.03, "radius of the Wasserstein ball", min=0, search=(1e-3, 2), log=True)
        kappa_a: float = _cost(0.5, "edges", [0.3, 0.5, 0.7, 0.9])
        kappa_x: float = _cost(0.5, "features", [0.3, 0.5, 0.7, 0.9])
        kappa_s: float = _cost(0.6, "the sensitive feature", [0.4, 0.6, 0.8])
        kappa_y: float = _cost(0.2, "labels", [0.1, 0.2, 0.3, 0.4])
        p: float = param(2.0, "norm that joins the nodes' constants", min=1, max=16)
        probe: float = param(0.1, "size of the probe for unlabelled nodes", min=0)
        power_steps: int = param(0, "power iterations that aim the probe", min=0, max=100)
        phi: float = param(0.5, "weight of smoothness over edges", min=0, search=(0, 1))
        beta: float = param(1.0, "weight of agreement with the views", min=0, search=(0, 4))
        gamma: float = param(1.0, "weight of invariance to the group", min=0, search=(0, 4))
        views: int = param(1, "perturbed graphs in a step (K)", min=0, max=100)
        eta: float = param(0.5, "weight of the observed graph", min=0, max=1)
        eps_e: float = param(0.2, "share of edges a view replaces", min=0, max=1, search=(0, 0.5))
        eps_x: float = param(0.1, "a view's feature noise, in deviations", min=0)
        eps_l: float = param(0.0, "share of labels a view flips", min=0, max=1)
        eps_s: float = param(0.0, "share of groups a view flips", min=0, max=1)
        pool: Literal["degree", "uniform"] = param("uniform", "how a view's new edges pick ends")
        clip: float = param(5.0, "largest gradient norm", above=0, max=math.inf)
        radius: float | None = param(None, "largest norm of all weights together", above=0)

    params: Params
    between_every = 50

    def fit(self) -> None:
        graph, params = self.graph, self.params
        self.edge_views = nn.EdgeViews(
            graph.adj, params.eps_e, params.eps_e, params.pool == "degree"
        )
        self.counterfactuals = graph.counterfactuals() if params.gamma else []
        self.edge_differences = nn.incidence(graph.adj)
        self.deviations = graph.x.std(0).index_fill(0, graph.sensitive_columns, 0)
        self.unlabelled = (~graph.train_mask).to(graph.x)

    def between(self, epoch: int) -> None:
        if epoch and self.params.views:
            self.edge_views.redraw_pool()

    def step(self) -> Tensor:
        loss = self.optimizer.minimize(self.loss(), self.params.clip)
        if self.params.radius is not None:
            with torch.no_grad():
                norm = torch.nn.utils.get_total_norm(self.optimizer.parameters)
                for weight in self.optimizer.parameters:
                    weight *= (self.params.radius / norm).clamp(max=1)
        return loss

    def loss(self) -> Tensor:
        """The empirical loss + √r × (mean of Lₙᵖ)^(1/p)."""
        with self.net.shared_dropout():
            if not self.params.r:
                return self.empirical_loss(self(self.graph))
            logits, constants = self.lipschitz_constants()
            penalty = (constants + 1e-12).pow(self.params.p / 2).mean().pow(1 / self.params.p)
            return self.empirical_loss(logits) + math.sqrt(self.params.r) * penalty

    def empirical_loss(self, logits: Tensor) -> Tensor:
        """Cross-entropy over the views, and the terms of phi, beta and gamma."""
        params, train = self.params, self.graph.train_nodes
        log_p = nn.log_softmax(logits)
        p = log_p.exp()
        loss = self.cross_entropy(logits) * (params.eta if params.views else 1)
        for _ in range(params.views):
            view = self.draw_view()
            log_q = nn.log_softmax(self(view))
            supervised = torch.nn.functional.nll_loss(log_q.index_select(0, train), view.y[train])
            agreement = _divergence(log_p.detach(), log_q).mean()
            loss = loss + ((1 - params.eta) * supervised + params.beta * agreement) / params.views
        if params.phi and (edges := self.edge_differences.pattern.shape[0]):
            loss = loss + params.phi * (self.edge_differences @ p).abs().sum() / edges
        for other in self.counterfactuals:
            distance = (nn.log_softmax(self(other)).exp() - p).abs().sum() / len(p)
            loss = loss + params.gamma * distance / len(self.counterfactuals)
        return loss

    def draw_view(self) -> Graph:
        graph, params = self.graph, self.params
        if params.eps_s and graph.sensitive is not None:
            graph = graph.with_sensitive(_flip(graph.sensitive, params.eps_s, graph.num_groups))
        if params.eps_l:
            graph = graph.replace(y=_flip(graph.y, params.eps_l, graph.num_classes))
        if params.eps_x:
            directions = self.visible_directions(self.deviations)
            noise, scale = self.gaussian(directions), params.eps_x * self.deviations
            moves = (noise * scale, None) if directions is None else (noise, directions * scale)
            graph = graph.replace(features=graph.features.shifted(*moves))
        return graph.replace(adj=self.edge_views.draw())

    def visible_directions(self, scale: Tensor | float = 1) -> Tensor | None:
        """For wide features, a basis of the few directions that the first layer can see.

        Gaussian noise acts, and the gradient lies, only in these. Working there gives the same
        loss without any dense nodes × features matrix. None stands for all directions.
        """
        weights = self.net.input_weights().detach()
        if weights.shape[1] <= 4 * weights.shape[0]:
            return None
        # The sensitive columns have a term of their own, so they stay in whatever the weights are.
        columns = self.graph.sensitive_columns[:, None]
        sensitive = weights.new_zeros(len(columns), weights.shape[1]).scatter_(1, columns, 1)
        return nn.orthonormal_rows(torch.cat([weights, sensitive * weights.norm()]) * scale)

    def gaussian(self, directions: Tensor | None) -> Tensor:
        width = self.graph.num_features if directions is None else len(directions)
        return self.deviations.new_empty(self.graph.num_nodes, width).normal_()

    def draw_probe(self, directions: Tensor | None) -> Move:
        edges, features = torch.randn_like(self.graph.adj.weights), self.gaussian(directions)
        return self.params.probe * edges, self.params.probe * features

    def lipschitz_constants(self) -> tuple[Tensor, Tensor]:
        """The clean logits, and each node's squared local Lipschitz constant."""
        graph, params = self.graph, self.params
        directions = self.visible_directions()
        probe = self.draw_probe(directions)
        rest = torch.zeros_like(probe[0]), torch.zeros_like(probe[1])
        logits, clean_inputs = self.moved_logits(rest, directions, graph.adj.symmetric)
        log_p = nn.log_softmax(logits.detach())

        def unlabelled_loss(move: Move) -> tuple[Tensor, Move]:
            moved, inputs = self.moved_logits(move, directions)
            return _divergence(log_p, nn.log_softmax(moved)) @ self.unlabelled, inputs

        for _ in range(params.power_steps):
            probe = self.aim(probe, *_gradients(*unlabelled_loss(probe)))
        probed, probed_inputs = unlabelled_loss(probe)
        total = self.cross_entropy(logits) * len(graph.train_nodes) + probed
        gradients = _gradients(total, (*clean_inputs, *probed_inputs), create_graph=True)
        g_a, g_x = gradients[0] + gradients[2], gradients[1] + gradients[3]
        columns = graph.sensitive_columns
        g_s = g_x.index_select(1, columns) if directions is None else g_x @ directions[:, columns]
        g_y = logits - logits.mean(1, keepdim=True)
        return logits, (
            nn.row_sums(graph.adj.pattern, g_a * g_a) / params.kappa_a
            + (g_x * g_x).sum(1) / params.kappa_x
            + (g_s * g_s).sum(1) / params.kappa_s
            + (g_y * g_y).sum(1) * (1 - self.unlabelled) / params.kappa_y
        )

    def moved_logits(
        self, move: Move, directions: Tensor | None, symmetric: bool = False
    ) -> tuple[Tensor, Move]:
        """The logits at a moved input, and the edge and feature tensors to differentiate by."""
        graph = self.graph
        weights = (graph.adj.weights + move[0]).requires_grad_()
        if directions is None:
            x = (graph.x + move[1]).requires_grad_()
            features = nn.Features(x)
        else:
            x = move[1].requires_grad_()
            features = graph.features.shifted(x, directions)
        moved = graph.replace(adj=graph.adj.with_weights(weights, symmetric), features=features)
        return self(moved), (weights, x)

    def aim(self, probe: Move, g_a: Tensor, g_x: Tensor) -> Move:
        """One power iteration: each node's probe turns to its gradient, and keeps its length."""
        pattern = self.graph.adj.pattern

        def lengths(edges: Tensor, features: Tensor) -> Tensor:
            return (nn.row_sums(pattern, edges.square()) + features.square().sum(1)).sqrt()

        scale = lengths(*probe) / lengths(g_a, g_x).clamp(min=1e-18)
        return g_a * nn.at_rows(pattern, scale), g_x * scale[:, None]


def _gradients(
    loss: Tensor, inputs: tuple[Tensor, ...], create_graph: bool = False
) -> tuple[Tensor, ...]:
    gradients = torch.autograd.grad(loss, inputs, create_graph=create_graph, materialize_grads=True)
    for leaf in inputs:
        leaf.requires_grad_(False)  # spares a second backward pass their gradients
    return gradients


def _divergence(log_p: Tensor, log_q: Tensor) -> Tensor:
    return (log_p.exp() * (log_p - log_q)).sum(1)


def _flip(values: Tensor, chance: float, num_values: int) -> Tensor:
    return nn.reassign(values, torch.rand_like(values, dtype=torch.float32) < chance, num_values)
