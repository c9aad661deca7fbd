"""The refresh job: read what is new, train a candidate, check it, and only then move the pointer."""

import contextlib
import time
from collections.abc import Sequence
from typing import Any

import pyarrow.parquet as pq

from spark_emb.analysis.evaluation import read_items
from spark_emb.disclosure import cause_of
from spark_emb.embedding.model import Embedding, read_embedding
from spark_emb.errors import InputError, ModelError, SettingError
from spark_emb.lake import checks
from spark_emb.lake.candidates import Candidate, first_candidate, next_candidate
from spark_emb.lake.fading import NO_PENDING
from spark_emb.lake.inheriting import check_refreshable, heritable, inherited
from spark_emb.lake.ledger import Entry, Ledger
from spark_emb.lake.store import Store, find_model, now, run_name
from spark_emb.progress import Progress
from spark_emb.settings import RefreshSettings
from spark_emb.spark.failures import explained
from spark_emb.spark.hadoop import Hadoop
from spark_emb.spark.increments import Increment, check_publishable, publish, read_increment
from spark_emb.spark.session import session_is_running, spark_session
from spark_emb.spark.tally import described
from spark_emb.spark.train import Training, fitting
from spark_emb.spark.workspace import workspace
from spark_emb.storage import Uri
from spark_emb.text.tokenizer import new_tokenizer

PROMOTED, REJECTED, UNCHANGED, OUTDATED, FAILED = "promoted", "rejected", "unchanged", "outdated", "failed"
_BASE = " base"  # ends the run id of a version that --init-from copied in


class _Run:
    def __init__(self, spark: Any, store: Uri, run_id: str, given: dict[str, Any]) -> None:
        self._spark, self._run_id, self._given, self._locate = spark, run_id, given, Hadoop(spark).locate
        self.store, self._settings = Store(self._locate(store)), RefreshSettings(**given)
        self._progress = Progress(self._settings.quiet)
        self._changed_files: list[str] = []
        self._earlier: Embedding | None = None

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
            self._earlier = read_embedding(self.store.version(self._seen.version))
            self._settings = inherited(self._earlier, self._given)
        check_refreshable(self._settings)

    def _save(self, embedding: Embedding, pending: Any, run_id: str, **facts: Any) -> Entry:
        name = self._ledger.next_name(run_id)
        entry: Entry = {"version": name, "run_id": run_id, "parent": self._seen.version, "created": time.time()}
        entry |= {"files": {}, "ranges": [], "retried": [], "measures": {}, "reasons": [], **facts}
        self.store.create()
        self.store.claim(name, entry)
        with self.store.pending(name).writing() as local:
            local.touch(0o600)
            pq.write_table(pending, local)
        embedding.info |= {
            "version": name,
            "parent": self._seen.version,
            "refresh": heritable(self._settings, self._earlier),
        }
        embedding.save(self.store.version(name))
        return entry

    def _copy_in(self, model: Embedding) -> None:
        self._settings = inherited(model, self._given)
        self.store.advance(self._seen, self._save(model, NO_PENDING, self._run_id + _BASE)["version"])
        self._look()

    def _increment(self, inputs: Sequence[Uri], retried: list[Entry]) -> Increment:
        held = [entry for entry in self._ledger.set_aside() if entry not in retried]
        consumed = self._ledger.consumed_files()

        def is_new(name: str, state: list[int]) -> bool:
            if name in consumed and consumed[name][0] != state[0]:
                self._changed_files.append(name)
            return name not in consumed and all(entry["files"].get(name) != state for entry in held)

        ranges = [*self._ledger.consumed_ranges(), *(span for entry in held for span in entry["ranges"])]
        return read_increment(self._spark, inputs, self._settings, is_new, ranges)

    def _pending(self) -> Any:
        with contextlib.suppress(FileNotFoundError), self.store.pending(str(self._seen.version)).reading() as local:
            return pq.ParquetFile(local).read()
        self._progress.say("This version's counts of rare words are gone, so they start from zero.")
        return NO_PENDING

    def _candidate(self, training: Training, records: Any) -> Candidate:
        output = self.store.place.beside("run") if self._earlier is None else self.store.place / run_name(self._run_id)
        if self._earlier is None:
            training.settings = self._settings = fitting(self._settings, records)
            return first_candidate(training, records, new_tokenizer(self._locate, self._settings), output)
        return next_candidate(training, records, self._earlier, self._pending(), self._settings, output)

    def _train(self, increment: Increment, retried: list[Entry]) -> Entry | None:
        """None if --where leaves nothing new."""
        files = [self._locate(name) for name in self._settings.evaluate]
        for file in files:
            read_items(file)
        with workspace(self._spark.sparkContext) as space:
            training = Training(space, self._settings, self._progress)
            candidate = self._candidate(training, increment.records)
        measures, reasons, entry = candidate.measures, [], None
        if candidate.tally.outcomes:
            if self._earlier:
                measures |= checks.measure(self._earlier, candidate.embedding, files)
                reasons = list(checks.objections(measures, self._ledger, self._earlier, self._settings))
            inputs = {"files": increment.files_read(candidate.tally), "ranges": increment.ranges}
            verdict = {
                "retried": [old["version"] for old in retried if old["ranges"]],
                "measures": measures,
                "reasons": reasons,
            }
            entry = self._save(candidate.embedding, candidate.pending, self._run_id, **inputs, **verdict)
            self._progress.say(described(candidate.tally.summary()))
        if training.checkpoints:
            training.checkpoints.clear()
        return entry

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
        if increment.frames and (made := self._train(increment, retried)):
            return made
        if self._earlier is None:
            raise InputError("--init needs input to train on.")
        rejected = [entry for entry in attempts if entry["reasons"]]
        return next(iter(rejected[-1:] + self._ledger.attempts(self._run_id + _BASE)), None)

    def execute(self, inputs: Sequence[Uri], session_lasts: bool) -> dict[str, Any]:
        table = self._settings.publish_table
        if table:
            check_publishable(self._spark, table, session_lasts)
        entry = self._entry(inputs)
        repeated = entry in self._ledger.entries.values()
        status = self._decide(entry) if entry else UNCHANGED
        self._look()
        if table and self._seen.version and status in (PROMOTED, UNCHANGED):
            model = self.store.version(self._seen.version)
            publish(self._spark, model, self._seen.version, table, self._settings.publish_format)
        outcome: dict[str, Any] = {"status": status, "repeated": repeated, "current": self._seen.version}
        outcome |= {key: entry[key] if entry else None for key in ("version", "reasons", "measures")}
        if status == OUTDATED:
            outcome["reasons"] = ["Another run moved the pointer first. Run this one again."]
        return outcome | {"waiting": self._ledger.waiting(), "changed_files": self._changed_files}


def refresh(inputs: Sequence[Uri], store: Uri, run_id: str, given: dict[str, Any]) -> dict[str, Any]:
    """Returns the outcome, which is also written into the store, as is a failure."""
    run_name(run_id)
    session_lasts = session_is_running()
    with spark_session(RefreshSettings(**given)) as spark:
        run = _Run(spark, store, run_id, given)

        def record(outcome: dict[str, Any]) -> dict[str, Any]:
            outcome = {"run_id": run_id, "time": now(), **outcome}
            if run.store.exists():
                run.store.outcome(run_id).write_json(outcome)
            return outcome

        try:
            with explained():
                run.open()
                return record(run.execute(inputs, session_lasts))
        except Exception as error:
            with contextlib.suppress(Exception):  # the store itself may be what failed
                record({"status": FAILED, "reasons": [cause_of(error)]})
            raise
