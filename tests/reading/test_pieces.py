import gzip
import io
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spark_emb.reading import pieces
from spark_emb.reading.batches import BATCH_BYTES
from spark_emb.reading.contents import first_bytes, is_splittable, read_stream
from spark_emb.reading.files import InputFile, list_files
from spark_emb.reading.pieces import Piece, plan, read_pieces
from spark_emb.reading.records import FILE, TEXT, Request
from tests.reading.inputs import batches, column, tar_of, write

LINES = [f"line {random.Random(n).random()} " + "x" * (n % 50) for n in range(8000)]


def test_a_cut_at_any_byte_gives_each_line_once(tmp_path):
    [file] = list_files([write(tmp_path / "a.txt", "\ufeffa b\r\n\nlonger line\rc\nd")])
    for first in range(1, file.size - 1):
        for second in range(first + 1, file.size):
            parts = [Piece(file, 0, first), Piece(file, first, second), Piece(file, second, file.size)]
            read = read_pieces(parts, Request(), lambda size: None)
            assert column(read, TEXT) == ["a b", "", "longer line", "c", "d"]


def parquet():
    file = io.BytesIO()
    pq.write_table(pa.table({"body": LINES, "n": range(len(LINES))}), file, row_group_size=500)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "is_split"),
    [
        ("a.txt", lambda: "\n".join(LINES), True),
        ("a.tsv", lambda: "id\ttext\n" + "".join(f"1\t{line}\n" for line in LINES), True),
        ("a.jsonl", lambda: "".join(json.dumps({"body": line}) + "\n" for line in LINES), True),
        ("a.parquet", parquet, True),
        ("a.csv", lambda: "".join(f"1,{line}\n" for line in LINES), False),
        ("a", lambda: gzip.compress("\n".join(LINES).encode()), False),
        ("a", lambda: tar_of({"a.txt": "\n".join(LINES).encode()}), False),
    ],
)
def test_a_large_file_is_split_where_it_can_be(tmp_path, monkeypatch, name, content, is_split):
    monkeypatch.setattr(pieces, "_LEAST_TASK_BYTES", 50_000)
    files, steps = list_files([write(tmp_path / name, content())]), []
    tasks = plan(files, Request())
    read = [batch for task in tasks for batch in read_pieces(task, Request(), steps.append)]
    assert column(read, TEXT) == LINES
    assert sum(steps) == files[0].size
    assert (len(tasks) > 1) == is_split


def test_tasks_are_about_a_sixteenth_within_bounds():
    def task_count(count, size, suffix):
        return len(plan([InputFile(f"/{n}{suffix}", size, 0) for n in range(count)], Request()))

    assert task_count(10, 1000, ".txt") == 1
    assert task_count(20_000, 100, ".txt") in (16, 17)
    assert task_count(1000, 8 << 20, ".txt") == 125
    assert task_count(1000, 8 << 20, ".gz") == 500


def test_tiny_files_share_a_batch(tmp_path):
    paths = [str(write(tmp_path / f"{n:03}.txt", f"text {n}")) for n in range(200)]
    [batch] = batches(tmp_path)
    assert column([batch], FILE) == paths


def test_batches_are_bounded_and_progress_comes_as_reading_goes(tmp_path):
    [file], steps = list_files([write(tmp_path / "a.gz", gzip.compress((b"x" * 999 + b"\n") * 9000, 0))]), []
    sizes = [1000 * len(batch) for batch in read_pieces([Piece(file, 0, file.size)], Request(), steps.append)]
    assert (sum(sizes), sum(steps)) == (9_000_000, file.size)
    assert max(sizes) <= BATCH_BYTES
    assert len(steps) > 1


def test_a_later_run_of_lines_is_read_by_its_files_head():
    request = Request(encoding="cp1252", columns=("id", "day", "hour", "rate"))
    head = first_bytes("a.tsv.gz", io.BytesIO(gzip.compress(b"text\tid\na b\t1\n")))
    assert is_splittable("a.tsv.gz", head, request)
    assert not is_splittable("a.txt", "a\n".encode("utf-16"), Request(encoding="utf-16"))
    values = {"day": "7", "hour": "07", "rate": "0.5"}
    [batch] = read_stream("a.tsv.gz", io.BytesIO(b"caf\xe9\t2\n"), request, values, head)
    assert [column([batch], name)[0] for name in (TEXT, *request.columns)] == ["café", "2", 7, "07", 0.5]
