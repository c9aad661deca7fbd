"""Datasets whose every exchange is a Spark job of its own, which leaves its result in a Holding."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any, Protocol

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from spark_emb.engines.interface import Dataset, Task
from spark_emb.engines.spark.connect.holding import Holding, Link, Read
from spark_emb.engines.spark.failures import explained
from spark_emb.engines.spark.segments import Encode, Segment, with_task
from spark_emb.errors import TrainingError

Batches = Iterable[pa.RecordBatch]
_PARTITION = "_spark_emb_partition"
_NO_SENDER = -1


class Host(Protocol):
    """What a dataset needs of its engine."""

    spark: SparkSession

    def new_holding(self, forget_origin: bool) -> tuple[Holding, Callable[[], None]]:
        """Also a function that releases it, once."""

    def mapped(self, frame: DataFrame, function: Callable[[Batches], Batches], schema: Any) -> DataFrame: ...


def _feed(spark: SparkSession, links: Sequence[Link]) -> DataFrame:
    """Rows in order of partition and link. Each pair of those has at least one, which has no frame."""
    partitions = links[0].partitions
    numbers = spark.range(0, partitions, 1, max(1, partitions))
    openings = numbers.select(
        sql.col("id").cast("int").alias("partition"),
        sql.lit(_NO_SENDER).alias("sender"),
        sql.lit(0).cast("long").alias("number"),
        sql.lit(None).cast("binary").alias("frame"),
        sql.explode(sql.array(*map(sql.lit, range(len(links))))).alias("link"),
    )
    held = [link.rows.withColumn("link", sql.lit(number)) for number, link in enumerate(links) if link.rows is not None]
    if not held:
        return openings
    rows = functools.reduce(lambda left, right: left.union(right), held, openings)
    can_address = spark.version >= "4.1"  # of the server
    # By a hash, some tasks get two partitions and some none.
    dealt = (rows.repartitionById if can_address else rows.repartition)(partitions, "partition")
    return dealt.sortWithinPartitions("partition", "link", "sender", "number")


def _run_on_feed(run: Encode, reads: Sequence[Read], batches: Batches) -> Batches:
    def values(partition: int, own: Iterable[tuple[int, int, bytes | None]]) -> Iterator[Any]:
        for link, of_link in itertools.groupby(own, itemgetter(1)):
            yield from reads[link](partition, (frame for _, _, frame in of_link if frame is not None))

    columns = ([batch[name].to_pylist() for name in ("partition", "link", "frame")] for batch in batches)
    rows = itertools.chain.from_iterable(zip(*own, strict=True) for own in columns)
    for partition, own in itertools.groupby(rows, itemgetter(0)):
        yield from run(partition, values(partition, own))


def _run_on_frame(run: Encode, batches: Batches) -> Batches:
    for partition, own in itertools.groupby(filter(len, batches), lambda batch: batch[_PARTITION][0].as_py()):
        yield from run(partition, (batch.drop_columns([_PARTITION]) for batch in own))


def _run_on_nothing(run: Encode, partitions: list[int], batches: Batches) -> Batches:
    for batch in batches:
        for number in batch["id"].to_pylist():
            yield from run(partitions[number], ())


class ConnectDataset[T](Dataset[T]):
    """A segment's source is a DataFrame, or the links that each partition reads one after another."""

    def __init__(self, host: Host, segments: Sequence[Segment], release: Callable[[], None] = lambda: None) -> None:
        self._host, self.segments, self._release = host, segments, release

    def _of(self, links: Sequence[Link], release: Callable[[], None] = lambda: None) -> ConnectDataset[Any]:
        return ConnectDataset(self._host, [Segment(tuple(links))], release)

    def _fed(self, links: Sequence[Link], run: Encode, schema: Any) -> DataFrame:
        function = functools.partial(_run_on_feed, run, [link.read for link in links])
        return self._host.mapped(_feed(self._host.spark, links), function, schema)

    def _add_frame(self, holding: Holding, frame: DataFrame, run: Encode, first_partition: int) -> int:
        """Returns how many partitions it had. Those without rows run afterwards, since only a row tells its number."""
        numbered = frame.withColumn(_PARTITION, sql.spark_partition_id())
        senders = holding.add(self._host.mapped(numbered, functools.partial(_run_on_frame, run), holding.schema))
        ran = {sender - first_partition for sender in senders}
        if len(ran) < len(senders):
            raise TrainingError("This server splits a DataFrame's partition over tasks. Give the input as files.")
        partitions = max(ran, default=0) + 1
        if empty := sorted(set(range(partitions)) - ran):
            function = functools.partial(_run_on_nothing, run, empty)
            holding.add(self._host.mapped(self._host.spark.range(0, len(empty), 1, 1), function, holding.schema))
        return partitions

    @explained()
    def _hold(self, forget_origin: bool = False) -> tuple[Holding, int, Callable[[], None]]:
        """Compute the pairs. Returns their holding, how many partitions sent them, and the way to release it."""
        holding, release = self._host.new_holding(forget_origin)
        sizes: list[int] = []
        for segment in self.segments:
            run = segment.run(holding.encode, sizes)
            if isinstance(segment.source, tuple):
                holding.add(self._fed(segment.source, run, holding.schema))
                sizes.append(segment.source[0].partitions)
            else:
                sizes.append(self._add_frame(holding, segment.source, run, sum(sizes)))
        return holding, sum(sizes), release

    @property
    def _links(self) -> tuple[Link, ...] | None:
        """If nothing is left to compute."""
        only = self.segments[0]
        is_ready = len(self.segments) == 1 and not only.tasks and isinstance(only.source, tuple)
        return only.source if is_ready else None

    @property
    def partitions(self) -> int:
        return sum(segment.source[0].partitions for segment in self.segments)

    def map[U](self, task: Task[T, U], cores: int = 1) -> ConnectDataset[U]:
        return ConnectDataset(self._host, with_task(self.segments, task))

    def exchange[U](self: ConnectDataset[tuple[int, U]], partitions: int, ordered: bool = True) -> Dataset[U]:
        holding, _, release = self._hold()
        return self._of([holding.by_key(partitions)], release)

    def fork(self: ConnectDataset[tuple[int, Any]], branches: int, forget_origin: bool = False) -> list[Any]:
        holding, partitions, release = self._hold(forget_origin)
        return [self._of([holding.by_sender(key, partitions)], release) for key in range(branches)]

    def _computed(self) -> ConnectDataset[T]:
        return self.map(lambda _, values: ((0, value) for value in values)).fork(1)[0]

    def keep(self) -> ConnectDataset[T]:
        return self if self._links else self._computed()

    def chain(self, *others: Dataset[Any]) -> Dataset[Any]:
        members: list[Any] = [self, *others]
        return self._of([link for member in members for link in member.keep()._links])

    def collect(self) -> list[T]:
        return list(self.stream())

    def stream(self, size: int = 0) -> Iterator[T]:
        links = self._links
        if links and len(links) == 1 and links[0].fetch:
            with explained():
                yield from links[0].fetch()
            return
        computed = self._computed()
        yield from computed.stream()
        computed.release()

    def release(self) -> None:
        self._release()

    def forget(self) -> None:
        if all(link.rows is None for link in self._links or ()):  # files outlast any executor, so no retry needs it
            self.release()

    def as_dataframe(self, schema: Any) -> DataFrame:
        """Of Arrow batches that have the schema."""
        only = self.segments[0]
        if len(self.segments) > 1 or not isinstance(only.source, tuple):
            return self.keep().as_dataframe(schema)
        return self._fed(only.source, only.run(lambda _, batches: iter(batches), []), schema)
