"""Find columns by name, and choose the one that holds the text."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from spark_emb.errors import InputError

_PLAIN_NAMES = ("text", "full_text", "tokens")
_MOST_LISTED = 30
_NUMERIC = re.compile(r"[-+]?[\d.,:/ eET-]*\d[\d.,:/ Z%-]*")


def is_numeric(value: str) -> bool:
    return len(value) < 40 and bool(_NUMERIC.fullmatch(value.strip()))


def listed(columns: Sequence[str]) -> str:
    shown = ", ".join(columns[:_MOST_LISTED])
    return f"{shown}, ..." if len(columns) > _MOST_LISTED else shown


def find_column(name: str, columns: Sequence[str]) -> str | None:
    if name in columns:
        return name
    return next((column for column in columns if column.lower() == name.lower()), None)


def _mostly(values: list[Any], test: Callable[[Any], bool]) -> bool:
    present = [value for value in values if value not in (None, "")]
    passing = [value for value in present if test(value)]
    return 2 * len(passing) > len(present)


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
            f'{source} has no column "{wanted}". Its columns are {listed(columns)}. Pass one as --text-column.{hint}'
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
