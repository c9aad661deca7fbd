"""Let the tasks write and read a folder's files: directly, through Hadoop, or else by way of the driver."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa
from pyspark.sql import functions as sql

from spark_emb.engines.interface import Dataset, Engine, File
from spark_emb.engines.process import read_files, write_files
from spark_emb.engines.spark.cluster import is_local
from spark_emb.engines.spark.datasets import Holdings, SparkDataset
from spark_emb.engines.spark.failures import explained
from spark_emb.engines.spark.segments import Segment
from spark_emb.engines.spark.session import cloned
from spark_emb.errors import ModelError
from spark_emb.reading.listers import glob_escaped
from spark_emb.storage import LocalFiles, Place

_MOVES_AT_ONCE = 16
_SPARK_FILE = re.compile(r"part-(\d+)-.*c(\d+)\.txt")
_CONTENTS, _NAMES, _SIZES, _OTHERS = range(4)


def _tasks_see(holdings: Holdings, path: str) -> bool:
    """A local path may be a mount that every machine has, or the driver's own disk."""
    context = holdings.context
    if is_local(context) or os.path.dirname(path) in holdings.shared_folders:
        return True
    tasks = context.defaultParallelism
    return all(context.parallelize([path] * tasks, tasks).map(os.path.exists).collect())


def _write_directly(values: Iterable[Any], folder: Place) -> Iterator[Any]:
    if not os.path.isdir(folder.path):
        raise ModelError(f"An executor cannot reach {folder}. Choose an output that every machine can reach.")
    return write_files(values, folder)


def _sorted_out(partition: int, values: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    count = 0
    for value in values:
        if isinstance(value, File):
            yield _CONTENTS, File(value.name, pa.py_buffer(value.content))
            yield _NAMES, ((partition, count), value.name)
            yield _SIZES, len(value.content)
            count += 1
        else:
            yield _OTHERS, value


def _write_through_hadoop(files: Any, names: dict[tuple[int, int], str], folder: Place, ending: bytes) -> None:
    """Only Spark's writers have its credentials. Its text writer copies a row's bytes, and then the line's end."""
    drafts = folder / "_drafts"

    def as_row(file: File) -> pa.RecordBatch:
        return pa.record_batch({"content": pa.array([file.content[: -len(ending)].to_pybytes()], pa.binary())})

    rows = files.each(as_row).as_dataframe(pa.schema({"content": pa.binary()}))
    writer = rows.select(sql.col("content").cast("string")).write
    writer.options(lineSep=ending.decode(), maxRecordsPerFile=1, compression="none").text(drafts.path)

    def name_properly(draft: str) -> None:
        if found := _SPARK_FILE.fullmatch(draft):
            name = names.get((int(found[1]), int(found[2])))
            if name:  # a first task without rows writes an empty file
                (drafts / draft).move_to(folder / name)

    with ThreadPoolExecutor(_MOVES_AT_ONCE) as pool:
        list(pool.map(name_properly, drafts.names()))
    drafts.delete()


def _write_through_driver(files: Dataset[File], size: int, folder: Place) -> None:
    list(write_files(files.stream(size), folder))


@explained()
def save(holdings: Holdings, values: Dataset[Any], folder: Place, ending: bytes) -> list[Any]:
    path, is_local_path = folder.path, isinstance(folder.files, LocalFiles)
    if is_local_path:
        os.makedirs(path, exist_ok=True)
        if _tasks_see(holdings, path):
            holdings.shared_folders.add(os.path.dirname(path))
            return values.map(lambda _, own: _write_directly(own, folder)).collect()
    files, names, sizes, others = values.map(_sorted_out).fork(4)
    results = others.collect()
    if is_local_path:
        _write_through_driver(files, sum(sizes.collect()), folder)
    else:
        _write_through_hadoop(files, dict(names.collect()), folder, ending)
    files.release()
    return results


def _read_through_hadoop(holdings: Holdings, folder: Place, names: Sequence[Sequence[str]]) -> Dataset[File]:
    owners = {name: partition for partition, own in enumerate(names) for name in own}
    spark = cloned(holdings.spark, {"spark.sql.execution.arrow.maxRecordsPerBatch": "1"})
    frame = spark.read.format("binaryFile").load([glob_escaped(f"{folder.path}/{name}") for name in owners])

    def addressed(batch: pa.RecordBatch) -> Iterator[tuple[int, File]]:
        for path, content in zip(batch["path"].to_pylist(), batch["content"], strict=True):
            name = next(name for name in owners if path.endswith(f"/{name}"))
            yield owners[name], File(name, content.as_buffer())

    found: Dataset[Any] = SparkDataset(holdings, [Segment(frame.select("path", "content"))])
    return found.flat(addressed).exchange(len(names)).map(lambda _, own: sorted(own, key=lambda file: file.name))


@explained()
def load(engine: Engine, holdings: Holdings, folder: Place, names: Sequence[Sequence[str]]) -> Dataset[File]:
    path = folder.path
    if not isinstance(folder.files, LocalFiles):
        return _read_through_hadoop(holdings, folder, names)
    if _tasks_see(holdings, path):
        return engine.spread(names).flat(lambda own: read_files(own, folder))
    shared = [[engine.broadcast(file) for file in read_files(own, folder)] for own in names]
    return engine.spread(range(len(names))).flat(lambda partition: (file.open() for file in shared[partition]))
