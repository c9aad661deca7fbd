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
def first(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("lake"))
    lake.add(0, planted.documents(), ["teal red blue", "teal green", "rareperson w1"])
    assert lake.refresh("first", init=True, engine="process", **SETTINGS)["status"] == "promoted"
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
    assert lake.refresh("second", pending_days=0, where="")["measures"]["volume"] == 6000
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
    spark.sql("DROP TABLE IF EXISTS words")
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
    outcome = lake.refresh("slow", where="")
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


def test_the_filter_holds_until_it_is_replaced(lake):
    def add(day):
        texts = [("en", text) for text in planted.documents(600, day)] + [("de", "rot blau hund")] * 400
        lake.input.mkdir(exist_ok=True)
        (lake.input / f"{day}.csv").write_text("lang,text\n" + "".join(f"{lang},{text}\n" for lang, text in texts))

    add(1)
    lake.refresh("a", where="lang = 'en'")
    add(2)
    assert lake.refresh("b")["where"] == lake.current().info["refresh"]["where"] == "lang = 'en'"
    assert "rot" not in lake.current()
    outcome = lake.refresh("c", where="", min_signal=0)
    assert (outcome["measures"]["volume"], outcome["seen_records"], "rot" in lake.current()) == (2400, 1200, True)
    assert lake.refresh("d", where="lang = 'fr'")["status"] == "unchanged"
    add(3)
    assert lake.refresh("e")["status"] == "unchanged"


def test_a_narrow_filter_still_knows_its_records_after_a_compaction(lake):
    rows = [f"{'de' if n % 12 == 0 else 'en'},{text}\n" for n, text in enumerate(planted.documents(1200, 1))]
    lake.input.mkdir()
    for part in range(11):
        (lake.input / f"{part}.csv").write_text("".join(["lang,text\n", *rows[part::11]]))
    lake.refresh("all")
    shutil.rmtree(lake.input)
    lake.input.mkdir()
    (lake.input / "compacted.csv").write_text("".join(["lang,text\n", *rows]))
    outcome = lake.refresh("few", where="lang = 'de'")
    assert (outcome["status"], outcome["seen_records"]) == ("unchanged", 100)


def test_dropped_records_stay_out_when_they_move_and_settings_outlast_a_quiet_night(lake):
    lake.add(1, garbage(1))
    lake.refresh("bad")
    assert lake.refresh("tidy", drop=["bad"], min_count=7)["status"] == "unchanged"
    (lake.input / "date=1/a b.txt").rename(lake.input / "moved.txt")
    lake.add(2)
    outcome = lake.refresh("good")
    assert (outcome["status"], outcome["measures"]["volume"]) == ("promoted", 6000)
    assert lake.current().info["refresh"]["min_count"] == 7


def test_later_stop_words_leave_the_vocabulary(lake, tmp_path):
    (tmp_path / "stop.txt").write_text("Red\n")
    lake.add(1)
    assert lake.refresh("a", stop_words=tmp_path / "stop.txt")["status"] == "promoted"
    assert lake.refresh("quiet", stop_words=tmp_path / "stop.txt")["status"] == "unchanged"
    lake.add(2)
    lake.refresh("b")
    assert ("red" in lake.current(), lake.current().tokenizer(["red blue"])) == (False, [["blue"]])


def test_too_much_volume_is_rejected_and_a_late_file_does_not_hide_a_held_day(lake):
    lake.add(1)
    lake.refresh("usual")
    lake.add(2, planted.documents(6000, 2))
    assert "--max-volume" in lake.refresh("flood")["reasons"][0]
    (lake.input / "date=2/late.txt").write_text("\n".join(planted.documents(200, 9)))
    outcome = lake.refresh("flood")
    assert (outcome["status"], len(outcome["held_back"]["flood"])) == ("rejected", 2)
    outcome = lake.refresh("accepted", retry=["flood"], max_volume=0)
    assert (outcome["status"], outcome["measures"]["volume"], outcome["waiting"]) == ("promoted", 62_000, [])


def test_prune_keeps_good_versions_and_promote_refuses_a_damaged_one(lake, cli):
    for day, texts in enumerate([None, garbage(2), garbage(3)], 1):
        lake.add(day, texts)
        lake.refresh(f"day{day}")
    assert cli("prune", lake.store, "--keep", 2).out == ""
    next((lake.store / "versions/first/output").iterdir()).write_bytes(b"damaged")
    assert "is damaged" in cli("promote", f"{lake.store}@first").err
    assert lake.current().info["version"] == "day1"


def test_damaged_bookkeeping_is_named_and_can_be_repaired(lake, cli):
    (lake.store / "pointer/backup.json").write_text("{}")
    assert lake.current().info["version"] == "first"
    (lake.store / "pointer/0000000001.json").write_text("")
    assert "pointer/0000000001.json is damaged" in cli("info", lake.store).err
    assert cli("promote", f"{lake.store}@first").status == 0
    (lake.store / "ledger/first.json").write_text("")
    with pytest.raises(ModelError, match=r"ledger/first\.json is damaged.*delete it"):
        lake.refresh("a")
    (lake.store / "ledger/first.json").unlink()
    lake.add(1)
    assert lake.refresh("a")["status"] == "promoted"


def test_of_two_runs_with_one_id_the_outcome_tells_of_the_promoted(lake, monkeypatch):
    lake.add(1)
    claim = Store.claim

    def overtaken(store, name, entry):
        monkeypatch.setattr(Store, "claim", claim)
        lake.refresh("twin")
        claim(store, name, entry)

    monkeypatch.setattr(Store, "claim", overtaken)
    with pytest.raises(ModelError, match="same --run-id"):
        lake.refresh("twin")
    assert json.loads((lake.store / "runs/twin.json").read_text())["status"] == "promoted"


def test_a_table_needs_no_range_column_and_a_bad_clock_stops_nothing(lake, spark):
    def write(rows, mode):
        spark.createDataFrame(rows, "text string, loaded string").write.saveAsTable("days", mode=mode)

    def volume(run_id, source="days"):
        outcome = spark_emb.refresh(source, lake.store, run_id, format="table", quiet=True)
        return outcome["measures"]["volume"] if outcome["measures"] else 0

    first = [(text, "2024-01-02") for text in planted.documents(300, 1)] + [("red blue", "2099-01-01")]
    late = [(text, "2024-01-01") for text in planted.documents(300, 2)]
    write(first, "overwrite")
    assert volume("a") == 3002
    write(late, "append")
    assert volume("b", "default.Days") == 3000
    write(late + first, "overwrite")
    spark.sql("CREATE OR REPLACE TEMPORARY VIEW all_days AS SELECT * FROM days")
    assert (volume("c"), volume("d", "all_days"), volume("e", "all_days")) == (0, 0, 0)


def test_a_store_of_the_first_release_goes_on_without_training_twice(lake, spark):
    lake.add(1)
    rows = [(text, day) for day in (1, 2) for text in planted.documents(300, 10 + day)]
    spark.createDataFrame(rows, "text string, day int").write.saveAsTable("old_days", mode="overwrite")
    shutil.rmtree(lake.store / "private/_seen")
    entry, file = json.loads((lake.store / "ledger/first.json").read_text()), lake.input / "date=1/a b.txt"
    entry |= {"files": {str(file): [file.stat().st_size, 0]}, "ranges": [["spark_catalog.default.old_days", "1", "1"]]}
    (lake.store / "ledger/first.json").write_text(json.dumps(entry))
    assert lake.refresh("a")["status"] == "unchanged"
    file.rename(lake.input / "compacted.txt")
    assert lake.refresh("b")["seen_records"] == 600
    outcome = spark_emb.refresh("old_days", lake.store, "c", format="table", range_column="day", quiet=True)
    assert (outcome["measures"]["volume"], outcome["seen_records"]) == (3000, 300)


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
