"""Make new sharded tables whose rows are weighted sums of rows of others."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from spark_emb.engines.interface import Dataset, Shared
from spark_emb.kernels.pooling import add_scaled_rows
from spark_emb.pipeline.sharing import shares
from spark_emb.training.shards import Block, ShardMap, within
from spark_emb.training.tables import Route

Routes = dict[str, list[Route]]  # by the table that they lead to


class _Part(NamedTuple):
    """What one shard adds to one block."""

    table: str
    block: int
    rows: np.ndarray  # counted from the block's first
    sums: np.ndarray


def _part(target: Block, route: Route, entries: np.ndarray, sources: list[Block], dim: int) -> _Part:
    source_rows = route.sources[entries]
    touched, places = np.unique(route.targets[entries] - target.first, return_inverse=True)
    sums = np.zeros((len(touched), dim), np.float32)
    for block in sources:
        some = within(block, source_rows)
        add_scaled_rows(sums, places[some], block.rows, source_rows[some] - block.first, route.weights[entries[some]])
    return _Part(target.table, target.first, touched, sums)


def _send(blocks: list[Block], routes: Routes, shard_map: ShardMap, dim: int) -> Iterator[tuple[int, _Part]]:
    for name, table_routes in routes.items():
        targets = [(s, block) for s in range(shard_map.shards) for block in shard_map.blocks(s) if block.table == name]
        firsts = np.array([block.first for _, block in targets])
        for route in table_routes:
            if sources := [block for block in blocks if block.table == route.table]:
                held = Block(route.table, min(b.first for b in sources), max(b.stop for b in sources))
                own = within(held, route.sources)
                for number, entries in shares(np.searchsorted(firsts, route.targets[own], "right") - 1, len(targets)):
                    shard, target = targets[number]
                    yield shard, _part(target, route, own.start + entries, sources, dim)


def _receive(blocks: list[Block], parts: Iterable[_Part], blank: Callable[[Block], np.ndarray]) -> Iterator[Block]:
    rows = {(block.table, block.first): blank(block) for block in blocks}
    is_reached = {key: np.zeros(len(values), np.bool_) for key, values in rows.items()}
    for part in parts:
        key, dim = (part.table, part.block), part.sums.shape[1]
        rows[key][part.rows[~is_reached[key][part.rows]]] = 0
        is_reached[key][part.rows] = True
        rows[key][part.rows, :dim] += part.sums
    for block in blocks:
        yield block._replace(rows=rows.pop((block.table, block.first)))


def regroup(
    blocks: Dataset[Block],
    routes: Shared[Routes],
    shard_map: ShardMap,
    dim: int,
    blank: Callable[[Block], np.ndarray] | None = None,
) -> Dataset[Block]:
    """A partition's blocks of one table must be consecutive. A row that no route reaches stays `blank`, or zero."""
    make = blank or (lambda block: np.zeros((block.stop - block.first, dim), np.float32))

    def send(_: int, own: Iterable[Block]) -> Iterator[tuple[int, _Part]]:
        opened = routes.open()
        used = {route.table for table_routes in opened.values() for route in table_routes}
        return _send([block for block in own if block.table in used], opened, shard_map, dim)

    parts = blocks.map(send).exchange(shard_map.shards)
    return parts.map(lambda shard, own: _receive(shard_map.blocks(shard), own, make))
