"""The n-gram language model: the vectors of the last few words, one hidden layer, and a softmax."""

import numpy as np

from spark_emb.kernels.language import Network, batch_memory, train_language
from spark_emb.kernels.layout import padded
from spark_emb.kernels.sampling import alias_table
from spark_emb.kernels.softmax import BATCH, whole_panels
from spark_emb.settings import Settings
from spark_emb.text.vocabulary import Vocabulary
from spark_emb.training.documents import Documents
from spark_emb.training.tables import Effort, Learner, Objective, Stored, StoredRows, Table, View, Weights, whole_views

_DEFAULT_RATE = 0.04
_INPUT_GAIN, _HIDDEN_GAIN = 15.0, 0.05  # a word's row is seldom trained, and the hidden layer always
_INPUT_BOUND = 0.1
_MOST_JUDGED = 10**9  # held-out tokens times words: a few seconds


class LanguageModel(Objective):
    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        share, noise = vocabulary.counts / vocabulary.counts.sum(), vocabulary.counts**0.75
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

    def stored(self, weights: Weights) -> Stored:
        rows = {"hidden": self._inputs, "output": self._words}
        tables = {name: StoredRows(weights.pop(name)[:count, : self._hidden]) for name, count in rows.items()}
        return weights.pop("input")[:, : self.network.dim], tables
