"""The engines' verbs, and that both engines give the same model."""

import numpy as np
import pytest

import spark_emb
from spark_emb.engines.choosing import run_job
from spark_emb.engines.interface import File
from spark_emb.errors import SettingError
from spark_emb.settings import JobSettings
from tests import planted
from tests.planted import SMALL


def test_the_verbs_keep_their_order(engine, tmp_path):
    def job(engine):
        sizes = engine.spread([3, 100_000, 5])
        sent = sizes.map(lambda sender, own: [(to, np.full(size, sender)) for size in own for to in (1, 0, 1)])
        arrived = sent.exchange(3)
        assert arrived.map(lambda _, own: [[int(array[-1]) for array in own]]).collect() == [
            [0, 1, 2],
            [0, 0, 1, 1, 2, 2],
            [],
        ]
        small, large = sizes.each(lambda size: (int(size > 10), size)).fork(2)
        shared = engine.broadcast(np.arange(100_000))
        chained = large.chain(arrived.each(len), small).map(
            lambda _, own: [[int(shared.open()[n - 1]) + 1 for n in own]]
        )
        assert list(chained.stream()) == [[3, 100_000, 5, 3], [100_000, 3, 3, 100_000, 100_000, 5, 5], [5]]
        assert engine.union([large, small]).collect() == [100_000, 3, 5]
        numbers = sizes.map(lambda partition, _: [partition])
        both = engine.union([numbers, numbers]).map(lambda partition, own: [(partition, *own)])
        assert both.collect() == [(0, 0), (1, 1), (2, 2), (3, 0), (4, 1), (5, 2)]
        folder = engine.locate(tmp_path / "saved")
        assert engine.save(small.flat(lambda size: [File(f"a/{size}", b"x" * size), size]), folder, b"x") == [3, 5]
        assert engine.load(folder, [["a/5"], ["a/3"]]).each(lambda file: len(file.content)).collect() == [5, 3]

    run_job(job, JobSettings())


@pytest.mark.parametrize(
    "settings",
    [
        {"partitions": 1},
        {"partitions": 3, "rounds": 2, "ngrams": (3, 4), "phrases": True, "holdout": 0.1},
        {"partitions": 2, "rounds": 1, "model": "glove"},
    ],
    ids=["whole", "sharded", "glove"],
)
def test_both_engines_give_the_same_model(spark, corpus, settings):
    here, there = (
        spark_emb.train(corpus, engine=name, threads=1, **SMALL | {"epochs": 2} | settings)
        for name in ("process", "spark")
    )
    assert list(planted.counts(here).items()) == list(planted.counts(there).items())
    assert here.vectors.tobytes() == there.vectors.tobytes()
    assert here.info["training"]["epochs"] == there.info["training"]["epochs"]


def test_a_job_that_spills_everything_gives_the_same_model(corpus, model, monkeypatch):
    monkeypatch.setattr("spark_emb.engines.process._KEPT_IN_MEMORY", 0)
    spilt = spark_emb.train(corpus, engine="process", **SMALL)
    assert spilt.vectors.tobytes() == spark_emb.load(model).vectors.tobytes()


def test_a_job_moves_to_spark_when_it_needs_it_and_says_so(in_process, corpus, capsys):
    settings = SMALL | {"epochs": 1, "quiet": False}
    spark_emb.train(corpus, **settings)
    assert "in this process" in capsys.readouterr().err
    spark_emb.train(corpus, where="text LIKE '%red%'", **settings)
    said = capsys.readouterr().err
    assert ("on Spark" in said, "in this process" in said) == (True, False)
    with pytest.raises(SettingError, match="Leave out --engine process"):
        spark_emb.train(corpus, where="true", engine="process")
