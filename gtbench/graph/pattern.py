"""The positions of a sparse matrix's entries, apart from their values."""

from __future__ import annotations

from functools import cached_property

import torch
from torch import Tensor


class Pattern:
    """A fixed CSR layout with 32-bit indices. `rows` must be ascending; see `Pattern.sort`."""

    def __init__(self, rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> None:
        self.shape = shape
        self.rows = rows.int().contiguous()
        self.columns = columns.int().contiguous()
        starts = torch.arange(shape[0] + 1, dtype=torch.int32, device=rows.device)
        self.offsets = torch.searchsorted(self.rows, starts, out_int32=True)

    @classmethod
    def sort(cls, rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> tuple[Pattern, Tensor]:
        """The pattern of entries given in any order, and where each stored entry came from."""
        order = torch.argsort(rows.long() * shape[1] + columns, stable=True)
        return cls(rows.index_select(0, order), columns.index_select(0, order), shape), order.int()

    @property
    def num_entries(self) -> int:
        return self.columns.shape[0]

    @cached_property
    def transposed(self) -> tuple[Pattern, Tensor]:
        """The transpose, and the permutation that carries values over to it."""
        return Pattern.sort(self.columns, self.rows, (self.shape[1], self.shape[0]))

    @cached_property
    def longest_row(self) -> int:
        return int(self.offsets.diff().max())

    def copy_(self, other: Pattern) -> None:
        """Take over another layout of the same size in place, where a replayed step sees it."""
        self.rows.copy_(other.rows)
        self.columns.copy_(other.columns)
        self.offsets.copy_(other.offsets)
        if "transposed" in self.__dict__:
            self.transposed[0].copy_(other.transposed[0])
            self.transposed[1].copy_(other.transposed[1])

    def copy_to(self, device: torch.device) -> Pattern:
        rows, columns = (index.to(device, copy=True) for index in (self.rows, self.columns))
        return Pattern(rows, columns, self.shape)
