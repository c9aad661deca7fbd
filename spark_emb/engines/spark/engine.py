"""The engine's verbs on a classic Spark session, which has a SparkContext."""

import contextlib
import functools
import os
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from spark_emb.engines.interface import Cluster, Dataset, File, Records, Shared
from spark_emb.engines.parcels import pack, size_of
from spark_emb.engines.spark import transfers
from spark_emb.engines.spark.base import SparkEngine
from spark_emb.engines.spark.cluster import survey
from spark_emb.engines.spark.datasets import Holdings, SparkDataset
from spark_emb.engines.spark.hadoop import Hadoop, HadoopLister
from spark_emb.engines.spark.segments import Segment
from spark_emb.engines.spark.session import session_is_running, spark_session
from spark_emb.engines.spark.wire import SMALL_BYTES, Encoder, SharedParcel, marked
from spark_emb.reading.files import InputFile, LocalLister, list_files
from spark_emb.reading.pieces import plan, read_pieces
from spark_emb.reading.records import Request
from spark_emb.settings import RunSettings
from spark_emb.storage import Place, Uri, without_secrets


def _note_bytes_read(log: str | None, size: int) -> None:
    if log:
        with open(log, "a") as file:
            file.write(f"{size}\n")


class ClassicEngine(SparkEngine):
    def __init__(self, spark: SparkSession, resources: contextlib.ExitStack, session_lasts: bool) -> None:
        super().__init__(spark, resources, session_lasts)
        self._holdings, self._hadoop = Holdings(spark, self), Hadoop(spark)
        self._bytes_asked = 0
        self._bytes_log = self._holdings.folder and f"{self._holdings.folder}/bytes-read"

    @property
    def description(self) -> str:
        context = self._holdings.context
        return f"on Spark {context.version}, with the master {without_secrets(str(context.master))}"

    def _survey(self) -> Cluster:
        return survey(self._holdings.context)

    def batches_of(self, frame: DataFrame) -> Records:
        return SparkDataset(self._holdings, [Segment(frame)])

    def as_dataframe(self, batches: Any, schema: pa.Schema) -> DataFrame:
        return batches.as_dataframe(schema)

    @property
    def remote_lister(self) -> HadoopLister:
        return HadoopLister(self._hadoop)

    def spread[T](self, items: Sequence[T]) -> Dataset[T]:
        context, encoder = self._holdings.context, Encoder(self._holdings.encoder().folder, frame_bytes=SMALL_BYTES)
        runs = [list(map(bytes, encoder.frames(item, 0))) for item in items]
        # Each partition arrives as one pickled list of frames, which needs no second Python task to open.
        source = context.parallelize(runs, max(1, len(runs))).flatMap(iter)
        return SparkDataset(self._holdings, [Segment(source)]).map(lambda _, values: values)

    def union[T](self, datasets: Sequence[Dataset[T]]) -> Dataset[T]:
        members: Sequence[Any] = datasets
        return SparkDataset(self._holdings, [segment for member in members for segment in member.segments])

    def broadcast[T](self, value: T) -> Shared[T]:
        pieces = pack(value)
        if size_of(pieces) <= SMALL_BYTES:
            return SharedParcel(b"".join(pieces))
        if self._holdings.folder:
            return SharedParcel.in_file(pieces, self._holdings.folder)
        carrier = self._holdings.context.broadcast(marked(pieces))
        self.releasing(carrier.destroy)
        return SharedParcel(carrier)

    def locate(self, uri: Uri) -> Place:
        return self._hadoop.locate(uri)

    def list_files(self, inputs: Sequence[Uri], outputs: Sequence[Place]) -> list[InputFile]:
        """Python lists local folders far faster than Java can be asked to."""
        are_local = all(self._hadoop.is_local(name) for name in inputs)
        lister = LocalLister() if are_local else self.remote_lister
        return list_files(inputs, lister, [output.path for output in outputs])

    def _read_local_files(self, files: Sequence[InputFile], request: Request) -> Records:
        self._bytes_asked += sum(file.size for file in files)
        advance = functools.partial(_note_bytes_read, self._bytes_log)
        return self.spread(plan(files, request)).flat(lambda pieces: read_pieces(pieces, request, advance))

    def share_read(self) -> float:
        if self._bytes_log and os.path.exists(self._bytes_log):
            with open(self._bytes_log) as file:
                return sum(map(int, file)) / self._bytes_asked
        tracker = self._holdings.context.statusTracker()
        stages = [stage for stage in map(tracker.getStageInfo, tracker.getActiveStageIds()) if stage]
        return sum(stage.numCompletedTasks for stage in stages) / max(1, sum(stage.numTasks for stage in stages))

    def save(self, values: Dataset[Any], folder: Place, ending: bytes) -> list[Any]:
        return transfers.save(self._holdings, values, folder, ending)

    def load(self, folder: Place, names: Sequence[Sequence[str]]) -> Dataset[File]:
        return transfers.load(self, self._holdings, folder, names)


@contextlib.contextmanager
def classic_engine(settings: RunSettings) -> Iterator[ClassicEngine]:
    session_lasts = session_is_running()
    with spark_session(settings) as spark, contextlib.ExitStack() as resources:
        yield ClassicEngine(spark, resources, session_lasts)
