"""Skip-gram and CBOW, with any loss, with or without n-grams."""

import numpy as np

from spark_emb.kernels import layout, sgd
from spark_emb.kernels.sampling import alias_table, thresholds
from spark_emb.kernels.vector_math import PANEL
from spark_emb.settings import Settings
from spark_emb.text.vocabulary import Vocabulary
from spark_emb.training.documents import Documents
from spark_emb.training.huffman import huffman_tree
from spark_emb.training.subwords import Subwords
from spark_emb.training.tables import Effort, Learner, Partner, Table, View

DEFAULT_RATES = {
    ("skipgram", "ns"): 0.05,
    ("skipgram", "hs"): 0.025,
    ("skipgram", "softmax"): 0.025,
    ("cbow", "ns"): 0.2,
    ("cbow", "hs"): 0.15,
    ("cbow", "softmax"): 0.1,
}
_CBOW_STIFFNESS = 0.5  # a mean of words varies less than the words do, so averaging needs less damping
_LOSSES = {"ns": layout.NEGATIVE_SAMPLING, "hs": layout.TREE, "softmax": layout.SOFTMAX}
_NO_STARTS, _NO_ROWS = np.zeros(0, np.int64), np.zeros(0, np.int32)


def keep_probabilities(counts: np.ndarray, sample: float) -> np.ndarray:
    if not sample:
        return np.ones(len(counts))
    ratio = sample * counts.sum() / counts
    return np.minimum(np.sqrt(ratio) + ratio, 1)


class Word2Vec:
    """Trains the tables "input" and "output"."""

    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        counts = np.maximum(vocabulary.counts, 1).astype(np.float64)
        keep = keep_probabilities(counts, settings.sample)
        self.kept_tokens = float((counts * keep).sum())
        word_share = counts * keep / self.kept_tokens
        self.rate = settings.lr or DEFAULT_RATES[settings.model, settings.loss]
        self.drift = 2.0 if (settings.model, settings.loss) == ("cbow", "hs") else 1.0
        self.recipe = layout.Recipe(
            cbow=settings.model != "skipgram",
            loss=_LOSSES[settings.loss],
            window=settings.window,
            negatives=settings.negatives,
            update_rate=settings.update_rate,
            words=len(counts),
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
            "output": Table(output_share, settings.dim, inputs, dense=settings.loss == "softmax"),
        }

    def _choose_targets(self, counts: np.ndarray, word_share: np.ndarray) -> np.ndarray:
        """Complete the recipe's loss side. Returns each output row's share of the work."""
        if self.recipe.loss == layout.TREE:
            tree = huffman_tree(word_share)
            self.recipe = self.recipe._replace(path_starts=tree.starts, paths=tree.paths)
            return tree.node_counts / tree.node_counts.sum()
        if self.recipe.loss == layout.SOFTMAX:
            return np.pad(word_share, (0, -len(word_share) % PANEL))
        noise = counts**0.75
        self.recipe = self.recipe._replace(noise=alias_table(noise))
        # The positive target holds about as much of the curvature as all the negatives.
        return (word_share + noise / noise.sum()) / 2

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
