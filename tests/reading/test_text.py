import codecs
import gzip
import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spark_emb.reading import text
from spark_emb.reading.records import TEXT, Request
from spark_emb.reading.streams import Stream
from tests.reading.inputs import TWO, TWO_LINES, batches, column, refusal, tar_of, texts, write


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        ("\ufeffone café here\r\n\r\ntwo more words".encode(), "utf-8"),
        ("one café here\rtwo more words\r".encode(), "utf-8"),
        ("one café here\r\ntwo more words\r\n".encode("utf-16"), "utf-16"),
        ("one café here\ntwo more words\n".encode("utf-16-be"), "utf-16-be"),
        ("one café here\ntwo more words\n".encode("cp1252"), "cp1252"),
    ],
)
def test_text_as_people_save_it(tmp_path, content, encoding):
    assert texts(write(tmp_path / "a.txt", content), encoding=encoding) == TWO


@given(st.lists(st.text("ab\r\n", max_size=6).map(str.encode), max_size=8))
def test_lines_do_not_depend_on_where_blocks_end(blocks):
    read = text.read_text("a.txt", Stream(iter(blocks)), Request())
    assert column(read, TEXT) == b"".join(blocks).decode().splitlines()


def test_invalid_bytes_reach_the_tokenizer_but_not_a_further_column(tmp_path):
    [batch] = batches(write(tmp_path / "a.txt", b"bad \xff day\n"), columns=("Text", "lang"))
    assert batch.column(TEXT).to_pylist() == [b"bad \xff day"]
    assert batch.column("Text").to_pylist() == ["bad \ufffd day"]
    assert json.loads(batch.schema.metadata[b"columns"]) == ["text"]


def test_a_line_of_50_megabytes_is_a_batch_of_its_own(tmp_path):
    read = batches(write(tmp_path / "a.txt", b"first\n" + b"word " * 10_000_000 + b"\nlast\n"))
    assert [[len(line) for line in column([batch], TEXT)] for batch in read] == [[5], [50_000_000], [4]]


def test_a_line_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "LONGEST_LINE", 1 << 20)
    assert "a.txt has a line of more than" in refusal(write(tmp_path / "a.txt", b"secret " * 1_000_000))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "secret\n".encode("utf-16"), "--encoding utf-16"),
        ("a.txt", "a secret line\n".encode("utf-16-le"), "--encoding"),
        ("a.xml.gz", gzip.compress(b'<mediawiki xmlns="x">\n<page>secret'), "MediaWiki XML dump"),
        ("a.xls", b"\xd0\xcf\x11\xe0secret", "Save it as CSV"),
        ("a.pdf", b"%PDF-1.7 secret", "PDF"),
        ("a.bin", bytes(range(256)) * 9, "is binary"),
    ],
)
def test_what_is_not_text_is_refused_with_the_cause(tmp_path, name, content, message):
    assert message in refusal(write(tmp_path / name, content))


def test_utf16_without_its_mark_needs_its_byte_order(tmp_path):
    assert "utf-16-le" in refusal(write(tmp_path / "a.txt", "secret".encode("utf-16-le")), encoding="utf-16")


def test_a_stray_nul_is_still_text(tmp_path):
    assert texts(write(tmp_path / "a.txt", b"a\0b\n")) == ["a\0b"]


@pytest.mark.parametrize(("name", "encoding"), [("tweets.txt", "utf-8"), ("a.jsonl", "utf-16"), ("a", "cp1252")])
def test_json_is_told_by_its_content_and_transcoded(tmp_path, name, encoding):
    lines = "".join(json.dumps({"text": line}, ensure_ascii=False) + "\n" for line in TWO)
    read = batches(write(tmp_path / "day=3" / name, lines.encode(encoding)), encoding=encoding, columns=("day",))
    assert (column(read, TEXT), column(read, "day")) == (TWO, [3, 3])


def test_each_file_has_its_own_kind(tmp_path):
    write(tmp_path / "a.gz", gzip.compress(b""))
    write(tmp_path / "b.gz", gzip.compress(codecs.BOM_UTF8 + json.dumps({"text": TWO[0], "bio": "private"}).encode()))
    write(tmp_path / "c.gz", gzip.compress(TWO[1].encode()))
    assert texts(tmp_path) == TWO


def test_reading_imports_no_heavy_library(tmp_path):
    write(tmp_path / "day=1/a.tgz", gzip.compress(tar_of({"a.txt": TWO_LINES})))
    write(tmp_path / "b.csv", "id,text\n1,a b\n2,c,d\n")
    pq.write_table(pa.table({"body": [*TWO, None], "id": [1, 2, 3]}), tmp_path / "c.parquet")
    script = (
        "import sys; from tests.reading.inputs import texts;"
        f"read = texts({str(tmp_path)!r}, columns=('id', 'day'));"
        "print(len(read), {'pandas', 'pyspark', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "5 set()\n"
