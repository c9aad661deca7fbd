"""Decide whether a candidate may become the current version."""

import statistics
from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from spark_emb.analysis.evaluation import ANALOGY_WORDS, Successions, evaluate, hit_rate
from spark_emb.embedding.model import Embedding
from spark_emb.engines.interface import Dataset
from spark_emb.lake.ledger import Ledger, Measures
from spark_emb.pipeline.sharded import Sample, Sharding
from spark_emb.settings import RefreshSettings
from spark_emb.storage import Place
from spark_emb.training.documents import Documents
from spark_emb.training.shards import Block
from spark_emb.training.tables import Weights, whole_views

_SIGNALS = {"order_signal": "within its documents", "topic_signal": "across its documents"}
_FAINTEST_SIGNAL = 0.02  # below this the measure is mostly noise, as for baskets that have no order
_FIRST_RUN_SHARE = 0.002  # of the store's tokens: the usual volume, until there are refreshes to go by


def _signals(sample: Sample, weights: Weights) -> Measures:
    learn, probe, random = sample.objective.learner(), sample.documents, np.random.default_rng(0)
    if not probe.tokens:
        return {}

    def loss(order: np.ndarray) -> float:
        documents = Documents(probe.ids[order], probe.offsets, probe.places)
        return learn(whole_views(weights), documents, 0.0, 0.0, 0).mean_loss

    owners = np.repeat(np.arange(len(probe.places)), np.diff(probe.offsets))
    as_given, within = loss(np.arange(probe.tokens)), loss(np.argsort(owners + random.random(probe.tokens)))
    return {"order_signal": within - as_given, "topic_signal": loss(random.permutation(probe.tokens)) - within}


def signals(sharding: Sharding, blocks: Dataset[Block]) -> Measures:
    """How much worse a model predicts the probe once its words are shuffled. Garbage is no worse."""
    return sharding.inspect(blocks, sharding.probe, _signals)


def scores(earlier: Embedding, candidate: Embedding, tests: dict[Place, Successions | None]) -> dict[str, list[Any]]:
    """A model without ranks is scored on all its words, so then both are."""
    top = ANALOGY_WORDS if earlier.is_ranked else len(candidate)

    def score(model: Embedding, file: Place, pairs: Successions | None) -> float | None:
        return (hit_rate(model, file.name, pairs) if pairs else evaluate(model, file, top)).score

    return {str(file): [score(model, file, pairs) for model in (earlier, candidate)] for file, pairs in tests.items()}


def objections(measures: Measures, ledger: Ledger, stored_tokens: int, settings: RefreshSettings) -> Iterator[str]:
    if not measures["finite"]:
        yield "Some vectors are not finite."
    usual = statistics.median(ledger.recent("volume") or [_FIRST_RUN_SHARE * stored_tokens])
    if measures["volume"] < max(settings.min_volume * usual, 1):
        yield f"The input has {measures['volume']:,} tokens, where {usual:,.0f} are usual (--min-volume)."
    if ledger.recent("volume") and 0 < settings.max_volume * usual < measures["volume"]:
        yield f"The input has {measures['volume']:,} tokens, where {usual:,.0f} are usual (--max-volume)."
    for name, where in _SIGNALS.items():
        usual = statistics.median(ledger.recent(name) or [0])
        signal = cast(float, measures.get(name, usual))
        if usual > _FAINTEST_SIGNAL and settings.min_signal and signal < settings.min_signal * usual:
            yield (
                f"The input looks like words shuffled {where}: shuffling raises its loss by {signal:.3f}, "
                f"where {usual:.3f} is usual (--min-signal)."
            )
    if measures["cosine"] < settings.min_cosine:
        yield f"The median cosine with the last version is {measures['cosine']:.3f} (--min-cosine)."
    if measures["lost_share"] > settings.max_lost:
        yield f"{measures['lost_share']:.1%} of the vocabulary would be lost (--max-lost)."
    for file, (before, after) in measures["scores"].items():
        if before is not None and (after or 0) < before - settings.max_score_drop:
            yield f"The score on {file} fell from {before:.3f} to {after or 0:.3f} (--max-score-drop)."
