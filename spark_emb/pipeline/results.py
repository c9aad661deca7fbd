"""From trained shards to a model: as Parquet that the shards write, or in the caller's memory."""

import functools
import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from spark_emb.embedding import folder
from spark_emb.embedding.matrices import new_matrix, row_table
from spark_emb.embedding.model import Embedding
from spark_emb.embedding.outline import Outline, vector_table
from spark_emb.engines.interface import Dataset, Engine, File, Shared
from spark_emb.machine import in_order
from spark_emb.pipeline.regrouping import regroup
from spark_emb.pipeline.sharded import Sharding
from spark_emb.storage import Place
from spark_emb.text.vocabulary import Vocabulary
from spark_emb.training.shards import BLOCK_BYTES, Block, ShardMap
from spark_emb.training.tables import Export, Objective

_BYTES_AT_ONCE = 4 * BLOCK_BYTES  # that a task makes from routes, or that the driver takes


def _row_table(block: Block, export: Export) -> pa.Table:
    keys = np.arange(block.first, block.stop) if export.keys is None else export.keys[block.first : block.stop]
    assert block.rows is not None
    return row_table(block.rows, export.key, keys)


def _as_file(block: Block, vocabulary: Vocabulary, exports: dict[str, Export], run: str) -> tuple[File, str]:
    """Also its checksum."""
    assert block.rows is not None
    if block.table == "vectors":
        table = vector_table(vocabulary, block.first, block.rows)
    else:
        table = _row_table(block, exports[block.table])
    content = folder.as_parquet(table)
    return File(folder.file_name(block.table, block.first, run), content), hashlib.sha256(content).hexdigest()


def _centred(blocks: Dataset[Block], table: str, weights: Shared[np.ndarray]) -> Dataset[Block]:
    def weighted_sum(block: Block) -> Iterator[np.ndarray]:
        if block.table == table and block.rows is not None:
            yield np.einsum("i,ij->j", weights.open()[block.first : block.stop], block.rows)

    mean = np.sum(blocks.flat(weighted_sum).collect(), axis=0).astype(np.float32)

    def less_the_mean(block: Block) -> Block:
        if block.table != table or block.rows is None:
            return block
        return block._replace(rows=block.rows - mean)

    return blocks.each(less_the_mean)


@dataclass
class Trained:
    engine: Engine
    sharding: Sharding
    objective: Objective
    blocks: Dataset[Block]
    outline: Outline
    threads: int

    @functools.cached_property
    def _exports(self) -> dict[str, Export]:
        return self.objective.exports()

    @functools.cached_property
    def _exported(self) -> Dataset[Block]:
        """The blocks of the stored model's tables."""
        sharding, exports = self.sharding, self._exports
        taken = {name: export for name, export in exports.items() if isinstance(export.source, str)}
        routes = {name: export.source for name, export in exports.items() if not isinstance(export.source, str)}

        def first_rows(block: Block) -> Iterator[Block]:
            for name, export in taken.items():
                if export.source == block.table and block.first < export.rows:
                    rows = sharding.rows(block)[: export.rows - block.first, : export.dim]
                    yield Block(name, block.first, block.first + len(rows), np.ascontiguousarray(rows))

        parts = [self.blocks.flat(first_rows)]
        if routes:
            dim, sizes = self.outline.dim, {name: exports[name].rows for name in routes}
            shards = -(-4 * dim * sum(sizes.values()) // _BYTES_AT_ONCE)
            filled = self.blocks.each(lambda block: block._replace(rows=sharding.rows(block)))
            parts.append(regroup(filled, self.engine.broadcast(routes), ShardMap.even(sizes, dim, shards), dim))
        blocks = self.engine.union(parts)
        for name, export in exports.items():
            if export.centring is not None:
                blocks = _centred(blocks, name, self.engine.broadcast(export.centring))
        return blocks

    def _empty_tables(self) -> dict[str, pa.Table]:
        empty = {name: export for name, export in self._exports.items() if export.rows == 0}
        return {name: row_table(np.zeros((0, export.dim), np.float32), export.key) for name, export in empty.items()}

    def _write_weights(self, staged: Place, run: str) -> dict[str, str]:
        keys = {name: export._replace(source="", centring=None) for name, export in self._exports.items()}
        shared: Shared[tuple[Vocabulary, dict[str, Export]]] = self.engine.broadcast((self.outline.vocabulary, keys))
        threads = self.threads

        def as_files(_: int, blocks: Iterable[Block]) -> Iterator[Any]:
            vocabulary, exports = shared.open()
            for file, checksum in in_order(lambda block: _as_file(block, vocabulary, exports, run), blocks, threads):
                yield file
                yield file.name, checksum

        return dict(sorted(self.engine.save(self._exported.map(as_files), staged, folder.PARQUET_ENDING)))

    def write(self, target: Place, overwrite: bool) -> None:
        tables = {**self.outline.small_tables(), **self._empty_tables()}
        folder.write_model(target, tables, self.outline.description(), overwrite, self._write_weights)

    def embedding(self) -> Embedding:
        """The one way by which weights reach the driver."""
        exports, blocks = self._exports, self._exported
        matrices = {name: new_matrix(export.rows, export.dim) for name, export in exports.items()}
        for block in blocks.stream(sum(matrix.nbytes for matrix in matrices.values())):
            matrices[block.table][block.first : block.stop] = block.rows
        vectors = matrices.pop("vectors")
        tables = {name: row_table(rows, exports[name].key, exports[name].keys) for name, rows in matrices.items()}
        outline = self.outline
        return Embedding(outline.vocabulary, vectors, outline.tokenizer, {**tables, **outline.tables}, outline.info)
