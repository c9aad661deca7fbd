"""Find phrases from exact counts of pairs, so that the partitions never matter."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from spark_emb.engines.interface import Engine
from spark_emb.pipeline.chunks import Text
from spark_emb.pipeline.counting import count_words
from spark_emb.pipeline.sharing import shares
from spark_emb.settings import Settings
from spark_emb.text.index import WordIndex
from spark_emb.text.phrases import choose_phrases, count_adjacent_pairs
from spark_emb.text.tokens import Tokens
from spark_emb.text.vocabulary import Vocabulary

_TOKENS_PER_REDUCER = 20_000_000
Pairs = tuple[np.ndarray, np.ndarray]  # ascending keys, and their counts


def _merged(parts: list[Pairs]) -> Pairs:
    keys, counts = (np.concatenate([np.zeros(0, np.int64), *(part[i] for part in parts)]) for i in range(2))
    order = np.argsort(keys, kind="stable")  # merges the sorted runs
    keys = keys[order]
    firsts = np.flatnonzero(np.diff(keys, prepend=keys[:1] - 1))
    return keys[firsts], np.add.reduceat(counts[order], firsts) if len(keys) else counts


def find_phrases(engine: Engine, text: Text, settings: Settings) -> pa.Table:
    """One pass: a table of left, right and score."""
    least, threshold = settings.min_count, settings.phrase_threshold
    counted, totals = count_words(engine, text, least, None)
    vocabulary = engine.broadcast(Vocabulary.ranked(counted, 0))
    reducers = max(engine.cluster.slots, totals.tokens // _TOKENS_PER_REDUCER)

    def split(_: int, chunks: Iterable[Tokens]) -> Iterator[tuple[int, Pairs]]:
        index = WordIndex(vocabulary.open().words)
        for chunk in chunks:
            keys, counts = count_adjacent_pairs(chunk, index.find(chunk.words))
            for reducer, rows in shares((keys ^ keys >> 32) % reducers, reducers):
                yield reducer, (keys[rows], counts[rows])

    def reduce(_: int, parts: Iterable[Pairs]) -> Iterator[tuple[int, Any]]:
        keys, counts = _merged(list(parts))
        frequent = (keys >= 0) & (counts > least)
        yield 0, len(keys)
        yield 1, (keys[frequent], counts[frequent] - least)

    pairs = text.chunks.map(split).exchange(reducers)
    sizes, candidates = pairs.map(reduce).fork(2)
    distinct = totals.distinct_words + sum(sizes.collect())

    def choose(some: Pairs) -> pa.Table:
        return choose_phrases(vocabulary.open().words, vocabulary.open().counts, *some, distinct, threshold)

    phrases = pa.concat_tables(candidates.each(choose).collect())
    pairs.release()
    candidates.release()
    return phrases.sort_by([("score", "descending"), ("left", "ascending"), ("right", "ascending")])
