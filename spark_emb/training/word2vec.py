"""Skip-gram and CBOW, with any loss, with or without n-grams."""

import numpy as np

from spark_emb.kernels import layout, sgd
from spark_emb.kernels.sampling import alias_table, thresholds
from spark_emb.kernels.softmax import whole_panels
from spark_emb.settings import Settings
from spark_emb.text.vocabulary import Vocabulary
from spark_emb.training.documents import Documents
from spark_emb.training.huffman import huffman_tree
from spark_emb.training.subwords import Subwords
from spark_emb.training.tables import Effort, Learner, Objective, Partner, Stored, StoredRows, Table, View, Weights

DEFAULT_RATES = {
    ("skipgram", "ns"): 0.05,
    ("skipgram", "hs"): 0.025,
    ("skipgram", "softmax"): 0.025,
    ("cbow", "ns"): 0.2,
    ("cbow", "hs"): 0.2,
    ("cbow", "softmax"): 0.1,
}
_CBOW_STIFFNESS = 0.5  # a mean of words varies less than the words do, so averaging needs less damping
_CBOW_TREE_GAIN = 0.2  # the nodes get the whole gradient, where a context word gets only its share
_LOSSES = {"ns": layout.NEGATIVE_SAMPLING, "hs": layout.TREE, "softmax": layout.SOFTMAX}
_NO_STARTS, _NO_ROWS = np.zeros(0, np.int64), np.zeros(0, np.int32)


def keep_probabilities(counts: np.ndarray, sample: float) -> np.ndarray:
    if not sample:
        return np.ones(len(counts))
    ratio = sample * counts.sum() / counts
    return np.minimum(np.sqrt(ratio) + ratio, 1)


class Word2Vec(Objective):
    """Trains the tables "input" and "output"."""

    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        counts = np.maximum(vocabulary.counts, 1).astype(np.float64)
        keep = keep_probabilities(counts, settings.sample)
        word_share = counts * keep / (counts @ keep)
        self.softmax_tokens = float(counts @ keep) * (settings.loss == "softmax")
        self.rate = settings.lr or DEFAULT_RATES[settings.model, settings.loss]
        gain = _CBOW_TREE_GAIN if (settings.model, settings.loss) == ("cbow", "hs") else 1.0
        self.recipe = layout.Recipe(
            cbow=settings.model != "skipgram",
            loss=_LOSSES[settings.loss],
            dim=settings.dim,
            window=settings.window,
            negatives=settings.negatives,
            target_gain=gain,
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
        output_share = self._choose_targets(counts, word_share)
        input_share, inputs = word_share, Partner.sample("input", word_share)
        self.subwords = None
        if settings.ngrams != (0, 0):
            self.subwords = Subwords.of(vocabulary.words, word_share, settings.ngrams, settings.buckets)
            self.recipe = self.recipe._replace(
                part_starts=self.subwords.starts, parts=self.subwords.parts, twin_starts=self.subwords.twin_starts
            )
            input_share, inputs = self.subwords.share, self.subwords.spelt_out(inputs)
        self.tables = {
            "input": Table(input_share, settings.dim, Partner.sample("output", output_share), 1 / settings.dim),
            "output": Table(gain * output_share, settings.dim, inputs, dense=settings.loss == "softmax"),
        }

    def _choose_targets(self, counts: np.ndarray, word_share: np.ndarray) -> np.ndarray:
        """Complete the recipe's loss side. Returns each output row's share of the work."""
        if self.recipe.loss == layout.TREE:
            tree = huffman_tree(word_share)
            self.recipe = self.recipe._replace(path_starts=tree.starts, paths=tree.paths)
            return tree.node_counts / tree.node_counts.sum()
        if self.recipe.loss == layout.SOFTMAX:
            return np.pad(word_share, (0, whole_panels(len(word_share)) - len(word_share)))
        noise = counts**0.75
        self.recipe = self.recipe._replace(noise=alias_table(noise))
        # The positive target holds about as much of the curvature as all the negatives.
        return (word_share + noise / noise.sum()) / 2

    def rounds_needed(self, partitions: int, tokens: int, epochs: int) -> int:
        drifts = self.recipe.cbow and (self.subwords or self.recipe.loss == layout.TREE)
        return super().rounds_needed(partitions, tokens, epochs) * (2 if drifts and partitions > 2 else 1)

    def learner(self) -> Learner:
        plan, scratch = sgd.workspace(self.recipe, layout.padded(self.tables["input"].dim), self.tables["output"].rows)

        stiffness = _CBOW_STIFFNESS if self.recipe.cbow else 1

        def learn(views: dict[str, View], documents: Documents, first: float, last: float, seed: int) -> Effort:
            inputs, outputs = views["input"], views["output"]
            text = documents.ids, documents.offsets
            loss, curvature, examples = sgd.train_documents(
                scratch, plan, self.recipe, *text, inputs.rows, outputs.rows, outputs.private, first, last, seed
            )
            return Effort(loss, stiffness * curvature * (first + last) / 2, examples, documents.tokens)

        return learn

    def stored(self, weights: Weights) -> Stored:
        dim, subwords = self.tables["input"].dim, self.subwords
        inputs, tables = weights.pop("input"), {"output": StoredRows(weights.pop("output")[: self.recipe.words, :dim])}
        if subwords is None:
            return inputs[:, :dim], tables
        tables["input"] = StoredRows(inputs[subwords.word_rows, :dim])
        tables["ngrams"] = StoredRows(inputs[subwords.bucket_rows, :dim], "bucket", subwords.buckets)
        return subwords.word_vectors(inputs)[:, :dim], tables
