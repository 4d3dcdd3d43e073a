"""Adam for steps that are replayed."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    """torch's fused Adam, with coupled L2 weight decay, on gradients passed as values.

    Unlike `torch.optim.Adam` it does not import the compiler, which takes longer than a small run.
    It may be built before its parameters move to their device.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float = 0.0) -> None:
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self.lr = lr
        self.weight_decay = weight_decay
        self._moments: list[tuple[Tensor, Tensor, Tensor]] = []

    def minimize(self, loss: Tensor, clip: float | None = None) -> Tensor:
        """One step down `loss`, with the gradient's norm cut to `clip`. Returns the loss."""
        self.step(self.gradients(loss), clip)
        return loss.detach()

    def gradients(self, loss: Tensor, retain_graph: bool = False) -> Sequence[Tensor | None]:
        """The gradient of each parameter; None for one that `loss` does not depend on."""
        return torch.autograd.grad(
            loss, self.parameters, allow_unused=True, retain_graph=retain_graph
        )

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor | None], clip: float | None = None) -> None:
        if not self._moments:
            self._moments = [
                (torch.zeros_like(p), torch.zeros_like(p), p.new_zeros((), dtype=torch.float32))
                for p in self.parameters
            ]
        used = [
            (parameter, _laid_out_like(parameter, gradient), *moments)
            for parameter, gradient, moments in zip(
                self.parameters, gradients, self._moments, strict=True
            )
            if gradient is not None
        ]
        parameters, grads, means, squares, counts = map(list, zip(*used, strict=True))
        if clip is not None:
            scale = (clip / (torch.nn.utils.get_total_norm(grads) + 1e-6)).clamp(max=1)
            grads = [grad * scale for grad in grads]
        adam(
            parameters, grads, means, squares, [], counts,
            fused=True, capturable=parameters[0].is_cuda, amsgrad=False, maximize=False,
            beta1=0.9, beta2=0.999, eps=1e-8, lr=self.lr, weight_decay=self.weight_decay,
        )  # fmt: skip


def minimize_together(loss: Tensor, *optimizers: Adam, opposing: Sequence[Adam] = ()) -> Tensor:
    """One backward pass and a step of each optimiser; the `opposing` ones step up the loss."""
    everyone = [*optimizers, *opposing]
    weights = [weight for optimizer in everyone for weight in optimizer.parameters]
    gradients = iter(torch.autograd.grad(loss, weights, allow_unused=True))
    for optimizer in everyone:
        own = [next(gradients) for _ in optimizer.parameters]
        optimizer.step([g if g is None or optimizer in optimizers else -g for g in own])
    return loss.detach()


def _laid_out_like(parameter: Tensor, gradient: Tensor) -> Tensor:
    # The fused kernel walks both in memory order.
    if gradient.stride() == parameter.stride():
        return gradient
    return torch.empty_like(parameter).copy_(gradient)
