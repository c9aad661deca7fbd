import contextlib
import gzip
import io
import lzma
import os
import pickle
import struct
import subprocess
import sys
import tarfile
import zipfile

import fasttext
import gensim
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gensim.models import KeyedVectors
from gensim.models.fasttext import load_facebook_vectors
from hypothesis import given
from hypothesis import strategies as some

import spark_emb
from spark_emb.analysis import drift
from spark_emb.analysis.evaluation import evaluate
from spark_emb.errors import InputError, ModelError, SettingError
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
        (b"", "is empty"),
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


def imported_from(tmp_path, content, name="vectors", **options):
    (tmp_path / name).write_bytes(content)
    return spark_emb.import_vectors(tmp_path / name, **options)


def test_another_encoding_stops_until_it_is_named(cli, tmp_path):
    words = [chr(0x4E00 + number) + "国" for number in range(600)]
    (tmp_path / "a.vec").write_bytes("".join(["600 2\n", *(f"{word} 1 2\n" for word in words)]).encode("gbk"))
    command = ["import", tmp_path / "a.vec", "--output", tmp_path / "m"]
    refused = cli(*command)
    assert (refused.status, "--encoding gbk" in refused.err) == (1, True)
    assert "is unknown" in cli(*command, "--encoding", "gkb").err
    assert cli(*command, "--encoding", "gbk").status == 0
    assert spark_emb.load(tmp_path / "m").words == words


def test_words_cut_in_mid_character_stay_distinct(cli, tmp_path):
    (tmp_path / "a").write_bytes(b"".join(word.encode()[:-1] + b" 1 2\n" for word in ("日本", "日語")))
    assert "2 words end in mid-character" in cli("import", tmp_path / "a", "--output", tmp_path / "m").out
    assert spark_emb.load(tmp_path / "m").words == [r"日\xe6\x9c", r"日\xe8\xaa"]


@pytest.mark.parametrize("ending", [b"", b"\n"])
@pytest.mark.parametrize("word", ["a b", "a bc", "New Age", "New York", "Apollo 13", "a b c", "東 京"])
@pytest.mark.parametrize("row", [0, 1, 5])
def test_a_space_in_a_binary_word_is_refused(tmp_path, ending, word, row):
    words, vectors = list("uvwxyz"), random_embedding(6).vectors
    words[row] = word
    rows = [word.encode() + b" " + vector.tobytes() + ending for word, vector in zip(words, vectors, strict=True)]
    with pytest.raises(InputError, match=f"vector {row + 1}: that word holds a space"):
        imported_from(tmp_path, b"6 12\n" + b"".join(rows))


@pytest.mark.parametrize("header", ["", "3 2\n"])
@pytest.mark.parametrize("words", [["Apollo 13", "a", "b"], ["a", "Größe 737 800", "Web 2.0"]])
def test_a_word_may_end_in_a_number(tmp_path, header, words):
    imported = imported_from(tmp_path, (header + "".join(f"{word} 0.25 -0.75\n" for word in words)).encode())
    assert (imported.words, imported.vectors.tolist()) == (words, [[0.25, -0.75]] * 3)


def test_a_header_settles_which_numbers_are_the_words(tmp_path):
    assert imported_from(tmp_path, b"2 2\nApollo 13 1 2\na 3 4\n").words == ["Apollo 13", "a"]


def tar_of(files, codec):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=f"w:{codec}") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


@pytest.mark.parametrize(("name", "codec"), [("a.tar", ""), ("a.tar.gz", "gz"), ("a.tgz", "gz"), ("a.tar.xz", "xz")])
def test_tar_archives(tmp_path, name, codec):
    one = {"._a.vec": b"\0\5", "./a.vec": b"1 2\na 1 2\n"}
    assert imported_from(tmp_path, tar_of(one, codec), name).words == ["a"]
    two = tar_of(one | {"b.txt": b"b 1 2 3\n"}, codec)
    assert imported_from(tmp_path, two, name, member="b.txt").words == ["b"]
    for member in (None, "absent"):
        with pytest.raises(InputError, match=r"holds a\.vec, b\.txt.*--member"):
            imported_from(tmp_path, two, name, member=member)


def test_xz_and_a_checksum_beyond_the_member(tmp_path):
    assert imported_from(tmp_path, lzma.compress(b"a 1 2\n"), "a.xz").words == ["a"]
    packed = gzip.compress(tar_of({"a": b"a 1 2\n", "b": bytes(1 << 22)}, ""), 0)
    with pytest.raises(InputError, match="does not unpack"):
        imported_from(tmp_path, packed.replace(b"a 1 2", b"a 1 3"), member="a")


def fasttext_file(version, word, model=2):
    """One word with a row of ones, and 7 buckets that each hold their own number."""
    arguments = struct.pack("<12id", 2, 5, 5, 1, 5, 1, 2, model, 7, 2, 3, 100, 1e-4)
    sizes, entry = struct.pack("<3iq", 1, 1, 0, 9), word + b"\0" + struct.pack("<qb", 9, 0)
    rows = struct.pack("<2q", 8, 2) + np.repeat([1, *range(7)], 2).astype("<f4").tobytes()
    output = struct.pack("<2q2f", 1, 2, 0, 0)
    if version is None:
        return arguments + sizes + entry + rows + output
    start = struct.pack("<2i", 793712314, version)
    return start + arguments + sizes + struct.pack("<q", -1) + entry + b"\0" + rows + b"\0" + output


@pytest.mark.parametrize("version", [None, 11])
def test_older_fasttext_formats(tmp_path, version):
    imported = imported_from(tmp_path, fasttext_file(version, "größe".encode()))
    peer, words = load_facebook_vectors(str(tmp_path / "vectors")), ["größe", *UNSEEN]
    assert imported[words] == pytest.approx(peer[words])
    classifier = imported_from(tmp_path, fasttext_file(version, b"word", model=3))
    assert classifier.vectors.tolist() == [[1, 1]]


def test_only_the_first_fasttext_format_gives_the_end_of_line_ngrams(tmp_path):
    first = imported_from(tmp_path, fasttext_file(None, b"</s>"))["</s>"]
    assert first == pytest.approx(load_facebook_vectors(str(tmp_path / "vectors"))["</s>"])
    assert first.tolist() != imported_from(tmp_path, fasttext_file(12, b"</s>"))["</s>"].tolist() == [1, 1]


def test_a_fasttext_model_in_another_encoding_keeps_its_words_vectors(tmp_path):
    imported = imported_from(tmp_path, fasttext_file(12, "größe".encode("cp1252")), encoding="cp1252")
    peer = fasttext.load_model(str(tmp_path / "vectors"))
    assert imported["größe"] == pytest.approx(peer["größe".encode("cp1252")])
    assert (imported.ngrams, imported.info["imported"]["dropped_ngrams"]) == (None, True)


def test_a_gensim_pickle_gets_advice_that_works(tmp_path):
    as_gensim(random_embedding(WORDS)).save(str(tmp_path / "a.kv"))
    with pytest.raises(InputError, match="gensim model saved as a Python pickle") as refusal:
        spark_emb.import_vectors(tmp_path / "a.kv")
    with contextlib.chdir(tmp_path):
        exec("\n".join(str(refusal.value).split("`")[1::2]), {"gensim": gensim, "FILE": "a.kv"})
    assert spark_emb.import_vectors(tmp_path / "vectors.txt").words == WORDS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a 1 2\nSECRET SECRET 1\n", "vector 2 is not a word and 2 numbers"),
        (b"2 2\nSECRET 1 2 3\nb 4 5 6\n", "vector 1 is not a word and 2 numbers"),
        (b"2 2\na 0.125 0.5\nSECRET 0.125 0.25 0.5\n", "vector 2 is not a word and 2 numbers"),
        (b"SECRET\xe9 1 2\n", "vector 1 is not valid utf-8"),
        ("SECRET 1 2\n".encode("utf-16"), "UTF-16"),
        (pickle.dumps({"SECRET": [1, 2]}), "Python pickle"),
        (pickle.dumps({"SECRET": [1, 2]}, 0), "Python pickle"),
        (b"PK\x03\x04SECRET", "does not unpack"),
        (gzip.compress(gzip.compress(b"SECRET 1 2\n", mtime=0), mtime=0), "further gzip"),
        (fasttext_file(13, b"SECRET"), "format version 13"),
    ],
)
def test_a_refusal_names_its_cause_and_quotes_nothing(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        imported_from(tmp_path, content)
    assert "SECRET" not in str(refusal.value)


def from_mllib(folder, words, vectors):
    for name in ("metadata", "data"):
        (folder / name).mkdir(parents=True)
    pq.write_table(pa.table({"word": words, "vector": list(vectors)}), folder / "data/part-0.parquet")
    spark_emb.import_vectors(folder).save(folder / "ours")
    return spark_emb.load(folder / "ours")


def test_mllibs_order_never_picks_words(cli, tmp_path):
    source = random_embedding(20)
    model = from_mllib(tmp_path, source.words, source.vectors)
    assert len(spark_emb.import_vectors(tmp_path, limit=20)) == 20
    with pytest.raises(SettingError, match="Leave out --limit"):
        spark_emb.import_vectors(tmp_path, limit=5)
    with pytest.raises(SettingError, match="Leave out --top"):
        model.embed(["w1"], "one-hot", top=5)
    assert "--around" in cli("plot", tmp_path / "ours", "--output", tmp_path / "a.svg", "--words", 5).err
    exported = cli("export", tmp_path / "ours", "--format", "glove", "--output", tmp_path / "a.txt")
    assert "not in order of frequency" in exported.err


def test_mllibs_order_changes_no_score(tmp_path):
    words = ["KING", "man", "woman", "king", "queen"]
    vectors = np.array([[-1, 0, -1], [1, 0, 0], [0, 1, 0], [1, 0, 1], [0, 1, 1]], np.float32)
    (tmp_path / "questions").write_text("man woman king queen\n")
    score = evaluate(from_mllib(tmp_path, words, vectors), tmp_path / "questions", top=2)
    assert (score.score, score.covered) == (1, 1)


def test_mllibs_order_changes_no_comparison(tmp_path, monkeypatch):
    monkeypatch.setattr(drift, "COMPARED_WORDS", 30)
    ranked, other = random_embedding(100), random_embedding(110, seed=1)
    forwards = from_mllib(tmp_path / "forwards", other.words, other.vectors)
    backwards = from_mllib(tmp_path / "backwards", other.words[::-1], other.vectors[::-1])
    unranked = from_mllib(tmp_path / "unranked", ranked.words, ranked.vectors)
    for old in (ranked, unranked):
        assert drift.compare(old, forwards) == drift.compare(old, backwards)
    found = drift.compare(ranked, backwards)
    assert (found.cosine, found.new_words, found.commonest_new) == (drift.compare(ranked, other).cosine, 10, [])
