"""List the input files, and tell their kind from their names and first bytes."""

import os
import re
import urllib.parse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, DataFrameReader

from spark_emb.errors import InputError
from spark_emb.spark.failures import file_name, unreadable
from spark_emb.spark.hadoop import Hadoop
from spark_emb.storage import CODECS, Uri, without_secrets

HEAD_BYTES = 1 << 18
_KINDS = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".parquet": "parquet", ".orc": "orc"}
_KINDS |= dict.fromkeys((".json", ".jsonl", ".ndjson"), "json")
_JSON_LINE = re.compile(rb'(\xef\xbb\xbf)?(.*\n)?\s*\{\s*"[^"\n]*"\s*:')  # the first line may be cut
_UNREADABLE = {
    b"PK\x03\x04": "a zip archive or a spreadsheet. Unpack it, or save it as CSV",
    b"\xfd7zXZ": "compressed with xz, which Spark cannot read. Use gzip or bzip2",
    b"\x1f\x8b": "compressed with gzip, so Spark needs its name to end in .gz, in lower case",
    b"BZh91AY": "compressed with bzip2, so Spark needs its name to end in .bz2, in lower case",
}


@dataclass(frozen=True, order=True)
class InputFile:
    uri: str
    size: int
    modified: int
    table_format: str | None = None  # set if this is the folder of a Delta or Iceberg table

    def __str__(self) -> str:
        return file_name(urllib.parse.quote(self.uri, safe=":/@"))

    @property
    def pattern(self) -> str:
        """Spark takes every path for a glob."""
        return re.sub(r"([][{}*?\\])", r"\\\1", self.uri)

    @property
    def codec(self) -> str | None:
        return CODECS.get(os.path.splitext(self.uri)[1])

    @property
    def suffix(self) -> str:
        return os.path.splitext(os.path.splitext(self.uri)[0] if self.codec else self.uri)[1].lower()

    @property
    def partition_root(self) -> str | None:
        """The folder above its key=value folders, if it lies in any."""
        folder = self.uri.rpartition("/")[0]
        root = re.sub(r"(/[^/=]+=[^/]*)+$", "", folder)
        return None if root == folder else root


def _files_under(hadoop: Hadoop, files: Any, status: Any) -> Iterator[InputFile]:
    root = status.getPath().toString()
    if status.isDirectory():
        for marker, table_format in (("_delta_log", "delta"), ("metadata/version-hint.text", "iceberg")):
            if files.exists(hadoop.path(f"{root}/{marker}")):
                yield InputFile(root, 1, 0, table_format)
                return
    elif root.rpartition("/")[2].startswith(("_", ".")):
        raise InputError(f"Spark passes over {file_name(root)} because its name starts with _ or a dot. Rename it.")
    found = files.listFiles(status.getPath(), True)
    while found.hasNext():
        entry = found.next()
        uri = entry.getPath().toString()
        if not re.search(r"/(\.|_[^/=]*(/|$))|\._COPYING_$", uri[len(root) :]):
            yield InputFile(uri, entry.getLen(), entry.getModificationTime())


def list_files(hadoop: Hadoop, inputs: Sequence[Uri]) -> list[InputFile]:
    """Each file that holds anything, once, however many inputs match it."""
    listed: set[InputFile] = set()
    for name in inputs:
        files, path = hadoop.qualified(name)
        if files.exists(path):
            matches = [files.getFileStatus(path)]
        else:
            matches = [match for match in files.globStatus(path) or () if match.getPath().getName()[0] not in "_."]
        found = [file for status in matches for file in _files_under(hadoop, files, status)]
        if not found:
            advice = "" if "/" in os.fspath(name) else " For a catalog table, pass --format table."
            raise InputError(f"The input {without_secrets(name)} matches no file.{advice}")
        listed.update(file for file in found if file.size)
    if not listed:
        raise InputError(f"The input {without_secrets(inputs[0])} is empty.")
    return sorted(listed)


def head(hadoop: Hadoop, file: InputFile, most: int = HEAD_BYTES) -> bytes:
    files, path = hadoop.qualified(file.uri)
    stream = files.open(path)
    try:
        size = min(file.size, max(most, 1 << 20) if file.codec == "bz2" else most)  # bzip2 needs a whole block
        raw = bytes(hadoop.jvm.org.apache.commons.io.IOUtils.toByteArray(stream, size))
    finally:
        stream.close()
    try:
        return bytes(pa.input_stream(pa.py_buffer(raw), file.codec).read(most))
    except OSError as error:
        raise unreadable(str(file), str(error)) from error


def decoded(file: InputFile, first_bytes: bytes, encoding: str) -> str:
    for magic, what in _UNREADABLE.items():
        if first_bytes.startswith(magic):
            raise InputError(f"{file} is {what}.")
    if first_bytes.startswith((b"\xff\xfe", b"\xfe\xff")) and not encoding.startswith(("utf-16", "utf-32")):
        raise InputError(f"{file} starts with the byte-order mark of UTF-16. Pass --encoding utf-16.")
    return first_bytes.decode(encoding, errors="replace").removeprefix("\ufeff")


def kind_of(file: InputFile, first_bytes: bytes) -> str:
    if file.suffix in _KINDS:
        return _KINDS[file.suffix]
    if first_bytes.startswith((b"PAR1\x15", b"ORC")) and b"\0" in first_bytes:
        return "orc" if first_bytes.startswith(b"ORC") else "parquet"
    return "json" if _JSON_LINE.match(first_bytes) else "text"


def load(reader: DataFrameReader, files: Sequence[InputFile]) -> DataFrame:
    """The files must share their partition root."""
    if root := files[0].partition_root:
        reader = reader.option("basePath", root)
    return reader.load([file.pattern for file in files])
