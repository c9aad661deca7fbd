"""What the Spark engines share: tables, conditions, and files that Spark's own readers reach."""

import abc
import contextlib
from collections.abc import Sequence

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from spark_emb.engines.interface import Engine, Records
from spark_emb.engines.spark.failures import explained
from spark_emb.engines.spark.inputs import read_remote_files
from spark_emb.engines.spark.sql import SparkSql
from spark_emb.reading.files import InputFile, Lister
from spark_emb.reading.kinds import is_named_columnar
from spark_emb.reading.records import Request


class SparkEngine(Engine):
    def __init__(self, spark: SparkSession, resources: contextlib.ExitStack, session_lasts: bool) -> None:
        super().__init__(resources)
        self.spark, self._sql = spark, SparkSql(self, spark, session_lasts)

    @abc.abstractmethod
    def batches_of(self, frame: DataFrame) -> Records: ...

    @abc.abstractmethod
    def as_dataframe(self, batches: Records, schema: pa.Schema) -> DataFrame: ...

    @property
    @abc.abstractmethod
    def remote_lister(self) -> Lister: ...

    @abc.abstractmethod
    def _read_local_files(self, files: Sequence[InputFile], request: Request) -> Records:
        """A task opens a local path itself, as Spark's own reader would."""

    def explaining(self) -> contextlib.AbstractContextManager[None]:
        return explained()

    @property
    def sql(self) -> SparkSql:
        return self._sql

    def read_files(self, files: Sequence[InputFile], request: Request) -> Records:
        remote = [file for file in files if not file.is_local]
        columnar = [file for file in remote if is_named_columnar(file.uri, request)]
        others = [file for file in remote if not is_named_columnar(file.uri, request)]
        parts = self._sql.read_columnar(columnar, request, None) + read_remote_files(self, others, request)
        if local := [file for file in files if file.is_local]:
            parts.append(self._read_local_files(local, request))
        return self.union(parts)
