"""GloVe's corpus: pairs of words, counted on the executors and dealt to the partitions like documents."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from spark_emb.settings import Settings
from spark_emb.spark.chunks import Chunk, Chunks
from spark_emb.spark.corpus import Corpus, dealt, encoded
from spark_emb.spark.workspace import Parcel, Workspace
from spark_emb.text.index import WordIndex
from spark_emb.text.vocabulary import Vocabulary
from spark_emb.training.cooccurrence import PairCounter
from spark_emb.training.documents import Documents
from spark_emb.training.tables import derive_seed

_MOST_PAIRS_PER_REDUCER = 64_000_000  # if no pair occurred twice; text has about a tenth of that
_GROUPS_PER_REDUCER = 8  # Spark holds ten records for each reducer before it writes any
_PAIRS_TOGETHER = 64


def count_pairs(
    space: Workspace, chunks: Chunks, vocabulary: Vocabulary, tokens: int, partitions: int, settings: Settings
) -> Corpus:
    packer, words, seed, holdout = space.packer, space.broadcast(vocabulary.words), settings.seed, settings.holdout
    reducers = -(-tokens * settings.window // _MOST_PAIRS_PER_REDUCER)
    shape = len(vocabulary), _GROUPS_PER_REDUCER * reducers, settings.window

    def count(parcels: Iterable[Parcel[Chunk]]) -> Iterator[tuple[int, Any]]:
        index, counter = WordIndex(words.open()), PairCounter(*shape)
        for chunk in map(Parcel.open, parcels):
            for group, rows in counter.count(encoded(chunk.tokens, index)):
                yield group, packer.pack(rows)

    def add_up(parts: Iterable[tuple[int, Any]]) -> Iterator[Parcel[np.ndarray]]:
        counter = PairCounter(*shape)
        for group, rows in parts:
            counter.add(group, rows.open())
        return map(packer.pack, counter.shuffled_pairs(derive_seed(seed)))

    def in_bundles(parcels: Iterable[Parcel[np.ndarray]]) -> Iterator[Documents]:
        for pairs in map(Parcel.open, parcels):
            offsets = np.append(np.arange(0, len(pairs), _PAIRS_TOGETHER), len(pairs))
            chances = np.random.default_rng([seed, len(pairs)]).random(len(offsets) - 1)
            yield Documents(pairs, offsets, chances < holdout)

    counted = space.kept(space.shuffled(chunks.mapPartitions(count), reducers).mapPartitions(add_up))
    pairs = counted.map(lambda parcel: len(parcel.open())).sum()
    return dealt(space, counted.mapPartitions(in_bundles), pairs, partitions, seed)
