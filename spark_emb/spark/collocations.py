"""Find phrases from exact counts of pairs, so that the partitions never matter."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from spark_emb.settings import Settings
from spark_emb.spark.chunks import Chunk, Chunks
from spark_emb.spark.counting import count_words, shares
from spark_emb.spark.workspace import Parcel, Workspace
from spark_emb.text.index import WordIndex
from spark_emb.text.phrases import choose_phrases, count_pairs
from spark_emb.text.vocabulary import Vocabulary

_TOKENS_PER_REDUCER = 20_000_000
Pairs = tuple[np.ndarray, np.ndarray]  # ascending keys, and their counts


def _merged(parts: list[Pairs]) -> Pairs:
    keys, counts = (np.concatenate([np.zeros(0, np.int64), *(part[i] for part in parts)]) for i in range(2))
    order = np.argsort(keys, kind="stable")  # merges the sorted runs
    keys = keys[order]
    firsts = np.flatnonzero(np.diff(keys, prepend=keys[:1] - 1))
    return keys[firsts], np.add.reduceat(counts[order], firsts) if len(keys) else counts


def find_phrases(space: Workspace, chunks: Chunks, settings: Settings) -> pa.Table:
    """One pass: a table of left, right and score."""
    least, packer = settings.min_count, space.packer
    counted, totals = count_words(space, chunks, least, None)
    totals.tally.check(settings.max_bad_share, settings.encoding)
    vocabulary = Vocabulary.ranked(counted, 0)
    words = space.broadcast(vocabulary.words)
    reducers = min(max(space.context.defaultParallelism, totals.tokens // _TOKENS_PER_REDUCER), 2**16)

    def split(parcels: Iterable[Parcel[Chunk]]) -> Iterator[tuple[int, Parcel[Pairs]]]:
        index = WordIndex(words.open())
        for chunk in map(Parcel.open, parcels):
            keys, counts = count_pairs(chunk.tokens, index.find(chunk.tokens.words))
            for reducer, rows in enumerate(shares((keys ^ keys >> 32) % reducers, reducers)):
                yield reducer, packer.pack((keys[rows], counts[rows]))

    def reduce(parcels: Iterable[tuple[int, Parcel[Pairs]]]) -> Iterator[Any]:
        keys, counts = _merged([parcel.open() for _, parcel in parcels])
        frequent = (keys >= 0) & (counts > least)
        yield len(keys), packer.pack((keys[frequent], counts[frequent] - least))

    candidates = space.kept(space.shuffled(chunks.mapPartitions(split), reducers).mapPartitions(reduce))
    distinct = totals.distinct_words + candidates.keys().sum()
    counts, threshold = space.broadcast(vocabulary.counts), settings.phrase_threshold

    def choose(parcel: Parcel[Pairs]) -> pa.Table:
        return choose_phrases(words.open(), counts.open(), *parcel.open(), distinct, threshold)

    phrases = pa.concat_tables(candidates.values().map(choose).collect())
    return phrases.sort_by([("score", "descending"), ("left", "ascending"), ("right", "ascending")])
