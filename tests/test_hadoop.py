"""Files that tasks cannot open themselves, behind Hadoop's view of a local folder. tests/lake uses real S3."""

import bz2
import gzip
import io
import json
import lzma
import uuid
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import spark_emb
from spark_emb.engines.spark import inputs
from spark_emb.errors import InputError
from spark_emb.pipeline.checkpoints import Checkpoints
from tests import planted

TEXTS = planted.documents(400)
LINES = "\n".join(TEXTS).encode()


@pytest.fixture
def lake(spark, tmp_path):
    """The address at which Hadoop shows `tmp_path`."""
    name = f"lake{uuid.uuid4().hex}"
    spark.conf.set(f"fs.viewfs.mounttable.{name}.link./data", tmp_path.as_uri())
    return f"viewfs://{name}/data"


def zipped(content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("inner.txt", content)
    return packed.getvalue()


@pytest.mark.parametrize("whole_bytes", [0, 1 << 20], ids=["as lines", "whole"])
def test_every_kind_of_file_arrives_with_its_rows_numbered(spark, lake, cli, tmp_path, monkeypatch, whole_bytes):
    quoted = "n,text\r\n" + "".join(f'{n},"{text.replace(" ", chr(10), 1)}"\r\n' for n, text in enumerate(TEXTS))
    files = {
        "a.txt": LINES,
        "b.txt.gz": gzip.compress(LINES),
        "c.txt.bz2": bz2.compress(LINES),
        "d.txt.xz": lzma.compress(LINES),
        "e.zip": zipped(LINES),
        "f.csv": quoted.encode(),
        "g [1].jsonl": "".join(json.dumps({"body": text}) + "\n" for text in TEXTS).encode(),
        "h.tsv": ("n\ttext\n" + "".join(f"{n}\t{text}\n" for n, text in enumerate(TEXTS))).encode(),
    }
    (tmp_path / "in").mkdir()
    for name, content in files.items():
        (tmp_path / "in" / name).write_bytes(content)
    pq.write_table(pa.table({"text": TEXTS}), tmp_path / "in/i.parquet", row_group_size=50)
    monkeypatch.setattr(inputs, "_WHOLE_BYTES", whole_bytes)
    spark.conf.set("spark.sql.files.maxPartitionBytes", 8000)
    try:
        outcome = cli("tokenize", f"{lake}/in", "--output", f"{lake}/out")
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")
    assert outcome.status == 0, outcome.err
    rows = pq.read_table(tmp_path / "out").to_pylist()
    found = {(row["file"].removeprefix(f"{lake}/in/"), row["id"]): " ".join(row["tokens"]) for row in rows}
    names = [name.replace(".zip", ".zip/inner.txt") for name in [*files, "i.parquet"]]
    assert found == {(name, number): text for name in names for number, text in enumerate(TEXTS, 1)}


@pytest.mark.parametrize("whole_bytes", [0, 1 << 20], ids=["as lines", "whole"])
def test_a_cut_file_is_named(spark, lake, tmp_path, monkeypatch, whole_bytes):
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(LINES)[:-500])
    monkeypatch.setattr(inputs, "_WHOLE_BYTES", whole_bytes)
    with pytest.raises(InputError, match=r"a\.txt\.gz is cut short"):
        spark_emb.train(f"{lake}/a.txt.gz", **planted.SMALL)


def test_executors_write_and_read_checkpoints_and_versions(lake, corpus, tmp_path, monkeypatch, capsys):
    settings, save = planted.SMALL | {"partitions": 2, "rounds": 1, "epochs": 2, "quiet": False}, Checkpoints.save

    def stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", stop)
        with pytest.raises(KeyboardInterrupt):
            spark_emb.refresh(corpus, f"{lake}/store", "first", init=True, **settings)
    spark_emb.refresh(corpus, f"{lake}/store", "first", init=True, **settings)
    assert "Resuming after epoch 1" in capsys.readouterr().err
    unbroken = spark_emb.train(corpus, engine="process", **settings)
    assert spark_emb.load(tmp_path / "store").vectors.tobytes() == unbroken.vectors.tobytes()
    (tmp_path / "new.txt").write_text("\n".join(planted.documents(600, 1)))
    assert spark_emb.refresh(f"{lake}/new.txt", f"{lake}/store", "second", quiet=True)["status"] == "promoted"
