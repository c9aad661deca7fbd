"""What earlier releases stored must open, and answer as it did. tools/freeze.py wrote it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import spark_emb
from spark_emb.embedding.folder import FORMAT_VERSION
from spark_emb.errors import ModelError
from spark_emb.ml import Word2VecModel
from tests import planted

FROZEN = Path(__file__).with_name("frozen")
TEXTS = ["Red, blue and GREEN in New York", "pizzza with a dog and a cat"]
STORED = [
    pytest.param(file.parent / name, expected, id=f"{file.parent.name} {name}")
    for file in sorted(FROZEN.glob("*/answers.json"))
    for name, expected in json.loads(file.read_text()).items()
]
VERSIONS = [FROZEN / f"v{number}" for number in range(1, FORMAT_VERSION + 1)]


def answers(embedding):
    numbers = [embedding.vectors[:3].ravel(), embedding.embed(TEXTS).ravel()]
    if embedding.model == "ngram-lm":
        numbers.append([chance for _, chance in embedding.next_words(TEXTS[0], 3)])
    return {
        "words": embedding.words[:3],
        "tokens": embedding.tokenizer(TEXTS[:1])[0],
        "rows": {name: len(table) for name, table in sorted(embedding.tables.items())},
        "numbers": np.concatenate(numbers).astype(float).round(5).tolist(),
    }


@pytest.mark.parametrize(("path", "expected"), STORED)
def test_a_stored_model_answers_as_it_did(path, expected):
    assert answers(spark_emb.load(path)) == expected | {"numbers": pytest.approx(expected["numbers"], abs=1e-3)}


@pytest.mark.parametrize("version", VERSIONS, ids=lambda path: path.name)
def test_a_stored_store_refreshes_and_a_stored_stage_transforms(spark, version, tmp_path):
    store = shutil.copytree(version / "store", tmp_path / "store")
    (tmp_path / "day3.txt").write_text("\n".join(planted.documents(300, 3)))
    assert spark_emb.refresh(tmp_path / "day3.txt", store, "day3", quiet=True)["status"] == "promoted"
    assert spark_emb.load(store).info["parent"] == "day2"
    stage = Word2VecModel.load(str(version / "spark-ml"))
    row = stage.transform(spark.createDataFrame([TEXTS[:1]], "text string")).first()
    assert row.out.toArray() == pytest.approx(stage.embedding.embed(TEXTS[:1])[0])


@pytest.mark.parametrize("file", ["glove/manifest.json", "store/store.json"])
def test_a_newer_format_is_refused(file, tmp_path):
    marker = shutil.copytree(VERSIONS[-1], tmp_path / "copy") / file
    marker.write_text(json.dumps(json.loads(marker.read_text()) | {"format_version": 99}))
    with pytest.raises(ModelError, match="format version 99.*Upgrade"):
        spark_emb.load(marker.parent)
