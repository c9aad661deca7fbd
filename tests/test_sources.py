import bz2
import gzip
import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import spark_emb
from spark_emb.errors import InputError
from spark_emb.settings import Settings
from spark_emb.spark.chunks import tokenize
from spark_emb.spark.counting import count_words
from spark_emb.spark.records import TEXT
from spark_emb.spark.session import spark_session
from spark_emb.spark.sources import read_source
from spark_emb.spark.workspace import workspace
from spark_emb.text.tokenizer import Tokenizer
from tests import planted

pytestmark = pytest.mark.usefixtures("spark")
TWO = ["one café here", "two more words"]


def texts(source, **settings):
    with spark_session(Settings()) as spark:
        return sorted(row[TEXT] for row in read_source(spark, source, Settings(**settings)).collect() if row[TEXT])


def counted(source, **settings):
    settings = Settings(**settings)
    with spark_session(settings) as spark, workspace(spark.sparkContext) as space:
        words, totals = count_words(space, tokenize(space, read_source(spark, source, settings), Tokenizer()), 1, None)
    totals.tally.check(settings.max_bad_share, settings.encoding)
    return dict(zip(words["word"].to_pylist(), words["count"].to_pylist(), strict=True)), totals.tally.summary()


@pytest.fixture
def file(tmp_path):
    def write(name, content):
        if isinstance(content, list):
            content = "".join(json.dumps(record) + "\n" for record in content)
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("name", "content", "settings"),
    [
        ("a.txt", "\ufeffone café here\r\n\r\ntwo more words", {}),
        ("a.txt", "one café here\r\ntwo more words\r\n".encode("utf-16"), {"encoding": "utf-16"}),
        ("a.txt", "one café here\ntwo more words\n".encode("cp1252"), {"encoding": "cp1252"}),
        ("a.csv", "id,text\n1,one café here\n2,two more words\n", {}),
        ("a.CSV", '\ufeffID;Text\r\n1;"one café here"\r\n;\r\n\r\n2;two more words\r\n', {}),
        ("a.csv", "Export of May,\n\nid,body\n1,one café here\nid,body\n2,two more words\n", {}),
        ("a.csv", "sep=|\nid|text\n1|one café here\n2|two more words\n", {}),
        ("a.csv", "nr,Inhalt\r1,one café here\r2,two more words\r", {}),
        ("a.csv", "text\none café here\ntwo more words\n", {}),
        ("a.csv", "1,one café here\n2,two more words\n", {}),
        ("a.tsv", "ham\tone café here\nspam\ttwo more words\n", {}),
        ("a.tsv", "id\ttext\r\n1\tone café here\r\n2\ttwo more words\r\n".encode("utf-16"), {"encoding": "utf-16"}),
        ("a.jsonl", [{"body": text, "n": 1} for text in TWO], {}),
        ("a.jsonl", [{"post": {"Words": text}, "title": "a b"} for text in TWO], {"text_column": "post.words"}),
        ("tweets.txt", [{"text": text} for text in TWO], {}),
        ("a.json", "\ufeff" + json.dumps([{"text": text} for text in TWO], indent=2), {}),
        ("a.csv", 'id, text\n1, "one café here"\n2, two more words\n', {}),
        ("a.csv", "price,text\n5,no\n10.5,one café here\n100,two more words\n", {"where": "price > 10"}),
        ("a.json", "\n".join(json.dumps({"text": text}, indent=2) for text in TWO), {}),
        ("a.json", [[{"text": text}] for text in TWO], {}),
        ("a.txt", 'cut": "a secret"}\n' + "\n".join(json.dumps({"text": text}) for text in TWO), {}),
        ("a.csv", 'id,text\n1,"one café here"\r\n2,two more words\r\n', {}),
        ("a.csv", 'id,text\r\n1,one café here\n2,"two more words"\r\n', {}),
        ("a.tsv", "id\ttext\r\n1\tone café here\r2\ttwo more words\n", {}),
        ("a.dat", "x,text\n1,one café here\n2,two more words\n", {"format": "csv"}),
    ],
)
def test_files_as_people_save_them(file, name, content, settings):
    assert texts(file(name, content), **settings) == TWO


def test_a_quoted_field_may_hold_line_ends_commas_and_quotes(file):
    assert texts(file("a.csv", '1,"a\nb ""c"", d"\n')) == ['a\nb "c", d']
    assert texts(file("a.tsv", 'id\ttext\n1\t"a\nb ""c"" d"\n2\te f\n')) == ['a\nb "c" d', "e f"]


def test_stray_quotes_in_a_tsv_file_are_text(file):
    assert texts(file("a.tsv", 'ham\t"so it starts\nham\tno end "here" now\n')) == [
        '"so it starts',
        'no end "here" now',
    ]


def test_a_short_first_text_is_no_header_and_one_quoted_text_makes_no_quoting(file):
    content = 'ham\tOk thanks\nham\t"all of it ""quoted"" here"\nspam\the said "hi" to me\n'
    assert texts(file("a.tsv", content)) == sorted(line.split("\t")[1] for line in content.splitlines())


def test_each_file_has_its_own_kind(file, tmp_path):
    file("a.gz", gzip.compress(b""))
    file("b.gz", gzip.compress(json.dumps({"text": TWO[0], "bio": "private"}).encode()))
    file("c.gz", gzip.compress(TWO[1].encode()))
    assert texts(tmp_path) == TWO


def test_a_parquet_column_that_was_renamed_stops_the_run(tmp_path):
    times = pa.array([1] * 10, pa.timestamp("ns"))
    pq.write_table(pa.table({"text": TWO * 5, "at": times}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"body": TWO * 5, "at": times}), tmp_path / "b.parquet")
    with pytest.raises(InputError, match=r"b\.parquet: 10 of 10 .*--text-column"):
        counted(tmp_path)


def test_csv_files_of_one_folder_may_order_their_columns_differently(file, tmp_path):
    file("a.csv", "id,text\n1,one café here\n")
    file("b.csv", "text;id\ntwo more words;2\n")
    assert texts(tmp_path) == TWO


@pytest.mark.parametrize(("name", "rows"), [("tasks/sms-spam.tsv", 5574), ("tweets/emoji.tsv.bz2", 100_000)])
def test_real_headerless_files_load_with_every_row_intact(data, name, rows):
    with (bz2.open if name.endswith("bz2") else open)(data / name, "rt", newline="\n") as lines:
        expected = sorted(line.rstrip("\r\n").split("\t")[-1] for line in lines)
    assert len(expected) == rows
    assert texts(data / name) == expected


def test_sentiment140(file):
    row = '"0","{}","Mon Apr 06 22:19:45 PDT 2009","NO_QUERY","someone","{}"\n'
    path = file("training.csv", (row.format(1, TWO[0]) + row.format(2, TWO[1])).encode("latin-1"))
    assert texts(path, encoding="latin-1", text_column=6) == TWO
    with pytest.raises(InputError, match=r"training\.csv.*c1, c2.*--text-column.*--encoding"):
        texts(path)


def test_lake_tables(spark, tmp_path):
    rows = [(1, "en", (TWO[0],), [7, 8]), (2, "de", (TWO[1],), [9])]
    frame = spark.createDataFrame(rows, "id int, lang string, post struct<body:string>, items array<int>")
    frame.write.partitionBy("lang").parquet(str(tmp_path / "parquet"))
    frame.drop("items").write.orc(str(tmp_path / "orc"))
    frame.drop("items").write.saveAsTable("posts")
    assert texts(tmp_path / "parquet", text_column="post.body", where="lang = 'de'") == TWO[1:]
    assert texts(tmp_path / "parquet", text_column="items") == [["7", "8"], ["9"]]
    assert texts(tmp_path / "orc") == texts("posts", format="table") == TWO
    plan = read_source(spark, tmp_path / "orc", Settings(where="id > 1"))._jdf.queryExecution().toString()
    assert "GreaterThan(id,1)" in plan
    with pytest.raises(InputError, match=r'no column "txt"\. Its columns are id, lang, post\.body'):
        texts(tmp_path / "orc", text_column="txt")
    with pytest.raises(InputError, match="nowhere"):
        texts("nowhere", format="table")


def test_where_skips_folders_unread_and_filters_json_fields(file, tmp_path):
    records = [{"text": TWO[0], "lang": "en", "user": {"fans": 20}}, {"text": "no", "lang": "en", "user": {"fans": 3}}]
    file("date=2024-01-01/a.jsonl.gz", gzip.compress(json.dumps(records[0]).encode()))
    file("date=2024-01-02/a.jsonl.gz", gzip.compress("\n".join(map(json.dumps, records)).encode()))
    file("date=2024-01-03/a.jsonl.gz", b"\x1f\x8b broken")
    where = "date BETWEEN '2024-01-02' AND '2024-01-02' AND lang IN ('en', 'fr') AND user.fans > 10"
    assert texts(tmp_path, where=where) == TWO[:1]


@pytest.mark.parametrize(
    "record",
    [
        {"id_str": "1", "text": "cut…", "extended_tweet": {"full_text": "the whole"}},
        {"id": 1, "full_text": "the whole"},
        {
            "text": "RT @a: cut…",
            "retweeted_status": {"id": 1, "text": "cut…", "extended_tweet": {"full_text": "the whole"}},
        },
        {"full_text": "RT @a: cut…", "retweeted_status": {"id_str": "1", "full_text": "the whole"}},
        {"id": "1", "text": "cut…", "note_tweet": {"text": "the whole"}},
        {"data": {"id": "1", "text": "cut…", "note_tweet": {"text": "the whole"}}},
        {
            "data": [
                {"id": n, "text": "RT @a: cut…", "referenced_tweets": [{"type": "retweeted", "id": "1"}]} for n in "23"
            ],
            "includes": {
                "tweets": [{"id": "9", "text": "other"}, {"id": "1", "text": "c", "note_tweet": {"text": "the whole"}}]
            },
            "meta": {"result_count": 2},
        },
    ],
)
def test_tweets_give_their_full_text(file, record):
    assert texts(file("a.jsonl", [record])) == ["the whole"]


def test_a_retweeted_text_counts_once_and_notices_are_counted_by_kind(file, tmp_path):
    original = {"id_str": "1", "text": "viral joke"}
    retweets = [{"id_str": str(n + 2), "text": "RT @a: viral…", "retweeted_status": original} for n in range(1000)]
    file("a.jsonl", [{"limit": {"track": 5}}, *retweets[:500], {"delete": {"status": {"id": 3}}}])
    file("b.json", "".join(json.dumps(record) + "\n\n" for record in (original, *retweets[500:])) + '{"text": "cut of')
    words, records = counted(tmp_path)
    assert words == {"viral": 1, "joke": 1}
    assert (records["read"], records["used"]) == (1505, 1)
    assert records["skipped"] == {"retweet": 1000, "empty": 501, "limit notice": 1, "delete notice": 1, "malformed": 1}


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("a.txt", b"good day\n", b"bad \xff day\n"),
        ("a.csv", b"1,good day\n", b"1,bad \xff day\n"),
        ("a.jsonl", b'{"text": "good day? \\ud83d\\ude00"}\n', b'{"text": "bad \xff day"}\n'),
        ("a.jsonl", b'{"text": "good day? \\ud83d\\ude00"}\n', b'{"text": "bad \\ud83d day"}\n'),
    ],
)
def test_one_invalid_character_is_replaced_and_counted(file, tmp_path, name, good, bad):
    settings = planted.SMALL | {"epochs": 1, "min_count": 1, "tokenizer": "whitespace"}
    records = spark_emb.train(file(name, good * 20 + bad), tmp_path / "model", **settings).info["records"]
    assert (records["used"], records["repaired"]) == (21, 1)
    table = pq.read_table(tmp_path / "model/vectors")
    table.validate(full=True)
    assert "bad" in table["word"].to_pylist()


def cut(compress):
    return compress(" \n".join(map(str, np.random.default_rng(0).random(200_000))).encode())[:-100_000]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "secret café\n".encode("latin-1") * 50, r"a\.txt: 50 of 50 .*--encoding"),
        ("a.txt", "secret\n".encode("utf-16"), r"a\.txt .*--encoding utf-16"),
        ("a.jsonl", [{"text": "a b"}] * 9 + [{"body": "secret"}] * 9, r"a\.jsonl: 9 of 18 .*--text-column"),
        ("a.jsonl", '{"text": "a b"}\n' + "secret\n" * 9, r"a\.jsonl: 9 of 10 .*malformed"),
        ("a.jsonl", '{"text": "a b"}\n' + ('{"a":' * 100_000 + "\n") * 9, r"a\.jsonl: 9 of 10 .*malformed"),
        ("a.csv", "id,text\n" + "1,a b\n" * 30 + "2,secret, unquoted\n" * 9, r"a\.csv: 9 of 39 .*malformed"),
        ("a.csv", "title,note\na secret,b c d\n", r'a\.csv has no column "text"\. Its columns are title, note'),
        ("a.txt.gz", gzip.compress(b"secret " * 99)[:-12], r"a\.txt\.gz is cut short"),
        ("a.txt.gz", lambda: cut(gzip.compress), r"a\.txt\.gz is cut short"),
        ("a.txt.bz2", lambda: cut(bz2.compress), r"a\.txt\.bz2 is cut short"),
        ("a.parquet", b"PAR1 secret", r"a\.parquet is cut short"),
        ("a.csv", "id,text\n" + "1,secret, unquoted\n" * 9, r"a\.csv: 9 of 9 .*malformed"),
        ("a.csv", 'id,text\n1,"a secret\n' + "2,b c\n" * 9, r"a\.csv, line 2: a quote is never closed"),
        ("a.csv", "id,text\n" + "2,b c\n" * 50_000 + '1,"a secret\n' + "2,b c\n" * 9, "swallows the rows"),
        ("a.json", '{"text": "a"}{"text": "secret"}', "several JSON objects on one line"),
        ("a.json", '{"text": {"0": "a", "1": "secret"}}', 'orient="records"'),
        ("a.xlsx", b"PK\x03\x04secret", r"a\.xlsx is a zip"),
        ("_a.txt", "secret", "Rename it"),
        ("a.txt", "", "is empty"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_bad_input_stops_the_run_and_quotes_no_record(file, name, content, message):
    with pytest.raises(InputError, match=message) as raised:
        counted(file(name, content() if callable(content) else content))
    assert "secret" not in str(raised.value)


def test_any_input_that_matches_nothing_is_an_error(corpus, tmp_path):
    with pytest.raises(InputError, match=re.escape(f"{tmp_path}/*.gz matches no file")):
        texts([corpus, f"{tmp_path}/*.gz"])


def test_zstd_is_read_where_spark_has_it(spark, file):
    path = file("a.txt.zst", pa.compress("\n".join(TWO).encode(), "zstd", asbytes=True))
    if tuple(map(int, spark.version.split(".")[:2])) >= (4, 1):
        assert texts(path) == TWO
    else:
        with pytest.raises(InputError, match="zstd"):
            texts(path)


def test_one_gzip_file_is_parsed_once_and_spread_evenly(spark, file):
    from spark_emb.spark.corpus import encode
    from spark_emb.spark.counting import count_vocabulary

    path = file("a.jsonl.gz", gzip.compress("\n".join(json.dumps({"body": t}) for t in planted.documents()).encode()))
    with workspace(spark.sparkContext) as space:
        chunks = tokenize(space, read_source(spark, path, Settings()), Tokenizer())
        vocabulary, _ = count_vocabulary(space, chunks, Settings())
        path.unlink()
        cells = encode(space, chunks, vocabulary, 30_000, 8, Settings()).cells
        sizes = cells.map(lambda cell: cell.documents.open().tokens).glom().map(sum).collect()
    assert sum(sizes) == 30_000
    assert sizes == pytest.approx([3750] * 8, rel=0.2)
