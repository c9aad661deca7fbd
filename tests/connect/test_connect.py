"""Every job through Spark Connect gives what it gives in this process."""

import json
import os
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.ml import Pipeline, PipelineModel

import spark_emb
from spark_emb.embedding.model import from_vectors
from spark_emb.errors import InputError, SettingError
from spark_emb.ml import Word2Vec, Word2VecModel
from tests import planted, processes, test_engines
from tests.connect.conftest import NO_JAVA
from tests.planted import SMALL
from tests.processes import SMALL_FLAGS, SPARK_EMB

MESSAGE_LIMIT = 128 << 20


def assert_same(found, expected):
    assert list(planted.counts(found).items()) == list(planted.counts(expected).items())
    assert found.vectors.tobytes() == expected.vectors.tobytes()


def test_the_verbs_keep_their_order(platform, tmp_path):
    test_engines.test_the_verbs_keep_their_order(platform, tmp_path)


@pytest.mark.parametrize("layout", [{"partitions": 1}, {"partitions": 3, "rounds": 1, "ngrams": (3, 4)}], ids=str)
def test_training_gives_the_same_vectors_and_leaves_nothing_behind(platform, corpus, tmp_path, layout, capsys):
    settings = SMALL | {"epochs": 2, "threads": 1, "quiet": False} | layout
    there = spark_emb.train(corpus, tmp_path / "m", **settings)
    assert ("scratch folder" if platform == "serverless" else "Spark's cache") in capsys.readouterr().err
    assert_same(there, spark_emb.train(corpus, engine="process", **settings))
    assert_same(spark_emb.load(tmp_path / "m"), there)
    assert os.listdir(tmp_path) == ["m"]


def test_the_commands_need_no_java(address, corpus, model, tmp_path):
    def run(*arguments):
        return processes.succeed(*SPARK_EMB, *arguments, "--master", address, cwd=tmp_path, **NO_JAVA)

    assert "through Spark Connect" in run("train", corpus, "--output", "m", *SMALL_FLAGS, "--epochs", 3).stderr
    assert_same(spark_emb.load(tmp_path / "m"), spark_emb.load(model))
    (tmp_path / "few.csv").write_text("id,text,lang\n1,Red DOG,en\n2,rote Katze,de\n3,blue cat,en\n")
    assert run("tokenize", "few.csv", "--where", "lang = 'en' AND id < 9").stdout == "red dog\nblue cat\n"
    run("embed", "m", "few.csv", "--output", "features")
    features = pq.read_table(tmp_path / "features")["features"].to_pylist()
    assert features == spark_emb.load(model).embed(["Red DOG", "rote Katze", "blue cat"]).tolist()


def test_a_refresh_reads_only_what_is_new(platform, tmp_path):
    lake = tmp_path / "lake"
    for day, settings in enumerate([SMALL | {"init": True, "epochs": 1}, {}]):
        (lake / f"day={day}").mkdir(parents=True)
        (lake / f"day={day}/part.txt").write_text("\n".join(planted.documents(seed=day)))
        outcomes = [
            spark_emb.refresh(lake, tmp_path / name, f"day{day}", engine=name, threads=1, **settings)
            for name in ("spark", "process")
        ]
        assert [(outcome["status"], outcome["seen_files"]) for outcome in outcomes] == [("promoted", day)] * 2
    assert_same(spark_emb.load(tmp_path / "spark"), spark_emb.load(tmp_path / "process"))


def test_spark_ml_fits_transforms_and_saves(platform, remote, tmp_path):
    texts = planted.documents()
    frame = remote.createDataFrame([(text.split(),) for text in texts], "words array<string>").repartition(2)
    sparse = frame.union(frame.where("size(words) > 99")).union(frame.limit(0))
    stage = Word2Vec(inputCol="words", outputCol="features", vectorSize=16, maxIter=3)
    pipeline = Pipeline(stages=[stage]).fit(sparse)
    fitted = pipeline.stages[0]
    assert planted.purity(fitted.embedding) > 0.95
    assert fitted.embedding.info["records"]["used"] == len(texts)
    row = fitted.transform(frame).first()
    assert row.features.toArray() == pytest.approx(fitted.embedding.embed([row.words])[0])
    assert fitted.getVectors().count() == len(fitted.embedding)
    for _ in range(2):
        fitted.write().overwrite().save(str(tmp_path / "stage"))
    assert_same(Word2VecModel.load(str(tmp_path / "stage")).embedding, fitted.embedding)
    pipeline.save(str(tmp_path / "pipeline"))
    assert_same(PipelineModel.load(str(tmp_path / "pipeline")).stages[0].embedding, fitted.embedding)


def test_a_table_is_read_and_published(remote, tmp_path):
    rows = [(text, "en" if number % 3 else "de") for number, text in enumerate(planted.documents())]
    remote.createDataFrame(rows, "text string, lang string").write.saveAsTable("posts")
    settings = SMALL | {"format": "table", "where": "lang = 'en'", "publish_table": "vectors", "epochs": 1}
    assert spark_emb.refresh("posts", tmp_path / "store", "first", init=True, **settings)["status"] == "promoted"
    assert spark_emb.load(tmp_path / "store").info["records"]["used"] == 2000
    assert remote.table("vectors").count() == len(spark_emb.load(tmp_path / "store"))
    assert spark_emb.refresh("posts", tmp_path / "store", "second")["status"] == "unchanged"


def test_a_model_past_the_message_limit_embeds(platform, remote):
    vectors = np.random.default_rng(0).random((300_000, 128), np.float32)
    assert vectors.nbytes > MESSAGE_LIMIT
    embedding = from_vectors(pa.array([f"w{number}" for number in range(len(vectors))]), vectors, {})
    frame = remote.createDataFrame([("w299999",)], "text string")
    for _ in range(2):
        assert spark_emb.embed(embedding, frame).first().features == vectors[-1].tolist()


def test_a_vocabulary_and_a_model_past_the_message_limit_train(platform, tmp_path):
    words = [f"{number:07}{'x' * 90}" for number in range(1_400_000)]
    (tmp_path / "wide.txt").write_text("\n".join(" ".join(words[i : i + 10]) for i in range(0, len(words), 10)))
    settings = {"dim": 32, "epochs": 1, "min_count": 1, "tokenizer": "whitespace", "threads": 1, "sample": 0}
    there = spark_emb.train(tmp_path / "wide.txt", **settings)
    assert min(there.vocabulary.words.nbytes, there.vectors.nbytes) > MESSAGE_LIMIT
    here = spark_emb.train(tmp_path / "wide.txt", engine="process", **settings)
    assert (there.vocabulary.words.equals(here.vocabulary.words), np.array_equal(there.vectors, here.vectors)) == (
        True,
        True,
    )


def test_errors_name_their_cause_and_quote_no_record(remote, tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": "red", "name": "SECRET"}))
    with pytest.raises(InputError, match="matches no file"):
        spark_emb.train(tmp_path / "absent.txt")
    with pytest.raises(InputError, match="Did you mean name"):
        spark_emb.train(tmp_path / "a.jsonl", where="nmae is null")
    with pytest.raises(InputError, match="compares text with a number") as raised:
        spark_emb.train(tmp_path / "a.jsonl", where="name = 5")
    assert "SECRET" not in str(raised.value)


def test_without_a_cache_or_a_shared_folder_the_job_asks_for_one(serverless, far_away, corpus):
    with pytest.raises(SettingError, match="Set scratch to a folder"):
        spark_emb.train(corpus)


def test_the_scratch_of_a_killed_job_goes_and_that_of_a_living_one_stays(remote, corpus, tmp_path):
    for name, age in (("dead", 1000), ("living", 10)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "pulse.json").write_text(json.dumps({"spark-emb": time.time() - age}))
    (tmp_path / "mine").mkdir()
    spark_emb.train(corpus, scratch=tmp_path, **SMALL | {"epochs": 1})
    assert sorted(os.listdir(tmp_path)) == ["living", "mine"]


def test_a_server_that_does_not_answer_is_named_without_its_token(corpus, tmp_path):
    address = f"sc://127.0.0.1:{processes.free_port()}"
    done = processes.run(
        *SPARK_EMB, "train", corpus, "--output", tmp_path / "m", "--master", f"{address}/;token=SECRET"
    )
    assert (done.returncode, done.stderr) == (1, f"spark-emb: No Spark Connect server answers at {address}.\n")
