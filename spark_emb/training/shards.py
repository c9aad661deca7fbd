"""The model in shards, and the messages by which a partition borrows rows and pays back its changes.

A shard holds one range of rows of each table, in blocks. Say that shard 0 has the rows 0 to 4 and shard 1 the rest,
and that a partition's text holds the words 2, 3 and 9. Then it trains a table of three rows:

    Want(start=0, rows=[2, 3]) to shard 0     Loan(start=0) back     Change(rows=[2, 3]) to shard 0
    Want(start=2, rows=[9])    to shard 1     Loan(start=2) back     Change(rows=[9])    to shard 1
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spark_emb.kernels.layout import aligned_zeros, padded
from spark_emb.kernels.merging import all_within
from spark_emb.kernels.sampling import fill_uniform
from spark_emb.training.averaging import Spectrum, damp
from spark_emb.training.rounding import Rounded
from spark_emb.training.tables import Table, Weights, derive_seed

BLOCK_BYTES = 16 << 20
_LARGEST_WEIGHT = 1000.0
_LARGEST_PATCH = 0.25  # as a share of its block


class Patch(NamedTuple):
    """The few rows of a block that are no longer the initial ones."""

    places: np.ndarray  # counted from the block's first row
    rows: np.ndarray


class Block(NamedTuple):
    table: str
    first: int
    stop: int
    rows: np.ndarray | None = None  # None while most are still the initial ones, which are quicker made than kept
    patch: Patch | None = None


@dataclass(frozen=True)
class ShardMap:
    """Shard s holds the rows from `cuts[table][s]` up to `cuts[table][s + 1]`."""

    cuts: dict[str, list[int]]
    block_rows: dict[str, int]

    @staticmethod
    def of(cuts: dict[str, list[int]], dims: dict[str, int]) -> ShardMap:
        return ShardMap(cuts, {name: BLOCK_BYTES // (4 * padded(dim)) for name, dim in dims.items()})

    @staticmethod
    def even(rows: dict[str, int], dim: int, shards: int) -> ShardMap:
        cuts = {name: [count * shard // shards for shard in range(shards + 1)] for name, count in rows.items()}
        return ShardMap.of(cuts, dict.fromkeys(rows, dim))

    @staticmethod
    def balanced_cuts(costs: dict[str, np.ndarray], shards: int) -> dict[str, list[int]]:
        """`costs` has a number for each row. Each shard gets an equal part of each table's sum."""
        cuts = {}
        for name, cost in costs.items():
            inner = np.searchsorted(np.cumsum(cost), np.arange(1, shards) * cost.sum() / shards, "right")
            cuts[name] = [0, *inner.tolist(), len(cost)]
        return cuts

    @property
    def shards(self) -> int:
        return len(next(iter(self.cuts.values()))) - 1

    def blocks(self, shard: int) -> list[Block]:
        return [
            Block(name, first, min(first + self.block_rows[name], cuts[shard + 1]))
            for name, cuts in self.cuts.items()
            for first in range(cuts[shard], cuts[shard + 1], self.block_rows[name])
        ]

    def split(self, table: str, rows: np.ndarray) -> Iterator[tuple[int, slice]]:
        """Each shard that holds any of some ascending rows, and which of them."""
        for shard, (start, stop) in enumerate(itertools.pairwise(np.searchsorted(rows, self.cuts[table]).tolist())):
            if start < stop:
                yield shard, slice(start, stop)


def within(block: Block, rows: np.ndarray) -> slice:
    """Which of some ascending rows lie in the block."""
    start, stop = np.searchsorted(rows, np.array([block.first, block.stop], rows.dtype)).tolist()
    return slice(start, stop)


def rows_of(block: Block, tables: dict[str, Table], seed: int) -> np.ndarray:
    """A row's initial numbers depend on its place in the table, and not on the block that holds it."""
    if block.rows is not None:
        return block.rows
    table = tables[block.table]
    rows, columns = aligned_zeros(block.stop - block.first, padded(table.dim)), table.dim - table.exact
    if table.initial_bound:
        table_seed = derive_seed(seed, list(tables).index(block.table))
        fill_uniform(rows, columns, table.initial_bound, table_seed + block.first * columns)
    if block.patch:
        rows[block.patch.places] = block.patch.rows
    return rows


def is_sound(block: Block) -> bool:
    trained = block.patch.rows if block.patch else block.rows
    return trained is None or bool(all_within(trained.reshape(-1), np.float32(_LARGEST_WEIGHT)))


class Want(NamedTuple):
    partition: int
    table: str
    start: int  # where the rows go in the partition's own table
    rows: np.ndarray
    finely: bool


class Loan(NamedTuple):
    shard: int
    table: str
    block: int  # its first row
    start: int
    values: Rounded

    @property
    def own_rows(self) -> np.ndarray:
        return np.arange(self.start, self.start + len(self.values.scales), dtype=np.int32)


class Change(NamedTuple):
    table: str
    block: int
    rows: np.ndarray  # counted from the block's first
    values: Rounded


def wants_of(partition: int, needed: dict[str, np.ndarray], shard_map: ShardMap) -> Iterator[tuple[int, Want]]:
    for name, rows in needed.items():
        for shard, some in shard_map.split(name, rows):
            yield shard, Want(partition, name, some.start, rows[some], finely=False)


def is_wanted(block: Block, want: Want) -> bool:
    some = within(block, want.rows)
    return want.table == block.table and some.start < some.stop


def lend(shard: int, block: Block, rows: np.ndarray, table: Table, wants: Iterable[Want]) -> Iterator[tuple[int, Loan]]:
    """Each with the partition that it goes to."""
    for want in wants:
        if is_wanted(block, want):
            some = within(block, want.rows)
            values = Rounded.of(rows, want.rows[some] - block.first, table, want.finely)
            yield want.partition, Loan(shard, block.table, block.first, want.start + some.start, values)


def borrowed(tables: dict[str, Table], loans: Iterable[Loan]) -> Weights:
    weights = {name: table.zeros() for name, table in tables.items()}
    for loan in loans:
        loan.values.add_to(weights[loan.table], loan.own_rows, tables[loan.table])
    return weights


def changes_of(
    weights: Weights, tables: dict[str, Table], needed: dict[str, np.ndarray], loans: Iterable[Loan]
) -> Iterator[tuple[int, Change]]:
    """What training did to the rows as they were lent, each with its shard. Uses up `weights`."""
    for loan in loans:
        rows, table, own_rows = weights[loan.table], tables[loan.table], loan.own_rows
        loan.values.add_to(rows, own_rows, table, sign=-1)
        values = Rounded.of(rows, own_rows, table)
        if not values.scales.all():
            own_rows = own_rows[values.scales != 0]
            values = Rounded.of(rows, own_rows, table)
        yield loan.shard, Change(loan.table, loan.block, needed[loan.table][own_rows] - loan.block, values)


def averaged(
    block: Block, rows: np.ndarray, table: Table, changes: Iterable[Change], work: float, spectrum: Spectrum
) -> Block:
    """`work` is that of all partitions, on all rows."""
    sums, touched = aligned_zeros(*rows.shape), np.zeros(len(rows), np.float32)
    for change in changes:
        change.values.add_to(sums, change.rows, table)
        touched[change.rows] += 1
    damp(sums, touched, work * table.share[block.first : block.stop], spectrum)
    if block.patch:
        touched[block.patch.places] = 1
    places = np.flatnonzero(touched)
    with np.errstate(all="ignore"):
        if block.rows is None and len(places) < _LARGEST_PATCH * len(rows):
            return block._replace(patch=Patch(places, rows[places] + sums[places]))
        sums += rows
    return block._replace(rows=sums, patch=None)
