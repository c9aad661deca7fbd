"""The model's folder and its queries, without Spark."""

import json

import numpy as np
import pyarrow as pa
import pytest

import spark_emb
from spark_emb.analysis.evaluation import evaluate
from spark_emb.embedding.model import Embedding
from spark_emb.errors import InputError, ModelError, UnknownWordError
from spark_emb.storage import without_secrets
from spark_emb.text.tokenizer import Tokenizer
from spark_emb.text.vocabulary import Vocabulary


def random_embedding(words=500, dim=12, seed=0, tokenizer="tweet"):
    words = [f"w{number}" for number in range(words)] if isinstance(words, int) else words
    counts, vectors = np.arange(len(words), 0, -1), np.random.default_rng(seed).normal(size=(len(words), dim))
    vocabulary = Vocabulary(pa.array(words, pa.large_string()), counts, counts, len(words))
    return Embedding(vocabulary, vectors.astype(np.float32), Tokenizer(tokenizer), {}, {})


def as_gensim(embedding):
    peer = pytest.importorskip("gensim.models").KeyedVectors(embedding.dim)
    peer.add_vectors(embedding.words, embedding.vectors)
    return peer


def test_any_word_survives_saving(tmp_path):
    saved = random_embedding(["my name", "a\nb", "", "Ünï", "42"], tokenizer="whitespace")
    saved.save(tmp_path / "ä model")
    loaded = spark_emb.load((tmp_path / "ä model").as_uri())
    assert loaded.words == saved.words
    assert np.array_equal(loaded[["a\nb", 42]], saved.vectors[[1, 4]])
    assert "ünï" not in loaded


def test_queries_are_normalised_and_unknown_words_get_suggestions():
    embedding = random_embedding(["don't", "café", "#tag", "kitten"])
    assert embedding.ids(["DON’T", "Cafe\u0301", "#Tag", "two words"]).tolist() == [0, 1, 2, -1]
    with pytest.raises(UnknownWordError, match="'Kiten' is not in the vocabulary. Did you mean kitten"):
        embedding["Kiten"]


def test_neighbours_and_analogies_are_gensims():
    embedding = random_embedding(9000)
    peer, words = as_gensim(embedding), embedding.words[::6]
    for word, found in zip(words, embedding.neighbors(words, k=4), strict=True):
        assert dict(found) == pytest.approx(dict(peer.most_similar(word, topn=4)), abs=1e-5)
    assert dict(embedding.neighbors(embedding["w7"])) == pytest.approx(
        dict(peer.similar_by_vector(peer["w7"])), abs=1e-5
    )
    expected = dict(peer.most_similar(positive=["w2", "w3"], negative=["w1"]))
    assert dict(embedding.analogy("w1", "w2", "w3")) == pytest.approx(expected, abs=1e-5)
    assert embedding.similarity("w1", "w2") == pytest.approx(peer.similarity("w1", "w2"), abs=1e-6)
    assert len(random_embedding(3).neighbors("w0", k=99)) == 2


def test_scores_are_gensims(tmp_path):
    embedding, random = random_embedding(40, dim=3), np.random.default_rng(1)
    peer = as_gensim(embedding)
    questions = (" ".join(f"W{n}" for n in random.choice(44, 4, replace=False)) for _ in range(2000))
    (tmp_path / "questions").write_text(": section\n" + "\n".join(questions))
    pairs = (f"w{a}\tw{b}\t{random.integers(10)}" for a, b in zip(range(43), random.permutation(43), strict=True))
    (tmp_path / "pairs").write_text("\n".join(pairs))
    assert (
        evaluate(embedding, tmp_path / "questions").score == peer.evaluate_word_analogies(tmp_path / "questions")[0] > 0
    )
    _, spearman, unknown_percent = peer.evaluate_word_pairs(tmp_path / "pairs")
    score = evaluate(embedding, tmp_path / "pairs")
    assert (score.score, 100 - 100 * score.covered / score.items) == pytest.approx(
        (spearman[0], unknown_percent), abs=1e-3
    )


def test_pair_files_as_spreadsheets_save_them(tmp_path):
    (tmp_path / "clean").write_text("w1 w2 1.5\nw3 w4 2\nw5 w6 0.5\n")
    (tmp_path / "saved").write_bytes(
        '\ufeffRatings;;\r\nWord 1;Word 2;Score\r\nW1;w2;1,5\r\n;;\r\n"w3";w4;2\r\nw5;w6;0,5'.encode()
    )
    (tmp_path / "bad").write_text("w1 w2 1.5\nw3 w4\n")
    assert (
        evaluate(random_embedding(), tmp_path / "saved").score == evaluate(random_embedding(), tmp_path / "clean").score
    )
    with pytest.raises(InputError, match="bad, line 2"):
        evaluate(random_embedding(), tmp_path / "bad")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda part, _: part.write_bytes(part.read_bytes()[:999] + b"!" + part.read_bytes()[1000:]), "checksum"),
        (lambda part, _: part.unlink(), "is missing"),
        (lambda _, manifest: manifest.write_text("{"), "no readable manifest"),
        (lambda _, m: m.write_text(json.dumps(json.loads(m.read_text()) | {"format_version": 99})), "99.*Upgrade"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(tmp_path, damage, message):
    random_embedding().save(tmp_path)
    damage(next(tmp_path.glob("vectors/*")), tmp_path / "manifest.json")
    with pytest.raises(ModelError, match=message):
        spark_emb.load(tmp_path)


def test_addresses_print_without_credentials():
    assert without_secrets("s3a://KEY:SEC/RET@bucket/a?token=SECRET") == "s3a://bucket/a"
    assert without_secrets("abfs://container@account/a") == "abfs://container@account/a"
