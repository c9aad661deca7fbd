"""GloVe's corpus: pairs of words, counted in the partitions and then bundled like documents."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from spark_emb.engines.interface import Dataset, Shared
from spark_emb.pipeline.encoding import Encoded, encoded
from spark_emb.settings import Settings
from spark_emb.text.index import WordIndex
from spark_emb.text.tokens import Tokens
from spark_emb.training.cooccurrence import PairCounter
from spark_emb.training.documents import Documents
from spark_emb.training.tables import derive_seed

_MOST_PAIRS_PER_REDUCER = 64_000_000  # if no pair occurred twice; text has about a tenth of that
_GROUPS_PER_REDUCER = 8
_PAIRS_TOGETHER = 64


def count_cooccurrences(chunks: Dataset[Tokens], index: Shared[WordIndex], tokens: int, settings: Settings) -> Encoded:
    seed, holdout, window = settings.seed, settings.holdout, settings.window
    reducers = -(-tokens * window // _MOST_PAIRS_PER_REDUCER)

    def new_counter() -> PairCounter:
        return PairCounter(len(index.open()), _GROUPS_PER_REDUCER * reducers, window)

    def count(_: int, own: Iterable[Tokens]) -> Iterator[tuple[int, Any]]:
        opened, counter = index.open(), new_counter()
        for chunk in own:
            for group, rows in counter.count(encoded(chunk, opened)):
                yield group % reducers, (group, rows)

    def add_up(_: int, parts: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
        counter = new_counter()
        for group, rows in parts:
            counter.add(group, rows)
        for pairs in counter.shuffled_pairs(derive_seed(seed)):
            offsets = np.append(np.arange(0, len(pairs), _PAIRS_TOGETHER), len(pairs))
            chances = np.random.default_rng([seed, len(pairs)]).random(len(offsets) - 1)
            yield 0, len(pairs)
            yield 1, Documents(pairs, offsets, chances < holdout)

    partial = chunks.map(count).exchange(reducers)
    sizes, bundles = partial.map(add_up).fork(2)
    pairs = sum(sizes.collect())
    partial.release()
    return Encoded(bundles, pairs)
