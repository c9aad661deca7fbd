"""The settings that follow the corpus, where the user has left them open.

The figures were fitted to the SMS messages, tweets, slices of Wikipedia and a shop's baskets in benchmarks/small.py.
"""

import dataclasses

import numpy as np

from spark_emb.settings import Settings

LARGE_CORPUS = 10_000_000  # tokens, from which the usual settings hold
_EPOCHS_BY_TOKENS = {2_000: 50, 20_000: 30, 100_000: 20, 1_000_000: 15, LARGE_CORPUS: 5}
_LARGE_SAMPLE, _SMALL_SAMPLE = 1e-4, 1e-3


def _sample(tokens: int, words: int) -> float:
    """A small corpus can spare only its most frequent words, and a small vocabulary no word of middling frequency."""
    by_size = _LARGE_SAMPLE * max(1, LARGE_CORPUS / max(tokens, 1))
    by_vocabulary = min(1, 2 / words)
    return float(f"{max(min(by_size, _SMALL_SAMPLE), by_vocabulary):.1g}")


def _epochs(tokens: int) -> int:
    sizes, epochs = zip(*_EPOCHS_BY_TOKENS.items(), strict=True)
    return round(float(np.interp(np.log(max(tokens, 1)), np.log(sizes), epochs)))


def settled(settings: Settings, tokens: int = LARGE_CORPUS, words: int = LARGE_CORPUS) -> Settings:
    if settings.sample is None:
        # Thinning out the best sellers would teach the model that they are not.
        settings = dataclasses.replace(settings, sample=0 if settings.group_by else _sample(tokens, words))
    if settings.epochs is None:
        settings = dataclasses.replace(settings, epochs=_epochs(tokens))
    return settings
