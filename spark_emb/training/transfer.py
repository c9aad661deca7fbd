"""Weights and their changes in the row blocks that they travel in."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from spark_emb.kernels import merging
from spark_emb.kernels.layout import padded
from spark_emb.training.averaging import Changes
from spark_emb.training.tables import Table

BLOCK_BYTES = 16 << 20


class Block(NamedTuple):
    table: str
    rows: slice


class BlockChange(NamedTuple):
    """How many partitions touched each row of a block, and the change of each touched row in bfloat16."""

    touched: np.ndarray
    halves: np.ndarray


def blocks_of(tables: dict[str, Table]) -> list[Block]:
    blocks = []
    for name, table in tables.items():
        size = BLOCK_BYTES // (4 * padded(table.dim))
        blocks += [Block(name, slice(first, first + size)) for first in range(0, table.rows, size)]
    return blocks


def change_of(trained: np.ndarray, start: np.ndarray, dim: int) -> BlockChange:
    touched, halves = np.empty(len(trained), np.uint16), np.empty((len(trained), dim), np.uint16)
    return BlockChange(touched, halves[: merging.pack_changes(trained, start, touched, halves)])


def summed(changes: Iterable[BlockChange]) -> BlockChange:
    """Holds one change at a time."""
    touched: np.ndarray = np.zeros(0)
    sums: np.ndarray = np.zeros((0, 0))
    for change in changes:
        if len(touched) == 0:
            touched = np.zeros_like(change.touched)
            sums = np.zeros((len(touched), change.halves.shape[1]), np.int64)
        touched += change.touched
        merging.accumulate(np.flatnonzero(change.touched), change.halves, sums)
    rows = np.flatnonzero(touched)
    halves = np.empty((len(rows), sums.shape[1]), np.uint16)
    merging.pack_sums(rows, sums, halves)
    return BlockChange(touched, halves)


def receive(changes: Changes, block: Block, change: BlockChange) -> None:
    changes.touched[block.table][block.rows] = change.touched
    merging.unpack(np.flatnonzero(change.touched), change.halves, changes.sums[block.table][block.rows])
