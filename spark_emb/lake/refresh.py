"""The refresh job: read what is new, train a candidate, check it, and only then move the pointer."""

import contextlib
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from spark_emb.analysis.evaluation import Successions, read_items
from spark_emb.disclosure import cause_of
from spark_emb.embedding.folder import read_manifest
from spark_emb.embedding.model import read_embedding
from spark_emb.engines.choosing import run_job
from spark_emb.engines.interface import Engine, NeedsSparkError
from spark_emb.errors import InputError, ModelError, SettingError
from spark_emb.lake import checks, proposing
from spark_emb.lake.adopting import adopt
from spark_emb.lake.candidates import Candidate, Parent, first_candidate, next_candidate
from spark_emb.lake.fading import NO_PENDING
from spark_emb.lake.forgetting import forgotten_by
from spark_emb.lake.increments import Increment, is_exhausted, read_increment
from spark_emb.lake.inheriting import Manifest, check_refreshable, heritable, inherited
from spark_emb.lake.ledger import Entry, Ledger, Measures
from spark_emb.lake.listing import Listing
from spark_emb.lake.proposing import FAILED, OUTDATED, PROMOTED, REJECTED, UNCHANGED
from spark_emb.lake.seen import SeenIndex
from spark_emb.lake.store import Store, find_model, now, run_name
from spark_emb.pipeline.held_out import events_if_any
from spark_emb.pipeline.stored import open_stored
from spark_emb.pipeline.tally import described
from spark_emb.pipeline.train import Training
from spark_emb.progress import Progress
from spark_emb.settings import RefreshSettings
from spark_emb.storage import Place, Uri
from spark_emb.text.tokenizer import Tokenizer, new_tokenizer

_BASE = " base"  # ends the run id of a version that --init-from copied in
_MOST_FILES_NAMED = 20
_Tests = dict[Place, Successions | None]  # None for a file of analogies or of rated pairs


class _Run:
    def __init__(self, engine: Engine, store: Uri, run_id: str, given: dict[str, Any]) -> None:
        self._engine, self._run_id, self._given = engine, run_id, given
        self.store, self._settings = Store(engine.locate(store)), RefreshSettings(**given)
        self._progress = Progress(self._settings.quiet)
        self._earlier: Manifest | None = None
        self._claimed: Entry | None = None
        self._passed_over: dict[str, Any] = {"seen_records": 0, "seen_files": 0, "changed_files": []}
        self.is_decided = False

    def open(self) -> None:
        """Refuses a mistyped path, and a second start."""
        creating = self._settings.init or self._settings.init_from
        if self._settings.init and self._settings.init_from:
            raise SettingError("Pass --init or --init-from, not both.")
        self.store.check_new()
        self._ledger, self._forgotten = Ledger.of(self.store), forgotten_by(self.store)
        if not creating and not self._ledger.current:
            raise ModelError(
                f"{self.store} is not a store yet. To start a new space there, pass --init or --init-from."
            )
        own_ids = self._run_id, self._run_id + _BASE
        if creating and self._ledger.current and self._ledger.lineage[-1]["run_id"] not in own_ids:
            raise ModelError(f"{self.store} is a store already. Leave out --init and --init-from to refresh it.")
        if self._settings.init_from and not self._ledger.current:
            self._copy_in(find_model(self._settings.init_from, self._engine.locate))
        self._index = SeenIndex(self.store, self._ledger)
        if self._ledger.current:
            self._earlier = read_manifest(self.store.version(self._ledger.current))
            self._settings = inherited(self._earlier, self._index.settings | self._given)
        check_refreshable(self._settings)

    def _lineage(self, entry: Entry) -> dict[str, Any]:
        """What a version's manifest says of its store."""
        settings = heritable(self._settings, self._earlier)
        return {"version": entry["version"], "parent": entry["parent"], "refresh": settings}

    def _copy_in(self, place: Place) -> None:
        model = read_embedding(place)
        model.info.get("refresh", {}).pop("publish_table", None)  # the table stays the other store's
        self._settings = inherited(model.info, self._given)
        entry = proposing.claim(self.store, self._ledger, self._run_id + _BASE)
        model.info |= self._lineage(entry)
        SeenIndex(self.store, self._ledger).add_version(entry, {})
        proposing.fill(self.store, entry["version"], self._forgotten, NO_PENDING, model.save)
        proposing.decide(self.store, entry)
        self._ledger = Ledger.of(self.store)

    def _pending(self, version: str) -> pa.Table:
        with contextlib.suppress(FileNotFoundError), self.store.pending(version).reading() as local:
            return pq.ParquetFile(local).read()
        self._progress.say("This version's counts of rare words are gone, so they start from zero.")
        return NO_PENDING

    def _parent(self, version: str) -> Parent:
        """With this run's further stop words, and without the forgotten words."""
        model, settings = open_stored(self._engine, self.store.version(version)), self._settings
        stop_words = {*model.outline.tokenizer.stop_words, *new_tokenizer(self._engine.locate, settings).stop_words}
        tokenizer = Tokenizer(settings.tokenizer, tuple(sorted(stop_words)), model.outline.tokenizer.phrases)

        def unwanted(words: pa.Array) -> np.ndarray:
            is_stop_word = pc.is_in(words, pa.array(stop_words, pa.large_string())).to_numpy(zero_copy_only=False)
            return is_stop_word | self._forgotten.among(words, bool(tokenizer.phrases))

        return Parent(model, self._forgotten.cleaned(tokenizer), self._pending(version), unwanted)

    def _save(self, increment: Increment, parent: Parent | None, tests: _Tests, candidate: Candidate) -> Entry:
        measures: Measures = candidate.measures | {"scores": {}}
        reasons = []
        if parent and tests:
            before = read_embedding(self.store.version(str(self._ledger.current)))
            measures["scores"] = checks.scores(before, candidate.trained.embedding(), tests)
        if parent:
            stored_tokens = int(parent.model.outline.vocabulary.counts.sum())
            reasons = list(checks.objections(measures, self._ledger, stored_tokens, self._settings))
        if self._claimed is None:  # else an executor was lost while the version was written
            facts = {"files": increment.files, "where": self._settings.where, "measures": measures, "reasons": reasons}
            self._claimed = proposing.claim(self.store, self._ledger, self._run_id, **facts)
        entry = self._claimed
        increment.save_fingerprints(self._engine, self.store.seen)
        self._index.add_version(entry, increment.holders)
        candidate.trained.outline.info |= self._lineage(entry)
        if parent:  # a table's type must not change overnight
            candidate.trained.outline.info["integer_words"] = parent.model.outline.info.get("integer_words", False)
        write = functools.partial(candidate.trained.write, overwrite=False)
        proposing.fill(self.store, entry["version"], self._forgotten, candidate.pending, write)
        return entry

    def _read_tests(self) -> _Tests:
        """Before training, so that a bad file costs nothing."""
        tests: _Tests = {}
        for name in self._settings.evaluate:
            file = self._engine.locate(name)
            tests[file] = events_if_any(self._engine, name, Tokenizer("whitespace"), self._settings)
            if tests[file] is None:
                read_items(file)
        return tests

    def _train(self, increment: Increment) -> Entry | None:
        """None if there is nothing new after all."""
        tests = self._read_tests()
        current, training = self._ledger.current, Training(self._engine, self._settings, self._progress)
        parent = self._parent(current) if current and increment.files else None
        text = training.tokenize(increment.records, parent.tokenizer if parent else None, announced=False)
        self._progress.say(described(text.tally.summary()))
        if current and not increment.files:
            increment.save_fingerprints(self._engine, self.store.seen)
            self._index.amend(current, increment.holders, {})
            return None
        self._settings = dataclasses.replace(self._settings, tokenizer=text.tokenizer.name)
        save = functools.partial(self._save, increment, parent, tests)
        if parent is None:
            return first_candidate(training, text, self.store.place.beside("run"), save)
        return next_candidate(training, text, parent, self._settings, self.store.place / run_name(self._run_id), save)

    def _drop(self) -> None:
        """The records count as seen from now on, so that they stay out wherever they move."""
        for version in self._ledger.named(self._settings.drop, "--drop"):
            files = self._ledger.held_back().get(version, {})
            given_up = {file: holder for file, holder in self._index.holders_of(version).items() if file in files}
            self._index.amend(str(self._ledger.current), given_up, {})
            self.store.drop(version)
            self._ledger.dropped.add(version)

    def _files_to_read(self, listing: Listing) -> list[str]:
        """Held-back files wait for --retry. A run's own join in if it has anything else to read."""
        ledger, where = self._ledger, self._settings.where or None
        held, retried_files = ledger.held_back(), set[str]()
        for version in ledger.named(self._settings.retry, "--retry"):
            run_id = ledger.entries[version]["run_id"]
            if version in ledger.dropped:
                raise SettingError(f"--retry {run_id}: that run's input was given up with --drop.")
            if version in held and not held[version].keys() & listing.files.keys():
                raise SettingError(f"--retry {run_id}: what that run read is not among the inputs.")
            retried_files |= held.get(version, {}).keys()

        def not_held_by(versions: set[str]) -> list[str]:
            waiting = {(file, *state) for version in versions for file, state in held[version].items()}
            return [
                name for name in unread if name in retried_files or (name, *listing.files[name].state) not in waiting
            ]

        unread = [
            name
            for name, listed in listing.files.items()
            if not is_exhausted(self._index.holders.get(name), listed.state, where)
        ]
        self._passed_over["seen_files"] = len(listing.files) - len(unread)
        unread = listing.worth_opening(unread, where)
        own = {entry["version"] for entry in ledger.attempts(self._run_id)} - ledger.dropped
        return not_held_by(held.keys() - own) if not_held_by(set(held)) else []

    def _check_stop_words(self, earlier: Manifest) -> None:
        """Without a new version, further ones would be lost."""
        if self._settings.stop_words:
            wanted = self._forgotten.cleaned(new_tokenizer(self._engine.locate, self._settings)).stop_words
            if not set(wanted) <= set(earlier["tokenizer"]["stop_words"]):
                raise SettingError(
                    "Nothing is new, so no version can take these --stop-words. Pass them with new input."
                )

    def _keep_settings(self, status: str) -> None:
        """A run that makes no current version still changes the store's settings; a rejected one, only its filter."""
        if self._earlier and status in (UNCHANGED, REJECTED):
            lasting = heritable(self._settings, self._earlier)
            names = lasting.keys() if status == UNCHANGED else {"where"}
            before = self._earlier["refresh"] | self._index.settings
            changed = {name: lasting[name] for name in names & self._given.keys() if lasting[name] != before.get(name)}
            self._index.amend(str(self._ledger.current), {}, changed)

    def _publish(self, table: str, table_format: str) -> None:
        """Again, if a rival has moved the pointer or forgotten words meanwhile."""
        self.store.note_published(table, table_format)
        while True:
            current, forgotten = str(self.store.current()), forgotten_by(self.store)
            self._engine.sql.publish(self.store.version(current) / "vectors", current, table, table_format)
            if (current, forgotten) == (self.store.current(), forgotten_by(self.store)):
                return

    def _entry(self, inputs: Sequence[Uri]) -> Entry | None:
        """What this run id has made already, if that still stands; else a new version, if there is new input."""
        ledger, engine = self._ledger, self._engine
        if promoted := ledger.promoted_attempt(self._run_id):
            return promoted
        attempts = ledger.attempts(self._run_id)
        for entry in attempts:
            is_undecided = not entry["reasons"] and entry["version"] not in ledger.history.retired
            if is_undecided and entry["parent"] == ledger.current and self.store.holds(entry["version"]):
                return entry
        self._drop()
        listing = Listing.of(engine, inputs, self.store.place, self._settings)
        self._passed_over["changed_files"] = adopt(engine, listing, ledger, self._index, self.store.seen)
        if names := self._files_to_read(listing):
            with self._progress.reading("count", engine.description, engine.share_read):
                where = self._settings.where or None
                increment = read_increment(engine, listing, names, self._index.holders, self.store.seen, where)
            self._passed_over["seen_records"] = increment.seen_records
            if made := self._train(increment):
                return made
        if self._earlier is None:
            raise InputError("--init needs input to train on.")
        rejected = [entry for entry in attempts if entry["reasons"]]
        if not rejected:
            self._check_stop_words(self._earlier)
        return next(iter(rejected[-1:] + ledger.attempts(self._run_id + _BASE)), None)

    def outcome(self, status: str, entry: Entry | None, repeated: bool) -> dict[str, Any]:
        ledger = Ledger.of(self.store)
        outcome: dict[str, Any] = {"status": status, "repeated": repeated, "current": ledger.current}
        outcome |= {key: entry.get(key) if entry else None for key in ("version", "reasons", "measures")}
        if status == OUTDATED:
            outcome["reasons"] = ["Another job changed the store first. Run this one again."]
        waiting = ledger.waiting()
        held_back = {run_id: files[:_MOST_FILES_NAMED] for run_id, files in waiting.items()}
        where = self._settings.where or None
        return outcome | {"where": where, **self._passed_over, "waiting": list(waiting), "held_back": held_back}

    def execute(self, inputs: Sequence[Uri]) -> dict[str, Any]:
        table = self._settings.publish_table
        tables = {table: self._settings.publish_format} if table else self.store.published_tables()
        for name in tables:
            self._engine.sql.check_publishable(name)
        entry = self._entry(inputs)
        status = proposing.decide(self.store, entry) if entry else UNCHANGED
        self._keep_settings(status)
        self.is_decided = status in (PROMOTED, UNCHANGED)
        for name, table_format in tables.items() if self.is_decided else ():
            self._publish(name, table_format)
        return self.outcome(status, entry, repeated=entry in self._ledger.entries.values())


def _job(inputs: Sequence[Uri], store: Uri, run_id: str, given: dict[str, Any], engine: Engine) -> dict[str, Any]:
    run = _Run(engine, store, run_id, given)

    def write(outcome: dict[str, Any]) -> dict[str, Any]:
        outcome = {"run_id": run_id, "time": now(), **outcome}
        if run.store.exists():
            run.store.outcome(run_id).write_json(outcome)
        return outcome

    def record(outcome: dict[str, Any]) -> dict[str, Any]:
        """Another run with this id may have been promoted. It is looked for last, so that no later write hides it."""
        written = write(outcome)
        if not run.is_decided and (twin := Ledger.of(run.store).promoted_attempt(run_id)):
            return write(run.outcome(PROMOTED, twin, repeated=True))
        return written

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
    return run_job(functools.partial(_job, inputs, store, run_id, given), RefreshSettings(**given), store)
