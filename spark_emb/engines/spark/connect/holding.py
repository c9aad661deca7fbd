"""The two ways in which values last from one Spark job to the next share this shape."""

import abc
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame

from spark_emb.engines.spark.segments import Encode
from spark_emb.engines.spark.wire import Frame

# Runs in a task. Given a partition's number, and the frames of its rows if there are any, its values.
Read = Callable[[int, Iterable[Frame]], Iterator[Any]]


@dataclass(frozen=True)
class Link:
    """Values in numbered partitions, ready for the next job's tasks."""

    partitions: int
    read: Read
    rows: DataFrame | None = None  # partition, sender, number and frame; None if `read` finds the values itself
    fetch: Callable[[], Iterator[Any]] | None = None  # all the values on the client, if that needs no further task


class Holding(abc.ABC):
    """Pairs of a key and a value, by the partition that sent them."""

    schema: str  # of the rows that `encode` gives

    @property
    @abc.abstractmethod
    def encode(self) -> Encode:
        """Runs in a task, on one sender's pairs."""

    @abc.abstractmethod
    def add(self, encoded: DataFrame) -> list[int]:
        """Run the tasks. Returns their senders."""

    @abc.abstractmethod
    def by_key(self, partitions: int) -> Link:
        """A partition for each key, with earlier senders' values first."""

    @abc.abstractmethod
    def by_sender(self, key: int, partitions: int) -> Link:
        """The values of one key, in the partitions that sent them."""

    @abc.abstractmethod
    def release(self) -> None: ...
