"""Giving each column of a node table its part."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gtbench.data.importing import limits
from gtbench.data.importing.categories import Categories, read_groups, read_labels
from gtbench.data.importing.column import Column, Integers, fold
from gtbench.data.importing.features import Encoded, encode, stack
from gtbench.data.importing.ids import Ids
from gtbench.data.importing.numbers import decimal_mark
from gtbench.data.importing.options import Options
from gtbench.data.importing.readers import Grid
from gtbench.data.importing.sets import read_sets
from gtbench.data.importing.table import Table, node_table
from gtbench.data.importing.wording import counted, listed, quoted
from gtbench.errors import RequestError

_INDEX = re.compile(r"|unnamed: \d+|__index_level_\d+__")
_LIKE_AN_ID = re.compile(r"(.*[\W_]|node|user)?id|node")
_LIKE_A_SPLIT = {"train", "test"}


@dataclass(frozen=True)
class Nodes:
    ids: Ids
    x: NDArray[np.float32]
    feature_names: list[str]
    labels: Categories
    groups: Categories | None
    sets: Integers | None
    notes: list[str]
    columns: list[tuple[str, str]]
    """Each column's name, and what was done with it."""


def is_header(options: Options, row: list[str]) -> bool:
    return fold(options.label or "") in map(fold, row)


def read_nodes(grid: Grid, options: Options) -> Nodes:
    given = {role: getattr(options, role) for role in ("id", "label", "sensitive", "split")}
    named = {role: name for role, name in given.items() if name is not None}
    table = with_missing(node_table(grid, list(named.values())), options.missing)
    if "label" not in named:
        raise RequestError(
            f"Name the column to predict with --label. {table.source} has "
            f"{listed((column.name for column in table.columns), 60)}."
        )
    roles = {role: table.find(name, f"--{role}") for role, name in named.items()}
    parts = _parts(table, roles, options)
    ids = Ids(roles["id"]) if "id" in roles else row_numbers(roles["label"])
    labels = read_labels(roles["label"], options)
    groups = read_groups(roles["sensitive"], options) if "sensitive" in roles else None
    sets = read_sets(roles["split"]) if "split" in roles else None

    rest = [column for column in table.columns if column not in parts]
    options = replace(options, decimal=options.decimal or decimal_mark(rest, grid.separator))
    categorical = [table.find(name, "--categorical") for name in options.categorical]
    blocks, width = [], 0
    for column in table.columns:
        if column in parts:
            blocks.append(Encoded(parts[column]))
        else:  # a copy, so that what is worked out about a column is freed with it
            blocks.append(_feature(replace(column), roles, options, column in categorical))
        width += len(blocks[-1].names)
        limits.check_features(table.source, len(ids), width)
    return Nodes(
        ids,
        stack(table.source, blocks, len(ids)),
        [name for block in blocks for name in block.names],
        labels,
        groups,
        sets,
        [counted(len(ids), "row"), *(f"dropped {rows}" for rows in table.dropped)],
        [(c.name or "(no name)", b.note) for c, b in zip(table.columns, blocks, strict=True)],
    )


def row_numbers(beside: Column) -> Ids:
    return Ids(
        Column(beside.source, "row number", pa.array(np.arange(len(beside.rows))), beside.rows)
    )


def with_missing(table: Table, missing: Sequence[str]) -> Table:
    """Each of `missing` is a value, or `COLUMN=VALUE` for one column alone."""
    values: dict[Column, set[str]] = {column: set() for column in table.columns}
    for item in missing:
        name, equals, value = item.partition("=")
        for column in [table.find(name, "--missing")] if equals else table.columns:
            values[column].add(fold(value if equals else item))
    return replace(
        table, columns=[replace(c, also_missing=frozenset(v)) for c, v in values.items()]
    )


def _parts(table: Table, roles: dict[str, Column], options: Options) -> dict[Column, str]:
    """The columns that are not features, each with what it is."""
    words = {"sensitive": "sensitive attribute", "drop": "left out: --drop"}
    owners: dict[Column, str] = {}
    for role, column in [
        *roles.items(),
        *(("drop", table.find(n, "--drop")) for n in options.drop),
    ]:
        if owners.setdefault(column, role) != role:
            raise RequestError(
                f"The column {quoted(column.name)} is given for both --{owners[column]} and "
                f"--{role}. Give each its own column."
            )
        if role != "drop" and pa.types.is_nested(column.cells.type):
            raise RequestError(
                f"{column.at(0)} holds several values. Give --{role} another column."
            )
    return {column: words.get(role, role) for column, role in owners.items()}


def _feature(
    column: Column, roles: dict[str, Column], options: Options, categorical: bool
) -> Encoded:
    for role, other in roles.items():
        if column.cells.type == other.cells.type and column.cells.equals(other.cells):
            return Encoded(f"left out: a copy of the {role} column")
    name = fold(column.name)
    if (_INDEX.fullmatch(name) or _LIKE_AN_ID.fullmatch(name)) and _all_different(column):
        if "id" not in roles and not _INDEX.fullmatch(name):
            raise RequestError(
                f"{column.source} has a column {quoted(column.name)} that looks like ids. Give it "
                "to --id, or to --drop if nodes go by their row number from 0."
            )
        return Encoded("left out: row numbers or other ids")
    encoded = encode(replace(column, name=column.name or "(no name)"), options, categorical)
    if (
        encoded.ones is not None
        and set(map(fold, column.text.unique().to_pylist())) >= _LIKE_A_SPLIT
    ):
        return Encoded("left out: looks like a split; give it to --split to use it")
    return encoded


def _all_different(column: Column) -> bool:
    if pa.types.is_nested(column.cells.type):
        return False
    whole = pc.all(pc.invert(pc.match_substring_regex(column.text, r"[.,]\d*[1-9]\d*$"))).as_py()
    return whole and pc.count_distinct(column.text).as_py() == len(column.rows)
