"""What GloVe, doc2vec and the language model offer beyond the contract of every model."""

import json

import numpy as np
import pytest

import spark_emb
from spark_emb.errors import InputError, ModelError, SettingError
from spark_emb.ml import Word2Vec
from spark_emb.pipeline import cooccurrence
from tests import planted, reference
from tests.planted import SMALL

pytestmark = pytest.mark.usefixtures("in_process")


def test_glove_trains_each_pair_once_however_it_is_counted(engine, monkeypatch):
    texts = planted.documents(12_000)
    pairs = len(reference.cooccurrences([text.split() for text in texts], 3))
    monkeypatch.setattr(cooccurrence, "_MOST_PAIRS_PER_REDUCER", 150_000)
    embedding = spark_emb.train(texts, model="glove", window=3, partitions=3, rounds=1, **SMALL | {"epochs": 1})
    assert embedding.info["training"]["epochs"][0]["examples"] == pairs
    with pytest.raises(InputError, match="Nothing can be learnt"):
        spark_emb.train(["a ", "b "] * 9, model="glove", **SMALL)


@pytest.fixture(scope="module", params=["dbow", "dm"])
def doc2vec(request, spark, tmp_path_factory):
    path = tmp_path_factory.mktemp("doc2vec") / "model"
    spark_emb.train(planted.documents(), path, model="doc2vec", doc_mode=request.param, **SMALL)
    return path


def test_inferred_vectors_find_a_new_documents_topic(doc2vec):
    vectors = spark_emb.load(doc2vec).embed(planted.documents(300, seed=5))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    nearest = (vectors @ vectors.T - 2 * np.eye(300)).argmax(axis=1)
    assert np.mean(nearest % 6 == np.arange(300) % 6) > 0.95


def test_a_text_gets_the_same_vector_everywhere(engine, spark, doc2vec, cli, tmp_path):
    embedding, texts = spark_emb.load(doc2vec), [*planted.documents(1500, seed=5), "red", "unheard of", "dog " * 9000]
    vectors = embedding.embed(texts)
    assert vectors.any(axis=1).tolist() == [True] * 1501 + [False, True]
    assert np.array_equal(embedding.embed(texts[::-1], "document")[::-1], vectors)
    assert not np.array_equal(embedding.embed(["dog " * 9000 + "red " * 9]), vectors[-1:])
    (tmp_path / "in.txt").write_text("\n".join(texts))
    assert cli("embed", doc2vec, tmp_path / "in.txt", "--output", tmp_path / "out").status == 0
    rows = spark.read.parquet(str(tmp_path / "out")).orderBy("id").collect()
    assert np.array_equal([row.features for row in rows], vectors)


def test_a_short_text_of_common_words_gets_a_vector():
    embedding = spark_emb.train(planted.documents(300), model="doc2vec", **SMALL | {"sample": 1e-5})
    assert embedding.embed(embedding.words[:20]).any(axis=1).all()
    with pytest.raises(SettingError, match="--weight goes with --as mean"):
        embedding.embed(["red"], weight="tfidf")


def test_spark_ml_gives_inferred_vectors(spark):
    frame = spark.createDataFrame([(text,) for text in planted.documents(300)], "text string")
    model = Word2Vec(model="doc2vec", vectorSize=8, maxIter=1, inputCol="text", outputCol="out").fit(frame)
    row = model.transform(frame).first()
    assert np.array_equal(row.out.toArray(), model.embedding.embed([row.text], "document")[0])


def counting(count, seed):
    """Each word is the one before plus 1 or plus 2, so the best perplexity within a text is 2."""
    random = np.random.default_rng(seed)
    steps = np.c_[random.integers(500, size=count), random.integers(1, 3, (count, 49))]
    return [" ".join(f"n{number}" for number in row) for row in np.cumsum(steps, axis=1) % 500]


@pytest.mark.parametrize("loss", ["ns", "softmax"])
def test_the_language_model_learns_planted_probabilities(loss, cli, tmp_path):
    settings = SMALL | {"model": "ngram-lm", "loss": loss, "negatives": 1, "window": 2, "hidden": 32, "holdout": 0.05}
    embedding = spark_emb.train(counting(3000, 0), tmp_path / "model", **settings)
    last, best = embedding.info["training"]["epochs"][-1], (500 * 2**49) ** (1 / 50)
    assert last["unigram_perplexity"] == pytest.approx(500, rel=0.02)
    assert last["holdout_perplexity"] == pytest.approx(best, rel=0.1)
    found = json.loads(cli("next", tmp_path / "model", "N6 unheard", "n7", "-k", 2, "--json").out)
    assert {row["word"]: row["probability"] for row in found} == pytest.approx({"n8": 0.5, "n9": 0.5}, abs=0.15)
    assert sum(chance for _, chance in embedding.next_words("", k=500)) == pytest.approx(1)
    assert "holdout_perplexity by epoch" in cli("info", tmp_path / "model").out


def test_what_a_model_cannot_do_is_refused(model, corpus, tmp_path):
    with pytest.raises(ModelError, match="ngram-lm"):
        spark_emb.load(model).next_words("red")
    for kind in ("document", "words"):
        with pytest.raises(SettingError, match=f"--as {kind} needs"):
            spark_emb.load(model).embed(["red"], kind)
    for settings in ({"model": "glove", "loss": "hs"}, {"model": "doc2vec", "ngrams": (3, 6)}):
        with pytest.raises(SettingError, match="does not take"):
            spark_emb.train(corpus, **settings)
    with pytest.raises(SettingError, match="not --model glove"):
        spark_emb.refresh(corpus, tmp_path / "store", "first", init=True, model="glove")
