"""Train the model that a refresh puts forward."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from spark_emb.embedding.model import Embedding
from spark_emb.lake import checks, fading
from spark_emb.lake.continuing import Continuation
from spark_emb.settings import RefreshSettings
from spark_emb.spark.chunks import tokenize
from spark_emb.spark.counting import count_words
from spark_emb.spark.tally import Tally
from spark_emb.spark.train import Counted, Training
from spark_emb.storage import Place
from spark_emb.text.tokenizer import Tokenizer
from spark_emb.training.loop import Samples
from spark_emb.training.tables import Objective, Weights, derive_seed


@dataclass(frozen=True)
class Candidate:
    embedding: Embedding
    pending: pa.Table
    tally: Tally
    measures: dict[str, Any]


def first_candidate(training: Training, records: Any, tokenizer: Tokenizer, output: Place) -> Candidate:
    counted = training.count(records, tokenizer)
    every_word, _ = count_words(training.space, counted.chunks, 1, len(counted.vocabulary) + fading.MOST_PENDING)
    fitted = training.fit(counted, output)
    measures = checks.signals(fitted.objective, fitted.weights, fitted.samples.probe)
    return Candidate(
        fitted.embedding(), fading.pending_of(every_word, counted.vocabulary), counted.totals.tally, measures
    )


def next_candidate(
    training: Training, records: Any, earlier: Embedding, pending: pa.Table, settings: RefreshSettings, output: Place
) -> Candidate:
    tokenizer = dataclasses.replace(earlier.tokenizer, name=settings.tokenizer)
    with training.progress.stage("count", "Reading and counting"):
        chunks = tokenize(training.space, records, tokenizer)
        counts, totals = count_words(training.space, chunks, 1, len(earlier) + fading.MOST_PENDING)
    totals.tally.check(settings.max_bad_share, settings.encoding)
    grown = fading.grow(earlier, pending, counts, totals.tally.documents, settings)
    continuation = Continuation(earlier, grown)
    measures: dict[str, float] = {"volume": totals.tokens}

    def start(objective: Objective, weights: Weights, samples: Samples) -> None:
        continuation.start(objective, weights)
        if "output" in earlier.tables and samples.probe.tokens:  # judged by a model that has not seen the text
            measures.update(checks.signals(objective, weights, samples.probe))

    # A seed of its own for each parent also keeps a run from resuming another parent's checkpoint.
    seed = derive_seed(settings.seed, *earlier.info["version"].encode())
    training.settings = dataclasses.replace(settings, seed=seed)
    counted = Counted(chunks, tokenizer, grown.vocabulary, totals, max(1, int(grown.fresh_counts.sum())))
    fitted = training.fit(counted, output, start)
    continuation.finish(fitted.weights)
    embedding = fitted.embedding()
    embedding.tables = {**embedding.tables, "faded": grown.exact}
    return Candidate(embedding, grown.pending, totals.tally, measures)
