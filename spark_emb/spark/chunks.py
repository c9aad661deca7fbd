"""Tokenize the input once, into bounded chunks that every later pass reads."""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa
from pyspark import RDD
from pyspark.sql import DataFrame

from spark_emb.spark.records import FILE, NOTE, TEXT
from spark_emb.spark.tally import Tally
from spark_emb.spark.workspace import Packer, Parcel, Workspace
from spark_emb.text.splitting import Splitter
from spark_emb.text.tokenizer import Tokenizer
from spark_emb.text.tokens import Tokens

_CHUNK_TOKENS = 6_000_000
_LIST_ROWS = 10_000


@dataclass(frozen=True)
class Chunk:
    tokens: Tokens
    tally: Tally


Chunks = RDD[Parcel[Chunk]]


def _chunks(batches: Iterable[pa.RecordBatch], tokenizer: Tokenizer, packer: Packer) -> Iterator[Parcel[Chunk]]:
    batches = iter(batches)
    while True:
        splitter, tally = Splitter(tokenizer.name, tokenizer.stop_words), Tally()
        for batch in batches:
            tally.note(batch[FILE], batch[NOTE], *splitter.add(batch[TEXT]))
            if splitter.tokens >= _CHUNK_TOKENS:
                break
        if not tally.outcomes:
            return
        tokens = tokenizer.join_phrases(splitter.finish())
        tally.overlong_tokens = splitter.overlong_tokens
        yield packer.pack(Chunk(tokens, tally))


def _list_batches(documents: pa.Array) -> Iterator[pa.RecordBatch]:
    for first in range(0, len(documents), _LIST_ROWS):
        texts = pa.concat_arrays([documents[first : first + _LIST_ROWS]])  # a slice would pickle the whole
        yield pa.record_batch(
            {TEXT: texts, NOTE: pa.nulls(len(texts), pa.string()), FILE: pa.repeat("the list", len(texts))}
        )


def tokenize(space: Workspace, records: DataFrame | pa.Array, tokenizer: Tokenizer) -> Chunks:
    packer, shared = space.packer, space.broadcast(tokenizer)
    if isinstance(records, pa.Array):
        batches = [packer.pack(batch) for batch in _list_batches(records)]
        parcels = space.context.parallelize(batches, max(1, min(len(batches), space.context.defaultParallelism)))
        return space.kept(parcels.mapPartitions(lambda part: _chunks(map(Parcel.open, part), shared.open(), packer)))

    def as_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for chunk in _chunks(batches, shared.open(), packer):
            yield pa.record_batch({"chunk": [pickle.dumps(chunk, 5)]})

    rows = space.kept(records.select(TEXT, NOTE, FILE).mapInArrow(as_rows, "chunk binary").rdd)
    return rows.map(lambda row: pickle.loads(row[0]))


def with_phrases(space: Workspace, chunks: Chunks, phrases: pa.Table) -> Chunks:
    packer, shared = space.packer, space.broadcast(Tokenizer(phrases=(phrases,)))

    def join(parcels: Iterable[Parcel[Chunk]]) -> Iterator[Parcel[Chunk]]:
        tokenizer = shared.open()
        for chunk in map(Parcel.open, parcels):
            yield packer.pack(Chunk(tokenizer.join_phrases(chunk.tokens), chunk.tally))

    return space.kept(chunks.mapPartitions(join))
