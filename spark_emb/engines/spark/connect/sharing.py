"""Bring a value to every worker, although Spark Connect has no broadcast and limits a message to 128 MB."""

import contextlib
import hashlib
import tempfile
import weakref
from dataclasses import dataclass
from typing import Any

import grpc
from pyspark import SparkFiles
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from spark_emb.disclosure import cause_of
from spark_emb.engines.interface import Shared
from spark_emb.engines.parcels import pack, size_of
from spark_emb.engines.spark.connect.scratch import scratch_in, shared_in
from spark_emb.engines.spark.connect.workers import Workers
from spark_emb.engines.spark.wire import SharedParcel
from spark_emb.errors import SettingError
from spark_emb.storage import Place, locate

_IN_THE_PLAN_BYTES = 1 << 20
NEEDS_SCRATCH = "Set scratch to a folder that the client and the workers can write, such as a volume or a bucket."


@dataclass(frozen=True)
class _Artifact[T]:
    """A file of the session, which each executor fetches once."""

    name: str

    def open(self) -> T:
        parcel: SharedParcel[T] = SharedParcel(SparkFiles.get(self.name))
        return parcel.open()


def _as_artifact(spark: SparkSession, pieces: list[memoryview]) -> Shared[Any]:
    """Named by its content, since a session keeps each until it ends."""
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    name = f"spark-emb-{digest.hexdigest()[:32]}"
    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/{name}", "wb") as file:
            file.writelines(pieces)
        spark.addArtifacts(f"{folder}/{name}", file=True)
    return _Artifact(name)


def share[T](spark: SparkSession, value: T, scratch: Place | None) -> Shared[T]:
    pieces = pack(value)
    if size_of(pieces) <= _IN_THE_PLAN_BYTES:
        return SharedParcel(b"".join(pieces))
    return shared_in(scratch, pieces) if scratch else _as_artifact(spark, pieces)


def find_scratch(
    workers: Workers, named: str | None, output: Place | None, stack: contextlib.ExitStack
) -> Place | None:
    """The folder that the user named; else one beside the output, or a temporary one, if the workers share it."""
    if named:
        try:
            scratch = stack.enter_context(scratch_in(locate(named), remove_if_empty=False))
        except OSError as error:
            raise SettingError(f"Cannot write in the scratch folder {locate(named)}: {cause_of(error)}.") from None
        if not workers.share(scratch):
            raise SettingError(f"The workers cannot write in the scratch folder {locate(named)}. {NEEDS_SCRATCH}")
        return scratch
    for is_beside_output in (True, False) if output else (False,):
        with contextlib.suppress(OSError), contextlib.ExitStack() as trial:
            if output and is_beside_output:
                scratch = trial.enter_context(scratch_in(output.beside("scratch"), remove_if_empty=True))
            else:
                scratch = locate(trial.enter_context(tempfile.TemporaryDirectory(prefix="spark-emb-")))
            if workers.share(scratch):
                stack.enter_context(trial.pop_all())
                return scratch
    return None


def share_with_session[T](spark: SparkSession, value: T, named_scratch: str | None) -> Shared[T]:
    """For a lazy DataFrame, which outlives any job."""
    if not named_scratch:
        with contextlib.suppress(PySparkException, grpc.RpcError):  # the server may take no artifacts
            return share(spark, value, None)
    stack = contextlib.ExitStack()
    weakref.finalize(spark, stack.close)
    scratch = find_scratch(Workers(spark), named_scratch, None, stack)
    if scratch is None:
        raise SettingError(f"This server takes no artifacts, so the model cannot reach its workers. {NEEDS_SCRATCH}")
    return share(spark, value, scratch)
