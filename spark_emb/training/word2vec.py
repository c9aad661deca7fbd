"""Skip-gram and CBOW, with any loss, with or without n-grams."""

import copy
from typing import Self

import numpy as np

from spark_emb.kernels import layout, sgd
from spark_emb.kernels.sampling import alias_table, thresholds
from spark_emb.kernels.softmax import whole_panels
from spark_emb.settings import Settings
from spark_emb.text.vocabulary import Vocabulary
from spark_emb.training.documents import Documents
from spark_emb.training.huffman import Tree, tree_by_spelling
from spark_emb.training.subwords import Subwords
from spark_emb.training.tables import Effort, Export, Learner, Objective, Partner, Route, Table, View

_DEFAULT_RATES = {  # the best of several on Wikipedia; those of the full softmax were not tuned
    ("skipgram", "ns"): 0.05,
    ("skipgram", "hs"): 0.025,
    ("skipgram", "softmax"): 0.025,
    ("cbow", "ns"): 0.2,
    ("cbow", "hs"): 0.2,
    ("cbow", "softmax"): 0.1,
}
# These three were fitted to Wikipedia.
_SKIPGRAM_NGRAMS_RATE = 0.035  # a higher one costs analogies and rare words, and a lower one common words
_CBOW_STIFFNESS = 0.5  # a mean of words varies less than the words do, so averaging needs less damping
_CBOW_TREE_GAIN = 0.2  # the nodes get the whole gradient, where a context word gets only its share
_LOSSES = {"ns": layout.NEGATIVE_SAMPLING, "hs": layout.TREE, "softmax": layout.SOFTMAX}
_NO_STARTS, _NO_ROWS = np.zeros(0, np.int64), np.zeros(0, np.int32)


def default_rate(settings: Settings) -> float:
    if (settings.model, settings.loss) == ("skipgram", "ns") and settings.ngrams != (0, 0):
        return _SKIPGRAM_NGRAMS_RATE
    return _DEFAULT_RATES[settings.model, settings.loss]


def keep_probabilities(counts: np.ndarray, sample: float) -> np.ndarray:
    if not sample:
        return np.ones(len(counts))
    ratio = sample * counts.sum() / counts
    return np.minimum(np.sqrt(ratio) + ratio, 1)


class WindowModel(Objective):
    """Trains the tables "input" and "output"."""

    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        self.counts = counts = np.maximum(vocabulary.counts, 1).astype(np.float64)
        keep = keep_probabilities(counts, settings.sample)
        word_share = counts * keep / (counts @ keep)
        self.softmax_tokens = float(counts @ keep) if settings.loss == "softmax" else 0
        self._noise_exponent = settings.noise_exponent
        self.rate = settings.lr or default_rate(settings)
        if settings.model == "cbow":
            self.drift = 4 if settings.loss == "hs" else 2
        elif settings.ngrams != (0, 0):
            self.drift = 2
        is_cbow_tree = (settings.model, settings.loss) == ("cbow", "hs")
        self.recipe = layout.Recipe(
            cbow=settings.model != "skipgram",
            loss=_LOSSES[settings.loss],
            dim=settings.dim,
            window=settings.window,
            negatives=settings.negatives,
            target_gain=_CBOW_TREE_GAIN if is_cbow_tree else 1.0,
            usual_context=settings.window + 1 if is_cbow_tree else 0,
            update_rate=settings.update_rate,
            words=len(counts),
            fewest_words=2,
            keep=thresholds(keep[: np.flatnonzero(keep < 1).max(initial=-1) + 2]),
            noise=np.zeros((0, 2), np.uint32),
            path_starts=_NO_STARTS,
            paths=_NO_ROWS,
            part_starts=_NO_STARTS,
            parts=_NO_ROWS,
            twin_starts=_NO_STARTS,
        )
        self._tree: Tree | None = (
            tree_by_spelling(vocabulary.words, counts, word_share) if settings.loss == "hs" else None
        )
        self.subwords: Subwords | None = None
        if settings.ngrams != (0, 0):
            self.subwords = Subwords.of(vocabulary.words, word_share, settings.ngrams, settings.buckets)
        self._bind(word_share, counts**self._noise_exponent)

    def _bind(self, word_share: np.ndarray, noise: np.ndarray) -> None:
        """Complete the recipe, and lay out the tables."""
        self._word_share, dim = word_share, self.recipe.dim
        output_share = self._choose_targets(noise)
        input_share, inputs = word_share, Partner.sample("input", word_share)
        if self.subwords:
            self.recipe = self.recipe._replace(
                part_starts=self.subwords.starts, parts=self.subwords.parts, twin_starts=self.subwords.twin_starts
            )
            input_share, inputs = self.subwords.share, self.subwords.spelt_out(inputs)
        is_dense = self.recipe.loss == layout.SOFTMAX
        self.tables = {
            "input": Table(input_share, dim, Partner.sample("output", output_share), 1 / dim),
            "output": Table(self.recipe.target_gain * output_share, dim, inputs, dense=is_dense),
        }

    def _choose_targets(self, noise: np.ndarray) -> np.ndarray:
        """Complete the recipe's loss side. Returns each output row's share of the work."""
        if self._tree:
            self.recipe = self.recipe._replace(path_starts=self._tree.starts, paths=self._tree.paths)
            return self._tree.node_counts / self._tree.node_counts.sum()
        if self.recipe.loss == layout.SOFTMAX:
            return np.pad(self._word_share, (0, whole_panels(self.recipe.words) - self.recipe.words))
        self.recipe = self.recipe._replace(noise=alias_table(noise))
        # The positive target holds about as much of the curvature as all the negatives.
        return (self._word_share + noise / noise.sum()) / 2

    def rows_of(self, words: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "input": self.subwords.rows_of(words) if self.subwords else words,
            "output": self._tree.nodes_above(words) if self._tree else words,
        }

    def narrowed(self, words: np.ndarray, chances: np.ndarray) -> Self:
        own, keep = copy.copy(self), self.recipe.keep
        word_share = self._word_share[words] / chances
        word_share /= word_share.sum()
        subsampled = words[: np.searchsorted(words, len(keep)) + 1]
        own.recipe = self.recipe._replace(words=len(words), keep=keep[np.minimum(subsampled, len(keep) - 1)])
        own._tree = self._tree.narrowed(words, word_share) if self._tree else None
        own.subwords = self.subwords.narrowed(words, word_share) if self.subwords else None
        own._bind(word_share, self.counts[words] ** self._noise_exponent / chances)
        return own

    def learner(self) -> Learner:
        plan, scratch = sgd.thread_memory(
            self.recipe, layout.padded(self.tables["input"].dim), self.tables["output"].rows
        )

        stiffness = _CBOW_STIFFNESS if self.recipe.cbow else 1

        def learn(views: dict[str, View], documents: Documents, first: float, last: float, seed: int) -> Effort:
            inputs, outputs = views["input"], views["output"]
            ids, offsets = documents.ids, documents.offsets
            loss, curvature, examples = sgd.train_documents(
                scratch, plan, self.recipe, ids, offsets, inputs.rows, outputs.rows, outputs.private, first, last, seed
            )
            return Effort(loss, stiffness * curvature * (first + last) / 2, examples, documents.tokens)

        return learn

    def exports(self) -> dict[str, Export]:
        words, dim, subwords = self.recipe.words, self.recipe.dim, self.subwords
        output = Export("output", min(words, self.tables["output"].rows), dim)
        if subwords is None:
            return {"vectors": Export("input", words, dim), "output": output}
        buckets = len(subwords.buckets)
        to_buckets = Route.of("input", subwords.bucket_rows, np.arange(buckets))
        return {
            "vectors": Export([subwords.means(np.arange(words))], words, dim),
            "output": output,
            "input": Export([Route.of("input", subwords.word_rows, np.arange(words))], words, dim),
            "ngrams": Export([to_buckets], buckets, dim, "bucket", subwords.buckets),
        }
