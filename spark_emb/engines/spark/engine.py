"""The engine's verbs on a Spark session."""

import contextlib
import functools
import os
from collections.abc import Iterator, Sequence
from typing import Any

from pyspark.sql import SparkSession

from spark_emb.engines.interface import Cluster, Dataset, Engine, File, Records, Shared, T
from spark_emb.engines.parcels import pack, size_of
from spark_emb.engines.spark import transfers
from spark_emb.engines.spark.cluster import survey
from spark_emb.engines.spark.datasets import Holdings, Segment, SparkDataset
from spark_emb.engines.spark.failures import explained
from spark_emb.engines.spark.hadoop import Hadoop
from spark_emb.engines.spark.inputs import HadoopLister, read_remote_files
from spark_emb.engines.spark.session import session_is_running, spark_session
from spark_emb.engines.spark.sql import SparkSql
from spark_emb.engines.spark.wire import SMALL_BYTES, Encoder, SharedParcel, marked
from spark_emb.reading.files import InputFile, LocalLister, list_files
from spark_emb.reading.kinds import is_named_columnar
from spark_emb.reading.pieces import plan, read_pieces
from spark_emb.reading.records import Request
from spark_emb.settings import RunSettings
from spark_emb.storage import Place, Uri, without_secrets


def _note_bytes_read(log: str | None, size: int) -> None:
    if log:
        with open(log, "a") as file:
            file.write(f"{size}\n")


class SparkEngine(Engine):
    def __init__(self, spark: SparkSession, resources: contextlib.ExitStack, session_lasts: bool) -> None:
        super().__init__(resources)
        self._holdings, self._hadoop = Holdings(spark, resources), Hadoop(spark)
        self._sql = SparkSql(self._holdings, session_lasts)
        self._bytes_asked = 0
        self._bytes_log = self._holdings.folder and f"{self._holdings.folder}/bytes-read"

    @property
    def description(self) -> str:
        context = self._holdings.context
        return f"on Spark {context.version}, with the master {without_secrets(str(context.master))}"

    def explaining(self) -> contextlib.AbstractContextManager[None]:
        return explained()

    def _survey(self) -> Cluster:
        return survey(self._holdings.context)

    @property
    def sql(self) -> SparkSql:
        return self._sql

    def spread(self, items: Sequence[T]) -> Dataset[T]:
        context, encoder = self._holdings.context, Encoder(self._holdings.encoder().folder, frame_bytes=SMALL_BYTES)
        runs = [list(map(bytes, encoder.frames(item, 0))) for item in items]
        # Each partition arrives as one pickled list of frames, which needs no second Python task to open.
        source = context.parallelize(runs, max(1, len(runs))).flatMap(iter)
        return SparkDataset(self._holdings, [Segment(source)]).map(lambda _, values: values)

    def union(self, datasets: Sequence[Dataset[T]]) -> Dataset[T]:
        members: Sequence[Any] = datasets
        return SparkDataset(self._holdings, [segment for member in members for segment in member.segments])

    def broadcast(self, value: T) -> Shared[T]:
        pieces = pack(value)
        if size_of(pieces) <= SMALL_BYTES:
            return SharedParcel(b"".join(pieces))
        if self._holdings.folder:
            return SharedParcel.in_file(pieces, self._holdings.folder)
        carrier = self._holdings.context.broadcast(marked(pieces))
        self._holdings.releasing(carrier.destroy)
        return SharedParcel(carrier)

    def locate(self, uri: Uri) -> Place:
        return self._hadoop.locate(uri)

    def list_files(self, inputs: Sequence[Uri], outputs: Sequence[Place]) -> list[InputFile]:
        """Python lists local folders far faster than Java can be asked to."""
        are_local = all(self._hadoop.is_local(name) for name in inputs)
        lister = LocalLister() if are_local else HadoopLister(self._hadoop)
        return list_files(inputs, lister, [output.path for output in outputs])

    def read_files(self, files: Sequence[InputFile], request: Request) -> Records:
        """A task opens a local path itself, as Spark's own reader would."""
        local = [file for file in files if file.is_local]
        remote = [file for file in files if not file.is_local]
        columnar = [file for file in remote if is_named_columnar(file.uri, request)]
        others = [file for file in remote if not is_named_columnar(file.uri, request)]
        parts = self._sql.read_columnar(columnar, request, None) + read_remote_files(
            self, self._holdings, others, request
        )
        if local:
            self._bytes_asked += sum(file.size for file in local)
            advance = functools.partial(_note_bytes_read, self._bytes_log)
            parts.append(self.spread(plan(local, request)).flat(lambda pieces: read_pieces(pieces, request, advance)))
        return self.union(parts)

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
def spark_engine(settings: RunSettings) -> Iterator[SparkEngine]:
    session_lasts = session_is_running()
    with spark_session(settings) as spark, contextlib.ExitStack() as resources:
        yield SparkEngine(spark, resources, session_lasts)
