"""Write a tiny model of each kind, and a store, into tests/frozen/vN with what they answer today.

Run it once for each new format version. It leaves alone what is there: later releases must open that as it is.
"""

import json
import shutil
import tempfile
from pathlib import Path

import spark_emb
from spark_emb.embedding.folder import FORMAT_VERSION
from spark_emb.engines.spark.session import start_embedded
from spark_emb.ml import Word2Vec
from spark_emb.settings import JobSettings
from tests import planted
from tests.test_frozen import FROZEN, answers

TINY = planted.SMALL | {"dim": 4, "max_vocab": 30, "window": 2}
KINDS = {
    "skipgram-phrases": {"phrases": True, "phrase_threshold": 3},
    "cbow-hs": {"model": "cbow", "loss": "hs"},
    "ngrams": {"ngrams": (3, 4), "buckets": 40},
    "glove": {"model": "glove"},
    "doc2vec-dbow": {"model": "doc2vec"},
    "doc2vec-dm": {"model": "doc2vec", "doc_mode": "dm"},
    "ngram-lm": {"model": "ngram-lm", "hidden": 5},
}


def freeze(spark, folder, scratch):
    texts = [*planted.documents(300), *["New York"] * 60]
    for name, settings in KINDS.items():
        spark_emb.train(texts, folder / name, **TINY | settings)
    spark_emb.export_vectors(folder / "ngrams", "fasttext", scratch / "a.bin")
    spark_emb.import_vectors(scratch / "a.bin").save(folder / "imported")
    for day in (1, 2):
        (scratch / f"day{day}.txt").write_text("\n".join(planted.documents(300, day)))
        spark_emb.refresh(scratch / f"day{day}.txt", folder / "store", f"day{day}", init=day == 1, max_lost=1, **TINY)
    for entry in folder.glob("store/ledger/*"):
        entry.write_text(entry.read_text().replace(str(scratch), "/lake"))
    frame = spark.createDataFrame([(text,) for text in texts], "text string")
    Word2Vec(vectorSize=4, maxVocab=30, inputCol="text", outputCol="out").fit(frame).save(str(folder / "spark-ml"))
    for checksum in list(folder.rglob("*.crc")):
        checksum.unlink()
    names = [*KINDS, "imported", "store", "store@day1", "spark-ml/model"]
    lines = (f"{json.dumps(name)}: {json.dumps(answers(spark_emb.load(folder / name)))}" for name in names)
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with start_embedded(JobSettings()) as session, tempfile.TemporaryDirectory() as work:
        freeze(session, Path(work, "frozen"), Path(work))
        shutil.copytree(Path(work, "frozen"), FROZEN / f"v{FORMAT_VERSION}")
