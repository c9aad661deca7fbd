"""Turn chunks of words into documents of vocabulary ids."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from spark_emb.engines.interface import Dataset, Shared
from spark_emb.kernels.layout import MAX_DOCUMENT
from spark_emb.kernels.packing import translate
from spark_emb.pipeline.counting import document_hashes
from spark_emb.text.index import WordIndex
from spark_emb.text.tokens import Tokens
from spark_emb.training.documents import Documents


@dataclass(frozen=True)
class Encoded:
    """What is to be trained on. A document's place is 1 if it is held out, and else 0."""

    batches: Dataset[Documents]
    tokens: int


def encoded(tokens: Tokens, index: WordIndex, holdout: float = 0) -> Documents:
    """Without unknown words, and with long documents cut up so that they spread over partitions and threads."""
    ids = np.empty(len(tokens.ids) + 1, np.int32)
    offsets = np.zeros(len(tokens) + len(tokens.ids) // MAX_DOCUMENT + 1, np.int64)
    offsets = offsets[: translate(tokens.ids, tokens.offsets, index.find(tokens.words), ids, offsets) + 1]
    places = np.zeros(len(offsets) - 1)
    if holdout:  # by content, so that no copy of a held-out document is trained on
        places += document_hashes(Tokens(index.words, ids, offsets), index.hashes) < np.uint64(holdout * 2**64)
    return Documents(ids, offsets, places)


def encode(chunks: Dataset[Tokens], index: Shared[WordIndex], tokens: int, holdout: float) -> Encoded:
    def encode_all(_: int, own: Iterable[Tokens]) -> Iterator[Documents]:
        opened = index.open()
        return (encoded(chunk, opened, holdout) for chunk in own)

    return Encoded(chunks.map(encode_all), tokens)
