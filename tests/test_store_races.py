"""Refresh, promote, prune and forget, interleaved and killed on a store with no atomic rename or conditional write."""

import functools
import itertools
import os
import random

import pyarrow as pa
import pytest

from spark_emb.embedding import folder
from spark_emb.embedding.forgetting import without
from spark_emb.embedding.model import read_embedding
from spark_emb.errors import ModelError
from spark_emb.lake import proposing
from spark_emb.lake import store as stores
from spark_emb.lake.forgetting import forget_in_store, forgotten_by
from spark_emb.lake.ledger import Ledger
from spark_emb.lake.store import Store
from spark_emb.storage.agreement import create_once
from tests.interleaving import FAULT_KINDS, Fault, Killed, MemoryStore, at_random, interleave
from tests.test_model import random_embedding

WORDS = ["red", "blue", "zelda", "quillon", "dog"]
SEEDS = int(os.environ.get("SPARK_EMB_SCHEDULES", 9))


@pytest.fixture(autouse=True)
def on_the_jobs_own_thread(monkeypatch):
    monkeypatch.setattr(folder, "_FILES_AT_ONCE", 1)
    monkeypatch.setattr(stores, "_READS_AT_ONCE", 1)


def refresh(run_id, root):
    """A refresh's dealings with the store, around a model that needs no training."""
    store = Store(root)
    ledger, forgotten = Ledger.of(store), forgotten_by(store)
    model = without(random_embedding(WORDS), forgotten)
    entry = proposing.claim(store, ledger, run_id)
    proposing.fill(store, entry["version"], forgotten, pa.table({"word": model.words}), model.save)
    return proposing.decide(store, entry)


JOBS = {
    "refresh": functools.partial(refresh, "c"),
    "another refresh": functools.partial(refresh, "d"),
    "promote": lambda root: Store(root).promote("a"),
    "prune": lambda root: Store(root).prune(1),
    "forget": lambda root: forget_in_store(Store(root), ["zelda"]),
    "another forget": lambda root: forget_in_store(Store(root), ["quillon"]),
}
FORGOTTEN = {"forget": "zelda", "another forget": "quillon"}


def holds(files, word):
    return [key for key, content in files.objects.items() if word.encode() in content]


def check_schedule(start, names, seed):
    files, chance = start.copy(), random.Random(seed)
    store, opened = Store(files.root()), {}

    def current_is_whole(run):
        version = store.existing_version(store.current())
        state = tuple(files.under(version.path))
        if state not in opened:
            opened[state] = read_embedding(version)

    fault = Fault(chance.choice(names), chance.randrange(120), chance.choice(FAULT_KINDS)) if seed % 3 else None
    run = interleave(files, {name: JOBS[name] for name in names}, at_random(seed), fault, current_is_whole)
    story = "\n".join([f"seed {seed}", *run.trace[-60:]])
    assert all(isinstance(error, ModelError | OSError | Killed) for error in run.errors.values()), (run.errors, story)
    ledger = Ledger.of(store)
    for name, version in (("refresh", "c"), ("another refresh", "d")):
        if name in run.results:
            assert (run.results[name] == "promoted") == (version in ledger.history.ever_current), story
    if {"c", "d"} <= ledger.history.ever_current:
        assert {"c", "d"} <= {entry["version"] for entry in ledger.lineage}, story
    if fault is None:
        assert run.results, story
    for name in FORGOTTEN.keys() & set(names):
        if run.errors or fault:
            JOBS[name](files.root())
        assert holds(files, FORGOTTEN[name]) == [], story


@pytest.mark.parametrize("names", list(itertools.combinations(JOBS, 2)), ids=" and ".join)
def test_two_jobs_leave_a_whole_current_version(names):
    start = MemoryStore(conditional_create=False)
    for run_id in "ab":
        assert refresh(run_id, start.root()) == "promoted"
    for seed in range(SEEDS):
        check_schedule(start, names, seed)


def test_one_of_three_writers_creates_a_file_without_a_conditional_write():
    for seed in range(300):
        files, seen = MemoryStore(conditional_create=False), set()
        jobs = {name: lambda root, name=name: create_once(root / "1.json", {"writer": name}) for name in "abc"}
        fault = Fault("a", seed % 12, "kill") if seed % 2 else None
        run = interleave(
            files, jobs, at_random(seed), fault, lambda _, f=files, s=seen: s.add(f.objects.get("root/1.json"))
        )
        winner = (files.root() / "1.json").read_json()["writer"]
        assert len(seen - {None}) == 1, run.trace
        assert run.results == {name: name == winner for name in run.results}
        assert {"b", "c"} <= run.results.keys()
