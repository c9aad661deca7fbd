"""Add a column to a DataFrame from its text, one row out for each row in."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from pyspark import Accumulator, AccumulatorParam, TaskContext
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import DataType, StructField, StructType

from spark_emb.embedding.parts import Part
from spark_emb.spark.records import FILE, NOTE, TEXT
from spark_emb.spark.tally import Tally
from spark_emb.spark.workspace import Parcel, Workspace
from spark_emb.text.tokenizer import Tokenizer

_RESULT = "result"


class Mapper(Protocol):
    @property
    def type(self) -> pa.DataType: ...

    def in_parts(self, batch: pa.Array) -> Iterator[Part]: ...


@dataclass(frozen=True)
class TokenMapper:
    tokenizer: Tokenizer
    type: pa.DataType = pa.list_(pa.string())

    def in_parts(self, batch: pa.Array) -> Iterator[Part]:
        tokens, damaged = self.tokenizer.split(batch)
        yield Part(tokens.to_arrow(batch.is_null()), np.diff(tokens.offsets), damaged)


class _ByPartition(AccumulatorParam[dict[int, Tally]]):
    """A task that runs twice replaces its entry, where a sum would count it twice."""

    def zero(self, value: dict[int, Tally]) -> dict[int, Tally]:
        return {}

    def addInPlace(self, value1: dict[int, Tally], value2: dict[int, Tally]) -> dict[int, Tally]:  # noqa: N802
        value1.update(value2)
        return value1


class Tallies:
    def __init__(self, frame: DataFrame) -> None:
        self.accumulator: Accumulator[dict[int, Tally]] = frame.sparkSession.sparkContext.accumulator(
            {}, _ByPartition()
        )

    def total(self) -> Tally:
        total = Tally()
        for tally in self.accumulator.value.values():
            total.add(tally)
        return total


def with_column(
    records: DataFrame,
    mapper: Mapper,
    name: str,
    tallies: Tallies | None = None,
    recast: tuple[DataType, Callable[[pa.Array], pa.Array]] | None = None,
    space: Workspace | None = None,
) -> DataFrame:
    """Replaces the columns TEXT, NOTE and FILE. Only `tallies` needs the last two."""
    original = [column for column in records.columns if column not in (TEXT, NOTE, FILE)]
    # mapInArrow stumbles on names with dots, and on two columns of one name.
    records = records.toDF(*(c if c in (TEXT, NOTE, FILE) else f"_{i}" for i, c in enumerate(records.columns)))
    kept = [field for field in records.schema.fields if field.name not in (TEXT, NOTE, FILE)]
    spark_type, convert = recast or (from_arrow_type(mapper.type), lambda column: column)
    # A result that outlives any workspace has a broadcast, which Spark's cleaner releases along with it.
    shared: Any = space.broadcast(mapper) if space else records.sparkSession.sparkContext.broadcast(mapper)
    accumulator, names = tallies and tallies.accumulator, [field.name for field in kept]

    def add(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        tally, opened = Tally(), shared.open() if isinstance(shared, Parcel) else shared.value
        for batch in batches:
            first = 0
            for part in opened.in_parts(batch[TEXT]):
                rows, first = batch.slice(first, len(part.column)), first + len(part.column)
                if accumulator:
                    tally.note(rows[FILE], rows[NOTE], part.lengths, part.damaged)
                    tally.unknown_tokens += part.unknown
                    tally.cut_texts += part.cut
                yield pa.record_batch([*map(rows.column, names), convert(part.column)], [*names, _RESULT])
        if accumulator and (task := TaskContext.get()):
            accumulator.add({task.partitionId(): tally})

    return records.mapInArrow(add, StructType([*kept, StructField(_RESULT, spark_type)])).toDF(*original, name)
