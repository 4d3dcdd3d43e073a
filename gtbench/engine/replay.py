"""Capturing a step as a CUDA graph."""

import gc
from collections.abc import Callable

import torch


class CaptureError(RuntimeError):
    pass


def capture(step: Callable[[], None]) -> Callable[[], None]:
    """Record `step` on the current stream without running it. Each call of the result runs it.

    A failed capture breaks the process's generator, so `step` must have passed the trace check.
    """
    # `torch.cuda.graph` would also empty the allocator's cache, once for every lane.
    graph = torch.cuda.CUDAGraph()
    collecting = gc.isenabled()
    gc.disable()  # freeing an earlier lane's graph in the middle would spoil the capture
    try:
        graph.capture_begin()
        try:
            step()
        finally:
            graph.capture_end()
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise CaptureError(str(error)) from error
    finally:
        if collecting:
            gc.enable()
    return graph.replay
