"""A stand-in for a CUDA graph on a CPU: the same operations on the same memory, and no Python."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if func.namespace != "profiler":
            self.calls.append((func, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def play(self):
        for func, args, kwargs, recorded in self.calls:
            if func.is_view or torch.Tag.inplace_view in func.tags:
                continue
            fresh = func(*args, **kwargs)
            for old, new in zip(tree_leaves(recorded), tree_leaves(fresh), strict=True):
                if isinstance(old, torch.Tensor) and old is not new:
                    # A later squeeze_ may have changed the recorded tensor's shape.
                    values(old).copy_(values(new).reshape_as(values(old)))


def values(tensor):
    return (tensor if tensor.layout == torch.strided else tensor.values()).detach()


def capture(step):
    """Like `gtbench.engine.replay.capture`. The first call records while it runs."""
    tape = Tape()

    def replay():
        if tape.calls:
            tape.play()
        else:
            with tape:
                step()

    return replay
