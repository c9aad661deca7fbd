import pytest

import spark_emb
from spark_emb.errors import SettingError
from tests import planted
from tests.test_refresh import Lake

pytestmark = pytest.mark.usefixtures("in_process")
NAME, RARE = "zelda", "quillon"
MENTIONS = [f"{NAME} smith red blue"] * 40 + [f"{RARE} w1"]


def holding(folder, word):
    return [str(path) for path in folder.rglob("*") if path.is_file() and word.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    "settings",
    [
        {"phrases": True},
        {"loss": "hs"},
        {"ngrams": (3, 4)},
        {"model": "glove"},
        {"model": "doc2vec"},
        {"model": "ngram-lm"},
    ],
    ids=lambda settings: " ".join(map(str, settings.values())),
)
def test_a_model_loses_a_word_and_nothing_else(cli, tmp_path, settings):
    before = spark_emb.train(planted.documents(600) + MENTIONS, tmp_path / "m", **planted.SMALL | settings)
    assert holding(tmp_path, NAME)
    assert cli("forget", tmp_path / "m", NAME.title()).status == 0
    after = spark_emb.load(tmp_path / "m")
    assert holding(tmp_path, NAME) == []
    assert after.words == [word for word in before.words if NAME not in word]
    assert (after[after.words] == before[after.words]).all()
    assert after.embed(["red blue"]) == pytest.approx(before.embed(["red blue"]), abs=0.5)
    if "loss" not in settings and "output" in before.tables:
        last = after.tables["output"].to_pylist()[-1]
        assert last == {
            "id": len(after) - 1,
            "vector": before.tables["output"]["vector"][before.ids(after.words)[-1]].as_py(),
        }


def test_a_store_forgets_in_every_version_and_table_and_for_good(cli, spark, tmp_path):
    lake = Lake(tmp_path)
    spark.sql(f"CREATE DATABASE forgetting LOCATION '{tmp_path}/warehouse'")
    table = "forgetting.words"
    lake.add(0, planted.documents(), MENTIONS)
    lake.refresh("first", init=True, phrases=True, publish_table=table, **planted.SMALL)
    lake.add(1, extra=MENTIONS)
    lake.refresh("second")
    assert {"private", "vectors"} <= {
        path.split("/")[-2] for word in (NAME, RARE) for path in holding(lake.store, word)
    }
    (tmp_path / "words.txt").write_text(f"\ufeff{RARE}\r\n\r\n")

    outcome = cli("forget", lake.store, NAME, "--words", tmp_path / "words.txt")
    assert (outcome.status, outcome.out.count("Removed"), f"Published {table}" in outcome.out) == (0, 2, True)
    assert spark.table(table).count() == len(lake.current())
    assert (
        not spark.read.option("recursiveFileLookup", True)
        .parquet(f"{tmp_path}/warehouse")
        .where(f"word LIKE '%{NAME}%'")
        .count()
    )
    lake.add(2, extra=MENTIONS + [f"{RARE} w2"] * 9)
    assert lake.refresh("third")["status"] == "promoted"
    assert holding(lake.store, NAME) + holding(lake.store, RARE) == []
    with pytest.raises(SettingError, match="all versions or none"):
        spark_emb.forget(f"{lake.store}@first", "red")
