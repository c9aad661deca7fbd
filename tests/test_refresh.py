import dataclasses
import json
import os
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

import spark_emb
from spark_emb.errors import ModelError, SettingError
from spark_emb.lake.store import Store
from spark_emb.storage import locate
from tests import planted
from tests.test_model import random_embedding

pytestmark = pytest.mark.usefixtures("engine")
SETTINGS = planted.SMALL | {"epochs": 2}
COLOURS = planted.TOPICS["colour"]


class Lake:
    def __init__(self, root):
        self.input, self.store = root / "input", root / "store"

    def add(self, day, texts=None, extra=()):
        (self.input / f"date={day}").mkdir(parents=True, exist_ok=True)
        (self.input / f"date={day}/a b.txt").write_text("\n".join([*(texts or planted.documents(600, day)), *extra]))

    def refresh(self, run_id, **settings):
        return spark_emb.refresh(self.input, self.store, run_id, **{"quiet": True} | settings)

    def current(self):
        return spark_emb.load(self.store)


@pytest.fixture(scope="module")
def first(spark, tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("lake"))
    lake.add(0, planted.documents(), ["teal red blue", "teal green", "rareperson w1"])
    assert lake.refresh("first", init=True, **SETTINGS)["status"] == "promoted"
    return lake


@pytest.fixture
def lake(first, tmp_path):
    lake = Lake(tmp_path)
    shutil.copytree(first.store, lake.store)
    return lake


def garbage(day):
    words = np.random.default_rng(day).permutation(" ".join(planted.documents(600, day)).split())
    return [" ".join(line) for line in words.reshape(-1, 10)]


def test_a_store_starts_only_on_request_and_keeps_its_space(first, tmp_path):
    with pytest.raises(ModelError, match="pass --init"):
        spark_emb.refresh(first.input, tmp_path / "typo", "a")
    with pytest.raises(SettingError, match="not --loss hs"):
        spark_emb.refresh(first.input, tmp_path / "tree", "a", init=True, loss="hs")
    assert os.listdir(tmp_path) == []
    with pytest.raises(ModelError, match="is a store already"):
        first.refresh("again", init=True)
    with pytest.raises(SettingError, match="has --dim 16"):
        first.refresh("wider", dim=32)
    assert json.loads((first.store / "runs/wider.json").read_text())["status"] == "failed"
    assert first.refresh("first", init=True)["version"] == "first"
    assert first.refresh("nothing")["status"] == "unchanged"


def test_new_words_land_among_their_kin_and_no_day_is_trained_twice(lake):
    with_mauve = planted.TOPICS | {"colour": [*COLOURS, "mauve"]}
    lake.add(1, planted.documents(1200, 1, with_mauve), ["teal red"] * 3)
    lake.add(2)
    outcome = lake.refresh("scheduled__2024-01-01T00:00:00+00:00", where="date = 1")
    current = lake.current()
    assert (outcome["status"], outcome["measures"]["cosine"] > 0.98) == ("promoted", True)
    assert current.info["training"]["redone"] == 0
    assert current.neighbors("mauve", 1)[0][0] in COLOURS
    assert "teal" in current  # twice at first, and three times now
    assert "rareperson" not in current
    assert [path.parent.name for path in lake.store.rglob("*.parquet") if b"rareperson" in path.read_bytes()] == [
        "private"
    ]

    assert lake.refresh("scheduled__2024-01-01T00:00:00+00:00")["version"] == outcome["version"]
    assert lake.refresh("second", pending_days=0)["measures"]["volume"] == 6000
    assert "rareperson" not in pq.read_table(lake.store / "private")["word"].to_pylist()
    assert len(os.listdir(lake.store / "versions")) == 3
    assert np.array_equal(spark_emb.load(f"{lake.store}@{outcome['version']}").vectors, current.vectors)


def test_a_bad_day_is_rejected_reported_and_blocks_nothing(lake, cli):
    lake.add(1, garbage(1))
    rejected = cli("refresh", lake.input, "--store", lake.store, "--run-id", "bad")
    assert (rejected.status, "looks like words shuffled" in rejected.err) == (3, True)
    assert (lake.current().info["version"], len(spark_emb.load(f"{lake.store}@bad"))) == ("first", len(lake.current()))
    assert lake.refresh("bad")["version"] == "bad"

    lake.add(2)
    outcome = lake.refresh("good")
    assert (outcome["status"], outcome["measures"]["volume"], outcome["waiting"]) == ("promoted", 6000, ["bad"])
    lake.add(3, ["red blue"])
    assert "--min-volume" in lake.refresh("tiny")["reasons"][0]
    assert lake.refresh("tidy", drop=["tiny"])["waiting"] == ["bad"]
    with pytest.raises(SettingError, match="not among the inputs"):
        spark_emb.refresh(lake.input / "date=2", lake.store, "retry", retry=["bad"])
    assert lake.refresh("retry", retry=["bad"])["status"] == "rejected"
    lake.add(1)
    outcome = lake.refresh("bad")
    assert (outcome["status"], outcome["version"], outcome["waiting"]) == ("promoted", "bad~2", [])


def test_a_loosened_bound_holds_for_one_run(lake):
    lake.add(1, garbage(1))
    assert lake.refresh("a", min_signal=0, min_cosine=0)["status"] == "promoted"
    assert lake.current().info["refresh"]["min_signal"] == 0.25


def test_drift_and_evaluation_files_can_reject(lake, tmp_path):
    swapped = planted.TOPICS | {"colour": ["dog", *COLOURS[1:]], "pet": ["red", *planted.TOPICS["pet"][1:]]}
    lake.add(1, planted.documents(3000, 1, swapped))
    pairs, before = [(a, b) for a in planted.TOPIC_OF for b in ("red", "dog") if a != b], lake.current()
    (tmp_path / "pairs").write_text("".join(f"{a} {b} {before.similarity(a, b)}\n" for a, b in pairs))
    reasons = " ".join(lake.refresh("a", evaluate=[str(tmp_path / "pairs")], min_cosine=0.9999)["reasons"])
    assert ("--max-score-drop" in reasons, "--min-cosine" in reasons) == (True, True)
    moved = spark_emb.compare(lake.store, f"{lake.store}@a", k=2).moved
    assert {word for word, _ in moved} == {"red", "dog"}


def test_rolling_back_pruning_and_fixed_versions(lake, cli, spark, corpus, tmp_path):
    lake.add(1)
    lake.refresh("second", publish_table="words")
    assert spark.sql("SELECT DISTINCT version FROM words").collect()[0][0] == "second"
    assert cli("promote", f"{lake.store}@first").status == 0
    assert cli("versions", lake.store).out == "* first\n  second\n"
    outcome = lake.refresh("third", publish_table="words")
    assert (outcome["status"], outcome["waiting"]) == ("unchanged", ["second"])
    assert spark.sql("SELECT DISTINCT version FROM words").collect()[0][0] == "first"

    assert "Name one" in cli("embed", lake.store, corpus, "--output", tmp_path / "out", "--as", "ids").err
    assert (
        json.loads(cli("embed", lake.store, corpus, "--output", tmp_path / "out", "--json").out)["version"] == "first"
    )
    assert cli("prune", lake.store, "--keep", 1).out == ""
    cli("promote", f"{lake.store}@second")
    assert cli("prune", lake.store, "--keep", 1).out == "Deleted first\n"
    assert "has no version first" in cli("promote", f"{lake.store}@first").err


def test_a_run_that_started_from_an_outdated_version_is_not_promoted(lake, monkeypatch):
    lake.add(1)
    lake.add(2)
    claim = Store.claim

    def overtaken(store, name, entry):
        if name == "slow":
            lake.refresh("fast", where="date = 2")
        claim(store, name, entry)

    monkeypatch.setattr(Store, "claim", overtaken)
    outcome = lake.refresh("slow", where="date = 1")
    assert (outcome["status"], outcome["current"]) == ("outdated", "fast")
    outcome = lake.refresh("slow")
    assert (outcome["status"], outcome["measures"]["volume"], lake.current().info["parent"]) == (
        "promoted",
        6000,
        "fast",
    )


@pytest.mark.parametrize("step", ["version", "advance", "outcome"])
def test_a_run_that_stops_while_writing_leaves_a_whole_version_and_can_be_repeated(lake, monkeypatch, step):
    lake.add(1)
    original = getattr(Store, step)

    def stop(store, *arguments):
        if "second" in arguments:
            raise KeyboardInterrupt
        return original(store, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Store, step, stop)
        with pytest.raises(KeyboardInterrupt):
            lake.refresh("second")
    assert lake.current().info["version"] == ("second" if step == "outcome" else "first")
    assert lake.refresh("second")["status"] == "promoted"
    assert len(Store(locate(lake.store)).versions()) == 2


def test_a_table_is_consumed_by_ranges(lake, spark):
    spark.sql("DROP TABLE IF EXISTS days")

    def append(day, texts):
        frame = spark.createDataFrame([(text,) for text in texts], "text string")
        frame.selectExpr("text", f"timestamp'2024-01-0{day} 10:00:00.000001' AS loaded").write.saveAsTable(
            "days", mode="append"
        )

    def refresh(run_id, **settings):
        return spark_emb.refresh("days", lake.store, run_id, format="table", quiet=True, **settings)

    append(2, garbage(2))
    with pytest.raises(SettingError, match="--range-column"):
        refresh("a")
    assert refresh("a", range_column="loaded")["status"] == "rejected"
    append(1, planted.documents(300, 1))
    append(3, planted.documents(300, 3))
    assert refresh("b", range_column="loaded")["measures"]["volume"] == 6000
    assert spark_emb.refresh("default.Days", lake.store, "c")["status"] == "unchanged"
    assert refresh("d", retry=["a"])["measures"]["volume"] == 6000


@pytest.mark.parametrize("kind", ["imported", "cbow with n-grams"])
def test_a_store_can_start_from_a_model(model, corpus, tmp_path, kind):
    if kind == "imported":
        spark_emb.export_vectors(model, "glove", tmp_path / "a.txt")
        spark_emb.import_vectors(tmp_path / "a.txt").save(tmp_path / "model")
    else:
        spark_emb.train(corpus, tmp_path / "model", model="cbow", ngrams=(3, 5), **SETTINGS)
    lake = Lake(tmp_path)
    lake.add(1, planted.documents(1200, 1, planted.TOPICS | {"colour": [*COLOURS, "mauve"]}))
    outcome = lake.refresh("a", init_from=tmp_path / "model", sample=0)
    assert outcome["status"] == "promoted"
    assert spark_emb.compare(tmp_path / "model", lake.store).cosine > 0.98
    assert lake.current().neighbors("mauve", 1)[0][0] in COLOURS


def test_a_rotated_copy_aligns_and_its_changes_are_listed():
    old, new = random_embedding(500), random_embedding(500)
    new.vectors[7] *= -1
    new.vectors = (new.vectors @ np.linalg.qr(np.random.default_rng(1).normal(size=(12, 12)))[0]).astype(np.float32)
    new.vocabulary = dataclasses.replace(
        new.vocabulary, words=random_embedding([*old.words[:-1], "fresh"]).vocabulary.words
    )
    found = spark_emb.compare(old, new)
    assert found.cosine < 0.5 < 0.999 < found.aligned_cosine
    assert found.neighbor_overlap > 0.98
    assert (found.moved[0][0], found.commonest_new, found.commonest_lost) == ("w7", ["fresh"], ["w499"])
