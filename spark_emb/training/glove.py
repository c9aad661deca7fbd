"""GloVe, which trains on counted pairs of words in place of text."""

import copy
import math
from collections.abc import Iterable
from typing import Self

import numpy as np

from spark_emb.kernels.cooccurrence import PAIR
from spark_emb.kernels.glove import train_pairs
from spark_emb.kernels.layout import aligned_zeros, padded
from spark_emb.settings import Settings
from spark_emb.text.vocabulary import Vocabulary
from spark_emb.training.documents import Documents
from spark_emb.training.tables import Effort, Export, Learner, Objective, Partner, Route, Table, View

_DEFAULT_RATE = 0.15  # fitted to Wikipedia
_CENTRING_EXPONENT = 0.75  # fitted to Wikipedia, among 0, 0.5, 0.75 and 1


def _shares(counts: np.ndarray, settings: Settings) -> np.ndarray:
    """Each word's part in the pairs' summed weight, if words fell at random."""
    levels = np.geomspace(counts.min(), counts.max() + 1, 64)
    words_at = np.bincount(np.searchsorted(levels, counts), minlength=len(levels))
    expected = np.outer(levels, levels) / counts.sum() * 2 * np.sum(1 / np.arange(1, settings.window + 1))
    weights = np.minimum(1, (expected / settings.x_max) ** 0.75) * np.minimum(1, expected) ** 0.25
    shares = np.interp(counts, levels, weights @ words_at)
    return shares / shares.sum()


class Glove(Objective):
    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        self._dim, self._x_max, self.rate = settings.dim, settings.x_max, settings.lr or _DEFAULT_RATE
        share = _shares(vocabulary.counts, settings)
        # An upper bound: a word is in a pair with each neighbour that it has not met before.
        self.counts = np.minimum(2.0 * settings.window * vocabulary.counts, len(vocabulary))
        self._word_counts = vocabulary.counts
        self._bind(share)

    def _bind(self, share: np.ndarray) -> None:
        dim = self._dim
        # A bias is multiplied with 1, and the squared gradients with nothing.
        self.tables = {
            name: Table(share, dim + 2, Partner.sample(other, share, {dim: 1, dim + 1: 0}), 0.5 / dim, exact=2)
            for name, other in (("input", "output"), ("output", "input"))
        }

    def narrowed(self, words: np.ndarray, chances: np.ndarray) -> Self:
        own, share = copy.copy(self), self.tables["input"].share[words] / chances
        own._bind(share / share.sum())
        return own

    def words_in(self, documents: Documents) -> Iterable[np.ndarray]:
        return [documents.ids["word"], documents.ids["context"]]

    def renumbered(self, documents: Documents, numbers: np.ndarray) -> Documents:
        pairs = documents.ids.copy()
        for side in ("word", "context"):
            pairs[side] = numbers[pairs[side]]
        return Documents(pairs, documents.offsets, documents.places)

    def rounds_needed(self, partitions: int, tokens: int, epochs: int) -> int:
        """A squared loss never flattens, so the copies of a rare row overshoot together unless rounds are short."""
        return max(1, math.ceil(1.5 * math.log2(partitions)))

    def learner(self) -> Learner:
        scratch = aligned_zeros(2, padded(self._dim + 2))
        scratch[0, : self._dim] = 1

        def learn(views: dict[str, View], documents: Documents, first: float, last: float, seed: int) -> Effort:
            tables = views["input"].rows, views["output"].rows
            pairs = documents.ids[: documents.tokens].view(PAIR)
            loss, curvature, examples = train_pairs(pairs, *tables, scratch, self._dim, self._x_max, first, last)
            return Effort(loss, curvature * (first + last) / 2, examples, documents.tokens)

        return learn

    def exports(self) -> dict[str, Export]:
        """The biases absorb any shift of all the vectors, so training leaves their mean to chance. Cosines feel it."""
        words, weights = np.arange(len(self.counts)), self._word_counts**_CENTRING_EXPONENT
        both = [Route.of(name, words, words) for name in self.tables]
        return {
            "vectors": Export(both, len(words), self._dim, centring=weights / weights.sum()),
            "output": Export("output", len(words), self._dim),
        }
