"""Predict the next word from a stored n-gram language model."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class NextWords:
    vectors: np.ndarray
    hidden: np.ndarray  # a row for each number of the context, the latest word's first, and then the bias
    outputs: np.ndarray
    counts: np.ndarray

    def probabilities(self, ids: np.ndarray) -> np.ndarray:
        """Of each word, after the words `ids`."""
        context = self.vectors[ids[::-1][: (len(self.hidden) - 1) // self.vectors.shape[1]]].ravel()
        logits = self.outputs @ np.tanh(context @ self.hidden[: len(context)] + self.hidden[-1]) + np.log(self.counts)
        odds = np.exp(logits - logits.max())
        return odds / odds.sum()
