import datetime
import decimal
import json

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

from spark_emb.reading.batches import BATCH_BYTES
from spark_emb.reading.records import NOTE, NULL, TEXT, Request
from spark_emb.reading.tables import from_table
from spark_emb.reading.widening import conformed, widened
from tests.reading.inputs import TWO, batches, column, refusal, texts, write

POSTS = pa.table(
    {
        "id": [1, 2, 3],
        "post": [{"body": TWO[0], "lang": "en"}, {"body": TWO[1], "lang": "de"}, None],
        "token": [[{"begin": 0, "result": "red"}, {"begin": 4, "result": "apple"}], [], None],
    }
)


@pytest.fixture(params=["a.parquet", "a.orc", "parquet-by-content", "orc-by-content"])
def posts(request, tmp_path):
    (pyarrow.orc if "orc" in request.param else pq).write_table(POSTS, tmp_path / request.param)
    return tmp_path / request.param


def test_the_only_prose_is_found_at_any_depth(posts):
    read = batches(posts, columns=("ID", "post.lang", "post", "token.begin"))
    assert (column(read, TEXT), column(read, NOTE)) == ([*TWO, None], [None, None, NULL])
    assert (column(read, "ID"), column(read, "post.lang")) == ([1, 2, 3], ["en", "de", None])
    assert (column(read, "post"), column(read, "token.begin")) == (POSTS["post"].to_pylist(), [[0, 4], [], None])


def test_a_path_through_a_list_gives_tokens(posts):
    assert texts(posts, text_column="token.result") == [["red", "apple"]]
    assert texts(posts, text_column="token.begin") == [[0, 4]]


def test_a_wrong_column_is_refused_with_the_right_ones(posts):
    assert 'no column "txt". Its columns are id, post.body, post.lang, token' in refusal(posts, text_column="txt")
    assert "not text or an array of tokens" in refusal(posts, text_column="id")
    assert "such as token." in refusal(posts, text_column="token")
    [batch] = batches(posts, columns=("post.lnag",))
    assert "post.lang" in json.loads(batch.schema.metadata[b"columns"])


def test_a_cut_table_stops_the_run(posts):
    assert "is cut short or damaged" in refusal(write(posts, posts.read_bytes()[:-20]))


def test_each_file_has_its_own_schema(tmp_path):
    pq.write_table(pa.table({"text": TWO[:1], "rating": [4]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"rating": [4.5], "text": TWO[1:]}), tmp_path / "b.parquet")
    read = batches(tmp_path, columns=("rating",))
    schema = widened(batch.schema for batch in read)
    assert column([conformed(batch, schema) for batch in read], "rating") == [4.0, 4.5]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pa.array(TWO).dictionary_encode(), TWO),
        (pa.array(TWO, pa.large_string()), TWO),
        (pa.array(TWO, pa.string_view()), TWO),
        (pa.nulls(2), [None, None]),
        (pa.array([[0], [7, 8], None], pa.large_list(pa.uint8()))[1:], [[7, 8], None]),
        (pa.array([["a", "b"]], pa.list_(pa.string(), 2)), [["a", "b"]]),
    ],
)
def test_a_table_in_memory(values, expected):
    assert column(from_table(pa.table({"words": values}), "The table", Request()), TEXT) == expected


@pytest.mark.parametrize("record", ["x" * 100_000, ["x" * 1000] * 100], ids=["text", "tokens"])
def test_long_records_come_in_small_batches(record):
    counts = [len(batch) for batch in from_table(pa.table({"text": [record] * 50}), "The table", Request())]
    assert (sum(counts), max(counts)) == (50, BATCH_BYTES // 100_000)


NOON = datetime.datetime(2024, 1, 1, 12)


@pytest.mark.parametrize(
    ("left", "right", "kind", "expected"),
    [
        ([None], [1], pa.int64(), [None, 1]),
        ([None], [None], pa.string(), [None, None]),
        ([2**60 + 1], [0.5], pa.float64(), [2.0**60, 0.5]),
        ([1], ["a"], pa.string(), ["1", "a"]),
        ([True], [2], pa.string(), ["true", "2"]),
        ([{"a": [1]}, None], ["a"], pa.string(), ['{"a":[1]}', None, "a"]),
        ([[], None], [[1], [1.5]], pa.list_(pa.float64()), [[], None, [1], [1.5]]),
        ([{}], [{}], pa.string(), ["{}", "{}"]),
        (
            [{"a": 1}, None],
            [{"A": 0.5, "b": "x"}],
            pa.struct({"a": pa.float64(), "b": pa.string()}),
            [{"a": 1, "b": None}, None, {"a": 0.5, "b": "x"}],
        ),
        ([decimal.Decimal("1.5")], [7], pa.decimal128(20, 1), [1.5, 7]),
        (pa.array([2**63], pa.uint64()), [-1], pa.decimal128(20, 0), [2**63, -1]),
        (pa.array([NOON], pa.timestamp("ns")), [NOON], pa.timestamp("us"), [NOON, NOON]),
        (pa.array(["a"]).dictionary_encode(), [b"\xff"], pa.string(), ["a", "\ufffd"]),
    ],
)
def test_types_widen_to_hold_every_value(left, right, kind, expected):
    read = [pa.record_batch({TEXT: ["a"] * len(values), "x": values}) for values in (left, right)]
    read.append(pa.record_batch({TEXT: ["a"]}))
    schema = widened(batch.schema for batch in read)
    assert schema == pa.schema({"x": kind})
    table = pa.Table.from_batches([conformed(batch, schema) for batch in read])
    assert (table.column_names, table["x"].to_pylist()) == ([TEXT, "x"], [*expected, None])
