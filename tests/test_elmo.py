import copy
import json

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

import spark_emb
from spark_emb.errors import ModelError, SettingError
from tests.elmo_reference import TINY, generate, layers

TEXTS = ["The bank paid up , at last", "bank", "Café 日本語 supercalifragilistic bank", "The bank paid up , at last"]


@pytest.fixture
def folder(tmp_path):
    generate(tmp_path / "elmo", TINY)
    return tmp_path / "elmo"


def vectors_of(pairs):
    return np.array([vector for _, vector in pairs])


def test_the_published_test_model_gives_its_published_states(data):
    sentences = [each[0] for each in json.loads((data / "elmo/lm_embeddings_sentences.json").read_text())]
    found = spark_emb.load_elmo(data / "elmo", "whitespace").embed(sentences, "words", layer=2)
    for number, pairs in enumerate(found):
        with h5py.File(data / f"elmo/lm_embeddings_{number}.hdf5") as file:
            assert vectors_of(pairs) == pytest.approx(np.hstack(file["0"][()]), abs=1e-5)
    assert len(found) == 3


@pytest.mark.parametrize("change", [{}, {"use_skip_connections": False}, {"cell_clip": 99}, {"proj_clip": 99}])
def test_every_layer_matches_the_reference(tmp_path, change):
    options = TINY | {"lstm": TINY["lstm"] | change}
    weights, model = generate(tmp_path, options), spark_emb.load_elmo(tmp_path)
    expected = [layers(text.split(), weights, options) for text in TEXTS]
    differs = not np.allclose(expected[0], layers(TEXTS[0].split(), weights, TINY), atol=1e-3)
    assert differs == bool(change)
    for layer in range(3):
        for pairs, true in zip(model.embed(TEXTS, "words", layer), expected, strict=True):
            assert vectors_of(pairs) == pytest.approx(true[layer], abs=1e-5)
    assert model.embed(TEXTS) == pytest.approx(np.array([true.mean(axis=(0, 1)) for true in expected]), abs=1e-5)


def test_case_stays_and_punctuation_is_split_off(folder):
    text = "The U.S. won't pay 3,500.50 (well-known)... हिन्दी!"
    [pairs] = spark_emb.load_elmo(folder).embed([text], "words")
    assert " ".join(word for word, _ in pairs) == "The U.S. won 't pay 3,500.50 ( well-known ) ... हिन्दी !"
    [pairs] = spark_emb.load_elmo(folder, "whitespace").embed([text], "words")
    assert [word for word, _ in pairs] == text.split()


def test_token_lists_are_verbatim_and_empty_texts_give_nothing(folder):
    model = spark_emb.load_elmo(folder)
    found = model.embed([["New York", "!?"], [], None], "words")
    assert [[word for word, _ in pairs] for pairs in found] == [["New York", "!?"], [], []]
    assert not model.embed(["", None]).any()


def test_the_command_gives_the_same_vectors(engine, folder, cli, tmp_path):
    (tmp_path / "a.txt").write_text("\n".join(TEXTS))
    done = cli("embed", folder, tmp_path / "a.txt", "--output", tmp_path / "t", "--as", "words", "--layer", 1)
    assert done.status == 0, done.err
    written = pq.read_table(tmp_path / "t").sort_by("id")["features"].to_pylist()
    for row, pairs in zip(written, spark_emb.load_elmo(folder).embed(TEXTS, "words", 1), strict=True):
        assert [each["word"] for each in row] == [word for word, _ in pairs]
        assert np.array([each["vector"] for each in row]) == pytest.approx(vectors_of(pairs), abs=1e-5)


def with_option(part, name, value):
    def damage(folder):
        options = copy.deepcopy(TINY)
        options[part][name] = value
        (folder / "options.json").write_text(json.dumps(options))

    return damage


def cut_weights(folder):
    (folder / "weights.hdf5").write_bytes((folder / "weights.hdf5").read_bytes()[:9000])


def poison_weights(folder):
    with h5py.File(folder / "weights.hdf5", "r+") as file:
        file["char_embed"][0, 0] = np.nan


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (cut_weights, "weights.hdf5 is damaged"),
        (poison_weights, "not finite"),
        (lambda folder: (folder / "weights.hdf5").unlink(), "needs one weights.hdf5"),
        (lambda folder: (folder / "options.json").unlink(), "needs one options.json"),
        (lambda folder: (folder / "options.json").write_text("{"), "not JSON"),
        (lambda folder: (folder / "options.json").write_text("{}"), "lacks 'char_cnn'"),
        (with_option("lstm", "dim", 16), "does not match its options"),
        (with_option("lstm", "n_layers", 1), "does not match its options"),
        (with_option("char_cnn", "n_highway", 1), "does not match its options"),
        (with_option("char_cnn", "activation", "swish"), "impossible value"),
    ],
)
def test_a_damaged_or_mismatched_file_is_named(folder, damage, message):
    damage(folder)
    with pytest.raises(ModelError, match=message):
        spark_emb.load_elmo(folder)


def test_a_layer_that_is_not_there_is_refused(folder, model):
    with pytest.raises(SettingError, match="from 0 to 2"):
        spark_emb.load_elmo(folder).embed(TEXTS, layer=3)
    with pytest.raises(SettingError, match="--layer needs"):
        spark_emb.load(model).embed(TEXTS, layer=0)
