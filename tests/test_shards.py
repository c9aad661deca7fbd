"""Models that span many blocks and shards, and plans that fit the memory."""

import numpy as np
import pyarrow as pa
import pytest

import spark_emb
from spark_emb.engines.interface import Cluster
from spark_emb.errors import SettingError
from spark_emb.pipeline.plan import make_plan
from spark_emb.settings import Settings
from spark_emb.text.vocabulary import Vocabulary
from spark_emb.training.defaults import settled
from spark_emb.training.word2vec import WindowModel
from tests import planted
from tests.planted import SMALL

GIB = 1 << 30
MODELS = [{}, {"loss": "hs"}, {"ngrams": (4, 4)}, {"model": "glove"}, {"model": "doc2vec"}]


def tiny_blocks(monkeypatch):
    monkeypatch.setattr("spark_emb.training.shards.BLOCK_BYTES", 2048)
    monkeypatch.setattr("spark_emb.pipeline.plan.BLOCK_BYTES", 2048)
    monkeypatch.setattr("spark_emb.pipeline.results._BYTES_AT_ONCE", 8192)


@pytest.mark.parametrize(
    "model",
    [
        {},
        {"loss": "hs"},
        {"ngrams": (3, 4)},
        {"model": "glove"},
        {"model": "ngram-lm", "hidden": 16},
        {"partitions": 1},
    ],
    ids=lambda model: " ".join(map(str, model.values())),
)
def test_many_blocks_and_shards_give_the_model_that_one_gives(engine, corpus, tmp_path, monkeypatch, model):
    settings = SMALL | {"partitions": 3, "threads": 1, "rounds": 1, "epochs": 1} | model
    plain = spark_emb.train(corpus, **settings | {"engine": "process"})
    tiny_blocks(monkeypatch)
    returned = spark_emb.train(corpus, tmp_path / "model", **settings)
    stored = spark_emb.load(tmp_path / "model")
    assert stored.info["training"]["shards"] == settings["partitions"]
    assert len(list((tmp_path / "model/vectors").iterdir())) > 3
    assert stored.vectors.tobytes() == returned.vectors.tobytes()
    assert stored.vectors == pytest.approx(plain.vectors, abs=1e-5)
    assert stored.words == plain.words
    for name, table in plain.tables.items():
        assert stored.tables[name].equals(table)


@pytest.mark.parametrize("model", [{}, {"ngrams": (3, 4)}], ids=["words", "n-grams"])
def test_a_refresh_over_many_blocks_gives_the_same_version(in_process, corpus, tmp_path, monkeypatch, model):
    (tmp_path / "new.txt").write_text("\n".join(planted.documents(600, 1)) + "\nmauve red" * 9)

    def refreshed(store):
        spark_emb.refresh(corpus, store, "first", init=True, partitions=3, rounds=1, **SMALL | model)
        spark_emb.refresh(tmp_path / "new.txt", store, "second", partitions=3, rounds=1, quiet=True)
        return spark_emb.load(f"{store}@second")

    plain = refreshed(tmp_path / "plain")
    tiny_blocks(monkeypatch)
    assert refreshed(tmp_path / "many").vectors == pytest.approx(plain.vectors, abs=0.02)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: " ".join(map(str, model.values())))
def test_partitions_that_each_meet_few_of_the_words_find_the_topics(in_process, model):
    """The topics' words rank below hundreds of others, so that every partition numbers them differently."""
    random = np.random.default_rng(0)
    noise = [" ".join(f"x{n}" for n in random.integers(400, size=20)) for _ in range(2000)]
    rare = [f"once{n} once{n + 1}" for n in range(3000)]
    texts = planted.documents(600) + noise + rare
    embedding = spark_emb.train(texts, min_count=1, partitions=4, rounds=8, **SMALL | {"epochs": 12} | model)
    assert planted.purity(embedding) > 0.9


def test_epochs_that_run_at_one_go_give_the_same_model(in_process, corpus, model, monkeypatch, capsys):
    monkeypatch.setattr("spark_emb.pipeline.rounds._QUICKLY_PUT_AWAY", 0)
    monkeypatch.setattr("spark_emb.pipeline.rounds._BYTES_WORTH_A_TOKEN", 0.4)
    embedding, expected = spark_emb.train(corpus, **SMALL | {"quiet": False}), spark_emb.load(model)
    assert "epoch 1/3" not in capsys.readouterr().err
    assert embedding.vectors.tobytes() == expected.vectors.tobytes()
    assert embedding.info["training"]["epochs"] == expected.info["training"]["epochs"]


def test_a_model_larger_than_memory_is_mapped_from_disk(model, monkeypatch):
    expected = spark_emb.load(model).neighbors("red")
    monkeypatch.setattr("spark_emb.embedding.matrices.usable_memory", lambda: 1000)
    mapped = spark_emb.load(model)
    assert isinstance(mapped.vectors.base, np.memmap)
    assert mapped.neighbors("red") == expected


def planned(cluster, words=1000, tokens=10**9, **settings):
    counts = np.maximum(tokens / np.log(words) / np.arange(1, words + 1), 1).astype(np.int64)
    settings = settled(Settings(**settings))
    objective = WindowModel(Vocabulary(pa.nulls(words), counts, counts, 0), settings)
    return make_plan(cluster, objective, tokens, settings, None)


def executors(count, cores, memory):
    return Cluster(count, cores, cores, 1, int(memory * GIB), lambda needed: "Add memory")


def test_the_plan_follows_the_cores_and_the_corpus():
    machine = Cluster(1, 2, 2, 1, 8 * GIB, str, is_one_machine=True)
    plans = (
        planned(machine),
        planned(machine, partitions=16),
        planned(machine, tokens=1000),
        planned(executors(8, 4, 8)),
    )
    assert [(plan.partitions, plan.threads, plan.is_whole) for plan in plans] == [
        (1, 2, True),
        (16, 1, False),
        (1, 1, True),
        (8, 4, False),
    ]


def test_a_model_too_large_for_a_task_gets_more_partitions_or_rounds_and_only_then_a_refusal():
    large = {"words": 500_000, "tokens": 10**7, "dim": 2000}  # 8 GB of weights
    assert planned(executors(2, 1, 16), **large).partitions == 2
    assert planned(executors(2, 1, 2), **large).partitions >= 8
    assert planned(executors(2, 1, 2), partitions=2, **large).rounds >= 8
    with pytest.raises(
        SettingError, match=r"needs .* GiB.* has 2\.0\. Add memory, leave out --partitions and --rounds"
    ):
        planned(executors(2, 1, 2), partitions=2, rounds=1, **large)
    with pytest.raises(SettingError, match="pass --loss ns"):
        planned(executors(2, 1, 2), loss="softmax", **large)


def test_executors_with_room_for_one_task_get_one():
    assert planned(Cluster(4, 4, 1, 1, 384 << 20, str), tokens=10**8).partitions == 1
    plan = planned(executors(2, 8, 1.4), words=500_000, tokens=10**7, dim=1000)
    assert (plan.partitions <= 4, plan.rounds > 1) == (True, True)


def test_tasks_that_the_scheduler_may_pack_on_one_executor_share_its_memory():
    large = {"words": 500_000, "tokens": 10**7, "dim": 500, "partitions": 8}
    alone = planned(executors(8, 8, 4), threads=8, **large)
    packed = planned(Cluster(8, 8, 1, 1, 4 * GIB, str), **large)
    assert packed.rounds > alone.rounds
