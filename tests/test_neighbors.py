"""Rankings and the table of neighbours, against plain matrix products."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import spark_emb
from spark_emb.embedding.model import from_vectors
from spark_emb.errors import SettingError, UnknownWordError
from spark_emb.ml import Word2VecModel
from tests import planted


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "shop"
    columns = {"text_column": "item", "group_by": "user", "engine": "process"}
    spark_emb.train(planted.events(), path, dim=20, noise_exponent=0.5, quiet=True, **columns)
    return path


def all_scores(model, by):
    if by == "similar":
        unit = model.vectors / np.linalg.norm(model.vectors, axis=1, keepdims=True)
        scores = unit @ unit.T
    else:
        noise = model.vocabulary.counts**0.5
        scores = model.vectors @ model.output_rows.T + np.log(model.info["settings"]["negatives"] * noise / noise.sum())
    np.fill_diagonal(scores, -np.inf)
    return scores


def assert_holds_the_best(table, model, scores, k):
    rows, columns = (model.ids(table[name]) for name in ("word", "neighbor"))
    assert table.score.to_numpy() == pytest.approx(scores[rows, columns], abs=1e-4)
    best = -np.sort(-scores)[:, :k]
    assert table.score.to_numpy() == pytest.approx(best[rows, table["rank"] - 1], abs=1e-4)
    assert len(table) == len(table.drop_duplicates(["word", "rank"])) == np.isfinite(best).sum()


@pytest.mark.parametrize("by", ["similar", "together"])
def test_the_table_holds_each_items_best_across_shards(engine, shop, tmp_path, monkeypatch, by):
    monkeypatch.setattr("spark_emb.pipeline.neighbors._MOST_SHARD_BYTES", 6000)
    monkeypatch.setattr("spark_emb.pipeline.neighbors._MOST_QUERIES_TOGETHER", 70)
    manifest = spark_emb.write_neighbors(shop, tmp_path / "t", by=by, quiet=True)
    table, model = pd.read_parquet(tmp_path / "t"), spark_emb.load(shop)
    assert_holds_the_best(table, model, all_scores(model, by), 20)
    assert list(table) == ["word", "rank", "neighbor", "score"]
    assert list(table.dtypes) == ["int64", "int32", "int64", "float32"]
    assert (manifest["exact"], manifest["by"]) == (True, by)


def test_a_model_of_events_ranks_by_what_goes_together(shop, model):
    items = spark_emb.load(shop)
    expected = -np.sort(-all_scores(items, "together")[items.ids([1000])[0]])[:10]
    assert [score for _, score in items.neighbors(1000)] == pytest.approx(expected, abs=1e-4)
    words = spark_emb.load(model)
    assert words.neighbors("red") == words.neighbors("red", by="similar") != words.neighbors("red", by="together")


@pytest.mark.parametrize(
    "listing",
    [
        "1001\n1002\n1100\n9999\n",
        "\ufeff1001\r\n\r\n 1002 \r\n1100\r\n9999",
        "item\n1001\n1002\n1100\n9999\n",
        "stock;Item\n1;1001\n2;1002\n3;1100\n4;9999\n",
    ],
)
def test_among_limits_the_candidates(in_process, shop, cli, tmp_path, listing):
    (stock := tmp_path / ("stock.csv" if "tem" in listing else "stock.txt")).write_bytes(listing.encode())
    done = cli("neighbors", shop, "--all", "--output", tmp_path / "t", "--among", stock, "--json")
    assert json.loads(done.out)["unknown_candidates"] == 1, done.err
    model = spark_emb.load(shop)
    scores = np.where(np.isin(model.words, ["1001", "1002", "1100"]), all_scores(model, "together"), -np.inf)
    assert_holds_the_best(pd.read_parquet(tmp_path / "t"), model, scores, 20)
    found = json.loads(cli("neighbors", shop, "--among", stock, "1001", "--json").out)
    assert [each["word"] for each in found["1001"]] == ["1002", "1100"]


def test_among_takes_a_frame_with_holes(in_process, shop, tmp_path):
    stock = pd.DataFrame({"count": [3, 4, 5], "item": [1001, None, 1100]})
    for among in (stock, stock.item):
        spark_emb.write_neighbors(shop, tmp_path / "t", among=among, overwrite=True, quiet=True)
        assert set(pd.read_parquet(tmp_path / "t").neighbor) == {1001, 1100}


def test_an_unknown_id_need_not_fail_a_batch(shop):
    model = spark_emb.load(shop)
    assert [len(found) for found in model.neighbors([1000, 5, "1001"], 3, strict=False)] == [3, 0, 3]
    for holed in ([1000, None], pd.Series([1000, None])):
        assert [len(found) for found in model.neighbors(holed, 3, strict=False)] == [3, 0]
    assert model.neighbors([5], strict=False) == [[]]
    with pytest.raises(UnknownWordError):
        model.neighbors([1000, 5])


def test_the_index_reports_the_recall_that_it_has(in_process, tmp_path, monkeypatch):
    monkeypatch.setattr("spark_emb.pipeline.neighbors.MOST_EXACT_PAIRS", 0)
    random = np.random.default_rng(0)
    vectors = random.normal(size=(60, 24)).repeat(100, axis=0) + random.normal(size=(6000, 24))
    model = from_vectors(pa.array(np.arange(6000).astype(str)), vectors.astype(np.float32), {})
    manifest = spark_emb.write_neighbors(model, tmp_path / "t", 10, quiet=True)
    table, scores = pd.read_parquet(tmp_path / "t"), all_scores(model, "similar")
    tenth_best = np.partition(scores, -10)[:, -10]
    recall = np.mean(table.score >= tenth_best[table.word.astype(int)] - 1e-5)
    assert 0.95 <= recall < 1
    assert (manifest["exact"], manifest["recall"]) == (False, pytest.approx(recall, abs=0.01))


def test_spark_ml_writes_the_same_table(spark, shop, tmp_path):
    model = spark_emb.load(shop)
    table = Word2VecModel(model).writeNeighbors(str(tmp_path / "t"), 5).toPandas()
    assert_holds_the_best(table, model, all_scores(model, "together"), 5)


def test_a_model_without_a_likelihood_says_so(in_process, tmp_path):
    imported = from_vectors(pa.array(["a", "b"]), np.eye(2, dtype=np.float32), {})
    with pytest.raises(SettingError, match="--by together needs"):
        spark_emb.write_neighbors(imported, tmp_path / "t", by="together")
