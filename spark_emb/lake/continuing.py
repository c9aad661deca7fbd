"""Go on training a model on new text, and keep the result in the model's own space."""

import numpy as np

from spark_emb.analysis.drift import COMPARED_WORDS, rotation
from spark_emb.embedding.model import Embedding
from spark_emb.embedding.trained import take_over
from spark_emb.lake.fading import Grown
from spark_emb.training.subwords import Subwords
from spark_emb.training.tables import Objective, Weights
from spark_emb.training.word2vec import Word2Vec

# A row keeps this multiple of its share of new evidence. On Wikipedia 3 and 4 did best, and 8 lost quality.
_TRUST = 3.0
_LARGEST_GAIN = 0.25  # so that even a young store keeps its space


class Continuation:
    def __init__(self, earlier: Embedding, grown: Grown) -> None:
        self._earlier, self._grown = earlier, grown
        self._start: Weights = {}
        self._subwords: Subwords | None = None

    def start(self, objective: Objective, weights: Weights) -> None:
        assert isinstance(objective, Word2Vec)  # a store takes no other
        self._subwords = objective.subwords
        take_over(self._earlier, self._grown.earlier_ids, objective, weights)
        self._start = {name: rows.copy() for name, rows in weights.items()}

    def _gains(self) -> dict[str, np.ndarray]:
        """Training on one day fits that day. A row keeps a part of its move, by how much of its evidence is new."""
        grown, subwords = self._grown, self._subwords
        counts = np.maximum(grown.vocabulary.counts, 1)
        fresh = np.where(grown.earlier_ids >= 0, grown.fresh_counts, counts)
        shares = {"input": fresh / counts, "output": fresh / counts}
        if subwords:
            in_rows = (np.bincount(subwords.parts, np.repeat(c, np.diff(subwords.starts))) for c in (fresh, counts))
            shares["input"] = np.divide(*in_rows)
        else:  # the commonest words have least to learn, and their noise would shift every document's mean
            keep = np.minimum(1, np.sqrt(np.percentile(counts, 99) / counts))
            shares["input"] = np.where(grown.earlier_ids >= 0, shares["input"] * keep, 1)
        if "output" not in self._earlier.tables:  # an imported model's are learnt from nothing
            shares["output"] = np.ones(len(counts))
        return {
            name: np.where(share < 1, np.minimum(_TRUST * share, _LARGEST_GAIN), 1).astype(np.float32)[:, None]
            for name, share in shares.items()
        }

    def finish(self, weights: Weights) -> None:
        for name, gain in self._gains().items():
            start = self._start.pop(name)
            weights[name] -= start
            weights[name] *= gain
            weights[name] += start
        self._align(weights)

    def _align(self, weights: Weights) -> None:
        """Undo what moved the space as a whole: a turn, a change of scale, and a shift of the mean word."""
        dim, subwords = self._earlier.dim, self._subwords
        anchors = np.flatnonzero(self._grown.earlier_ids >= 0)[:COMPARED_WORDS]
        if len(anchors) < dim:  # too few to fix a rotation
            return
        vectors = subwords.word_vectors(weights["input"]) if subwords else weights["input"]
        moved, before = vectors[anchors, :dim], self._earlier.vectors[self._grown.earlier_ids[anchors]]
        turn, scale = rotation(moved, before), float(np.linalg.norm(before) / np.linalg.norm(moved))
        shift = np.average(before - scale * moved @ turn, axis=0, weights=self._grown.vocabulary.counts[anchors] + 1)
        weights["input"][:, :dim] = weights["input"][:, :dim] @ (scale * turn) + shift.astype(np.float32)
        weights["output"][:, :dim] = weights["output"][:, :dim] @ (turn / scale)
