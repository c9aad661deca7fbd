"""Hold values in Spark's cache, as rows of bytes. Each job then shuffles all that it reads."""

import contextlib
import functools
import itertools
import pickle
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql

from spark_emb.engines.spark.connect.holding import Holding, Link
from spark_emb.engines.spark.segments import Encode
from spark_emb.engines.spark.wire import ROW_BYTES, Encoder, Frame, decode

_COUNTS = -1  # the key of each sender's last row, which says how many it has of the other keys
_ROWS_IN_A_BATCH, _ROWS_IN_A_PAGE = 2048, 16_384
_SCHEMA = pa.schema({"key": pa.int32(), "sender": pa.int32(), "number": pa.int64(), "frame": pa.binary()})


def _rows(sender: int, pairs: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, int, int, bytes]]:
    encoder, counts = Encoder(frame_bytes=ROW_BYTES), Counter[int]()
    for key, value in pairs:
        for frame in encoder.frames(value, sender):
            yield key, sender, counts[key], bytes(frame)
            counts[key] += 1
    yield _COUNTS, sender, 0, pickle.dumps(counts)


def _encode(sender: int, pairs: Iterable[tuple[int, Any]]) -> Iterator[pa.RecordBatch]:
    rows = _rows(sender, pairs)
    while some := list(itertools.islice(rows, _ROWS_IN_A_BATCH)):
        yield pa.record_batch(list(zip(*some, strict=True)), _SCHEMA)


def _read(_: int, frames: Iterable[Frame]) -> Iterator[Any]:
    return decode(frames)


def _pages(counts: dict[int, int]) -> Iterator[Column]:
    """Conditions that each take a bounded part of the senders' rows, in order."""
    sender, number = sql.col("sender"), sql.col("number")
    small: list[int] = []
    for owner, count in sorted(counts.items()):
        if small and sum(counts[other] for other in small) + count > _ROWS_IN_A_PAGE:
            yield sender.between(small[0], small[-1])
            small = []
        if count <= _ROWS_IN_A_PAGE:
            small.append(owner)
            continue
        for first in range(0, count, _ROWS_IN_A_PAGE):
            yield (sender == owner) & number.between(first, first + _ROWS_IN_A_PAGE - 1)
    if small:
        yield sender.between(small[0], small[-1])


def _fetch(rows: DataFrame, counts: dict[int, int]) -> Iterator[Any]:
    order = [("sender", "ascending"), ("number", "ascending")]
    pages = (rows.where(condition).toArrow().sort_by(order) for condition in _pages(counts))
    return decode(frame for page in pages for frame in page["frame"].to_pylist())


class CacheHolding(Holding):
    schema = "key int, sender int, number long, frame binary"

    def __init__(self, forget_origin: bool) -> None:
        self._forget_origin = forget_origin
        self._parts: list[DataFrame] = []
        self._releases = contextlib.ExitStack()
        self._counts: dict[int, Counter[int]] = {}

    @property
    def encode(self) -> Encode:
        return _encode

    def add(self, encoded: DataFrame) -> list[int]:
        if self._forget_origin:  # or the plan would grow with every round
            kept = encoded.localCheckpoint(storageLevel=StorageLevel.DISK_ONLY)
            self._releases.callback(lambda _: None, kept)  # the server frees it once the client drops it
        else:
            kept = encoded.persist(StorageLevel.DISK_ONLY)
        # The name stands for the plan, since a message can nest only a hundred steps.
        view = f"_spark_emb_{uuid.uuid4().hex}"
        self._releases.callback(encoded.sparkSession.catalog.dropTempView, view)
        kept.createTempView(view)
        kept = encoded.sparkSession.table(view)
        self._parts.append(kept)
        rows = kept.where(sql.col("key") == _COUNTS).select("sender", "frame").collect()
        self._counts |= {sender: pickle.loads(counts) for sender, counts in rows}
        return [row[0] for row in rows]

    def _rows_where(self, condition: Column, partition: str) -> DataFrame:
        rows = functools.reduce(lambda left, right: left.union(right), self._parts).where(condition)
        return rows.select(sql.col(partition).alias("partition"), "sender", "number", "frame")

    def by_key(self, partitions: int) -> Link:
        return Link(partitions, _read, self._rows_where(sql.col("key") != _COUNTS, "key"))

    def by_sender(self, key: int, partitions: int) -> Link:
        rows = self._rows_where(sql.col("key") == key, "sender")
        counts = {sender: counts[key] for sender, counts in self._counts.items() if counts[key]}
        return Link(partitions, _read, rows, functools.partial(_fetch, rows, counts))

    def release(self) -> None:
        """Dropping a view also takes it out of the cache."""
        self._releases.close()
