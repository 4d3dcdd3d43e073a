"""An orthonormal basis from matrix products alone, so that a step using it can be replayed."""

import torch
from torch import Tensor

_ITERATIONS = 22  # enough for singular values down to a thousandth of the matrix's norm


@torch.no_grad()
def orthonormal_rows(matrix: Tensor) -> Tensor:
    """Rows that span the same space as `matrix`'s, and are orthonormal if those are independent.

    This is the polar factor (M Mᵀ)^-1/2 M, by Newton-Schulz iteration on the small Gram matrix.
    Directions in which `matrix` is all but zero come out shorter. Leading dimensions are a batch.
    """
    rows = matrix.double()
    rows = rows / torch.linalg.matrix_norm(rows, keepdim=True).clamp(min=1e-30)
    root = rows @ rows.mT
    inverse_root = torch.eye(root.shape[-1], dtype=root.dtype, device=root.device)
    scaled_identity = 1.5 * inverse_root
    for _ in range(_ITERATIONS):
        correction = torch.add(scaled_identity, inverse_root @ root, alpha=-0.5)
        root, inverse_root = root @ correction, correction @ inverse_root
    return (inverse_root @ rows).to(matrix.dtype)
