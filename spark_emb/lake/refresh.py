"""The refresh job: read what is new, train a candidate, check it, and only then move the pointer."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Sequence
from typing import Any

import pyarrow.parquet as pq

from spark_emb.analysis.evaluation import read_items
from spark_emb.disclosure import cause_of
from spark_emb.embedding.folder import read_manifest
from spark_emb.embedding.model import Embedding, read_embedding
from spark_emb.engines.choosing import run_job
from spark_emb.engines.interface import Engine, NeedsSparkError
from spark_emb.errors import InputError, ModelError, SettingError
from spark_emb.lake import checks
from spark_emb.lake.candidates import Candidate, first_candidate, next_candidate
from spark_emb.lake.fading import NO_PENDING
from spark_emb.lake.increments import Increment, read_increment
from spark_emb.lake.inheriting import Manifest, check_refreshable, heritable, inherited
from spark_emb.lake.ledger import Entry, Ledger
from spark_emb.lake.store import Store, find_model, now, run_name
from spark_emb.pipeline.stored import open_stored
from spark_emb.pipeline.tally import described
from spark_emb.pipeline.train import Training
from spark_emb.progress import Progress
from spark_emb.settings import RefreshSettings
from spark_emb.storage import Uri

PROMOTED, REJECTED, UNCHANGED, OUTDATED, FAILED = "promoted", "rejected", "unchanged", "outdated", "failed"
_BASE = " base"  # ends the run id of a version that --init-from copied in


class _Run:
    def __init__(self, engine: Engine, store: Uri, run_id: str, given: dict[str, Any]) -> None:
        self._engine, self._run_id, self._given, self._locate = engine, run_id, given, engine.locate
        self.store, self._settings = Store(self._locate(store)), RefreshSettings(**given)
        self._progress = Progress(self._settings.quiet)
        self._changed_files: list[str] = []
        self._earlier: Manifest | None = None

    def _look(self) -> None:
        self._seen = self.store.pointer()
        self._ledger = Ledger.of(self.store, self._seen.version)

    def open(self) -> None:
        """Refuses a mistyped path, and a second start."""
        creating = self._settings.init or self._settings.init_from
        if self._settings.init and self._settings.init_from:
            raise SettingError("Pass --init or --init-from, not both.")
        self.store.check_new()
        self._look()
        if not creating and not self._seen.version:
            raise ModelError(
                f"{self.store} is not a store yet. To start a new space there, pass --init or --init-from."
            )
        if (
            creating
            and self._seen.version
            and self._ledger.lineage[-1]["run_id"] not in (self._run_id, self._run_id + _BASE)
        ):
            raise ModelError(f"{self.store} is a store already. Leave out --init and --init-from to refresh it.")
        if self._settings.init_from and not self._seen.version:
            self._copy_in(read_embedding(find_model(self._settings.init_from, self._locate)))
        if self._seen.version:
            self._earlier = read_manifest(self.store.version(self._seen.version))
            self._settings = inherited(self._earlier, self._given)
        check_refreshable(self._settings)

    def _claim(self, pending: Any, run_id: str, **facts: Any) -> Entry:
        name = self._ledger.next_name(run_id)
        entry: Entry = {"version": name, "run_id": run_id, "parent": self._seen.version, "created": time.time()}
        entry |= {"files": {}, "ranges": [], "retried": [], "measures": {}, "reasons": [], **facts}
        self.store.create()
        self.store.claim(name, entry)
        with self.store.pending(name).writing() as local:
            local.touch(0o600)
            pq.write_table(pending, local)
        return entry

    def _lineage(self, entry: Entry) -> dict[str, Any]:
        """What a version's manifest says of its store."""
        return {
            "version": entry["version"],
            "parent": entry["parent"],
            "refresh": heritable(self._settings, self._earlier),
        }

    def _copy_in(self, model: Embedding) -> None:
        self._settings = inherited(model.info, self._given)
        entry = self._claim(NO_PENDING, self._run_id + _BASE)
        model.info |= self._lineage(entry)
        model.save(self.store.version(entry["version"]))
        self.store.advance(self._seen, entry["version"])
        self._look()

    def _increment(self, inputs: Sequence[Uri], retried: list[Entry]) -> Increment:
        held = [entry for entry in self._ledger.set_aside() if entry not in retried]
        consumed = self._ledger.consumed_files()

        def is_new(name: str, state: list[int]) -> bool:
            if name in consumed and consumed[name][0] != state[0]:
                self._changed_files.append(name)
            return name not in consumed and all(entry["files"].get(name) != state for entry in held)

        ranges = [*self._ledger.consumed_ranges(), *(span for entry in held for span in entry["ranges"])]
        return read_increment(self._engine, inputs, self.store.place, self._settings, is_new, ranges)

    def _pending(self) -> Any:
        with contextlib.suppress(FileNotFoundError), self.store.pending(str(self._seen.version)).reading() as local:
            return pq.ParquetFile(local).read()
        self._progress.say("This version's counts of rare words are gone, so they start from zero.")
        return NO_PENDING

    def _train(self, increment: Increment, retried: list[Entry]) -> Entry | None:
        """None if --where leaves nothing new."""
        files = [self._locate(name) for name in self._settings.evaluate]
        for file in files:
            read_items(file)
        training = Training(self._engine, self._settings, self._progress)
        earlier, tokenizer = None, None
        if self._seen.version:
            earlier = open_stored(self._engine, self.store.version(self._seen.version))
            tokenizer = dataclasses.replace(earlier.outline.tokenizer, name=self._settings.tokenizer)
        text = training.tokenize(self._engine.union(increment.parts), tokenizer)
        if earlier and not text.tally.outcomes:
            return None
        self._settings = dataclasses.replace(self._settings, tokenizer=text.tokenizer.name)
        claimed: list[Entry] = []

        def save(candidate: Candidate) -> Entry:
            measures: dict[str, Any] = candidate.measures | {"scores": {}}
            reasons = []
            if earlier and files:
                before = read_embedding(self.store.version(str(self._seen.version)))
                measures["scores"] = checks.scores(before, candidate.trained.embedding(), files)
            if earlier:
                stored_tokens = int(earlier.outline.vocabulary.counts.sum())
                reasons = list(checks.objections(measures, self._ledger, stored_tokens, self._settings))
            inputs = {"files": increment.files_read(text.tally), "ranges": increment.ranges}
            verdict = {
                "retried": [old["version"] for old in retried if old["ranges"]],
                "measures": measures,
                "reasons": reasons,
            }
            if not claimed:
                claimed.append(self._claim(candidate.pending, self._run_id, **inputs, **verdict))
            candidate.trained.outline.info |= self._lineage(claimed[0])
            candidate.trained.write(self.store.version(claimed[0]["version"]), overwrite=False)
            self._progress.say(described(text.tally.summary()))
            return claimed[0]

        if earlier is None:
            return first_candidate(training, text, self.store.place.beside("run"), save)
        output = self.store.place / run_name(self._run_id)
        return next_candidate(training, text, earlier, self._pending(), self._settings, output, save)

    def _decide(self, entry: Entry) -> str:
        if entry["version"] in self._ledger.ever_current:
            return PROMOTED
        if entry["reasons"]:
            self.store.keep_only_pending_of(self.store.pointer().version, entry["version"])
            return REJECTED
        if not self.store.advance(self._seen, entry["version"]):
            return OUTDATED
        self.store.keep_only_pending_of(entry["version"])
        return PROMOTED

    def _entry(self, inputs: Sequence[Uri]) -> Entry | None:
        """What this run id has made already, if that still stands; else a new version, if there is new input."""
        attempts = self._ledger.attempts(self._run_id)
        for entry in attempts:
            waiting = (
                not entry["reasons"] and entry["parent"] == self._seen.version and self.store.holds(entry["version"])
            )
            if waiting or entry["version"] in self._ledger.ever_current:
                return entry
        retried = self._ledger.named(self._settings.retry, "--retry")
        for entry in self._ledger.named(self._settings.drop, "--drop"):
            self.store.drop(entry["version"])
        increment = self._increment(inputs, retried) if inputs else Increment()
        for entry in retried:
            tables = {span[0] for span in entry["ranges"]} & {span[0] for span in increment.ranges}
            if not tables and not entry["files"].keys() & increment.files.keys():
                raise SettingError(f"--retry {entry['run_id']}: what that run read is not among the inputs.")
        if increment.parts and (made := self._train(increment, retried)):
            return made
        if self._earlier is None:
            raise InputError("--init needs input to train on.")
        rejected = [entry for entry in attempts if entry["reasons"]]
        return next(iter(rejected[-1:] + self._ledger.attempts(self._run_id + _BASE)), None)

    def execute(self, inputs: Sequence[Uri]) -> dict[str, Any]:
        table = self._settings.publish_table
        if table:
            self._engine.sql.check_publishable(table)
        entry = self._entry(inputs)
        repeated = entry in self._ledger.entries.values()
        status = self._decide(entry) if entry else UNCHANGED
        self._look()
        if table and self._seen.version and status in (PROMOTED, UNCHANGED):
            vectors = self.store.version(self._seen.version) / "vectors"
            self._engine.sql.publish(vectors, self._seen.version, table, self._settings.publish_format)
        outcome: dict[str, Any] = {"status": status, "repeated": repeated, "current": self._seen.version}
        outcome |= {key: entry[key] if entry else None for key in ("version", "reasons", "measures")}
        if status == OUTDATED:
            outcome["reasons"] = ["Another run moved the pointer first. Run this one again."]
        return outcome | {"waiting": self._ledger.waiting(), "changed_files": self._changed_files}


def _job(inputs: Sequence[Uri], store: Uri, run_id: str, given: dict[str, Any], engine: Engine) -> dict[str, Any]:
    run = _Run(engine, store, run_id, given)

    def record(outcome: dict[str, Any]) -> dict[str, Any]:
        outcome = {"run_id": run_id, "time": now(), **outcome}
        if run.store.exists():
            run.store.outcome(run_id).write_json(outcome)
        return outcome

    try:
        with engine.explaining():
            run.open()
            return record(run.execute(inputs))
    except Exception as error:
        if not isinstance(error, NeedsSparkError) or given.get("engine"):
            with contextlib.suppress(Exception):  # the store itself may be what failed
                record({"status": FAILED, "reasons": [cause_of(error)]})
        raise


def refresh(inputs: Sequence[Uri], store: Uri, run_id: str, given: dict[str, Any]) -> dict[str, Any]:
    """Returns the outcome, which is also written into the store, as is a failure."""
    run_name(run_id)
    return run_job(functools.partial(_job, inputs, store, run_id, given), RefreshSettings(**given))
