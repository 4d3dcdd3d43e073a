"""The sparse products on a GPU. They use no atomics, so the same input gives the same bits.

Loops are `while` loops because Triton 3.6's interpreter cannot run a `range` with NumPy 2.4.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gtbench.graph.pattern import Pattern

# Entries are cut into aligned chunks of this size. A chunk that lies inside one row is summed by
# a program of its own, so that a hub with thousands of neighbours does not hold up the others.
CHUNK = 256
ENTRIES_PER_STEP = 32


@triton.jit
def _sum_entries(
    columns: tl.tensor, values: tl.tensor, x: tl.tensor, start: tl.tensor, stop: tl.tensor,
    feature: tl.tensor, width: tl.tensor, STEP: tl.constexpr, WIDTH: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    total = tl.zeros((STEP, WIDTH), x.dtype.element_ty)
    while start < stop:
        entry = start + tl.arange(0, STEP)
        live = entry < stop
        column = tl.load(columns + entry, live, 0).to(tl.int64)
        mask = live[:, None] & (feature < width)[None, :]
        gathered = tl.load(x + column[:, None] * width + feature[None, :], mask, 0.0)
        total += tl.load(values + entry, live, 0.0)[:, None] * gathered
        start += STEP
    return tl.sum(total, 0)


@triton.jit
def chunk_kernel(
    rows: tl.tensor, columns: tl.tensor, values: tl.tensor, x: tl.tensor, partial: tl.tensor,
    width: tl.tensor, CHUNK: tl.constexpr, STEP: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    chunk = tl.program_id(0)
    feature = tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)
    start = chunk * CHUNK
    if tl.load(rows + start) == tl.load(rows + start + CHUNK - 1):
        total = _sum_entries(columns, values, x, start, start + CHUNK, feature, width, STEP, WIDTH)
        tl.store(partial + chunk.to(tl.int64) * width + feature, total, feature < width)


@triton.jit
def row_kernel(
    offsets: tl.tensor, columns: tl.tensor, values: tl.tensor, x: tl.tensor, partial: tl.tensor,
    out: tl.tensor, width: tl.tensor, CHUNKED: tl.constexpr, CHUNK: tl.constexpr,
    STEP: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0)
    feature = tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)
    start = tl.load(offsets + row)
    stop = tl.load(offsets + row + 1)
    if CHUNKED:
        head_stop = tl.minimum((start + CHUNK - 1) // CHUNK * CHUNK, stop)
        tail_start = tl.maximum(stop // CHUNK * CHUNK, head_stop)
        total = _sum_entries(columns, values, x, start, head_stop, feature, width, STEP, WIDTH)
        chunk = (head_stop // CHUNK).to(tl.int64)
        while chunk < tail_start // CHUNK:
            total += tl.load(partial + chunk * width + feature, feature < width, 0.0)
            chunk += 1
        total += _sum_entries(columns, values, x, tail_start, stop, feature, width, STEP, WIDTH)
    else:
        total = _sum_entries(columns, values, x, start, stop, feature, width, STEP, WIDTH)
    tl.store(out + row.to(tl.int64) * width + feature, total, feature < width)


@triton.jit
def sddmm_kernel(
    rows: tl.tensor, columns: tl.tensor, a: tl.tensor, b: tl.tensor, out: tl.tensor,
    num_entries: tl.tensor, width: tl.tensor, STEP: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    entry = tl.program_id(0) * STEP + tl.arange(0, STEP)
    live = entry < num_entries
    left = a + tl.load(rows + entry, live, 0).to(tl.int64)[:, None] * width
    right = b + tl.load(columns + entry, live, 0).to(tl.int64)[:, None] * width
    total = tl.zeros((STEP, WIDTH), a.dtype.element_ty)
    first = tl.zeros((), tl.int32)
    while first < width:
        feature = (first + tl.arange(0, WIDTH))[None, :]
        mask = live[:, None] & (feature < width)
        total += tl.load(left + feature, mask, 0.0) * tl.load(right + feature, mask, 0.0)
        first += WIDTH
    tl.store(out + entry, tl.sum(total, 1), live)


def _block_width(width: int) -> int:
    return min(64, triton.next_power_of_2(width))


def spmm(pattern: Pattern, values: Tensor, x: Tensor) -> Tensor:
    width = x.shape[1]
    block = _block_width(width)
    blocks = triton.cdiv(width, block)
    sizes = {"CHUNK": CHUNK, "STEP": ENTRIES_PER_STEP, "WIDTH": block, "num_warps": 1 + block // 64}
    out = partial = x.new_empty(pattern.shape[0], width)
    chunked = pattern.longest_row > 2 * CHUNK
    if chunked:
        chunks = pattern.num_entries // CHUNK
        partial = x.new_empty(chunks, width)
        chunk_kernel[chunks, blocks](
            pattern.rows, pattern.columns, values, x, partial, width, **sizes
        )
    row_kernel[pattern.shape[0], blocks](
        pattern.offsets, pattern.columns, values, x, partial, out, width, CHUNKED=chunked, **sizes
    )
    return out


def sddmm(pattern: Pattern, a: Tensor, b: Tensor) -> Tensor:
    count, width = pattern.num_entries, a.shape[1]
    block = _block_width(width)
    step = min(256, 2048 // block)
    out = torch.empty(count, dtype=a.dtype, device=a.device)
    sddmm_kernel[triton.cdiv(count, step),](
        pattern.rows, pattern.columns, a, b, out, count, width, STEP=step, WIDTH=block
    )
    return out
