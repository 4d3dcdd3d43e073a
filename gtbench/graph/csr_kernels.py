"""The sparse products on torch's own CSR tensors: used on a CPU, and on a GPU without Triton."""

import warnings

import torch
import torch.nn.functional as F
from torch import Tensor

from gtbench.graph.pattern import Pattern

_SIMD_WIDTH = 8


def _csr(pattern: Pattern, values: Tensor) -> Tensor:
    return torch.sparse_csr_tensor(
        pattern.offsets, pattern.columns, values, pattern.shape, check_invariants=False
    )


def spmm(pattern: Pattern, values: Tensor, x: Tensor, scale: Tensor | None = None) -> Tensor:
    """A x or, with a column `scale` for a diagonal S, S (A + I) S x."""
    if scale is not None:
        x = scale * x
        return spmm(pattern, values, x).add_(x).mul_(scale)
    if x.is_cpu and x.shape[1] >= 32:
        # The same sum, through a kernel that is twice as fast on wide rows.
        return F.embedding_bag(
            pattern.columns,
            x,
            pattern.offsets,
            mode="sum",
            per_sample_weights=values,
            include_last_offset=True,
        )
    return _csr(pattern, values) @ x


def sddmm(pattern: Pattern, a: Tensor, b: Tensor) -> Tensor:
    # The CPU kernel is several times slower on a row that does not fill its vector registers.
    if padding := -a.shape[1] % _SIMD_WIDTH:
        a, b = F.pad(a, (0, padding)), F.pad(b, (0, padding))
    mask = _csr(pattern, a.new_zeros(pattern.num_entries))
    return torch.sparse.sampled_addmm(mask, a, b.T, beta=0).values()


# torch warns once in each process that CSR is in beta: spend that warning here.
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    torch.sparse_csr_tensor([0], [], [], (0, 0), check_invariants=False)
