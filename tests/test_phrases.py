import json

import numpy as np
import pytest

import spark_emb
from tests import planted

SETTINGS = planted.SMALL | {"epochs": 1, "phrases": True, "phrase_threshold": 5}


@pytest.fixture(scope="module")
def texts():
    random = np.random.default_rng(0)
    endings = ["new york city", "united states", "new york", "#fun #sun", "new shoes", *[""] * 15]
    return [f"{text} {random.choice(endings)} rare{i}" for i, text in enumerate(planted.documents(1500))]


def test_phrases_are_gensims_at_any_partition_count(spark, texts):
    phrases = pytest.importorskip("gensim.models.phrases")
    peer = phrases.Phrases([text.split() for text in texts], min_count=5, threshold=5)
    expected = {phrase: score for phrase, score in peer.export_phrases().items() if "#" not in phrase}
    for partitions in (1, 5):
        frame = spark.createDataFrame([(text,) for text in texts], "text string").repartition(partitions)
        tokenizer = spark_emb.train(frame, phrase_passes=1, **SETTINGS).tokenizer
        found = {f"{row['left']}_{row['right']}": row["score"] for row in tokenizer.phrases[0].to_pylist()}
        assert found == pytest.approx(expected)
    plain = [text for text in texts if "#" not in text]
    assert tokenizer(plain) == [peer[text.split()] for text in plain]


def test_a_model_applies_its_phrases_and_stop_words(engine, texts, tmp_path, cli):
    (tmp_path / "stop.txt").write_bytes("\ufeffW1\r\nw2\r\n".encode())
    spark_emb.train(texts, tmp_path / "model", stop_words=tmp_path / "stop.txt", **SETTINGS)
    embedding = spark_emb.load(tmp_path / "model")
    assert {"united_states", "new_york_city", "#fun"} <= set(embedding.words)
    assert "w1" not in embedding.words
    assert np.array_equal(embedding["New York City"], embedding["new_york_city"])
    (tmp_path / "new.txt").write_text("I love the United States w2\n")
    shown = cli("tokenize", tmp_path / "new.txt", "--model", tmp_path / "model", "--json")
    assert json.loads(shown.out) == ["i", "love", "the", "united_states"]
