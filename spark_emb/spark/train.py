"""The training job."""

import dataclasses
import hashlib
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm

from spark_emb import settings as groups
from spark_emb.embedding.folder import MODEL
from spark_emb.embedding.matrices import row_table
from spark_emb.embedding.model import Embedding
from spark_emb.errors import InputError
from spark_emb.progress import Progress
from spark_emb.settings import Settings
from spark_emb.spark.chunks import Chunks, tokenize, with_phrases
from spark_emb.spark.cluster import Cluster, Layout
from spark_emb.spark.collocations import find_phrases
from spark_emb.spark.cooccurrence import count_pairs
from spark_emb.spark.corpus import encode
from spark_emb.spark.counting import Totals, count_vocabulary
from spark_emb.spark.hadoop import Hadoop
from spark_emb.spark.rounds import SparkRounds
from spark_emb.spark.session import spark_session
from spark_emb.spark.sources import holds_token_arrays, read_source
from spark_emb.spark.tally import described
from spark_emb.spark.workspace import Workspace, workspace
from spark_emb.storage import Place, Uri
from spark_emb.text.tokenizer import Tokenizer, new_tokenizer
from spark_emb.text.vocabulary import Vocabulary
from spark_emb.training.checkpoints import Checkpoints, State
from spark_emb.training.doc2vec import Doc2Vec
from spark_emb.training.glove import Glove
from spark_emb.training.language import LanguageModel
from spark_emb.training.loop import Loop, Samples
from spark_emb.training.schedule import schedule
from spark_emb.training.tables import Objective, Weights, initial_weights
from spark_emb.training.word2vec import Word2Vec
from spark_emb.version import VERSION

SomeSettings = TypeVar("SomeSettings", bound=Settings)
_SOFTMAX_FLOPS_PER_CORE = 1.5e11
_WORTH_A_WARNING = 1800  # seconds
_NOTHING_TRAINED = (
    "Nothing was trained: no document kept two words of the vocabulary. "
    "Give longer documents, lower --min-count, or pass --sample 0."
)
OBJECTIVES: dict[str, Callable[[Vocabulary, Settings], Objective]] = {
    "skipgram": Word2Vec,
    "cbow": Word2Vec,
    "glove": Glove,
    "doc2vec": Doc2Vec,
    "ngram-lm": LanguageModel,
}


@dataclass(frozen=True)
class Counted:
    chunks: Chunks
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    totals: Totals
    tokens: int  # of the vocabulary's words in the chunks


@dataclass(frozen=True)
class Fitted:
    counted: Counted
    objective: Objective
    weights: Weights
    samples: Samples
    info: dict[str, Any]

    def embedding(self) -> Embedding:
        """Uses up the weights."""
        vectors, stored = self.objective.stored(self.weights)
        vectors, tables = np.ascontiguousarray(vectors), {name: row_table(*stored.pop(name)) for name in list(stored)}
        return Embedding(self.counted.vocabulary, vectors, self.counted.tokenizer, tables, self.info)


# Puts the weights to start from in place of the initial ones.
Start = Callable[[Objective, Weights, Samples], None]


class Training:
    """The stages of a run, in order."""

    def __init__(self, space: Workspace, settings: Settings, progress: Progress) -> None:
        self.space, self.settings, self.progress = space, settings, progress
        self.checkpoints: Checkpoints | None = None

    def count(self, records: Any, tokenizer: Tokenizer) -> Counted:
        with self.progress.stage("count", "Reading and counting"):
            chunks = tokenize(self.space, records, tokenizer)
            for number in range(self.settings.phrase_passes if self.settings.phrases else 0):
                self.progress.say(f"Finding phrases, pass {number + 1}")
                phrases = find_phrases(self.space, chunks, self.settings)
                chunks = with_phrases(self.space, chunks, phrases)
                tokenizer = dataclasses.replace(tokenizer, phrases=(*tokenizer.phrases, phrases))
            vocabulary, totals = count_vocabulary(self.space, chunks, self.settings)
        return Counted(chunks, tokenizer, vocabulary, totals, int(vocabulary.counts.sum()))

    def _find_checkpoints(self, counted: Counted, output: Place) -> State | None:
        chosen = self.settings.in_groups(groups.TEXT, groups.MODEL, groups.CLUSTER) | {"threads": None}
        identity = json.dumps([chosen, counted.totals.fingerprint, counted.tokens, VERSION], sort_keys=True)
        self.checkpoints = Checkpoints(output, hashlib.sha256(identity.encode()).hexdigest()[:16])
        if self.checkpoints.holds_another_run:
            self.progress.say("An unfinished run had other input or settings, so this one starts afresh.")
        return self.checkpoints.state

    def _warn_if_hopeless(self, objective: Objective, layout: Layout) -> None:
        flops = 1.5 * objective.tables["output"].bytes * objective.softmax_tokens * self.settings.epochs
        cores = min(layout.partitions * layout.threads, self.space.context.defaultParallelism)
        seconds = flops / (_SOFTMAX_FLOPS_PER_CORE * cores)
        if seconds > _WORTH_A_WARNING:
            self.progress.say(
                f"Full softmax over {objective.tables['output'].rows:,} words will take about "
                f"{tqdm.format_interval(seconds)} (h:m:s). Pass --loss ns, or a smaller --max-vocab."
            )

    def fit(self, counted: Counted, output: Place | None, start: Start | None = None) -> Fitted:
        """Checkpoints go beside `output`."""
        settings, vocabulary, cluster = self.settings, counted.vocabulary, Cluster(self.space.context)
        objective = OBJECTIVES[settings.model](vocabulary, settings)
        state = self._find_checkpoints(counted, output) if output else None
        layout = cluster.layout(settings, counted.tokens, state.partitions if state else settings.partitions)
        for name, granted in (("partitions", layout.partitions), ("threads", layout.threads)):
            if granted < (getattr(settings, name) or 0):
                self.progress.say(f"Using {granted} {name}: the corpus and cores cannot keep more busy.")
        cluster.check_memory(objective.tables, layout, len(vocabulary), settings.dim)
        self._warn_if_hopeless(objective, layout)

        with self.progress.stage("encode", f"Encoding {counted.tokens:,} tokens of {len(vocabulary):,} words"):
            prepare = count_pairs if settings.model == "glove" else encode
            corpus = prepare(self.space, counted.chunks, vocabulary, counted.tokens, layout.partitions, settings)
            if not corpus.tokens:
                raise InputError(_NOTHING_TRAINED)
            needed = objective.rounds_needed(layout.partitions, corpus.tokens, settings.epochs)
            rounds = schedule(
                settings.epochs, objective.rate, layout.partitions, corpus.tokens, settings.rounds, needed
            )
            samples = corpus.samples(rounds[0].stop, settings.holdout)

        plan = f"Training: partitions {layout.partitions}, threads {layout.threads}, rounds {len(rounds) - 1}"
        with self.progress.stage("train", plan), self.progress.bar():
            weights = initial_weights(objective, settings.seed)
            if start:
                start(objective, weights, samples)
            if state and self.checkpoints and self.checkpoints.restore(weights):
                self.progress.say(f"Resuming after epoch {len(state.epochs)}")
            else:
                state = State(layout.partitions, warm_start=start is not None)
            in_spark = SparkRounds(self.space, corpus, objective, layout, settings.seed)
            Loop(objective, samples, in_spark, self.progress, settings.seed).run(
                weights, rounds, state, self.checkpoints
            )
        if not start and not any(epoch["examples"] for epoch in state.epochs):
            raise InputError(_NOTHING_TRAINED)

        used = settings.in_groups(groups.TEXT, groups.MODEL, groups.CLUSTER) | {"lr": objective.rate}
        del used["stop_words"]  # the tokenizer holds the words themselves
        training = {"rounds": len(rounds) - 1, "redone": state.caution, "task_seconds": round(state.task_seconds, 3)}
        info = {
            "written_by": VERSION,
            "settings": used | {"partitions": layout.partitions, "threads": layout.threads},
            "tokens": counted.totals.tokens,
            "records": counted.totals.tally.summary(),
            "training": training | {"epochs": state.epochs},
            "timings": self.progress.timings,
        }
        return Fitted(counted, objective, weights, samples, info)


def fitting(settings: SomeSettings, records: Any) -> SomeSettings:
    """Token arrays are verbatim, so queries must be too."""
    return dataclasses.replace(settings, tokenizer="whitespace") if holds_token_arrays(records) else settings


def train(source: Any, output: Uri | None, settings: Settings) -> Embedding:
    progress, began = Progress(settings.quiet), time.monotonic()
    with spark_session(settings) as spark, workspace(spark.sparkContext) as space:
        target = None if output is None else Hadoop(spark).locate(output)
        if target:
            MODEL.check(target, settings.overwrite)
        records = read_source(spark, source, settings)
        settings = fitting(settings, records)
        tokenizer = new_tokenizer(Hadoop(spark).locate, settings)
        progress.timings["start"] = round(time.monotonic() - began, 3)
        training = Training(space, settings, progress)
        embedding = training.fit(training.count(records, tokenizer), target).embedding()
        if target and training.checkpoints:
            with progress.stage("write", f"Writing {target}"):
                embedding.save(target, settings.overwrite)
                training.checkpoints.clear()
    progress.say(described(embedding.info["records"]))
    progress.say(
        f"Trained {len(embedding):,} vectors of dimension {embedding.dim} in {time.monotonic() - began:.1f} s."
    )
    return embedding
