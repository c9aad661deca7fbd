import bz2
import gzip
import io
import json
import lzma
import random
import struct
import threading
import types
import zlib

import cramjam
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spark_emb.compression import zstd
from spark_emb.reading import archives
from spark_emb.reading.contents import read_stream
from spark_emb.reading.records import FILE, TEXT, Request
from tests.reading.inputs import TWO, TWO_LINES, batches, column, refusal, tar_of, texts, write, zip_of

NOISE = random.Random(0).randbytes(150_000).hex("\n", 20).encode() + b"\n"


def hadoop(compress):
    def block(part):
        chunks = [bytes(compress(half)) for half in (part[:9000], part[9000:]) if half]
        return struct.pack(">I", len(part)) + b"".join(struct.pack(">I", len(chunk)) + chunk for chunk in chunks)

    return lambda data: b"".join(block(data[start : start + 65536]) for start in range(0, len(data), 65536))


def long_zstd(data):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 28})
    return compressor.compress(data) + compressor.flush()


CODECS = {
    "a.txt.gz": gzip.compress,
    "a.txt.bz2": bz2.compress,
    "a.txt.xz": lambda data: lzma.compress(data, preset=0),
    "a.txt.zst": long_zstd,
    "a.txt.deflate": zlib.compress,
    "a.txt.snappy": hadoop(cramjam.snappy.compress_raw),
    "a.txt.lz4": hadoop(lambda data: cramjam.lz4.compress_block(data, store_size=False)),
    "frames.lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
}


@pytest.mark.parametrize("name", CODECS)
def test_each_codec_reads_streams_that_were_joined(tmp_path, name):
    path = write(tmp_path / name, CODECS[name](NOISE) + CODECS[name](TWO_LINES))
    assert texts(path) == NOISE.decode().split() + TWO


@pytest.mark.parametrize("name", [name for name in CODECS if name != "a.txt.lz4"])
def test_a_codec_is_told_by_content(tmp_path, name):
    assert texts(write(tmp_path / "download", CODECS[name](TWO_LINES))) == TWO


@pytest.mark.parametrize("kept", [3, 50_000, -1])
@pytest.mark.parametrize("name", CODECS)
def test_a_cut_file_stops_the_run(tmp_path, name, kept):
    assert f"{name} is cut short or damaged" in refusal(write(tmp_path / name, CODECS[name](NOISE)[:kept]))


@pytest.mark.parametrize("name", ["a.txt.gz", "a.txt.bz2", "a.txt.xz", "a.txt.zst"])
def test_a_damaged_later_stream_is_not_taken_for_the_end(tmp_path, name):
    whole = CODECS[name](TWO_LINES)
    assert "cut short or damaged" in refusal(write(tmp_path / name, whole + b"secret" + whole[6:]))


def test_damage_met_while_reading_ahead_stops_the_run(tmp_path):
    assert "cut short" in refusal(write(tmp_path / "a.gz", gzip.compress(NOISE * 12, 0)[:-9]))


def test_a_reader_that_is_dropped_leaves_no_thread(monkeypatch):
    monkeypatch.setattr("spark_emb.reading.streams._cores", lambda: 64)
    monkeypatch.setattr("spark_emb.reading.streams._BYTES_BEFORE_A_THREAD", 0)
    before = threading.active_count()
    reader = read_stream("a.gz", io.BytesIO(gzip.compress(NOISE * 50, 0)), Request())
    for _ in range(4):
        next(reader)
    assert threading.active_count() == before + 1
    del reader
    assert threading.active_count() == before


@pytest.mark.parametrize(
    ("name", "pack"),
    [("a.tar", tar_of), ("a.tgz", lambda members: gzip.compress(tar_of(members))), ("a.zip", zip_of), ("a", zip_of)],
)
def test_archives_of_compressed_members(tmp_path, name, pack):
    table = io.BytesIO()
    pq.write_table(pa.table({"text": ["from a table"]}), table)
    members = {
        "./day=1/a.txt.bz2": bz2.compress(TWO_LINES),
        "__MACOSX/._a.txt": b"\0\5\x16\7 hidden",
        "b/.notes": b"hidden",
        "b/empty.txt": b"",
        "b/inner.zip": zip_of({"c.csv.gz": gzip.compress(b"id,text\n1,a cell\n")}),
        "c/../../d.parquet": table.getvalue(),
    }
    path = write(tmp_path / name, pack(members))
    unseekable = types.SimpleNamespace(read=io.BytesIO(path.read_bytes()).read)
    request = Request(columns=("day",))
    for read in (batches(path, columns=("day",)), list(read_stream(str(path), unseekable, request))):
        assert column(read, TEXT) == [*TWO, "a cell", "from a table"]
        assert column(read, FILE)[1:3] == [f"{path}/day=1/a.txt.bz2", f"{path}/b/inner.zip/c.csv.gz"]
        assert column(read[:1], "day") == [1, 1]
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("kept", [100, 520, 1024, 1100, 1540, 2048])
def test_a_cut_tar_stops_the_run(tmp_path, kept):
    whole = tar_of({"a.txt": b"a secret line\n", "b.txt": b"a secret line\n"})
    assert "cut short" in refusal(write(tmp_path / "a.tar", whole[:kept]))


def test_damaged_archives_stop_the_run(tmp_path):
    members = {"a.txt": TWO_LINES, "b.txt": NOISE}
    tar, zipped = tar_of(members), zip_of(members)
    assert "cut short" in refusal(write(tmp_path / "a.tar", tar[:1024] + b"secret" + tar[1030:]))
    assert "cut short" in refusal(write(tmp_path / "a.tgz", gzip.compress(tar)[:-4]))
    assert "cut short" in refusal(write(tmp_path / "a.zip", zipped[:-30]))
    assert "cut short" in refusal(write(tmp_path / "a.zip", zipped[:5000] + b"secret" + zipped[5006:]))


@pytest.mark.parametrize("pack", [tar_of, zip_of, None])
def test_only_the_tweets_of_an_account_archive_are_read(tmp_path, pack):
    def script(kind, records):
        return f"window.YTD.{kind}.part0 = {json.dumps(records, indent=2)}".encode()

    members = {
        "assets/js/main.js": b"secret viewer",
        "data/direct-messages.js": script("direct_messages", [{"text": "a secret"}]),
        "data/tweets.js": script("tweets", [{"tweet": {"id_str": "1", "full_text": TWO[0]}}]),
        "data/tweets_media/1.jpg": b"\xff\xd8\xff",
        "data/tweets-part1.js": script("tweets", [{"tweet": {"id_str": "2", "full_text": TWO[1]}}]),
        "data/README.txt": b"about this archive",
        "Your archive.html": b"<html>",
    }
    for name, content in ({"account": pack(members)} if pack else members).items():
        write(tmp_path / name, content)
    assert sorted(texts(tmp_path)) == TWO


@pytest.mark.parametrize(
    "pack",
    [
        lambda data: zstd.compress(tar_of({"a.txt": data})),
        lambda data: zstd.compress(tar_of({".hidden": data})),
        lambda data: tar_of({"a.zst": zstd.compress(data)}),
        lambda data: zip_of({"a.zst": zstd.compress(data)}),
        lambda data: zip_of({"a.zip": zip_of({"a.txt": data})}),
    ],
)
def test_an_archive_that_expands_too_far_is_refused(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(archives, "FREE_BYTES", 1 << 20)
    assert "expands to more than 200 times" in refusal(write(tmp_path / "a", pack((b"a" * 999 + b"\n") * 4000)))


def test_an_archive_that_nests_too_deep_is_refused(tmp_path):
    content = TWO_LINES
    for _ in range(archives.MOST_LAYERS):
        content = zip_of({"a": content})
    assert texts(write(tmp_path / "a", content)) == TWO
    assert "more than 6 deep" in refusal(write(tmp_path / "a", gzip.compress(content)))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xlsx", b"PK\x03\x04secret", "a.xlsx is a zip"),
        ("a.csv", zip_of({"[Content_Types].xml": b"secret"}), "spreadsheet"),
        ("a.zip", zip_of({".hidden": b"secret"}), "no file to read"),
        ("a.zip", zip_of({"t/_delta_log/0.json": b"{}", "t/a.txt": b"secret"}), "holds a table"),
        ("a.txt.gz", b"<html>secret</html>", "it is not gzip"),
    ],
    ids=range(5),
)
def test_what_holds_no_input_is_refused(tmp_path, name, content, message):
    assert message in refusal(write(tmp_path / name, content))
