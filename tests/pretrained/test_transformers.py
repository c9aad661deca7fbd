"""Small real models from the Hugging Face hub, against `transformers` called directly."""

import json
import shutil
import sys

import numpy as np
import pyarrow as pa
import pytest
import torch
from huggingface_hub import hf_hub_download
from sentence_transformers import SentenceTransformer
from transformers import AutoModel, AutoTokenizer, RobertaConfig

import spark_emb
from spark_emb.embedding import contextual
from spark_emb.embedding.pretrained import cap_hub_timeout
from spark_emb.errors import ModelError, SettingError
from tests import processes
from tests.processes import ROOT

SENTENCES, BERT, GPT = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "distilbert/distilbert-base-uncased",
    "distilbert/distilgpt2",
)
TEXTS = ["The river bank was muddy.", "Unbelievably, the bank paid up", "naïve café 日本語 😀", "a", "so long " * 700]

cap_hub_timeout()  # for the direct calls too


def direct(name, text):
    tokenizer = AutoTokenizer.from_pretrained(name)
    with torch.no_grad():
        result = AutoModel.from_pretrained(name)(**tokenizer(text, truncation=True, return_tensors="pt"))
    return result.last_hidden_state[0].numpy()


@pytest.mark.parametrize("name", [BERT, GPT])
def test_a_document_is_the_mean_of_the_last_layer(name):
    model = spark_emb.load_transformer(name)
    vectors = model.embed([*TEXTS, None])
    assert vectors[:-1] == pytest.approx(np.array([direct(name, text).mean(axis=0) for text in TEXTS]), abs=1e-4)
    assert (model.cut_texts, vectors[-1].any(), model.embed([]).shape) == (1, False, (0, 768))


@pytest.mark.parametrize("name", [BERT, GPT])
def test_a_word_is_the_mean_of_its_pieces_in_context(name):
    river, money, nothing = spark_emb.load_transformer(name).embed([*TEXTS[:2], ""], "words")
    assert ([word for word, _ in money], nothing) == (["Unbelievably", ",", "the", "bank", "paid", "up"], [])
    pieces, first = len(AutoTokenizer.from_pretrained(name).tokenize("Unbelievably")), int(name == BERT)
    assert pieces > 1
    assert money[0][1] == pytest.approx(direct(name, TEXTS[1])[first : first + pieces].mean(axis=0), abs=1e-4)
    assert dict(river)["bank"] == pytest.approx(direct(name, TEXTS[0])[first + 2], abs=1e-4)


def test_a_layer_is_that_of_the_networks_hidden_states():
    inputs = AutoTokenizer.from_pretrained(BERT)(TEXTS[0], return_tensors="pt")
    states = AutoModel.from_pretrained(BERT)(**inputs, output_hidden_states=True).hidden_states
    for layer in (0, 2):
        found = spark_emb.load_transformer(BERT).embed([TEXTS[0], TEXTS[1], TEXTS[0]], layer=layer)
        assert found[0] == pytest.approx(states[layer][0].mean(0).detach().numpy(), abs=1e-4)
        assert found[2].tolist() == found[0].tolist()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("pretrained") / "a földer"
    SentenceTransformer(SENTENCES, device="cpu").save(str(path), create_model_card=False)
    return path


def test_sentence_transformers_keep_their_pooling_and_length(folder):
    expected = SentenceTransformer(SENTENCES, device="cpu").encode(TEXTS)
    for source in (SENTENCES, folder):
        assert spark_emb.load_transformer(source).embed(TEXTS) == pytest.approx(expected, abs=1e-4)


def changed(folder, copy, file, change):
    shutil.copytree(folder, copy)
    (copy / file).write_text(json.dumps(change(json.loads((copy / file).read_text()))))
    return copy


@pytest.mark.parametrize("mode", ["cls", "max", "lasttoken"])
def test_other_poolings(folder, tmp_path, mode):
    copy = changed(folder, tmp_path / "copy", "1_Pooling/config.json", lambda old: old | {"pooling_mode": mode})
    expected = SentenceTransformer(str(copy), device="cpu").encode(TEXTS)
    assert spark_emb.load_transformer(copy).embed(TEXTS) == pytest.approx(expected, abs=1e-4)


def test_the_job_writes_both_kinds_and_counts_cut_texts(spark, cli, tmp_path):
    (tmp_path / "in.txt").write_bytes("\n".join(TEXTS).encode() + b"\nbad \xff byte")
    model, texts = spark_emb.load_transformer(SENTENCES), [*TEXTS, "bad \ufffd byte"]
    for kind in ("document", "words"):
        done = cli("embed", SENTENCES, tmp_path / "in.txt", "--output", tmp_path / kind, "--as", kind, "--json")
        assert "1 texts were longer than the model takes" in done.err
        assert (json.loads(done.out)["cut_texts"], json.loads(done.out)["records"]["repaired"]) == (1, 1)
    documents, words = (
        spark.read.parquet(str(tmp_path / kind)).orderBy("id").collect() for kind in ("document", "words")
    )
    assert np.array([row.features for row in documents]) == pytest.approx(model.embed(texts), abs=1e-4)
    assert words[0].features[2].word == "bank"
    assert words[0].features[2].vector == pytest.approx(model.embed(texts, "words")[0][2][1], abs=1e-4)


def test_a_dataframe_keeps_its_nulls_and_a_worker_loads_once(spark, folder):
    frame = spark.createDataFrame([(text,) for text in ["red", None] * 8], "text string").repartition(8)
    assert {row.text: row.features is None for row in spark_emb.embed(folder, frame).collect()} == {
        "red": False,
        None: True,
    }

    def per_worker(batches):
        list(batches)
        yield pa.record_batch({"loads": [contextual._network.cache_info().misses]})

    counts = [row.loads for row in frame.mapInArrow(per_worker, "loads long").collect()]
    assert 1 <= max(counts) <= 2  # this folder, and the hub's name in the test before


def test_a_models_own_code_never_runs(folder, tmp_path):
    custom = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    copy = changed(folder, tmp_path / "copy", "config.json", lambda old: old | custom)
    (copy / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(ModelError, match="code of its own"):
        spark_emb.load_transformer(copy)
    assert not (tmp_path / "ran").exists()


def test_what_would_give_wrong_vectors_is_refused(folder, tmp_path):
    dense = {"path": "3_Dense", "type": "sentence_transformers.models.Dense"}
    with pytest.raises(ModelError, match="does not have: Dense"):
        spark_emb.load_transformer(changed(folder, tmp_path / "a", "modules.json", lambda old: [*old, dense]))
    with pytest.raises(ModelError, match="lacks weights"):
        spark_emb.load_transformer(
            changed(folder, tmp_path / "b", "config.json", lambda old: old | {"num_hidden_layers": 7})
        )
    shutil.copytree(folder, tmp_path / "c", ignore=shutil.ignore_patterns("tokenizer*", "vocab*"))
    with pytest.raises(ModelError, match="tokenizer"):
        spark_emb.load_transformer(tmp_path / "c")
    with pytest.raises(SettingError, match="not --as tfidf"):
        spark_emb.load_transformer(folder).embed(TEXTS, "tfidf")


def test_offline_a_half_fetched_model_is_refused_and_a_whole_one_loads(tmp_path):
    find = f"from spark_emb.embedding.pretrained import find_pretrained as find; print(find({SENTENCES!r}).normalize)"
    online, offline = {"HF_HUB_CACHE": tmp_path}, {"HF_HUB_CACHE": tmp_path, "HF_HUB_OFFLINE": "1"}
    hf_hub_download(SENTENCES, "config.json", cache_dir=tmp_path)
    assert "did not give its modules.json" in processes.run(sys.executable, "-c", find, **offline).stderr
    for environment in (online, offline):
        assert processes.succeed(sys.executable, "-c", find, **environment).stdout == "True\n"


def test_roberta_is_cut_at_the_positions_that_it_has(tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(GPT)
    sizes = {"hidden_size": 12, "num_hidden_layers": 1, "intermediate_size": 4, "max_position_embeddings": 34}
    AutoModel.from_config(RobertaConfig(vocab_size=len(tokenizer), **sizes)).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    model = spark_emb.load_transformer(tmp_path)
    assert (model.embed(TEXTS).shape, model.cut_texts, model.max_tokens) == ((5, 12), 1, 32)


def test_the_docs_examples_run(spark, cli, tmp_path):
    (tmp_path / "reviews.txt").write_text("\n".join(TEXTS))
    page, names = ROOT / "docs/transformers.md", {}
    for line in processes.examples_in(page, "sh")[0].splitlines():
        arguments = [tmp_path / word if word == "reviews.txt" else word for word in line.split()[1:]]
        arguments[arguments.index("--output") + 1] = tmp_path / str(len(line))
        assert cli(*arguments).status == 0
    exec(processes.examples_in(page, "python")[0], names)
    assert names["vectors"].shape == (2, 384)


def test_a_default_prompt_is_added_as_sentence_transformers_does(folder, tmp_path):
    prompts = {"prompts": {"query": "query: "}, "default_prompt_name": "query"}
    copy = changed(folder, tmp_path / "copy", "config_sentence_transformers.json", lambda old: old | prompts)
    expected = SentenceTransformer(str(copy), device="cpu").encode(TEXTS)
    assert spark_emb.load_transformer(copy).embed(TEXTS) == pytest.approx(expected, abs=1e-4)
