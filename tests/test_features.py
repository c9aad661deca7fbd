import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

import spark_emb
from spark_emb.errors import SettingError
from tests import planted

TEXTS = ["Red zzz, blue red", None, "", "zzz"]
KINDS = ["mean", "sequence", "concat", "ids", "one-hot", "tfidf"]


@pytest.fixture(scope="module")
def embedding(model):
    return spark_emb.load(model)


def as_numpy(value, like):
    if isinstance(value, dict):
        return np.bincount(value["indices"], value["values"], value["size"])
    return np.array(value).reshape(like.shape)


def test_unknown_words_do_not_shrink_a_mean(embedding):
    features = embedding.embed(TEXTS)
    assert features[0] == pytest.approx(embedding[["red", "blue", "red"]].mean(axis=0), abs=1e-6)
    assert not features[1:].any()
    assert np.array_equal(embedding.embed([["red", "zzz"]])[0], embedding["red"])


def test_sequences_are_cut_and_padded(embedding):
    sequence = embedding.embed(TEXTS, "sequence", length=4)
    assert np.array_equal(sequence[0], [*embedding[["red", "blue", "red"]], np.zeros(16)])
    assert np.array_equal(embedding.embed(TEXTS, "concat", length=2), sequence[:, :2].reshape(4, 32))
    assert np.array_equal(embedding.layer_weights()[embedding.embed(TEXTS, "ids", length=4)], sequence)
    assert embedding.embed([], "sequence").shape == (0, 20, 16)


def test_sparse_features_and_weights_are_scikit_learns(embedding):
    training, texts = planted.documents(), [*planted.documents(50, seed=9), "", "zzz red"]
    top = {"analyzer": str.split, "vocabulary": embedding.words[:60]}
    expected = TfidfVectorizer(**top).fit(training).transform(texts).toarray()
    assert embedding.embed(texts, "tfidf", top=60).toarray() == pytest.approx(expected, abs=1e-6)
    expected = CountVectorizer(binary=True, **top).transform(texts).toarray()
    assert np.array_equal(embedding.embed(texts, "one-hot", top=60).toarray(), expected)
    weights = TfidfVectorizer(analyzer=str.split, vocabulary=embedding.words, norm="l1").fit(training).transform(texts)
    assert embedding.embed(texts, weight="tfidf") == pytest.approx(weights @ embedding.vectors, abs=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_a_dataframe_keeps_its_columns_and_gets_the_same_features(spark, embedding, kind):
    frame = spark.createDataFrame([(n, text, {"a": [n]}) for n, text in enumerate(TEXTS * 2)], ["n", "text", "more"])
    rows = spark_emb.embed(embedding, frame, as_=kind).collect()
    assert [row[:3] for row in rows] == [tuple(row) for row in frame.collect()]
    expected = embedding.embed(TEXTS * 2, kind)
    for row, features in zip(rows, expected.toarray() if hasattr(expected, "toarray") else expected, strict=True):
        found = row.asDict(recursive=True)["features"]
        assert found is None if row.text is None else np.array_equal(as_numpy(found, features), features)


def test_a_streaming_dataframe_gets_features_or_asks_for_its_text(spark, embedding, tmp_path):
    (tmp_path / "a.csv").write_text("me,red blue\n")
    stream = spark.readStream.csv(str(tmp_path), "author string, post string")
    with pytest.raises(spark_emb.SparkEmbError, match="Pass text_column"):
        spark_emb.embed(embedding, stream)
    writer = spark_emb.embed(embedding, stream, text_column="post").writeStream.format("memory").queryName("streamed")
    writer.trigger(availableNow=True).start().awaitTermination()
    assert spark.table("streamed").first().features == embedding.embed(["red blue"])[0].tolist()


def test_embed_writes_every_row_and_nothing_private(engine, cli, spark, model, embedding, tmp_path):
    original = {"id": 1, "text": "red zzz", "lang": "en", "user": {"name": "Private"}}
    records = [original, *[{"id": 2, "text": "RT", "lang": "de", "retweeted_status": original}] * 2, {"limit": {}}]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    command = ["embed", model, tmp_path / "a.jsonl", "--output", tmp_path / "out", "--keep", "lang"]
    assert "50.0% of 6 tokens are not in the vocabulary" in cli(*command).err
    red = embedding["red"].tolist()
    written = pq.read_table(tmp_path / "out").to_pydict()
    assert written == {"id": ["1", "2", "2", None], "lang": ["en", "de", "de", None], "features": [red, red, red, None]}
    assert "--overwrite" in cli(*command).err
    (tmp_path / "b.jsonl").write_text('{"text": "red", "lang": "en"}\n' + "broken\n" * 20)
    assert cli("embed", model, tmp_path / "b.jsonl", "--output", tmp_path / "out", "--overwrite").status == 1
    assert pq.read_table(tmp_path / "out").to_pydict() == written
    assert cli(*command, "--overwrite", "--as", "ids").status == 0
    assert spark.read.parquet(str(tmp_path / "out")).first().features[0] == embedding.ids(["red"])[0] + 1


def test_nested_fields_can_be_kept_and_ids_are_never_made_up_beside_real_ones(engine, cli, model, corpus, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"id": 7, "body": "red dog", "user": {"name": "a"}, "geo": {"x": 1}}')
    command = ["embed", model, tmp_path / "a.jsonl", "--output", tmp_path / "out"]
    assert 'no column "id"' in cli(*command[:3], corpus, *command[3:]).err
    assert cli(*command, "--keep", "user.name", "geo").status == 0
    written = pq.read_table(tmp_path / "out").drop_columns("features").to_pylist()
    assert written == [{"id": 7, "user.name": "a", "geo": '{"x":1}'}]


def test_embed_never_replaces_what_it_did_not_write(cli, spark, model, corpus, tmp_path):
    spark.range(3).write.parquet(str(tmp_path / "theirs"))
    for output in (tmp_path / "theirs", corpus, model):
        assert "never replaced" in cli("embed", model, corpus, "--output", output, "--overwrite").err


def test_rows_without_an_id_are_numbered_within_their_file(engine, cli, corpus, tmp_path, monkeypatch):
    (tmp_path / "more.txt").write_text("One\n\nThree")
    monkeypatch.setattr("spark_emb.reading.pieces._LEAST_TASK_BYTES", 30_000)
    assert cli("tokenize", corpus, tmp_path / "more.txt", "--output", tmp_path / "out").status == 0
    rows = pq.read_table(tmp_path / "out").to_pylist()
    found = {(row["file"].rpartition("/")[2], row["id"]): " ".join(row["tokens"]) for row in rows}
    expected = {("planted.txt", n): text for n, text in enumerate(planted.documents(), 1)}
    assert found == expected | {("more.txt", 1): "one", ("more.txt", 2): "", ("more.txt", 3): "three"}
    assert cli("tokenize", tmp_path / "more.txt", "--tokenizer", "whitespace").out == "One\n\nThree\n"


def test_an_imported_model_has_no_tfidf(tmp_path):
    (tmp_path / "a.txt").write_text("a 1 2\nb 3 4\n")
    with pytest.raises(SettingError, match="document frequencies"):
        spark_emb.import_vectors(tmp_path / "a.txt").embed(["a"], "tfidf")
