"""The training job."""

import dataclasses
import functools
import hashlib
import json
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from spark_emb import settings as groups
from spark_emb.embedding.folder import MODEL_FOLDER
from spark_emb.embedding.model import Embedding
from spark_emb.embedding.outline import Outline
from spark_emb.engines.choosing import run_job
from spark_emb.engines.interface import Dataset, Engine, Records
from spark_emb.errors import InputError, LostPartitionError, TrainingError
from spark_emb.pipeline.checkpoints import Checkpoints, State
from spark_emb.pipeline.chunks import Text, tokenize_records, with_phrases
from spark_emb.pipeline.collocations import find_phrases
from spark_emb.pipeline.cooccurrence import count_cooccurrences
from spark_emb.pipeline.corpus import Corpus
from spark_emb.pipeline.counting import Totals, count_vocabulary
from spark_emb.pipeline.encoding import Encoded, encode
from spark_emb.pipeline.loop import Loop
from spark_emb.pipeline.plan import Plan, make_plan
from spark_emb.pipeline.results import Trained
from spark_emb.pipeline.rounds import Rounds
from spark_emb.pipeline.sharded import Sample, Sharding
from spark_emb.pipeline.sources import as_source, read
from spark_emb.pipeline.tally import Tally, described
from spark_emb.progress import Progress
from spark_emb.settings import Settings
from spark_emb.storage import Place, Uri
from spark_emb.text.index import WordIndex
from spark_emb.text.tokenizer import Tokenizer, new_tokenizer
from spark_emb.text.vocabulary import Vocabulary
from spark_emb.training.compiling import compiling_meanwhile
from spark_emb.training.defaults import settled
from spark_emb.training.objectives import OBJECTIVES
from spark_emb.training.shards import Block
from spark_emb.training.tables import Objective
from spark_emb.version import VERSION

_SOFTMAX_FLOPS_PER_CORE = 1.5e11
_WORTH_A_WARNING = 1800  # seconds
_MOST_RECOVERIES = 20
_MOST_LONE_SHARE = 0.9
_LEAST_PROGRESS = 1e-4  # of the probe's loss, as a share of it
_TINY_RATE = 1e-4
_NOTHING_TRAINED = (
    "Nothing was trained: no document kept two words of the vocabulary. "
    "Give longer documents, lower --min-count, or pass --sample 0."
)
# Gives the blocks to start from, in place of random ones.
Start = Callable[[Objective, Sharding], Dataset[Block]]


@dataclass(frozen=True)
class Counted:
    text: Text
    vocabulary: Vocabulary
    totals: Totals
    tokens: int  # of the vocabulary's words in the text
    fresh_counts: np.ndarray | None = None  # in the text, if the vocabulary's counts hold earlier ones too


def _check_for_contexts(tally: Tally, settings: Settings) -> None:
    if tally.lone_tokens <= _MOST_LONE_SHARE * tally.tokens:
        return
    if settings.group_by:
        advice = "Pass a --group-by column that several rows share, or a longer --gap."
    else:
        advice = "If each row is an event, pass --group-by with the column of its session."
    raise InputError(
        f"Nothing can be learnt: {tally.lone_tokens / tally.tokens:.0%} of the tokens are alone in their document, "
        f"so they have no context. {advice}"
    )


class Training:
    """The stages of a run."""

    def __init__(self, engine: Engine, settings: Settings, progress: Progress) -> None:
        self.engine, self.settings, self.progress = engine, settings, progress
        self._checkpoints: Checkpoints | None = None

    def tokenize(self, records: Records, tokenizer: Tokenizer | None = None, announced: bool = True) -> Text:
        """By the settings, unless a tokenizer is given."""
        engine, settings, for_arrays = self.engine, self.settings, None
        if tokenizer is None:  # token arrays are verbatim, so queries must be too
            tokenizer = new_tokenizer(engine.locate, settings)
            for_arrays = new_tokenizer(engine.locate, dataclasses.replace(settings, tokenizer="whitespace"))
        with self.progress.reading("count", engine.description, engine.share_read) if announced else nullcontext():
            text = tokenize_records(engine, records, tokenizer, for_arrays, settings)
        self.settings = dataclasses.replace(settings, tokenizer=text.tokenizer.name)
        return text

    def join_phrases(self, text: Text) -> Text:
        for number in range(self.settings.phrase_passes if self.settings.phrases else 0):
            with self.progress.stage("count", f"Finding phrases, pass {number + 1}"):
                text = with_phrases(self.engine, text, find_phrases(self.engine, text, self.settings))
        return text

    def count(self, text: Text) -> Counted:
        with self.progress.stage("count", "Counting"):
            vocabulary, totals = count_vocabulary(self.engine, text, self.settings)
        pa.default_memory_pool().release_unused()  # the partitions' counts, which NumPy could not reuse
        return Counted(text, vocabulary, totals, int(vocabulary.counts.sum()))

    def _find_checkpoints(self, counted: Counted, output: Place) -> None:
        chosen = self.settings.in_groups(groups.TEXT, groups.MODEL, groups.CLUSTER) | {"threads": None}
        sizes = counted.tokens, len(counted.vocabulary)
        identity = json.dumps([chosen, counted.totals.fingerprint, sizes, VERSION], sort_keys=True)
        self._checkpoints = Checkpoints(self.engine, output, hashlib.sha256(identity.encode()).hexdigest()[:16])
        if self._checkpoints.holds_another_run:
            self.progress.say("An unfinished run had other input or settings, so this one starts afresh.")

    def _encode(self, counted: Counted) -> Encoded:
        index = self.engine.broadcast(WordIndex(counted.vocabulary.words))
        if self.settings.model == "glove":
            encoded = count_cooccurrences(counted.text.chunks, index, counted.tokens, self.settings)
        else:
            encoded = encode(counted.text.chunks, index, counted.tokens, self.settings.holdout)
        if not encoded.tokens:
            raise InputError(_NOTHING_TRAINED)
        return encoded

    def _plan(self, objective: Objective, tokens: int) -> Plan:
        settings, cluster = self.settings, self.engine.cluster
        plan = make_plan(cluster, objective, tokens, settings, self._checkpoints.layout if self._checkpoints else None)
        for name, granted in (("partitions", plan.partitions), ("threads", plan.threads)):
            if granted < (getattr(settings, name) or 0):
                self.progress.say(f"Using {granted} {name}: the corpus and cores cannot keep more busy.")
        flops = 1.5 * objective.tables["output"].bytes * objective.softmax_tokens * settings.epochs
        seconds = flops / (_SOFTMAX_FLOPS_PER_CORE * min(plan.partitions * plan.threads, cluster.all_cores))
        if seconds > _WORTH_A_WARNING:
            self.progress.say(
                f"Full softmax over {objective.tables['output'].rows:,} words will take about "
                f"{tqdm.format_interval(seconds)} (h:m:s). Pass --loss ns, or a smaller --max-vocab."
            )
        return plan

    def _loop(self, counted: Counted, encoded: Encoded, objective: Objective, start: Start | None) -> Loop:
        engine, shared_objective = self.engine, self.engine.broadcast(objective)
        plan = self._plan(objective, encoded.tokens)
        corpus = Corpus(encoded, shared_objective, plan, self.settings)
        counted.text.release()
        probe = engine.broadcast(Sample.of(corpus.samples.probe, objective, corpus.tokens))
        sharding, held_out = Sharding(shared_objective, plan.shard_map, probe, self.settings.seed), None
        if corpus.samples.held_out.tokens:
            every_word = objective.judges_on_every_word
            held_out = engine.broadcast(Sample.of(corpus.samples.held_out, objective, corpus.tokens, every_word))
        blocks = start(objective, sharding) if start else sharding.initial_blocks(engine)
        rounds = Rounds(engine, sharding, corpus, plan, objective)
        return Loop(rounds, blocks, start is not None, held_out, self._checkpoints, self.progress)

    def _outline(self, counted: Counted, plan: Plan, rate: float, state: State) -> Outline:
        used = self.settings.in_groups(groups.TEXT, groups.MODEL, groups.CLUSTER)
        if self.settings.group_by:
            used |= self.settings.in_groups(groups.EVENTS) | {"text_column": self.settings.text_column}
        del used["stop_words"]  # the tokenizer holds the words themselves
        training = {
            "rounds": len(plan.steps) - 1,
            "shards": plan.shard_map.shards,
            "redone": state.caution,
            "task_seconds": round(state.task_seconds, 3),
            "epochs": state.epochs,
        }
        info = {
            "written_by": VERSION,
            "settings": used | {"lr": rate, "partitions": plan.partitions, "threads": plan.threads},
            "tokens": counted.totals.tokens,
            "integer_words": counted.text.holds_integers,
            "records": counted.text.tally.summary(),
            "training": training,
            "timings": self.progress.timings,
        }
        return Outline(counted.vocabulary, counted.text.tokenizer, self.settings.dim, {}, info)

    def _train(self, counted: Counted, objective: Objective, loop: Loop) -> Trained:
        plan = loop.rounds.plan
        announcement = f"Training: partitions {plan.partitions}, threads {plan.threads}, rounds {len(plan.steps) - 1}"
        with self.progress.stage("train", announcement), self.progress.bar():
            state, blocks = loop.run()
        if not loop.is_warm and not any(epoch["examples"] for epoch in state.epochs):
            raise InputError(_NOTHING_TRAINED)
        has_stood_still = state.best_loss > (1 - _LEAST_PROGRESS) * state.first_loss
        if has_stood_still and objective.rate < _TINY_RATE and not loop.is_warm:
            raise TrainingError(f"Nothing was learnt at the rate {objective.rate:g}. Raise --lr, or leave it out.")
        outline = self._outline(counted, plan, objective.rate, state)
        return Trained(self.engine, loop.rounds.sharding, objective, blocks, outline, plan.threads)

    def _adopt(self, settings: Settings) -> None:
        before, self.settings = self.settings, settings
        chosen = [name for name in ("sample", "epochs") if getattr(before, name) is None]
        if chosen:
            self.progress.say("Chose " + " ".join(f"--{name} {getattr(self.settings, name):g}" for name in chosen))

    def fit[T](
        self, counted: Counted, output: Place | None, deliver: Callable[[Trained], T], start: Start | None = None
    ) -> T:
        """Checkpoints go beside `output`. If an executor is lost with its shards, `deliver` may be called again."""
        if start:  # a trained model has seen more than this text, and a refresh has checks of its own
            self._adopt(settled(self.settings))
        else:
            _check_for_contexts(counted.text.tally, self.settings)
            self._adopt(settled(self.settings, counted.tokens, counted.totals.distinct_words))
        with self.progress.stage("encode", f"Encoding {counted.tokens:,} tokens of {len(counted.vocabulary):,} words"):
            if output:
                self._find_checkpoints(counted, output)
            encoded = self._encode(counted)
            objective = OBJECTIVES[self.settings.model](counted.vocabulary, self.settings)
            objective.fresh_counts = counted.fresh_counts
            loop = self._loop(counted, encoded, objective, start)
        recoveries = 0
        while True:
            try:
                result = deliver(self._train(counted, objective, loop))
                break
            except LostPartitionError:
                recoveries += 1
                if recoveries > _MOST_RECOVERIES:
                    raise
                self.progress.say("An executor was lost with its part of the model. Going back to the last checkpoint.")
        if self._checkpoints:
            self._checkpoints.clear()
        return result


def _run[T](
    source: Any, output: Uri | None, settings: Settings, take: Callable[[Trained], T], began: float, engine: Engine
) -> T:
    progress = Progress(settings.quiet)
    target = None if output is None else engine.locate(output)
    if target:
        MODEL_FOLDER.check(target, settings.overwrite)

    def deliver(trained: Trained) -> T:
        taken = take(trained)
        if target:
            with progress.stage("write", f"Writing {target}"):
                trained.write(target, settings.overwrite)
        return taken

    training = Training(engine, settings, progress)
    progress.timings["start"] = round(time.monotonic() - began, 3)
    records = read(engine, source, settings, outputs=[target] if target else [])
    with compiling_meanwhile(settings.model):
        text = training.tokenize(records)
        text = training.join_phrases(text)
        counted = training.count(text)
    result = training.fit(counted, target, deliver)

    progress.say(described(text.tally.summary()))
    seconds = time.monotonic() - began
    progress.say(f"Trained {len(counted.vocabulary):,} vectors of dimension {settings.dim} in {seconds:.1f} s.")
    return result


def train(source: Any, output: Uri | None, settings: Settings) -> Embedding:
    job = functools.partial(_run, as_source(source), output, settings, Trained.embedding, time.monotonic())
    return run_job(job, settings, output)


def train_to_folder(source: Any, output: Uri, settings: Settings) -> Outline:
    """The weights never come to this process's memory, unless it is the one that trains."""
    job = functools.partial(_run, as_source(source), output, settings, lambda done: done.outline, time.monotonic())
    return run_job(job, settings, output)
