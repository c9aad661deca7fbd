"""Datasets as RDDs of byte arrays.

RDDs can do what DataFrames cannot: send a value to a partition by its number, and join kept partitions to
exchanged ones without moving them. Between the Python tasks, Java routes and stores the bytes on its own.
"""

import dataclasses
import functools
import itertools
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyspark import RDD, SparkContext, SparkFiles, StorageLevel, TaskContext
from pyspark.resource import ResourceProfile, ResourceProfileBuilder, TaskResourceRequests
from pyspark.serializers import NoOpSerializer
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from spark_emb.engines.interface import Dataset, Engine, Task
from spark_emb.engines.spark.cluster import can_claim_cores, is_local
from spark_emb.engines.spark.failures import explained
from spark_emb.engines.spark.segments import Encode, Segment, with_task
from spark_emb.engines.spark.wire import ROW_BYTES, Encoder, Frame, decode

_FIRST_BRANCH = 1 << 32  # py4j passes a smaller number as an Integer, which Java cannot compare with a Long
_STREAMED_BYTES = 64 << 20


class Holdings:
    """What a job's datasets share, and what they must give back."""

    def __init__(self, spark: SparkSession, engine: Engine) -> None:
        self.spark, self._engine = spark, engine
        self.context: SparkContext = spark.sparkContext
        self.jvm: Any = self.context._jvm
        self.numbers = itertools.count(1)
        self.folder = None
        if is_local(self.context) and self.context.getConf().get("spark.io.encryption.enabled", "false") != "true":
            # Java removes this folder's parent as it exits, even if Python was killed.
            self.folder = tempfile.mkdtemp(prefix="spark-emb-", dir=SparkFiles.getRootDirectory())
            engine.resources.callback(shutil.rmtree, self.folder, ignore_errors=True)
        self.shared_folders: set[str] = set()  # local ones, that every task was found to see
        self.profile = functools.cache(self._profile)  # a stage can have only one

    def _profile(self, cores: int) -> ResourceProfile | None:
        least = float(self.context.getConf().get("spark.task.cpus", "1"))
        if cores <= least or not can_claim_cores(self.context):
            return None
        return ResourceProfileBuilder().require(TaskResourceRequests().cpus(cores)).build

    def encoder(self, exchange: bool = False) -> Encoder:
        number = next(self.numbers)
        return Encoder(self.folder and f"{self.folder}/{number}", number if exchange else 0)

    def releasing(self, release: Callable[[], object], encoder: Encoder) -> Callable[[], None]:
        """As the engine's, for the encoder's files too."""

        def release_all() -> None:
            if encoder.folder:
                shutil.rmtree(encoder.folder, ignore_errors=True)
            release()

        return self._engine.releasing(release_all)


def _plain(encoder: Encoder) -> Encode:
    return lambda sender, values: (frame for value in values for frame in encoder.frames(value, sender))


def _keyed(encoder: Encoder, first_key: int = 0) -> Encode:
    """Java's PairwiseRDD takes every other array for the key of the next."""

    def encode(sender: int, pairs: Iterable[tuple[int, Any]]) -> Iterator[Frame]:
        for key, value in pairs:
            for frame in encoder.frames(value, sender):
                yield (first_key + key).to_bytes(8, "big")
                yield frame

    return encode


def _through_arrow(
    frame: DataFrame, run: Callable[[int, Iterable[Any]], Iterator[Frame]], first_partition: int, jvm: Any
) -> Any:
    def as_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        context = TaskContext.get()
        assert context
        frames = run(context.partitionId() - first_partition, batches)
        while some := [bytes(frame) for frame in itertools.islice(frames, 16)]:
            yield pa.record_batch({"frame": pa.array(some, pa.binary())})

    rows = frame.mapInArrow(as_rows, "frame binary")._jdf
    return getattr(rows, "as")(jvm.org.apache.spark.sql.Encoders.BINARY()).javaRDD()


class SparkDataset[T](Dataset[T]):
    def __init__(
        self,
        holdings: Holdings,
        segments: Sequence[Segment],
        cores: int = 1,
        release: Callable[[], None] = lambda: None,
    ) -> None:
        self._holdings, self.segments, self._cores, self._release = holdings, segments, cores, release

    def _of_frames(self, frames: Any, release: Callable[[], None] = lambda: None) -> SparkDataset[Any]:
        rdd: Any = RDD(frames, self._holdings.context, NoOpSerializer())
        return SparkDataset(self._holdings, [Segment(rdd)], release=release)

    def _run_segment(self, segment: Segment, encode: Encode, sizes_before: list[int], stays: bool) -> Any:
        run = segment.run(encode, sizes_before)
        if isinstance(segment.source, DataFrame):
            return _through_arrow(segment.source, run, sum(sizes_before), self._holdings.jvm)
        rdd: Any = segment.source.mapPartitionsWithIndex(lambda number, frames: run(number, decode(frames)), stays)
        rdd._bypass_serializer = True
        if profile := self._holdings.profile(self._cores):
            rdd.withResources(profile)
        return rdd._jrdd

    def _union(self, parts: list[Any]) -> Any:
        """If all have one partitioner, Spark joins them partition by partition; otherwise end to end."""
        return functools.reduce(lambda left, right: left.union(right), parts)

    @explained()
    def _run(self, encode: Encode, stays: bool = True) -> Any:
        """A JavaRDD of frames. Unless its values `stay` in their partitions, Spark must forget how those were made."""
        parts: list[Any] = []
        for segment in self.segments:
            sizes_before = [part.getNumPartitions() for part in parts]
            parts.append(self._run_segment(segment, encode, sizes_before, stays and len(self.segments) == 1))
        return self._union(parts)

    def _frames(self, encoder: Encoder) -> Any:
        only = self.segments[0]
        if len(self.segments) == 1 and not only.tasks and isinstance(only.source, RDD):
            return only.source._jrdd
        return self._run(_plain(encoder))

    def _persisted(self, frames: Any, encoder: Encoder) -> Callable[[], None]:
        frames.persist(self._holdings.context._getJavaStorageLevel(StorageLevel.DISK_ONLY))
        return self._holdings.releasing(lambda: frames.unpersist(False), encoder)

    @property
    def partitions(self) -> int:
        return sum(segment.source.getNumPartitions() for segment in self.segments)

    def map[U](self, task: Task[T, U], cores: int = 1) -> SparkDataset[U]:
        return SparkDataset(self._holdings, with_task(self.segments, task), max(cores, self._cores))

    def exchange[U](self: SparkDataset[tuple[int, U]], partitions: int, ordered: bool = True) -> Dataset[U]:
        jvm, encoder = self._holdings.jvm, self._holdings.encoder(exchange=ordered)
        pairs = jvm.PairwiseRDD(self._run(_keyed(encoder), stays=False).rdd()).asJavaPairRDD()
        arrived = pairs.partitionBy(jvm.org.apache.spark.HashPartitioner(partitions))
        release = self._holdings.releasing(lambda: arrived.rdd().cleanShuffleDependencies(False), encoder)
        return self._of_frames(jvm.PythonRDD.valueOfPair(arrived), release)

    def fork(self: SparkDataset[tuple[int, Any]], branches: int, forget_origin: bool = False) -> list[Dataset[Any]]:
        jvm, encoder = self._holdings.jvm, self._holdings.encoder()
        frames = self._run(_keyed(encoder, _FIRST_BRANCH))
        release = self._persisted(frames, encoder)
        if forget_origin:
            frames.rdd().localCheckpoint()
        pairs = jvm.PairwiseRDD(frames.rdd()).asJavaPairRDD()
        keys = range(_FIRST_BRANCH, _FIRST_BRANCH + branches)
        return [self._of_frames(jvm.PythonRDD.valueOfPair(pairs.filterByRange(key, key)), release) for key in keys]

    def keep(self) -> Dataset[T]:
        encoder = self._holdings.encoder()
        frames = self._frames(encoder)
        return self._of_frames(frames, self._persisted(frames, encoder))

    def _aligned(self) -> Any:
        """Frames with a partitioner, which only an exchange gives."""
        frames = self._frames(self._holdings.encoder())
        if frames.partitioner().isPresent():
            return frames
        own: Any = self._of_frames(frames).map(lambda partition, values: ((partition, value) for value in values))
        return own.exchange(frames.getNumPartitions(), ordered=False)._aligned()

    def chain(self, *others: Dataset[Any]) -> Dataset[Any]:
        links: list[Any] = [self, *others]
        return self._of_frames(self._union([link._aligned() for link in links]))

    @explained()
    def collect(self) -> list[T]:
        frames = self._of_frames(self._frames(self._holdings.encoder())).segments[0].source
        return list(decode(frames.collect()))

    def stream(self, size: int = 0) -> Iterator[T]:
        if size > _STREAMED_BYTES and not self._holdings.folder:  # a partition passes through the driver's heap whole
            parts = -(-size // _STREAMED_BYTES)
            dealt: Any = self.map(lambda sender, values: ((turn % parts, v) for turn, v in enumerate(values, sender)))
            spread_out = dealt.exchange(parts)
            yield from spread_out.stream()
            spread_out.release()
            return
        frames = self._of_frames(self._frames(self._holdings.encoder())).segments[0].source
        with explained():
            yield from decode(frames.toLocalIterator())

    def release(self) -> None:
        self._release()

    def as_dataframe(self, schema: pa.Schema) -> DataFrame:
        """Of Arrow batches that have the schema."""
        spark, encoder = self._holdings.spark, dataclasses.replace(self._holdings.encoder(), frame_bytes=ROW_BYTES)
        binary = self._holdings.jvm.org.apache.spark.sql.Encoders.BINARY()
        rows = DataFrame(spark._jsparkSession.createDataset(self._run(_plain(encoder)).rdd(), binary).toDF(), spark)

        def as_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            return decode(frame for batch in batches for frame in batch.column(0).to_pylist())

        return rows.mapInArrow(as_batches, from_arrow_schema(schema))
