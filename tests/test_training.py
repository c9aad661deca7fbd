"""The contract of every model, and the faults that other trainers have had."""

import bz2
import gzip
import os
import shutil
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from pyspark import SparkFiles

import spark_emb
from spark_emb.engines.choosing import run_job
from spark_emb.errors import InputError, ModelError, TrainingError
from spark_emb.pipeline import counting
from spark_emb.pipeline.checkpoints import Checkpoints
from spark_emb.pipeline.chunks import tokenize
from spark_emb.pipeline.sources import read
from spark_emb.settings import Settings
from spark_emb.text.tokenizer import Tokenizer
from tests import planted
from tests.planted import SMALL, counts, purity
from tests.test_kernels import COMBINATIONS

pytestmark = pytest.mark.usefixtures("engine")
ONCE = SMALL | {"epochs": 1}


def losses(embedding, measure="loss"):
    return [epoch[measure] for epoch in embedding.info["training"]["epochs"]]


MODELS = [
    *({"model": model, "loss": loss, "ngrams": ngrams} for model, loss, ngrams in COMBINATIONS),
    {"model": "glove", "epochs": 12},
    {"model": "doc2vec", "doc_mode": "dbow"},
    {"model": "doc2vec", "doc_mode": "dm"},
    {"model": "ngram-lm", "hidden": 32},
    {"model": "ngram-lm", "hidden": 32, "loss": "softmax"},
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: " ".join(map(str, model.values())))
def test_every_model_finds_the_planted_topics(model):
    embedding = spark_emb.train(planted.documents(), holdout=0.1, partitions=2, threads=2, rounds=1, **SMALL | model)
    assert purity(embedding) > 0.95
    assert losses(embedding)[-1] < losses(embedding)[0]
    assert losses(embedding, "holdout_loss")[-1] < losses(embedding, "holdout_loss")[0] * 1.01
    if model["model"] != "glove":  # which holds out pairs, and fits the others closely
        assert losses(embedding, "holdout_loss")[-1] == pytest.approx(losses(embedding)[-1], rel=0.15)
        assert embedding.info["training"]["epochs"][0]["tokens"] == pytest.approx(27_000, rel=0.03)


def test_every_kind_of_source_gives_the_same_counts(spark, tmp_path):
    texts = planted.documents(300)
    (tmp_path / "in [a] földer/deep").mkdir(parents=True)
    (tmp_path / "in [a] földer/a.txt.gz").write_bytes(gzip.compress("\n".join(texts[:100]).encode()))
    (tmp_path / "in [a] földer/deep/b.bz2").write_bytes(bz2.compress("\r\n".join(texts[100:]).encode()))
    (tmp_path / "in [a] földer/_SUCCESS").write_text("not a document")
    sources = [
        texts,
        [text.split() for text in texts],
        tmp_path / "in [a] földer",
        [f"{tmp_path}/*/*.gz", f"{tmp_path}/*/deep", f"{tmp_path}/*/deep/b.bz2"],
        spark.createDataFrame([(1, text) for text in texts], "id int, body string"),
        spark.createDataFrame([(text.split(),) for text in texts], "words array<string>"),
    ]
    for source in sources:
        embedding = spark_emb.train(source, min_count=1, **ONCE)
        assert counts(embedding) == Counter(" ".join(texts).split())
        assert embedding.vocabulary.document_counts[embedding.ids(["red"])] == sum("red" in t.split() for t in texts)


def test_max_vocab_keeps_the_most_frequent(corpus, model):
    assert spark_emb.train(corpus, max_vocab=20, **ONCE).words == spark_emb.load(model).words[:20]


def test_many_partitions_on_a_small_corpus_keep_the_norms_of_one():
    texts = planted.documents(600)
    one, many = (spark_emb.train(texts, **SMALL | {"epochs": 6, "partitions": n, "rounds": 1}) for n in (1, 40))
    assert np.linalg.norm(many.vectors) == pytest.approx(np.linalg.norm(one.vectors), rel=0.35)
    assert purity(many) > 0.9


def test_empty_partitions_do_no_harm():
    embedding = spark_emb.train(["a b c", "b c d"], min_count=1, partitions=6, rounds=1, **ONCE)
    assert embedding.info["training"]["epochs"][0]["tokens"] == 6
    assert np.isfinite(embedding.vectors).all()


def test_a_rate_that_diverges_is_lowered():
    embedding = spark_emb.train(planted.documents(), lr=0.4, **SMALL)
    assert embedding.info["training"]["redone"] > 0
    assert purity(embedding) > 0.9


def test_a_hopeless_rate_fails_and_releases_everything(spark, corpus, model, tmp_path):
    shutil.copytree(model, tmp_path / "model")
    cached = spark.sparkContext._jsc.getPersistentRDDs().size()
    with pytest.raises(TrainingError, match=r"learning rate 50, and still at 6\.25"):
        spark_emb.train(corpus, tmp_path / "model", overwrite=True, lr=50, **SMALL)
    assert np.array_equal(spark_emb.load(tmp_path / "model").vectors, spark_emb.load(model).vectors)
    assert os.listdir(tmp_path) == ["model"]
    assert spark.sparkContext._jsc.getPersistentRDDs().size() == cached
    assert not [name for name in os.listdir(SparkFiles.getRootDirectory()) if name.startswith("spark-emb")]


def test_a_stopped_run_resumes_to_the_same_vectors_and_a_changed_one_does_not(corpus, tmp_path, monkeypatch, capsys):
    settings, save = SMALL | {"quiet": False}, Checkpoints.save

    def stop_after_two_epochs(self, state, *others):
        save(self, state, *others)
        if len(state.epochs) == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", stop_after_two_epochs)
        with pytest.raises(KeyboardInterrupt):
            spark_emb.train(corpus, tmp_path / "same", **settings)
    for name in ("settings", "input", "cut"):
        shutil.copytree(tmp_path / ".same.checkpoints", tmp_path / f".{name}.checkpoints")
    (tmp_path / "swapped.txt").write_text(corpus.read_text().replace("red blue", "blue red", 1))

    spark_emb.train(corpus, tmp_path / "settings", window=4, **settings)
    spark_emb.train(tmp_path / "swapped.txt", tmp_path / "input", **settings)
    next((tmp_path / ".cut.checkpoints").glob("*/*/input-0")).write_bytes(b"cut")
    spark_emb.train(corpus, tmp_path / "cut", **settings)
    assert "Resuming" not in capsys.readouterr().err
    resumed = spark_emb.train(corpus, tmp_path / "same", **settings)
    assert "Resuming after epoch 2" in capsys.readouterr().err
    unbroken = spark_emb.train(corpus, **settings)
    assert resumed.vectors.tobytes() == unbroken.vectors.tobytes()
    assert losses(resumed) == losses(unbroken)
    assert not list(tmp_path.glob(".*"))


def test_threads_start_from_the_same_weights_and_report_the_same_loss(corpus):
    one, two = (spark_emb.train(corpus, threads=threads, **SMALL) for threads in (1, 2))
    assert losses(two) == pytest.approx(losses(one), rel=0.03)
    one, two = (spark_emb.train(corpus, threads=threads, lr=1e-4, **ONCE) for threads in (1, 2))
    assert one.vectors == pytest.approx(two.vectors, abs=2e-3)
    assert one.vectors.any(axis=1).all()


def test_every_token_of_a_line_of_17_million_trains(tmp_path):
    (tmp_path / "line.txt").write_text("ab cd ef gh " * 4_250_000)
    embedding = spark_emb.train(tmp_path / "line.txt", dim=4, epochs=1, window=1, sample=0, lr=1e-3, quiet=True)
    assert embedding.info["settings"]["threads"] == 2
    assert embedding.info["training"]["epochs"][0]["examples"] == pytest.approx(2 * 17_000_000, rel=1e-3)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["...", " "], "no words"),
        (["a b c"], "highest count is 1.*--min-count"),
        (["a ", "b "] * 9, "alone in their document"),
        ([f"{word} once{n}" for n, word in enumerate("ab" * 9)], "Nothing was trained"),
    ],
)
def test_training_nothing_is_an_error(texts, message):
    with pytest.raises(InputError, match=message):
        spark_emb.train(texts, **ONCE)


def test_rare_words_stay_on_the_executors(spark):
    texts = pa.array([f"often once{number} too" for number in range(50_000)])

    def count(engine):
        return counting.count_words(engine, tokenize(engine, read(engine, texts, Settings()), Tokenizer()), 5, None)

    collected, totals = run_job(count, Settings())
    assert (sorted(collected["word"].to_pylist()), totals.distinct_words) == (["often", "too"], 50_002)


def test_counts_pass_two_to_the_31():
    part = pa.table({"word": ["the"], "count": [1_500_000_000], "documents": [1]})
    assert counting.merge_counts([part, part])["count"].to_pylist() == [3_000_000_000]


def test_a_hopeless_softmax_says_so_at_the_start(monkeypatch, capsys):
    def give_up(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("spark_emb.pipeline.train.Corpus", give_up)
    with pytest.raises(KeyboardInterrupt):
        spark_emb.train([[f"w{number}" for number in range(300_000)]], min_count=1, loss="softmax", epochs=50)
    assert "words will take about" in capsys.readouterr().err


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_folder_that_is_not_a_model_is_never_replaced(corpus, tmp_path, overwrite):
    (tmp_path / "manifest.json").write_text('{"name": "a web app"}')
    with pytest.raises(ModelError, match="is not a model"):
        spark_emb.train(corpus, tmp_path, overwrite=overwrite)
    assert os.listdir(tmp_path) == ["manifest.json"]


def test_spark_and_pandas_read_the_vectors(spark, model):
    import pandas as pd

    frame = spark.read.parquet(str(model / "vectors"))
    assert frame.dtypes == [("id", "int"), ("word", "string"), ("count", "bigint"), ("vector", "array<float>")]
    assert np.array_equal(np.stack(pd.read_parquet(model / "vectors")["vector"]), spark_emb.load(model).vectors)


def test_unseen_words_get_vectors_from_their_ngrams(tmp_path):
    spark_emb.train(planted.documents(), tmp_path / "model", ngrams=(3, 6), **SMALL)
    embedding = spark_emb.load(tmp_path / "model")
    assert "pizzza" not in embedding
    assert embedding.neighbors("pizzza", k=1)[0][0] in planted.TOPICS["food"]
    assert len(embedding.tables["ngrams"]) < 2000


@pytest.mark.parametrize("settings", [{}, {"dim": 50, "min_count": 3, "epochs": 10}])
def test_the_sonnets_train_as_in_matlabs_examples(data, settings):
    embedding = spark_emb.train(data / "tasks/sonnets.txt", quiet=True, **settings)
    assert (embedding.dim, min(counts(embedding).values())) == (settings.get("dim", 100), settings.get("min_count", 5))
    assert losses(embedding)[-1] < losses(embedding)[0]


def test_a_rate_too_small_to_learn_is_an_error(corpus):
    with pytest.raises(TrainingError, match="Raise --lr"):
        spark_emb.train(corpus, lr=1e-9, **ONCE)


def test_sample_and_epochs_follow_a_small_corpus_and_are_printed(corpus, cli, tmp_path):
    done = cli("train", corpus, "--output", tmp_path / "m", "--dim", 8)
    embedding = spark_emb.load(tmp_path / "m")
    assert "Chose --sample 0.01 --epochs 27" in done.err
    assert len(embedding.info["training"]["epochs"]) == 27
    assert planted.purity(embedding) > 0.95
