"""The engine's verbs on a Spark Connect session."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyspark import cloudpickle
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from spark_emb.engines.choosing import connect_session
from spark_emb.engines.interface import Cluster, Dataset, File, Records, Shared
from spark_emb.engines.process import read_files, write_files
from spark_emb.engines.spark.base import SparkEngine
from spark_emb.engines.spark.connect.cached import CacheHolding
from spark_emb.engines.spark.connect.datasets import Batches, ConnectDataset
from spark_emb.engines.spark.connect.holding import Holding, Link
from spark_emb.engines.spark.connect.listing import ArrowLister
from spark_emb.engines.spark.connect.scratch import FolderHolding
from spark_emb.engines.spark.connect.session import spark_session
from spark_emb.engines.spark.connect.sharing import NEEDS_SCRATCH, find_scratch, share
from spark_emb.engines.spark.connect.workers import Workers
from spark_emb.engines.spark.segments import Segment
from spark_emb.errors import InputError, SettingError
from spark_emb.reading.files import InputFile, list_files
from spark_emb.reading.listers import local_path
from spark_emb.reading.pieces import plan, read_pieces
from spark_emb.reading.records import Request
from spark_emb.settings import RunSettings
from spark_emb.storage import Place, Uri, has_scheme, locate


def _can_cache(spark: SparkSession) -> bool:
    with contextlib.suppress(PySparkException):
        spark.range(1).persist().unpersist()
        return spark.version >= "4"  # which brought checkpoints
    return False


class ConnectEngine(SparkEngine):
    def __init__(
        self, spark: SparkSession, resources: contextlib.ExitStack, scratch: str | None, output: Uri | None, lasts: bool
    ) -> None:
        super().__init__(spark, resources, lasts)
        self._workers = Workers(spark)
        self._scratch = find_scratch(self._workers, scratch, locate(output) if output else None, resources)
        if self._scratch is None and not _can_cache(spark):
            raise SettingError(f"This server cannot cache, and shares no folder with this job. {NEEDS_SCRATCH}")
        self._shared_folders: list[Place] = []
        if output and self._scratch and self._scratch.parent.path == locate(output).beside("scratch").path:
            self._shared_folders.append(locate(output).parent)

    @property
    def description(self) -> str:
        holder = f"the scratch folder {self._scratch}" if self._scratch else "Spark's cache"
        return f"on Spark {self.spark.version} through Spark Connect, with {holder}"

    def _survey(self) -> Cluster:
        return self._workers.survey()

    def new_holding(self, forget_origin: bool) -> tuple[Holding, Callable[[], None]]:
        holding = FolderHolding(self._scratch) if self._scratch else CacheHolding(forget_origin)
        return holding, self.releasing(holding.release)

    def mapped(self, frame: DataFrame, function: Callable[[Batches], Batches], schema: Any) -> DataFrame:
        """The function may hold more than fits in a message."""
        shared = self.broadcast(cloudpickle.dumps(function))
        return frame.mapInArrow(lambda batches: cloudpickle.loads(shared.open())(batches), schema)

    def batches_of(self, frame: DataFrame) -> Records:
        return ConnectDataset(self, [Segment(frame)])

    def as_dataframe(self, batches: Any, schema: pa.Schema) -> DataFrame:
        return batches.as_dataframe(from_arrow_schema(schema))

    def spread[T](self, items: Sequence[T]) -> Dataset[T]:
        shared = [self.broadcast(item) for item in items]
        link = Link(len(shared), lambda partition, _: iter([shared[partition].open()]))
        return ConnectDataset(self, [Segment((link,))])

    def union[T](self, datasets: Sequence[Dataset[T]]) -> Dataset[T]:
        members: Sequence[Any] = datasets
        return ConnectDataset(self, [segment for member in members for segment in member.segments])

    def broadcast[T](self, value: T) -> Shared[T]:
        return share(self.spark, value, self._scratch)

    def locate(self, uri: Uri) -> Place:
        return locate(uri)

    def _on_a_worker[T](self, function: Callable[[], T]) -> T:
        return self.spread([None]).each(lambda _: function()).collect()[0]

    @functools.cached_property
    def remote_lister(self) -> ArrowLister:
        return ArrowLister()

    def _list_local_files(self, inputs: Sequence[Uri], outputs: list[str]) -> list[InputFile]:
        paths = [os.path.join(os.getcwd(), os.path.expanduser(local_path(os.fspath(name)))) for name in inputs]
        try:
            return self._on_a_worker(lambda: list_files(paths, outputs=outputs))
        except InputError as error:
            if "matches no file" in str(error) and all(map(os.path.exists, paths)):
                raise InputError(f"{error} The workers of Spark Connect read it, so put it where they can.") from None
            raise

    def list_files(self, inputs: Sequence[Uri], outputs: Sequence[Place]) -> list[InputFile]:
        local, remote = [name for name in inputs if not has_scheme(name)], list(filter(has_scheme, inputs))
        files = self._list_local_files(local, [output.path for output in outputs]) if local else []
        return files + (list_files(remote, self.remote_lister, list(map(str, outputs))) if remote else [])

    def _read_local_files(self, files: Sequence[InputFile], request: Request) -> Records:
        tasks = self._on_a_worker(lambda: plan(files, request))
        return self.spread(tasks).flat(lambda pieces: read_pieces(pieces, request, lambda _: None))

    def share_read(self) -> float:
        return 0.0

    def _is_known_to_be_shared(self, folder: Place) -> bool:
        return any(folder.path.startswith(f"{known.path}/") for known in self._shared_folders)

    def save(self, values: Dataset[Any], folder: Place, ending: bytes) -> list[Any]:
        if self._is_known_to_be_shared(folder) or self._workers.share(folder):
            return values.map(lambda _, own: write_files(own, folder)).collect()
        return list(write_files(values.stream(), folder))

    def load(self, folder: Place, names: Sequence[Sequence[str]]) -> Dataset[File]:
        first = next((name for own in names for name in own), "")
        if self._is_known_to_be_shared(folder) or self._workers.all_find(folder / first):
            return self.spread(names).flat(lambda own: read_files(own, folder))
        shared = [[self.broadcast(file) for file in read_files(own, folder)] for own in names]
        return self.spread(shared).flat(lambda own: (file.open() for file in own))


@contextlib.contextmanager
def connect_engine(settings: RunSettings, output: Uri | None) -> Iterator[ConnectEngine]:
    session_lasts = connect_session() is not None
    with spark_session(settings) as spark, contextlib.ExitStack() as resources:
        yield ConnectEngine(spark, resources, settings.scratch, output, session_lasts)
