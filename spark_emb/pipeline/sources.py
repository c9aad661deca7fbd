"""Turn whatever a job is given into records: files of any kind, tables, a DataFrame or a list."""

import contextlib
import dataclasses
import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from spark_emb.engines.choosing import is_dataframe
from spark_emb.engines.interface import Engine, Records
from spark_emb.errors import InputError, SettingError
from spark_emb.pipeline.filtering import filtered
from spark_emb.reading.batches import compacted, new_batch
from spark_emb.reading.files import InputFile
from spark_emb.reading.kinds import is_named_columnar, is_named_delimited
from spark_emb.reading.records import A_DATAFRAME, Request
from spark_emb.reading.tables import from_table
from spark_emb.settings import EventSettings, JobSettings
from spark_emb.storage import Place, Uri, without_secrets
from spark_emb.text.tokenizer import as_batch

TABLE_FORMATS = ("table", "delta", "iceberg")
_SEQUENCES = (list, tuple, np.ndarray)
_LIST_ROWS, _LIST_TASKS = 10_000, 16
_FILE_IN_FOLDER = re.compile(r".*/[^/]*\.(txt|csv|tsv|jsonl?|gz|bz2|zst|zip|tar|parquet|orc)")
_SIGN_OF_A_PATH = re.compile(r"/|\.[A-Za-z0-9]{1,8}$")


class Inputs(list[Uri]):
    """Paths or table names, where a plain list might be taken for documents."""


def _could_be_path(item: str) -> bool:
    """Some languages write a sentence without spaces, so only ASCII counts as a path for lacking them."""
    return " " not in item and (item.isascii() or bool(_SIGN_OF_A_PATH.search(item)))


def _are_paths(items: list[Any]) -> bool:
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return False
    first = os.fspath(items[0])
    if first.isprintable() and (os.path.exists(first) or glob.glob(first) or _FILE_IN_FOLDER.fullmatch(first)):
        return True
    return all(not isinstance(item, str) or _could_be_path(item) for item in items)


def _from_pandas(values: Any) -> pa.Array:
    """Among lists, any other value is missing. Other mixed values become strings."""
    with contextlib.suppress(pa.ArrowException, UnicodeEncodeError):
        return pa.array(values, from_pandas=True)

    def spelt(value: Any) -> str:
        return str(value).encode(errors="replace").decode()

    if any(isinstance(value, _SEQUENCES) for value in values):
        return pa.array([list(map(spelt, value)) if isinstance(value, _SEQUENCES) else None for value in values])
    return pa.array(values.map(spelt, na_action="ignore"), pa.string(), from_pandas=True)


def as_source(source: Any) -> Any:
    """Inputs, a Spark DataFrame, an Arrow table or an Arrow array of documents: each can be read twice."""
    if isinstance(source, str | os.PathLike):
        return Inputs([source])
    if isinstance(source, Inputs | pa.Table) or is_dataframe(source):
        return source
    if hasattr(source, "columns"):
        return pa.table({str(name): _from_pandas(values) for name, values in source.items()})
    items = source if isinstance(source, pa.Array | pa.ChunkedArray) else list(source)
    if len(items) == 0:
        raise InputError("The input list is empty.")
    return Inputs(items) if isinstance(items, list) and _are_paths(items) else as_batch(items)


def request_of(settings: JobSettings, columns: Sequence[str] = (), as_items: bool = False) -> Request:
    if isinstance(settings, EventSettings):
        settings.check_events()
        if settings.group_by:  # the item's column is asked for again, to learn its type
            columns, as_items = [*columns, *settings.event_columns, *filter(None, [settings.text_column])], True
    wanted = tuple(dict.fromkeys(columns))
    return Request(settings.format, settings.text_column, settings.header, settings.encoding, wanted, as_items)


def _where_met(
    engine: Engine, read: Callable[[Request], Records], request: Request, where: str | None, has_cells: bool = False
) -> Records:
    if not where:
        return read(request)
    named = engine.sql.columns_in(where)
    with_named = dataclasses.replace(request, columns=tuple(dict.fromkeys([*request.columns, *named])))
    return filtered(engine, read(with_named), where, has_cells)


def read_files(engine: Engine, files: Sequence[InputFile], request: Request, where: str | None) -> Records:
    parts = [
        engine.sql.read_frame(engine.sql.open_table(file.uri, file.table_format), str(file), request, where)
        for file in files
        if file.table_format
    ]
    plain = [file for file in files if not file.table_format]
    if where and plain:
        plain = engine.sql.choose_files(plain, where)
        parts += engine.sql.read_columnar([f for f in plain if is_named_columnar(f.uri, request)], request, where)
        plain = [file for file in plain if not is_named_columnar(file.uri, request)]
    if plain:
        has_cells = any(is_named_delimited(file.uri, request) for file in plain)
        parts.append(_where_met(engine, lambda wanted: engine.read_files(plain, wanted), request, where, has_cells))
    return engine.union(parts or [engine.spread([])])


def _read_inputs(
    engine: Engine, inputs: Inputs, request: Request, where: str | None, outputs: Sequence[Place]
) -> Records:
    if request.format not in TABLE_FORMATS:
        return read_files(engine, engine.list_files(inputs, outputs), request, where)
    sql = engine.sql
    frames = {without_secrets(name): sql.open_table(name, request.format) for name in inputs}
    return engine.union([sql.read_frame(frame, name, request, where) for name, frame in frames.items()])


def _spread_batches(engine: Engine, batches: Iterator[pa.RecordBatch]) -> Records:
    own = list(map(compacted, batches))
    step = max(1, -(-len(own) // _LIST_TASKS))
    return engine.spread([own[first : first + step] for first in range(0, len(own), step)]).flat(iter)


def _list_batches(documents: pa.Array) -> Iterator[pa.RecordBatch]:
    for first in range(0, len(documents), _LIST_ROWS):
        yield new_batch("the list", documents[first : first + _LIST_ROWS], None, {}, Request(), ())


def read(
    engine: Engine,
    source: Any,
    settings: JobSettings,
    columns: Sequence[str] = (),
    outputs: Sequence[Place] = (),
    as_items: bool = False,
) -> Records:
    """`source` is from `as_source`. `columns` are wanted beside the text, and files in `outputs` are passed over."""
    request, where = request_of(settings, columns, as_items), settings.where
    if isinstance(source, Inputs):
        return _read_inputs(engine, source, request, where, outputs)
    if isinstance(source, pa.Table):
        return _where_met(
            engine, lambda wanted: _spread_batches(engine, from_table(source, A_DATAFRAME, wanted)), request, where
        )
    if is_dataframe(source):
        return engine.sql.read_frame(source, A_DATAFRAME, request, where)
    if where or settings.text_column or request.as_items:
        raise SettingError("A list has no columns, so where, text_column and group_by cannot apply.")
    return _spread_batches(engine, _list_batches(source))
