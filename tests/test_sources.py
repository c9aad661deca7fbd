"""From inputs to counts, on both engines. tests/reading tries each reader on many more forms."""

import bz2
import gzip
import json
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import spark_emb
from spark_emb import progress
from spark_emb.engines.choosing import run_job
from spark_emb.errors import InputError
from spark_emb.pipeline.chunks import tokenize
from spark_emb.pipeline.counting import count_words
from spark_emb.pipeline.sources import as_source, read
from spark_emb.reading.records import TEXT
from spark_emb.settings import Settings
from spark_emb.text.tokenizer import Tokenizer
from tests import planted

pytestmark = pytest.mark.usefixtures("engine")
TWO = ["one café here", "two more words"]
ONCE = planted.SMALL | {"epochs": 1, "min_count": 1}


def texts(source, **settings):
    settings = Settings(**settings)
    batches = run_job(lambda engine: read(engine, as_source(source), settings).collect(), settings)
    found = [text for batch in batches for text in batch[TEXT].to_pylist() if text]
    return sorted(text.decode() if isinstance(text, bytes) else text for text in found)


def counted(source, **settings):
    settings = Settings(**settings)

    def count(engine):
        text = tokenize(engine, read(engine, as_source(source), settings), Tokenizer())
        text.tally.check(settings.max_bad_share, settings.encoding)
        return count_words(engine, text, 1, None)[0], text.tally.summary()

    words, summary = run_job(count, settings)
    return dict(zip(words["word"].to_pylist(), words["count"].to_pylist(), strict=True)), summary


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


def test_parquet_files_are_read_each_by_its_own_schema(tmp_path):
    times = pa.array([1], pa.timestamp("ns"))
    pq.write_table(pa.table({"text": TWO[:1], "at": times, "stars": [4]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"body": TWO[1:], "at": times, "stars": [4.5]}), tmp_path / "b.parquet")
    assert texts(tmp_path) == TWO


def test_where_on_parquet_files_of_two_types_names_the_cause(tmp_path):
    pq.write_table(pa.table({"text": TWO[:1], "stars": [4]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"text": TWO[1:], "stars": [4.5]}), tmp_path / "b.parquet")
    with pytest.raises(InputError, match="has another type than in the files beside it"):
        texts(tmp_path, where="stars > 1")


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
    frame.drop("items").write.saveAsTable("posts", mode="overwrite")
    assert texts(tmp_path / "parquet", text_column="post.body", where="lang = 'de'") == TWO[1:]
    assert texts(tmp_path / "parquet", text_column="items") == [[7, 8], [9]]
    assert texts(tmp_path / "orc") == texts("posts", format="table") == TWO
    assert texts(tmp_path / "orc", where="id > 1") == TWO[1:]
    with pytest.raises(InputError, match="Add io.delta:delta-spark"):
        texts(tmp_path / "orc", format="delta")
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
    assert set(texts(file("a.jsonl", [record]))) == {"the whole"}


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


def test_dumps_as_they_are_published(cli, data):
    folder = data.parent / "cases/files"
    for name, case in json.loads((folder / "expected.json").read_text()).items():
        outcome = cli("tokenize", folder / name, *case["flags"])
        assert (name, outcome.status, sorted(filter(None, outcome.out.splitlines()))) == (
            name,
            0,
            sorted(case["lines"]),
        )


def tweet(number, text, **more):
    return {"id_str": str(number), "text": text, "user": {"id": 1}, "created_at": "today", **more}


def test_a_tweet_counts_once_however_often_it_came_and_not_at_all_once_deleted(file, tmp_path):
    deleted = tweet(2, "regretted words")
    file("a.jsonl", [tweet(1, "rare name")] * 3 + [deleted, tweet(3, "RT", retweeted_status=deleted)])
    file("b.jsonl", [{"delete": {"status": {"id_str": "2"}}}] + [tweet(1, "rare name")] * 2)
    words, records = counted(tmp_path)
    assert words == {"rare": 1, "name": 1}
    assert (records["used"], records["skipped"]) == (1, {"duplicate": 4, "deleted": 2, "delete notice": 1})


def test_many_chunks_of_posts_agree_with_a_plain_count(file, tmp_path, monkeypatch):
    monkeypatch.setattr("spark_emb.pipeline.posts._MENTIONS_PER_REDUCER", 20_000)
    numbers = np.random.default_rng(0).integers(30_000, size=(3, 25_000))
    for part, own in enumerate(numbers.tolist()):
        file(f"{part}.jsonl", [tweet(number, f"w{number} all") for number in own])
    file("notices.jsonl", [{"delete": {"status": {"id": number}}} for number in range(0, 30_000, 7)])
    staying = {number for number in numbers.ravel().tolist() if number % 7}
    assert counted(tmp_path)[0] == {f"w{number}": 1 for number in staying} | {"all": len(staying)}


def test_records_that_merely_share_an_id_all_count(file, tmp_path):
    file("a.jsonl", [{"id": 1, "text": "red"}])
    file("b.jsonl", [{"id": 1, "text": "blue"}])
    assert counted(tmp_path)[0] == {"red": 1, "blue": 1}


def test_where_refuses_a_misspelt_field_and_still_heeds_deletions(file):
    records = [tweet(1, "red", deleted=None, lang="en"), tweet(2, "blue", deleted=None, lang="en")]
    path = file("a.jsonl", [*records, {"delete": {"status": {"id": 2}}}])
    with pytest.raises(InputError, match='no column "deletd". Did you mean deleted'):
        texts(path, where="deletd is null")
    assert counted(path, where="deleted is null and LANG = 'en'")[0] == {"red": 1}


@pytest.mark.parametrize("line", ["101 102 103 104", "1234567890123456789 1234567890123456788"])
def test_lines_of_ids_name_the_tokenizer_that_keeps_them(file, line):
    with pytest.raises(InputError, match="--tokenizer whitespace"):
        spark_emb.train(file("ids.txt", f"{line}\n" * 20), **ONCE)


def test_sentences_without_spaces_are_texts_and_a_mistyped_path_is_an_error():
    assert texts(["你好世界", "早上好"]) == ["你好世界", "早上好"]
    for paths in (["twets"], ["données/a", "données/b"], ["données.txt"]):
        with pytest.raises(InputError, match="matches no file"):
            texts(paths)


def test_a_pandas_frame_may_lack_tokens_and_have_odd_side_columns():
    frame = pd.DataFrame(
        {"tokens": [["a", "b"], np.nan, ["b", "c"]], "none": None, "mixed": [1, "x", 2.5], "n": [1, 2, 3]}
    )
    assert counted(frame) == ({"a": 1, "b": 2, "c": 1}, counted(frame)[1] | {"used": 2, "skipped": {"null": 1}})
    assert counted(frame, where="n > 2")[0] == {"b": 1, "c": 1}


def test_a_stray_value_does_not_change_what_a_column_holds(file):
    assert texts(pd.DataFrame({"user": ["ann", "bob", "cy"], "comment": [*TWO, 5]})) == ["5", *TWO]
    assert texts(pd.DataFrame({"tokens": [["A", "b"], ""]})) == [["A", "b"]]
    rows = "".join(f"{n},more words,{n}.5\n" for n in range(300))
    assert len(texts(file("a.csv", f"id,text,score\n{rows}7,stray, comma,1\n"), where="score > 290")) == 10


def test_texts_and_token_arrays_do_not_mix(file, tmp_path):
    file("a.txt", "red blue\n")
    file("b.jsonl", [{"tokens": ["red", "blue"]}])
    with pytest.raises(InputError, match="others token arrays"):
        counted(tmp_path)


def test_a_job_does_not_read_its_own_output(cli, file, model, tmp_path):
    file("data/a.txt", "red\nblue\ndog\n")
    for _ in range(2):
        assert (
            cli(
                "embed", model, tmp_path / "data", "--output", tmp_path / "data/f", "--keep", "text", "--overwrite"
            ).status
            == 0
        )
    assert pq.read_table(tmp_path / "data/f")["text"].to_pylist() == ["red", "blue", "dog"]


def test_a_kept_column_widens_to_hold_late_values(cli, file, tmp_path):
    path = file("a.jsonl", [{"text": "red", "rating": 4}] * 70_000 + [{"text": "red", "rating": 4.5}])
    assert cli("tokenize", path, "--output", tmp_path / "out", "--keep", "rating").status == 0
    assert pq.read_table(tmp_path / "out")["rating"].to_pylist() == [4] * 70_000 + [4.5]


def test_reading_tells_the_share_done_and_the_time_left(file, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0.002)
    for part in range(6):
        file(f"{part}.txt", "red blue dog cat\n" * 130_000)
    spark_emb.train(tmp_path, epochs=1, dim=4)
    assert re.search(r"(?m)^ *[1-9]\d*% read, \d\d:\d\d left$", capsys.readouterr().err)
