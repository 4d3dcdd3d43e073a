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
STEP = 16  # entries of a row that are read at once
TILE = 2048  # values that a program reads at once, which decides how many rows it takes
MOST_ROWS = 16
WARPS = 4


@triton.jit
def _sum_entries(
    columns: tl.tensor, values: tl.tensor, x: tl.tensor, scale: tl.tensor, start: tl.tensor,
    stop: tl.tensor, feature: tl.tensor, width: tl.tensor, SCALED: tl.constexpr,
    ROWS: tl.constexpr, STEP: tl.constexpr, WIDTH: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """For each of some ranges of entries, the weighted sum of the rows of x that they name."""
    total = tl.zeros((ROWS, STEP, WIDTH), x.dtype.element_ty)
    entry = start[:, None] + tl.arange(0, STEP)[None, :]
    left = tl.max(stop - start)
    while left > 0:
        live = entry < stop[:, None]
        column = tl.load(columns + entry, live, 0).to(tl.int64)
        weight = tl.load(values + entry, live, 0.0)
        if SCALED:
            weight *= tl.load(scale + column, live, 0.0)
        mask = live[:, :, None] & (feature < width)[None, None, :]
        gathered = tl.load(x + column[:, :, None] * width + feature[None, None, :], mask, 0.0)
        total += weight[:, :, None] * gathered
        entry += STEP
        left -= STEP
    return tl.sum(total, 1)


@triton.jit
def chunk_kernel(
    rows: tl.tensor, columns: tl.tensor, values: tl.tensor, x: tl.tensor, scale: tl.tensor,
    partial: tl.tensor, width: tl.tensor, SCALED: tl.constexpr, CHUNK: tl.constexpr,
    STEP: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    chunk = tl.program_id(0)
    feature = tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)
    first = chunk * CHUNK
    if tl.load(rows + first) == tl.load(rows + first + CHUNK - 1):
        start = first + tl.arange(0, 1)
        total = _sum_entries(
            columns, values, x, scale, start, start + CHUNK, feature, width, SCALED, 1, STEP, WIDTH
        )
        tl.store(partial + chunk.to(tl.int64) * width + feature, tl.sum(total, 0), feature < width)


@triton.jit(do_not_specialize=["num_rows"])
def row_kernel(
    offsets: tl.tensor, columns: tl.tensor, values: tl.tensor, x: tl.tensor, scale: tl.tensor,
    partial: tl.tensor, out: tl.tensor, num_rows: tl.tensor, width: tl.tensor,
    SCALED: tl.constexpr, CHUNKED: tl.constexpr, CHUNK: tl.constexpr, ROWS: tl.constexpr,
    STEP: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    feature = tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)
    mask = (row < num_rows)[:, None] & (feature < width)[None, :]
    start = tl.load(offsets + row, row < num_rows, 0)
    stop = tl.load(offsets + row + 1, row < num_rows, 0)
    head_stop = stop
    if CHUNKED:
        chunk, last = (start + CHUNK - 1) // CHUNK, stop // CHUNK
        head_stop = tl.where(chunk < last, chunk * CHUNK, stop)
    total = _sum_entries(
        columns, values, x, scale, start, head_stop, feature, width, SCALED, ROWS, STEP, WIDTH
    )
    if CHUNKED:  # noqa: SIM102, since the first test is made when compiling
        if tl.max(last - chunk) > 0:
            tail = tl.where(chunk < last, last * CHUNK, stop)
            total += _sum_entries(
                columns, values, x, scale, tail, stop, feature, width, SCALED, ROWS, STEP, WIDTH
            )
            while tl.max(last - chunk) > 0:
                sums = partial + chunk.to(tl.int64)[:, None] * width + feature[None, :]
                total += tl.load(sums, mask & (chunk < last)[:, None], 0.0)
                chunk += 1
    place = row.to(tl.int64)[:, None] * width + feature[None, :]
    if SCALED:
        own = tl.load(scale + row, row < num_rows, 0.0)[:, None]
        total = own * (total + own * tl.load(x + place, mask, 0.0))
    tl.store(out + place, total, mask)


@triton.jit(do_not_specialize=["num_entries"])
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


def spmm(pattern: Pattern, values: Tensor, x: Tensor, scale: Tensor | None = None) -> Tensor:
    """A x or, with a column `scale` for a diagonal S, S (A + I) S x."""
    num_rows, width = pattern.shape[0], x.shape[1]
    block = _block_width(width)
    blocks, rows = triton.cdiv(width, block), max(1, min(MOST_ROWS, TILE // (STEP * block)))
    inputs = pattern.columns, values, x, values if scale is None else scale
    fixed = {"SCALED": scale is not None, "CHUNK": CHUNK, "WIDTH": block, "num_warps": WARPS}
    out = partial = x.new_empty(num_rows, width)
    chunked = pattern.longest_row > 2 * CHUNK
    if chunked:
        chunks, step = pattern.num_entries // CHUNK, min(CHUNK, TILE // block)
        partial = x.new_empty(chunks, width)
        chunk_kernel[chunks, blocks](pattern.rows, *inputs, partial, width, STEP=step, **fixed)
    row_kernel[triton.cdiv(num_rows, rows), blocks](
        pattern.offsets, *inputs, partial, out, num_rows, width,
        CHUNKED=chunked, ROWS=rows, STEP=STEP, **fixed,
    )  # fmt: skip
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
