"""Tell whether a CSV or TSV file names its columns, and in which row."""

import re
from dataclasses import dataclass

from spark_emb.reading.columns import is_numeric
from spark_emb.reading.records import Request

HEADER_WORDS = {"text", "full_text", "tweet", "body", "content", "message", "review", "sentence", "id", "label"}
_SURE_WORDS = {"text", "full_text"}
_USUAL_WORDS = HEADER_WORDS | set(
    "author category comment created_at date description lang language name note notes question answer rating "
    "score sentiment source subject summary time timestamp title topic type url user user_id username".split()
)
_MISSING_NUMBERS = {"", "na", "n/a", "nan", "null", "none", "-"}
_MOST_TITLE_ROWS = 10
_LABEL = re.compile(r"[\w .#()/-]{0,40}")

Row = list[str]


@dataclass(frozen=True)
class Header:
    row: int
    is_certain: bool  # if not, its cells may be a record, which no message may quote


def _folded(row: Row) -> Row:
    return [cell.strip().lower() for cell in row]


def _filled(row: Row) -> int:
    return len([cell for cell in row if cell.strip()])


def _columns_below(rows: list[Row], at: int) -> list[tuple[str, tuple[str, ...]]]:
    """Each cell of a row, with the cells under it. Files that were joined end to end repeat their header."""
    body = (row for row in rows[at + 1 :] if len(row) == len(rows[at]) and row != rows[at])
    return list(zip(rows[at], zip(*body, strict=True), strict=False))


def _are_numbers(cells: tuple[str, ...]) -> bool:
    return any(cells) and all(is_numeric(cell) for cell in cells if cell)


def _labels_numbers(rows: list[Row], at: int) -> bool:
    columns = _columns_below(rows, at)
    return any(cell.strip().lower() not in _MISSING_NUMBERS and _are_numbers(below) for cell, below in columns)


def _is_label(cell: str, below: tuple[str, ...]) -> bool:
    return bool(_LABEL.fullmatch(cell)) and not is_numeric(cell) and (not cell or cell not in below)


def _is_unlike_the_rest(rows: list[Row], at: int) -> bool:
    """Labels above numbers, or single words above prose."""
    columns = _columns_below(rows, at)
    if not all(_is_label(*column) for column in columns):
        return False
    if any(" " in cell.strip() for cell in rows[at]):
        return any(_are_numbers(below) for _, below in columns)
    return any(
        any(below) and all(is_numeric(cell) or len(cell.split()) > 2 for cell in below if cell) for _, below in columns
    )


def _shares_a_value(rows: list[Row], at: int, known: set[str]) -> bool:
    """As `ham,Message` does with the rows of `ham` around it."""
    others = [row for row in rows if row != rows[at]]
    for position, cell in enumerate(rows[at]):
        is_value = cell.strip() and cell.strip().lower() not in known
        if is_value and any(row[position : position + 1] == [cell] for row in others):
            return True
    return False


def _is_title(row: Row, header: Row) -> bool:
    first = row[0].strip()
    return _filled(row) < _filled(header) or first.startswith("#") or first.endswith(":")


class _Search:
    def __init__(self, rows: list[Row], after_gaps: set[int], request: Request) -> None:
        self._rows, self._after_gaps, self._is_promised = rows, after_gaps, request.header == "yes"
        asked = {name.lower() for name in (request.text_column or "", *request.columns)}
        self._asked = {name for name in asked if name and not re.fullmatch(r"c?\d+", name)}
        self._known = HEADER_WORDS | self._asked

    def is_certain(self, at: int) -> bool:
        cells = set(_folded(self._rows[at])) - {""}
        if self._is_promised or cells & (self._asked | _SURE_WORDS):
            return True
        return len(cells & _USUAL_WORDS) >= min(len(cells), 2) or _labels_numbers(self._rows, at)

    def names_a_known_column(self, at: int) -> bool:
        rows, cells = self._rows, _folded(self._rows[at])
        if not self._known.intersection(cells) or any(map(is_numeric, cells)):
            return False
        later = {cell for row in rows[at + 1 :] if row != rows[at] for cell in _folded(row[:-1])}
        known = self._known.intersection(cells) - later
        if not known:
            return False
        if self._is_promised or known & self._asked:
            return True
        if at == 0:
            return bool(known & _SURE_WORDS) or not _shares_a_value(rows, at, self._known)
        return self._has_only_titles_above(at) and not _shares_a_value(rows, at, self._known)

    def _has_only_titles_above(self, at: int) -> bool:
        header = self._rows[at]
        if all(_is_title(row, header) for row in self._rows[:at]):
            return True
        # Rows as wide as the header may be records, so it takes more to drop them.
        return self.is_certain(at) and (_filled(header) > 1 or at in self._after_gaps)


def find_header(rows: list[Row], after_gaps: set[int], width: int, request: Request) -> Header | None:
    """`rows` are the sample's, without blank ones; those at `after_gaps` follow a blank one."""
    full = [at for at, row in enumerate(rows[:_MOST_TITLE_ROWS]) if _filled(row) >= min(width, 2)]
    if not full or request.header == "no":
        return None
    search = _Search(rows, after_gaps, request)
    at = next(filter(search.names_a_known_column, full), None)
    if at is None and (request.header == "yes" or _is_unlike_the_rest(rows, full[0])):
        at = full[0]
    return None if at is None else Header(at, search.is_certain(at))
