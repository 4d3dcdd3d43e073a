"""Lowering every singular value of a square matrix by a threshold, stopping at zero."""

import math

import torch
from torch import Tensor

_TOLERANCE = 0.01  # of the threshold
_STABLE_FROM = 0.1  # a more eager step would fold the largest values down to rounding error


def shrink_by_eigenvectors(matrix: Tensor, threshold: float) -> Tensor:
    """From one symmetric decomposition, which costs a fraction of an SVD."""
    values, vectors = torch.linalg.eigh(_gram(matrix))
    removed = threshold / values.clamp(min=threshold**2).sqrt()
    return torch.addmm(matrix, matrix, _gram(vectors.mul_(removed.sqrt()).T), alpha=-1)


def _gram(matrix: Tensor) -> Tensor:
    if not matrix.is_cpu:
        return matrix.T @ matrix
    array = matrix.numpy()  # NumPy sees that the product is symmetric, and computes half of it
    return torch.from_numpy(array.T @ array)


def shrink_by_products(matrix: Tensor, threshold: float) -> Tensor:
    """From matrix products alone, to within a hundredth of the threshold.

    With the polar decomposition Q H, the result is Q times the positive part of H - threshold.
    """
    resolution = _TOLERANCE * threshold
    rotation = _polar_factor(matrix, resolution)
    excess = rotation.T @ matrix
    excess = (excess + excess.T) / 2
    excess.diagonal().sub_(threshold)
    return rotation @ (excess + _polar_factor(excess, resolution).T @ excess) / 2


def _polar_factor(matrix: Tensor, resolution: float) -> Tensor:
    """Takes every singular value above `resolution` to 1 (Chen and Chow's Newton-Schulz steps)."""
    magnitudes = matrix.abs()
    bound = min(float(matrix.norm()), math.sqrt(magnitudes.sum(0).max() * magnitudes.sum(1).max()))
    bound = max(bound, resolution)
    x, least = matrix / bound, resolution / bound
    while least < 1 - 1e-7:
        assumed = max(least, _STABLE_FROM)
        scale = math.sqrt(3 / (1 + assumed + assumed**2))
        x = torch.addmm(x, x, _gram(x), beta=1.5 * scale, alpha=-0.5 * scale**3)
        least = scale * least * (3 - (scale * least) ** 2) / 2
    return x
