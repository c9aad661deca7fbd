import contextlib
import gzip
import os
import subprocess
import sys
import zipfile

import fasttext
import numpy as np
import pytest
from gensim.models import KeyedVectors
from gensim.models.fasttext import load_facebook_vectors
from hypothesis import given
from hypothesis import strategies as some

import spark_emb
from spark_emb.errors import InputError, ModelError
from tests import planted
from tests.test_model import as_gensim, random_embedding

WORDS = ["the", "no\u00a0break", "Größe", "日本", "3.5", "</s>"]
OPTIONS = {"word2vec": {}, "word2vec-binary": {"binary": True}, "glove": {"no_header": True}}
UNSEEN = ["pizzza", "größte", "日本語"]


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_both_directions_with_gensim(tmp_path, name, suffix):
    embedding, ours, theirs = random_embedding(WORDS), tmp_path / f"ours{suffix}", tmp_path / f"theirs{suffix}"
    spark_emb.export_vectors(embedding, name, ours)
    peer = KeyedVectors.load_word2vec_format(ours, **OPTIONS[name])
    assert (peer.index_to_key, peer.vectors.tobytes()) == (WORDS, embedding.vectors.tobytes())
    as_gensim(embedding).save_word2vec_format(str(theirs), binary="binary" in name, write_header=name != "glove")
    imported = spark_emb.import_vectors(theirs)
    assert (imported.words, imported.vectors.tobytes()) == (WORDS, embedding.vectors.tobytes())
    assert imported.info["imported"]["format"] == name
    assert spark_emb.import_vectors(theirs, limit=2).words == WORDS[:2]


def test_fasttexts_own_model_imports_with_its_ngrams(corpus, tmp_path):
    script = "import fasttext, sys; fasttext.train_unsupervised(sys.argv[1], dim=8, epoch=1, bucket=999, thread=10)"
    command = [sys.executable, "-c", f"{script}.save_model(sys.argv[2])", corpus, tmp_path / "a.bin"]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | {"MALLOC_PERTURB_": "255"})
    peer = fasttext.load_model(str(tmp_path / "a.bin"))
    spark_emb.import_vectors(tmp_path / "a.bin").save(tmp_path / "model")
    words = peer.words + UNSEEN
    assert spark_emb.load(tmp_path / "model")[words] == pytest.approx(
        np.array([peer[word] for word in words]), abs=1e-6
    )


@pytest.mark.parametrize("ngrams", [(0, 0), (1, 4)])
def test_fasttext_and_gensim_load_our_bin(spark, tmp_path, ngrams):
    texts = [*planted.documents(200), "größe 日本 " * 9]
    embedding = spark_emb.train(texts, ngrams=ngrams, buckets=5000, **planted.SMALL | {"epochs": 1})
    spark_emb.export_vectors(embedding, "fasttext", tmp_path / "a.bin")
    words = embedding.words + UNSEEN * (ngrams != (0, 0))
    for peer in (fasttext.load_model(str(tmp_path / "a.bin")), load_facebook_vectors(str(tmp_path / "a.bin"))):
        assert np.array([peer[word] for word in words]) == pytest.approx(embedding[words], abs=1e-5)


def test_words_with_white_space_export_as_distinct_words(cli, tmp_path):
    random_embedding(["my name", "my_name", "a\nb", ""]).save(tmp_path / "m")
    assert "in 3 words" in cli("export", tmp_path / "m", "--format", "fasttext", "--output", tmp_path / "a.vec").err
    assert KeyedVectors.load_word2vec_format(tmp_path / "a.vec").index_to_key == ["my_name_", "my_name", "a_b", "_"]
    assert "--overwrite" in cli("export", tmp_path / "m", "--format", "glove", "--output", tmp_path / "a.vec").err


def test_the_projector_gets_its_three_files(tmp_path):
    embedding = random_embedding(WORDS)
    for _ in range(2):
        spark_emb.export_vectors(embedding, "projector", tmp_path / "p", overwrite=True)
    _, vectors, words = (
        tmp_path / "p" / name for name in (tmp_path / "p/projector_config.pbtxt").read_text().split('"')[1::2]
    )
    assert np.array_equal(np.loadtxt(vectors, np.float32, delimiter="\t"), embedding.vectors)
    assert words.read_text().split("\n")[:-1] == WORDS
    with pytest.raises(ModelError, match="never replaced"):
        spark_emb.export_vectors(embedding, "projector", tmp_path, overwrite=True)


@pytest.mark.parametrize(
    "content",
    ["\ufeff3 2\r\na 1 2 \r\n\r\n. . 3 4e0\r\na 9 9", "a\t1\t2\n. .\t3\t4\na\t9\t9\n", "a 1  2\r. . 3  4\ra 9 9\r"],
)
def test_text_files_as_people_save_them(cli, tmp_path, content):
    (tmp_path / "a.txt").write_bytes(content.encode())
    assert "Skipped 1 repeated" in cli("import", tmp_path / "a.txt", "--output", tmp_path / "m").out
    assert spark_emb.load(tmp_path / "m")[["a", ". ."]].tolist() == [[1, 2], [3, 4]]


def test_archives_and_a_limit_that_stops_reading(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("one.txt", "a 1 2\n")
        archive.writestr("two.txt", "b 1 2 3\n")
    with pytest.raises(InputError, match=r"one\.txt, two\.txt.*--member"):
        spark_emb.import_vectors(tmp_path / "a.zip")
    assert spark_emb.import_vectors(tmp_path / "a.zip", member="two.txt").dim == 3
    (tmp_path / "cut.gz").write_bytes(gzip.compress(b"".join(b"w%d 1 2\n" % n for n in range(2_000_000)), 1)[:-1000])
    assert len(spark_emb.import_vectors(tmp_path / "cut.gz", limit=5)) == 5


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"3 2\na 1 2\nb 3 4\n", "does not hold the 3 vectors"),
        (b"1 2\na 1 2\nb 3 4\n", "does not hold the 1 vectors"),
        (b"a 1 2\nb 3\n", "vector 2 is not a word and 2 numbers"),
        (b"a 1 2\nb 3 4 5\n", "vector 2 is not a word and 2 numbers"),
        (b"a 1 nan\n", "not finite"),
        (b"999999999999 60000\na \x00\x01\x02\x03", "cut short"),
        (b"1 999999999\n", "a dimension is from 1"),
        (b"just some text\n", "is not in the word2vec"),
    ],
)
def test_a_cut_or_lying_file_is_refused(tmp_path, content, message):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(InputError, match=message):
        spark_emb.import_vectors(tmp_path / "a")


@pytest.mark.parametrize("name", [*OPTIONS, "fasttext"])
def test_damaged_files_give_a_clear_error_or_a_sound_model(tmp_path, name):
    spark_emb.export_vectors(random_embedding(WORDS, dim=3), name, tmp_path / "good")
    good = (tmp_path / "good").read_bytes()

    @given(some.integers(0, len(good)), some.binary(max_size=6), some.booleans())
    def check(place, noise, cut):
        (tmp_path / "bad").write_bytes(good[:place] + noise + (b"" if cut else good[place + len(noise) :]))
        with contextlib.suppress(InputError):
            imported = spark_emb.import_vectors(tmp_path / "bad")
            assert len(imported.words) == len(imported.vectors) > 0
            assert np.isfinite(imported.vectors).all()

    check()
