"""Paragraph vectors. PV-DBOW predicts a document's words from its vector, and PV-DM from that and their context."""

import copy
import dataclasses
from typing import NamedTuple, Self

import numpy as np

from spark_emb.kernels import sgd
from spark_emb.kernels.layout import aligned_zeros, padded
from spark_emb.kernels.paragraphs import Visit, fit_documents
from spark_emb.kernels.sampling import thresholds
from spark_emb.settings import Settings
from spark_emb.text.vocabulary import Vocabulary
from spark_emb.training.documents import Documents
from spark_emb.training.tables import Effort, Export, Learner, Objective, Partner, View, Weights, whole_views
from spark_emb.training.word2vec import WindowModel


class _Mode(NamedTuple):
    rate: float
    opening: float
    drift: int
    training: tuple[float, ...]  # the rate of a document's vector in each pass
    inference: tuple[float, ...]  # stored models rely on these


_MODES = {  # the rates were fitted to IMDB
    "dbow": _Mode(0.03, 1.5, 3, (0.15,), (0.03, 0.02, 0.01)),
    "dm": _Mode(0.04, 5.0, 6, (2.0,), (1.0, 0.5, 0.2)),
}


class Doc2Vec(Objective):
    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        self._mode, self._is_dbow = _MODES[settings.doc_mode], settings.doc_mode == "dbow"
        self._dim, self._seed, self.rate = settings.dim, settings.seed, settings.lr or self._mode.rate
        self.drift = self._mode.drift
        self._bind(WindowModel(vocabulary, dataclasses.replace(settings, model="cbow")))

    def _bind(self, cbow: WindowModel) -> None:
        self._cbow, self.counts = cbow, cbow.counts
        self.tables, self.recipe = cbow.tables, cbow.recipe._replace(fewest_words=1)
        if self._is_dbow:  # documents' vectors are sums of output rows, so those cannot start as zeros
            output = cbow.tables["output"]
            partner = Partner.sample("output", output.share)
            self.tables = {"output": dataclasses.replace(output, partner=partner, initial_bound=self._dim**-0.5)}
            self.recipe = self.recipe._replace(window=0)
        self.word_table = next(iter(self.tables))

    def narrowed(self, words: np.ndarray, chances: np.ndarray) -> Self:
        own = copy.copy(self)
        own._bind(self._cbow.narrowed(words, chances))
        return own

    def learner(self) -> Learner:
        plan, scratch = sgd.thread_memory(self.recipe, padded(self._dim), 0)
        vector, own_rates = aligned_zeros(1, padded(self._dim)), np.array(self._mode.training)

        def learn(views: dict[str, View], documents: Documents, first: float, last: float, seed: int) -> Effort:
            inputs, outputs = views[self.word_table].rows, views["output"].rows
            visit = Visit(self._mode.opening, own_rates, first, last, seed, alike=False)
            loss, curvature, examples = fit_documents(
                scratch, plan, self.recipe, documents.ids, documents.offsets, inputs, outputs, vector, visit
            )
            return Effort(loss, curvature * (first + last) / 2, examples, documents.tokens)

        return learn

    def infer(self, weights: Weights, ids: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        plan, scratch = sgd.thread_memory(self.recipe, padded(self._dim), 0)
        vectors, views = aligned_zeros(len(offsets) - 1, padded(self._dim)), whole_views(weights)
        inputs, outputs = views[self.word_table].rows, views["output"].rows
        own_rates = np.array(self._mode.inference)
        frozen = Visit(0.0, own_rates, first_rate=0.0, last_rate=0.0, seed=self._seed >> 1, alike=True)
        fit_documents(scratch, plan, self.recipe, ids, offsets, inputs, outputs, vectors, frozen)
        # Subsampling may leave nothing of a short text of common words.
        keeping_all = self.recipe._replace(keep=thresholds(np.ones(1)))
        for i in np.flatnonzero(~vectors.any(axis=1) & (np.diff(offsets) > 0)):
            fit_documents(scratch, plan, keeping_all, ids, offsets[i : i + 2], inputs, outputs, vectors[i:], frozen)
        return vectors[:, : self._dim]

    def exports(self) -> dict[str, Export]:
        return {
            "vectors" if name == self.word_table else name: Export(name, table.rows, self._dim)
            for name, table in self.tables.items()
        }
