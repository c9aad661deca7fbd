"""Count words on the executors. Only those that reach the minimum count come to the driver."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from spark_emb.errors import InputError
from spark_emb.kernels.packing import hash_documents
from spark_emb.settings import Settings
from spark_emb.spark.chunks import Chunk, Chunks
from spark_emb.spark.tally import Tally, described
from spark_emb.spark.workspace import Parcel, Workspace
from spark_emb.text.index import WordIndex
from spark_emb.text.tokens import Tokens
from spark_emb.text.vocabulary import Vocabulary, by_rank

_CHUNK_PARTITIONS_PER_REDUCER = 4


@dataclass
class Totals:
    """What is known of the whole input, rare words included."""

    tally: Tally = field(default_factory=Tally)
    tokens: int = 0
    distinct_words: int = 0
    highest_count: int = 0
    fingerprint: int = 0  # of the documents, in any order

    def add(self, other: "Totals") -> None:
        self.tally.add(other.tally)
        self.tokens += other.tokens
        self.distinct_words += other.distinct_words
        self.highest_count = max(self.highest_count, other.highest_count)
        self.fingerprint = (self.fingerprint + other.fingerprint) % 2**64


def document_hashes(tokens: Tokens, word_hashes: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(tokens), np.uint64)
    hash_documents(tokens.ids, tokens.offsets, word_hashes, hashes)
    return hashes


def reducers_for(chunks: Chunks) -> int:
    inputs = chunks.getNumPartitions()
    return max(1, min(inputs, chunks.context.defaultParallelism), inputs // _CHUNK_PARTITIONS_PER_REDUCER)


def shares(owners: np.ndarray, count: int) -> list[np.ndarray]:
    """For each owner from 0 to `count`, the positions that it owns, in order."""
    order = np.argsort(owners.astype(np.uint16), kind="stable")
    return np.split(order, np.cumsum(np.bincount(owners.astype(np.int64), minlength=count))[:-1])


def _partial_counts(chunk: Chunk, reducers: int) -> Iterator[tuple[pa.Table, Totals]]:
    tokens = chunk.tokens
    counts, documents = tokens.counts()
    hashes = WordIndex(tokens.words).hashes
    table = pa.table({"word": tokens.words, "count": counts, "documents": documents})
    totals = Totals(chunk.tally, len(tokens.ids), fingerprint=int(document_hashes(tokens, hashes).sum()))
    for reducer, rows in enumerate(shares((hashes >> 40) % reducers, reducers)):
        yield table.take(rows[counts[rows] > 0]), Totals() if reducer else totals


def merge_counts(parts: Iterable[pa.Table]) -> pa.Table:
    """Add up tables of word, count and documents, holding each word once."""
    index, sums = WordIndex(), np.zeros((2, 0), np.int64)
    for part in parts:
        ids = index.add(part["word"].combine_chunks())
        if len(index) > sums.shape[1]:
            sums = np.pad(sums, ((0, 0), (0, len(index))))
        sums[:, ids] += np.stack([part["count"].to_numpy(), part["documents"].to_numpy()])
    return pa.table({"word": index.words, "count": sums[0, : len(index)], "documents": sums[1, : len(index)]})


def count_words(space: Workspace, chunks: Chunks, least: int, most_words: int | None) -> tuple[pa.Table, Totals]:
    packer, reducers = space.packer, reducers_for(chunks)

    def split(chunk: Parcel[Chunk]) -> Iterator[tuple[int, Any]]:
        return enumerate(map(packer.pack, _partial_counts(chunk.open(), reducers)))

    def reduce(parcels: Iterable[tuple[int, Parcel[tuple[pa.Table, Totals]]]]) -> Iterator[Any]:
        totals = Totals()

        def tables() -> Iterator[pa.Table]:
            for _, parcel in parcels:
                table, more = parcel.open()
                totals.add(more)
                yield table

        counted = merge_counts(tables())
        counts = counted["count"].to_numpy()
        totals.add(Totals(distinct_words=len(counts), highest_count=int(counts.max(initial=0))))
        frequent = counted.filter(counts >= least)
        yield packer.pack((by_rank(frequent, most_words) if most_words else frequent, totals))

    totals, tables = Totals(), []
    for parcel in space.shuffled(chunks.flatMap(split), reducers).mapPartitions(reduce).collect():
        table, more = parcel.open()
        tables.append(table)
        totals.add(more)
    return pa.concat_tables(tables), totals


def count_vocabulary(space: Workspace, chunks: Chunks, settings: Settings) -> tuple[Vocabulary, Totals]:
    counted, totals = count_words(space, chunks, settings.min_count, settings.max_vocab)
    totals.tally.check(settings.max_bad_share, settings.encoding)
    records = totals.tally.summary()
    if totals.distinct_words < 2:
        filtered = " Check --where." if settings.where else ""
        raise InputError(
            f"The input has {'only one word' if totals.tokens else 'no words'}. {described(records)}{filtered}"
        )
    if len(counted) < 2:
        raise InputError(
            f"The vocabulary is empty: fewer than two words occur {settings.min_count:,} times "
            f"(the highest count is {totals.highest_count:,}). Lower --min-count, or give more text."
        )
    return Vocabulary.ranked(counted, totals.tally.documents, settings.max_vocab), totals
