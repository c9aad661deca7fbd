"""The n-gram language model: the vectors of the last few words, one hidden layer, and a softmax."""

import copy
import dataclasses
from typing import Self

import numpy as np

from spark_emb.kernels.language import Network, batch_memory, train_language
from spark_emb.kernels.layout import padded
from spark_emb.kernels.sampling import alias_table
from spark_emb.kernels.softmax import BATCH, whole_panels
from spark_emb.settings import Settings
from spark_emb.text.vocabulary import Vocabulary
from spark_emb.training.documents import Documents
from spark_emb.training.tables import Effort, Export, Learner, Objective, Table, View, Weights, whole_views

# These were fitted to a twentieth of Wikipedia, with 10,000 words.
_DEFAULT_RATE = 0.04
_INPUT_GAIN, _HIDDEN_GAIN = 15.0, 0.05  # a word's row is seldom trained, and the hidden layer always
_INPUT_BOUND = 0.1
_MOST_JUDGED = 10**9  # held-out tokens times words: a few seconds


class LanguageModel(Objective):
    judges_on_every_word = True
    drift = 3

    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        self.counts, self._noise_exponent = vocabulary.counts, settings.noise_exponent
        share, noise = self.counts / self.counts.sum(), self.counts**self._noise_exponent
        self.rate, self._words, self._hidden = settings.lr or _DEFAULT_RATE, len(share), settings.hidden
        priors, gains = np.log(share).astype(np.float32), (_INPUT_GAIN, _HIDDEN_GAIN)
        self._full = self.network = Network(settings.window, settings.dim, 0, alias_table(noise), priors, *gains)
        if settings.loss == "ns":
            samples = BATCH * settings.negatives
            absent = (BATCH - 1) * np.log1p(-share) + samples * np.log1p(-noise / noise.sum())
            corrected = (priors - np.log(-np.expm1(absent))).astype(np.float32)
            self.network = self._full._replace(samples=samples, priors=corrected)
        else:
            self.softmax_tokens = float(vocabulary.counts.sum())
        self._inputs = settings.window * settings.dim + 1
        output_share = np.pad(share, (0, whole_panels(len(share)) - len(share)))
        self.tables = {
            "input": Table(share, settings.dim, None, _INPUT_BOUND),
            "hidden": Table(
                np.ones(whole_panels(self._inputs)), settings.hidden, None, (3 / self._inputs) ** 0.5, dense=True
            ),
            "output": Table(output_share, settings.hidden, None, dense=settings.loss == "softmax"),
        }

    def rows_of(self, words: np.ndarray) -> dict[str, np.ndarray]:
        return {"input": words, "hidden": np.arange(self.tables["hidden"].rows, dtype=np.int32), "output": words}

    def narrowed(self, words: np.ndarray, chances: np.ndarray) -> Self:
        """The priors stay those of the whole, since being among the words is only a first stage of the sampling."""
        own, share = copy.copy(self), self.counts[words] / chances
        noise = alias_table(self.counts[words] ** self._noise_exponent / chances)
        own.network = self.network._replace(noise=noise, priors=self.network.priors[words])
        own.tables = self.tables | {
            name: dataclasses.replace(self.tables[name], share=share / share.sum()) for name in ("input", "output")
        }
        return own

    def learner(self, network: Network | None = None) -> Learner:
        chosen = network or self.network
        batch = batch_memory(chosen, (self.tables["hidden"].rows, padded(self._hidden)))

        def learn(views: dict[str, View], documents: Documents, first: float, last: float, seed: int) -> Effort:
            tables = tuple(views["input"]), views["hidden"].private, tuple(views["output"])
            loss = train_language(batch, chosen, documents.ids, documents.offsets, *tables, first, last, seed)
            return Effort(loss, documents.tokens * (first + last) / 2, documents.tokens, documents.tokens)

        return learn

    def judge(self, weights: Weights, held_out: Documents, seed: int) -> dict[str, float]:
        """By the full softmax, however it was trained."""
        judged = held_out.view(0, int(np.searchsorted(held_out.offsets[:-1], _MOST_JUDGED / self._words)))
        loss = self.learner(self._full)(whole_views(weights), judged, 0.0, 0.0, seed).mean_loss
        unigram = -self._full.priors[judged.ids].mean(dtype=np.float64)
        return {
            "holdout_loss": loss,
            "holdout_perplexity": float(np.exp(loss)),
            "unigram_perplexity": float(np.exp(unigram)),
        }

    def exports(self) -> dict[str, Export]:
        return {
            "vectors": Export("input", self._words, self.network.dim),
            "hidden": Export("hidden", self._inputs, self._hidden),
            "output": Export("output", self._words, self._hidden),
        }
