"""Open a stored model in the partitions. Only its words come to the driver."""

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from spark_emb.embedding import folder
from spark_emb.embedding.matrices import matrix
from spark_emb.embedding.model import Embedding
from spark_emb.embedding.outline import Outline, read_outline
from spark_emb.engines.interface import Dataset, Engine, File
from spark_emb.errors import ModelError
from spark_emb.storage import Place
from spark_emb.training.shards import BLOCK_BYTES, Block

_FOR_TRAINING = ("vectors", "output", "input", "ngrams")


@dataclass(frozen=True)
class StoredModel:
    outline: Outline
    tables: folder.StoredTables
    blocks: Dataset[Block]
    buckets: np.ndarray | None  # of the rows of the table `ngrams`


def blocks_of(engine: Engine, model: Embedding, names: Sequence[str]) -> Dataset[Block]:
    """Of a model that is in memory already."""
    blocks = []
    for name in names:
        rows, step = model.vectors if name == "vectors" else model.output_rows, BLOCK_BYTES // (4 * model.dim)
        blocks += [Block(name, at, min(at + step, len(rows)), rows[at : at + step]) for at in range(0, len(rows), step)]
    return engine.spread(blocks)


def open_stored(engine: Engine, place: Place, names: Sequence[str] = _FOR_TRAINING) -> StoredModel:
    manifest = folder.read_manifest(place)
    tables, dim, shown = folder.StoredTables(place, manifest["files"]), manifest["dim"], str(place)
    wanted = [name for name in names if name in tables]
    checksums = {file: checksum for name in wanted for file, checksum in tables.files_of(name).items()}
    present = {f"{name}/{file}" for name in wanted for file in (place / name).names()}
    if missing := checksums.keys() - present:
        raise ModelError(f"{place / min(missing)} is missing. Restore the model from a copy, or write it again.")

    def parse(file: File) -> Iterator[tuple[int, Any]]:
        if hashlib.sha256(file.content).hexdigest() != checksums[file.name]:
            raise folder.damaged(f"{shown}/{file.name}")
        table = pq.ParquetFile(pa.BufferReader(file.content)).read()
        yield 0, table.drop_columns("vector").combine_chunks()
        if file.name.startswith("vectors/") and "ngrams" in wanted:
            return  # a word's own row is in the table `input`
        yield 1, (file.name, matrix(table["vector"], dim))

    keys, weights = engine.load(place, [[file] for file in checksums]).flat(parse).fork(2)
    parts: dict[str, dict[str, pa.Table]] = {name: {} for name in wanted}
    for file, part in zip(checksums, keys.collect(), strict=True):
        parts[file.partition("/")[0]][file] = part
    firsts: dict[str, int] = {}
    for own in parts.values():
        firsts |= zip(own, itertools.accumulate(map(len, own.values()), initial=0), strict=False)

    def as_block(named: tuple[str, np.ndarray]) -> Block:
        file, rows = named
        return Block(file.partition("/")[0], firsts[file], firsts[file] + len(rows), rows)

    outline = read_outline(manifest, tables, pa.concat_tables(parts["vectors"].values()))
    buckets = pa.concat_tables(parts["ngrams"].values())["bucket"].to_numpy() if "ngrams" in parts else None
    return StoredModel(outline, tables, weights.each(as_block), buckets)
