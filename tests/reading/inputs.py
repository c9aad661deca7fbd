"""Write inputs, and read them as a job does."""

import io
import tarfile
import zipfile

import pytest

from spark_emb.errors import InputError
from spark_emb.reading.files import list_files
from spark_emb.reading.pieces import plan, read_pieces
from spark_emb.reading.records import NOTE, TEXT, Request

TWO = ["one café here", "two more words"]
TWO_LINES = "".join(f"{text}\n" for text in TWO).encode()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def tar_of(members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def zip_of(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def batches(path, **options):
    request = Request(**options)
    tasks = plan(list_files([path]), request)
    return [batch for task in tasks for batch in read_pieces(task, request, lambda size: None)]


def column(read, name):
    values = [value for batch in read for value in batch.column(name).to_pylist()]
    return [value.decode(errors="replace") if isinstance(value, bytes) else value for value in values]


def texts(path, **options):
    return [text for text in column(batches(path, **options), TEXT) if text]


def notes(path, **options):
    return column(batches(path, **options), NOTE)


def refusal(path, **options):
    with pytest.raises(InputError) as raised:
        batches(path, **options)
    assert "secret" not in str(raised.value)
    assert raised.value.__cause__ is None
    return str(raised.value)
