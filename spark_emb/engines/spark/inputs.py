"""Bring the bytes of files that only Hadoop reaches to the readers, with the session's own credentials."""

from __future__ import annotations

import io
import itertools
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from spark_emb.compression import codec_of
from spark_emb.engines.interface import Records, Shared
from spark_emb.engines.spark.failures import file_name
from spark_emb.engines.spark.session import STRICT_READING, cloned
from spark_emb.errors import InputError
from spark_emb.reading import names
from spark_emb.reading.batches import tiny_ones_joined
from spark_emb.reading.contents import HEAD_BYTES, file_batches, first_bytes, is_splittable
from spark_emb.reading.files import InputFile, Lister
from spark_emb.reading.listers import glob_escaped
from spark_emb.reading.records import FILE, Request
from spark_emb.reading.streams import Stream
from spark_emb.text.strings import buffers

if TYPE_CHECKING:
    from spark_emb.engines.spark.base import SparkEngine

_WHOLE_BYTES = 32 << 20  # Java holds a file that comes whole several times over
_WHOLE_ZSTD_BYTES = 256 << 20  # but its own zstd may be absent, and takes no long window
_HADOOP_CODECS = (".gz", ".bz2", ".zst", ".deflate", ".snappy", ".lz4")
_BZIP2_HEAD_BYTES = 4 << 20  # a few whole blocks
_HEADS_AT_ONCE = 8
_ONE_ROW_AT_ONCE = {"spark.sql.execution.arrow.maxRecordsPerBatch": "1"}


def spark_paths(files: Iterable[InputFile]) -> list[str]:
    """Spark takes every path for a glob, and passes over hidden names without a word."""
    paths = []
    for file in files:
        if names.is_hidden(file.uri.rpartition("/")[2]):
            raise InputError(f"Spark passes over {file} because its name starts with _ or a dot. Rename it.")
        paths.append(glob_escaped(f"file:{file.uri}" if file.is_local else file.uri))
    return paths


def _whole_files(request: Request, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for path, content in zip(batch["path"].to_pylist(), batch["content"], strict=True):
            name = file_name(path)
            yield from file_batches(name, io.BytesIO(content.as_py()), request, names.partition_values(name))


def _runs(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[tuple[str, int], bytes]]:
    """Lines with their ends, each run with the file and the start of its split."""
    for batch in batches:
        paths, starts = batch["path"], batch["start"]
        is_new = pc.or_(pc.not_equal(paths[1:], paths[:-1]), pc.not_equal(starts[1:], starts[:-1]))
        cuts = [0, *(row + 1 for row in pc.indices_nonzero(is_new).to_pylist()), len(batch)]
        data, offsets = buffers(batch["line"])
        for first, stop in itertools.pairwise(cuts):
            if first < stop:
                yield (paths[first].as_py(), starts[first].as_py()), data[offsets[first] : offsets[stop]].tobytes()


def _first(blocks: Iterable[bytes], size: int) -> Iterator[bytes]:
    """Spark does not tell whether the last line had an end, and an archive must not gain a byte."""
    for block in blocks:
        yield block[:size]
        size = max(0, size - len(block))


def _splits(
    request: Request, sizes: dict[str, int], heads: Shared[dict[str, bytes]], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for (path, start), runs in itertools.groupby(_runs(batches), lambda run: run[0]):
        name = plain_name = file_name(path)
        blocks: Iterator[bytes] = (run for _, run in runs)
        if name.endswith(_HADOOP_CODECS):
            plain_name = names.without_codec_suffix(name)
        elif name not in heads.open():
            blocks = _first(blocks, sizes[name])
        head = heads.open()[name] if start else None
        for batch in file_batches(plain_name, Stream(blocks), request, names.partition_values(name), head):
            named = pc.replace_substring(batch[FILE], plain_name, name, max_replacements=1)
            yield batch.set_column(batch.schema.get_field_index(FILE), FILE, named)


def _head_if_splittable(lister: Lister, file: InputFile, request: Request) -> bytes | None:
    if file.uri.endswith(".bz2"):
        head = first_bytes(str(file), io.BytesIO(lister.start_of(file.uri, _BZIP2_HEAD_BYTES)))
    elif names.without_codec_suffix(file.uri) == file.uri:
        head = lister.start_of(file.uri, HEAD_BYTES)
        if codec_of(head):
            return None
    else:
        return None
    return head if is_splittable(str(file), head, request) else None


def _lines(spark: SparkSession, files: Sequence[InputFile]) -> DataFrame:
    reader = spark.read.options(lineSep="\n", recursiveFileLookup=True, **STRICT_READING)
    line = sql.concat(sql.col("value").cast("binary"), sql.lit(b"\n")).alias("line")
    place = sql.input_file_name().alias("path"), sql.input_file_block_start().alias("start")
    return reader.text(spark_paths(files)).select(line, *place)


def _in_one_piece(lines: DataFrame, files: int) -> DataFrame:
    """Put together again what Spark has split, for a file that can only be read from its start."""
    gathered = lines.withColumn("number", sql.monotonically_increasing_id()).repartition(files, "path")
    return gathered.sortWithinPartitions("path", "start", "number").select("line", "path", sql.lit(0).alias("start"))


def _spark_may_split(file: InputFile) -> bool:
    return file.uri.endswith(".bz2") or not file.uri.endswith(_HADOOP_CODECS)


def _comes_whole(file: InputFile) -> bool:
    return file.size <= (_WHOLE_ZSTD_BYTES if file.uri.endswith(".zst") else _WHOLE_BYTES)


def _read_large_files(engine: SparkEngine, files: Sequence[InputFile], request: Request) -> list[Records]:
    lister, sizes = engine.remote_lister, {str(file): file.size for file in files}
    with ThreadPoolExecutor(_HEADS_AT_ONCE) as pool:
        found = pool.map(lambda file: _head_if_splittable(lister, file, request), files)
        heads = {str(file): head for file, head in zip(files, found, strict=True) if head}
    frames = []
    if as_they_come := [file for file in files if str(file) in heads or not _spark_may_split(file)]:
        frames.append(_lines(engine.spark, as_they_come))
    if indivisible := [file for file in files if str(file) not in heads and _spark_may_split(file)]:
        frames.append(_in_one_piece(_lines(engine.spark, indivisible), len(indivisible)))
    shared_heads = engine.broadcast(heads)
    return [engine.batches_of(frame).map(lambda _, own: _splits(request, sizes, shared_heads, own)) for frame in frames]


def read_remote_files(engine: SparkEngine, files: Sequence[InputFile], request: Request) -> list[Records]:
    """Small files come whole. Large ones come as lines, which can carry any bytes."""
    parts: list[Records] = []
    if small := [file for file in files if _comes_whole(file)]:
        reader = cloned(engine.spark, _ONE_ROW_AT_ONCE).read.options(recursiveFileLookup=True, **STRICT_READING)
        contents = engine.batches_of(reader.format("binaryFile").load(spark_paths(small)).select("path", "content"))
        parts.append(contents.map(lambda _, batches: tiny_ones_joined(_whole_files(request, batches))))
    if large := [file for file in files if not _comes_whole(file)]:
        parts += _read_large_files(engine, large, request)
    return parts
