"""A marked string is planted in every field of bad inputs. Nothing that a job prints or writes may hold it."""

import json
import traceback

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import spark_emb
from spark_emb.disclosure import cause_of, crash_report
from tests import planted

MARK = "zq7secret"
TWEET = {"id_str": MARK, "text": f"{MARK} {MARK}", "user": {"name": MARK}}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def parquet(**columns):
    pq.write_table(pa.table(columns), sink := pa.BufferOutputStream())
    return sink.getvalue().to_pybytes()


BAD_INPUTS = {
    "text against a number": ("a.jsonl", lines(TWEET, TWEET), {"where": "user.name = 5"}),
    "a date that is none": ("a.parquet", parquet(text=[MARK], day=[MARK]), {"where": "to_date(day) > '2020-01-01'"}),
    "an error on request": ("a.csv", f"id,text\n{MARK},{MARK}\n".encode(), {"where": "raise_error(text) IS NULL"}),
    "broken JSON": ("a.jsonl", lines(TWEET) + lines(TWEET)[:-9].replace(b"text", b"\n") * 9, {}),
    "JSON without text": ("a.jsonl", lines(*[{"a": f"{MARK} x", "b": f"{MARK} y"}] * 3), {}),
    "no header": ("a.csv", f"{MARK} a,{MARK} b\n{MARK} c,{MARK} d\n".encode(), {}),
    "no header, in words": ("a.csv", f"{MARK},{MARK}\na b c,d e f\ng h i,j k l\n".encode(), {}),
    "a misspelt field": ("a.jsonl", lines(TWEET, TWEET), {"where": "usr.name = 'a'"}),
    "surplus fields": ("a.csv", f"id,text\n{f'{MARK},{MARK},{MARK}{chr(10)}' * 9}".encode(), {}),
    "an open quote": ("a.csv", f'id,text\n1,"{MARK}\n2,{MARK}\n'.encode(), {}),
    "another encoding": ("a.txt", f"{MARK} café\n".encode("latin-1") * 50, {}),
    "cut Parquet": ("a.parquet", parquet(text=[MARK])[:-9], {}),
}


@pytest.fixture(scope="module")
def store(spark, corpus, tmp_path_factory):
    path = tmp_path_factory.mktemp("disclosure") / "store"
    spark_emb.refresh(corpus, path, "first", init=True, **planted.SMALL | {"epochs": 1})
    return path


@pytest.mark.parametrize(("name", "content", "settings"), BAD_INPUTS.values(), ids=BAD_INPUTS)
def test_no_record_reaches_a_message_a_traceback_or_a_file(engine, store, tmp_path, capfd, name, content, settings):
    (tmp_path / name).write_bytes(content)
    try:
        said = str(spark_emb.refresh(tmp_path / name, store, tmp_path.name, **settings))
    except spark_emb.SparkEmbError as error:
        said = "".join(traceback.format_exception(error))
    written = [path.read_text() for path in store.rglob("*.json")]
    assert "promoted" not in json.loads((store / f"runs/{tmp_path.name}.json").read_text())["status"]
    assert MARK not in "".join([said, *capfd.readouterr(), *written])


@pytest.mark.parametrize("documents", [[MARK, 5], [[MARK], [5]], [{MARK: MARK}]])
def test_no_document_of_a_list_is_quoted(model, documents):
    with pytest.raises(spark_emb.SparkEmbError) as raised:
        spark_emb.load(model).embed(documents)
    assert MARK not in "".join(traceback.format_exception(raised.value))


def test_an_unforeseen_error_shows_its_place_and_kind_alone():
    with pytest.raises(ValueError, match=MARK) as raised:
        int(MARK)
    report = crash_report(raised.value)
    assert ("ValueError" in report, __file__ in report, MARK in report) == (True, True, False)
    assert cause_of(FileNotFoundError(2, "gone", "s3a://key:password@bucket/a")).endswith(": s3a://bucket/a")


def test_a_job_leaves_the_session_as_it_was(spark, corpus, tmp_path):
    (tmp_path / "day=1").mkdir()
    (tmp_path / "day=1/a.txt").write_text(corpus.read_text())
    before = spark.sql("SET").collect()
    spark_emb.train(tmp_path, where="day = 1 AND length(text) > 3", **planted.SMALL | {"epochs": 1})
    assert spark.sql("SET").collect() == before
    assert type(spark).getActiveSession()._jsparkSession == spark._jsparkSession


@pytest.mark.parametrize("arrange", [lambda f: f.repartitionByRange(4, "text"), lambda f: f.orderBy("text")])
def test_each_row_of_a_shuffled_dataframe_gets_its_own_id(spark, model, tmp_path, arrange):
    frame = arrange(spark.range(40_000).selectExpr("concat('red ', hash(id)) AS text"))
    spark_emb.embed(model, frame, tmp_path / "out", quiet=True)
    assert sorted(pq.read_table(tmp_path / "out")["id"].to_pylist()) == list(range(1, 40_001))
