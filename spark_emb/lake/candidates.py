"""Train the model that a refresh puts forward."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from spark_emb.engines.interface import Dataset
from spark_emb.lake import checks, fading
from spark_emb.lake.continuing import Continuation
from spark_emb.lake.ledger import Measures
from spark_emb.pipeline.chunks import Text
from spark_emb.pipeline.counting import count_words
from spark_emb.pipeline.results import Trained
from spark_emb.pipeline.sharded import Sharding
from spark_emb.pipeline.stored import StoredModel
from spark_emb.pipeline.train import Counted, Training
from spark_emb.settings import RefreshSettings
from spark_emb.storage import Place
from spark_emb.text.tokenizer import Tokenizer
from spark_emb.training.shards import Block
from spark_emb.training.tables import Objective, derive_seed


@dataclass(frozen=True)
class Candidate:
    trained: Trained
    pending: pa.Table
    measures: Measures


@dataclass(frozen=True)
class Parent:
    """The version that a refresh goes on from."""

    model: StoredModel
    tokenizer: Tokenizer
    pending: pa.Table
    unwanted: Callable[[pa.Array], np.ndarray]  # which of some words must stay out


def first_candidate[T](training: Training, text: Text, output: Place, save: Callable[[Candidate], T]) -> T:
    counted = training.count(training.join_phrases(text))
    every_word, _ = count_words(training.engine, counted.text, 1, len(counted.vocabulary) + fading.MOST_PENDING)
    pending = fading.pending_of(every_word, counted.vocabulary)

    def deliver(trained: Trained) -> T:
        return save(Candidate(trained, pending, checks.signals(trained.sharding, trained.blocks)))

    return training.fit(counted, output, deliver)


def next_candidate[T](
    training: Training,
    text: Text,
    parent: Parent,
    settings: RefreshSettings,
    output: Place,
    save: Callable[[Candidate], T],
) -> T:
    earlier = parent.model
    words_before = len(earlier.outline.vocabulary)
    with training.progress.stage("count", "Counting"):
        counts, totals = count_words(training.engine, text, 1, words_before + fading.MOST_PENDING)
        grown = fading.grow(earlier, parent.pending, parent.unwanted, counts, text.tally.documents, settings)
    continuation, kept_words = Continuation(training.engine, earlier, grown), np.count_nonzero(grown.earlier_ids >= 0)
    measures: Measures = {
        "volume": totals.tokens,
        "new_words": len(grown.vocabulary) - int(kept_words),
        "lost_share": grown.faded_words / words_before,
    }

    def start(objective: Objective, sharding: Sharding) -> Dataset[Block]:
        blocks = continuation.start(objective, sharding)
        if "output" in earlier.tables:  # judged by a model that has not seen the text
            measures.update(checks.signals(sharding, blocks))
        return blocks

    def deliver(trained: Trained) -> T:
        aligned, alignment = continuation.finish(trained)
        aligned.outline.tables["faded"] = grown.exact
        is_finite = bool(np.isfinite(alignment.cosine))  # the rounds let no other weight through
        drift: Measures = {"finite": is_finite, "cosine": alignment.cosine if is_finite else 0.0}
        return save(Candidate(aligned, grown.pending, measures | drift))

    # A seed of its own for each parent also keeps a run from resuming another parent's checkpoint.
    seed = derive_seed(settings.seed, *earlier.outline.info["version"].encode())
    training.settings = dataclasses.replace(settings, seed=seed)
    counted = Counted(text, grown.vocabulary, totals, max(1, int(grown.fresh_counts.sum())), grown.fresh_counts)
    return training.fit(counted, output, deliver, start)
