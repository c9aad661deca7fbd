"""Read Parquet and ORC: each file by its own schema, and only the columns that are needed."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from spark_emb.compression import BLOCK_BYTES
from spark_emb.errors import InputError
from spark_emb.reading.batches import BATCH_BYTES, BATCH_ROWS
from spark_emb.reading.faults import naming_damage
from spark_emb.reading.records import Request
from spark_emb.reading.tables import SAMPLE_ROWS, Column, Path, Selection, sample_of

_DAMAGE = (OSError, pa.ArrowException, UnicodeDecodeError)
_MOST_ROWS_AT_ONCE = BATCH_ROWS // 4  # a file's sizes understate texts that repeat


@contextlib.contextmanager
def _naming_faults(name: str, what: str) -> Iterator[None]:
    with naming_damage(name, what, _DAMAGE):
        try:
            yield
        except pa.ArrowNotImplementedError:
            raise InputError(
                f"{name} uses a type or a codec of {what} that Arrow lacks. Read it with Spark, and pass the DataFrame."
            ) from None


def _opened_parquet(file: IO[bytes]) -> Any:
    # Spark's 96-bit timestamps reach dates that nanoseconds do not.
    return pq.ParquetFile(file, buffer_size=BLOCK_BYTES, pre_buffer=False, coerce_int96_timestamp_unit="us")


def _chunks(group: Any) -> list[Any]:
    return [group.column(i) for i in range(group.num_columns)]


def row_group_sizes(name: str, file: IO[bytes]) -> list[int]:
    with _naming_faults(name, "Parquet"):
        footer = _opened_parquet(file).metadata
        groups = map(footer.row_group, range(footer.num_row_groups))
        return [sum(chunk.total_compressed_size for chunk in _chunks(group)) for group in groups]


def _stored_names(columns: Sequence[Column]) -> list[str]:
    return list(dict.fromkeys(".".join(column.stored_as) for column in columns))


def _rows_at_once(group: Any, stored: list[str]) -> int:
    prefixes = tuple(f"{name}." for name in stored)
    needed = [chunk for chunk in _chunks(group) if f"{chunk.path_in_schema}.".startswith(prefixes)]
    size = sum(chunk.total_uncompressed_size for chunk in needed)
    return min(max(BATCH_BYTES * group.num_rows // max(size, 1), 1), _MOST_ROWS_AT_ONCE)


def _read_parquet(
    name: str, file: IO[bytes], request: Request, row_groups: Sequence[int] | None
) -> Iterator[pa.RecordBatch]:
    parquet = _opened_parquet(file)
    if parquet.metadata.num_rows == 0:
        return

    def first_rows(columns: Sequence[Column]) -> dict[Path, list[Any]]:
        """Of the file, whatever its row groups here, so that all its pieces choose alike."""
        batches = parquet.iter_batches(SAMPLE_ROWS, columns=_stored_names(columns), use_threads=False)
        return sample_of(next(batches, None), columns)

    selection = Selection(name, parquet.schema_arrow, request, first_rows)
    stored = _stored_names(selection.needed)
    for group in range(parquet.num_row_groups) if row_groups is None else row_groups:
        count = _rows_at_once(parquet.metadata.row_group(group), stored)
        for rows in parquet.iter_batches(count, [group], stored, use_threads=False):
            yield from selection.records(rows)


def _read_orc(name: str, file: IO[bytes], request: Request) -> Iterator[pa.RecordBatch]:
    from pyarrow.orc import ORCFile

    orc = ORCFile(file)
    if orc.nrows == 0:
        return

    def stripe(number: int, columns: Sequence[Column]) -> pa.RecordBatch:
        return orc.read_stripe(number, sorted({column.path[0] for column in columns}))

    def first_rows(columns: Sequence[Column]) -> dict[Path, list[Any]]:
        return sample_of(stripe(0, columns).slice(0, SAMPLE_ROWS), columns)

    selection = Selection(name, orc.schema, request, first_rows)
    for number in range(orc.nstripes):
        rows = stripe(number, selection.needed)
        for start in range(0, len(rows), BATCH_ROWS):
            yield from selection.records(rows.slice(start, BATCH_ROWS))


def read_columnar(
    name: str, file: IO[bytes], kind: str, request: Request, row_groups: Sequence[int] | None = None
) -> Iterator[pa.RecordBatch]:
    if kind == "orc":
        with _naming_faults(name, "ORC"):
            yield from _read_orc(name, file, request)
    else:
        with _naming_faults(name, "Parquet"):
            yield from _read_parquet(name, file, request, row_groups)
