"""Read the words that a search is limited to."""

import os
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from spark_emb.engines.interface import Engine
from spark_emb.errors import InputError
from spark_emb.pipeline.events import items_of, were_repaired
from spark_emb.pipeline.sources import as_source, read
from spark_emb.pipeline.tally import Tally
from spark_emb.reading.records import FILE, NOTE
from spark_emb.settings import EventSettings
from spark_emb.storage import Uri


def _read_column(engine: Engine, source: Any, settings: EventSettings) -> list[str]:
    def listed(batch: pa.RecordBatch) -> tuple[list[str], Tally]:
        items, tally = items_of(batch, None).cast(pa.string()), Tally()
        tally.note(batch[FILE], batch[NOTE], np.ones(len(batch), np.int64), were_repaired(items))
        return items.drop_null().to_pylist(), tally

    parts = read(engine, source, settings, as_items=True).each(listed).collect()
    Tally.total(tally for _, tally in parts).check(settings.max_bad_share, settings.encoding)
    return [word.strip() for words, _ in parts for word in words if word.strip()]


def _is_header(line: str, column: str) -> bool:
    cells = [cell.strip(' "').lower() for cell in re.split(r"[,;|\t]", line)]
    return len(cells) > 1 and column.lower() in cells


def _read_lines(engine: Engine, source: Any, column: str) -> list[str]:
    try:
        return _read_column(engine, source, EventSettings())
    except InputError as error:
        if "has no column" not in str(error):
            raise
        raise InputError(f'--among needs one id on each line, or a column "{column}".') from None


def read_among(engine: Engine, among: Uri | Iterable[Any], info: dict[str, Any]) -> list[Any]:
    """A file has a word on each line, or is a table. Its column is the one that the model was trained on, if any."""
    if not isinstance(among, str | os.PathLike) and not hasattr(among, "columns"):
        return list(among)
    source, column = as_source(among), info.get("settings", {}).get("text_column")
    if not column or column.isdecimal():
        return _read_lines(engine, source, "text")
    try:
        return _read_column(engine, source, EventSettings(text_column=column))
    except InputError:
        lines = _read_lines(engine, source, column)
        if any(_is_header(line, column) for line in lines):  # so it is a table, and the error says what is wrong
            raise
        return lines
