"""The columns that every reader adds to a record, and how the column of text is chosen."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from pyspark.sql import Column
from pyspark.sql import functions as sql

from spark_emb.errors import InputError

TEXT = "_spark_emb_text"  # a string, or an array of strings
NOTE = "_spark_emb_note"  # why the record is skipped, or that it was repaired; else null
FILE = "_spark_emb_file"
SPLIT = "_spark_emb_split"  # where in its file the record's split starts

_PLAIN_NAMES = ("text", "full_text", "tokens")
_MOST_LISTED = 30
_NUMERIC = re.compile(r"[-+]?[\d.,:/ eET-]*\d[\d.,:/ Z%-]*")


def column(path: str, columns: Sequence[str] = ()) -> Column:
    """A top-level column if one has this very name, else a nested path."""
    parts = [path] if path in columns else path.split(".")
    return sql.col(".".join(f"`{part.replace('`', '``')}`" for part in parts))


def no_note() -> Column:
    return sql.lit(None).cast("string")


def origin() -> list[Column]:
    return [sql.input_file_name().alias(FILE), sql.input_file_block_start().alias(SPLIT)]


def is_numeric(value: str) -> bool:
    return len(value) < 40 and bool(_NUMERIC.fullmatch(value.strip()))


def listed(columns: Sequence[str]) -> str:
    return ", ".join(columns[:_MOST_LISTED]) + ", ..." * (len(columns) > _MOST_LISTED)


def find_column(name: str, columns: Sequence[str]) -> str | None:
    return name if name in columns else next((c for c in columns if c.lower() == name.lower()), None)


def _mostly(values: list[Any], test: Callable[[Any], bool]) -> bool:
    values = [value for value in values if value not in (None, "")]
    return 2 * sum(map(test, values)) > len(values)


def _is_prose(value: Any) -> bool:
    return isinstance(value, list) or (_is_wordy(value) and (" " in value.strip() or not value.isascii()))


def _is_wordy(value: Any) -> bool:
    return isinstance(value, str) and not is_numeric(value)


def choose_text_column(
    source: str, columns: Sequence[str], wanted: str | None, sample: Callable[[], dict[str, list[Any]]], hint: str = ""
) -> str:
    """The one asked for, or one named text, or the only one that holds prose. `sample` gives values by column."""
    if wanted is not None:
        if found := find_column(wanted, columns):
            return found
        if wanted.isdecimal() and 1 <= int(wanted) <= len(columns):
            return columns[int(wanted) - 1]
        raise InputError(
            f'{source} has no column "{wanted}". Its columns are {listed(columns)}. Pass one as --text-column.'
        )
    for name in _PLAIN_NAMES:
        if found := find_column(name, columns):
            return found
    if len(columns) == 1:
        return columns[0]
    values = sample()
    prose = [name for name in values if _mostly(values[name], _is_prose)]
    candidates = prose or [name for name in values if _mostly(values[name], _is_wordy)]
    if len(candidates) == 1:
        return candidates[0]
    longest = max(candidates or columns, key=lambda name: len(str(values.get(name))), default="NAME")
    raise InputError(
        f'{source} has no column "text". Its columns are {listed(columns)}. Pass --text-column {longest}, '
        f"or another name or position.{hint}"
    )
