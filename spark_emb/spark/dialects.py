"""Tell from a CSV or TSV file's first bytes how it was saved."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from spark_emb.errors import InputError
from spark_emb.settings import JobSettings
from spark_emb.spark.files import HEAD_BYTES, InputFile
from spark_emb.spark.records import choose_text_column, find_column, is_numeric

NO_SEPARATOR = "\u001f\u001e\u001f"
_SEPARATORS = ",;\t|"
_HEADER_WORDS = {"text", "full_text", "tweet", "body", "content", "message", "review", "sentence", "id", "label"}
_MOST_TITLE_ROWS = 10
_QUOTED_TSV_CELL = re.compile(r'(?<![^\t\r\n])"((?:[^"]++|"")*+)"(?![^\t\r\n])')
_NUMBER = re.compile(r"\s*[-+]?\d+(\.\d*)?\s*")
Rows = list[list[str]]


@dataclass(frozen=True)
class Dialect:
    separator: str
    quoted: bool
    columns: tuple[str, ...]
    text_column: str
    headings: tuple[str, ...] = ()  # the title and header rows, each with its cells run together
    spaced: bool = False  # a space follows each separator
    numeric: tuple[str, ...] = ()
    line_end: str = "\n"


def _is_cut(text: str) -> bool:
    """Whether the sample may end in mid-row. A character is at most four bytes."""
    return len(text) >= HEAD_BYTES // 4


def _parse(text: str, separator: str, quoted: bool, spaced: bool = True) -> Rows:
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    lines = io.StringIO(text[: csv.field_size_limit()], newline="")  # so no field can pass that limit
    rows = list(csv.reader(lines, delimiter=separator[0], quoting=quoting, skipinitialspace=spaced))
    return [row for row in (rows[:-1] if _is_cut(text) and len(rows) > 1 else rows) if any(map(str.strip, row))]


def _width(rows: Rows) -> tuple[int, float]:
    """The commonest number of fields, and the share of rows that have it."""
    width, count = max(Counter(map(len, rows)).items(), key=lambda item: item[::-1], default=(1, 0))
    return width, count / max(len(rows), 1)


def _is_quoted(text: str, separator: str) -> bool:
    """Most TSV files take quotes as text. In a spreadsheet's, every quote belongs to a quoted cell that needs it."""
    if separator != "\t":
        return True
    cells, rest = _QUOTED_TSV_CELL.findall(text), _QUOTED_TSV_CELL.sub("", text)
    if _is_cut(text):
        rest = re.sub(r'(?<![^\t\r\n])"(?:[^"]++|"")*+\Z', "", rest)
    needed = any(re.search(r'["\n]', cell) for cell in cells) or len(cells) >= text.count("\n") > 0
    return needed and '"' not in rest


def _separator(text: str, expected: str) -> str:
    if declared := re.match(r'"?sep=(.)"?\r?\n', text):
        return declared[1]

    def fit(separator: str) -> float:
        rows = _parse(text, separator, _is_quoted(text, separator))
        width, share = _width(rows)
        heading = any(len(row) > 1 and _HEADER_WORDS & {cell.strip().lower() for cell in row} for row in rows[:5])
        return share + heading if width > 1 and (share > 0.8 or heading) else 0

    first_row = [*_parse(text, expected, quoted=True), [""]][0]
    if len(first_row) == 1 and first_row[0].strip().lower() in _HEADER_WORDS:
        return NO_SEPARATOR
    best = max(expected + _SEPARATORS, key=fit)
    return best if fit(best) else NO_SEPARATOR if len(first_row) == 1 else expected


def _is_label(cell: str, below: tuple[str, ...]) -> bool:
    return bool(re.fullmatch(r"[\w .#()/-]{0,40}", cell)) and not is_numeric(cell) and (not cell or cell not in below)


def _header_row(rows: Rows, width: int, settings: JobSettings) -> int | None:
    """A row that names a usual column; or the first full row, if it has labels above numbers or prose."""
    full = [i for i, row in enumerate(rows[:_MOST_TITLE_ROWS]) if sum(map(bool, row)) >= min(width, 2)]
    if not full or settings.header == "no":
        return None
    asked = (settings.text_column or "").lower()
    known = _HEADER_WORDS | ({asked} if asked and not asked.isdecimal() else set())
    for i in full:
        cells = [cell.strip().lower() for cell in rows[i]]
        later = {cell.strip().lower() for row in rows[i + 1 :] if row != rows[i] for cell in row[:-1]}
        if known & set(cells) - later and not any(map(is_numeric, cells)):
            return i
    first = rows[full[0]]
    body = (row for row in rows[full[0] + 1 :] if len(row) == len(first) and row != first)
    columns = list(zip(first, zip(*body, strict=True), strict=False))
    one_word_each = not any(" " in cell.strip() for cell in first)
    unlike = any(
        any(below) and all(is_numeric(cell) or (one_word_each and len(cell.split()) > 2) for cell in below if cell)
        for _, below in columns
    )
    return full[0] if settings.header == "yes" or (unlike and all(_is_label(*pair) for pair in columns)) else None


def _check_rows_end(file: InputFile, text: str, separator: str) -> None:
    if "\n" in text and re.search(r"\r[^\r\n]", re.sub(r'"[^"]*("|\Z)', "_", text)):
        raise InputError(f"{file} ends some lines with CR alone and others with LF. Save it again with one kind.")
    start = rf"(?<![^{re.escape(separator[0])}\r\n]) ?"
    for cell in re.finditer(start + r'"(?:[^"]++|"")*+("|\Z)', text):
        if not cell[1] and not _is_cut(text):
            line = text.count("\n", 0, cell.start()) + 1
            raise InputError(f"{file}, line {line}: a quote is never closed. Mend the line, or pass --format text.")


def sniff(file: InputFile, text: str, kind: str, settings: JobSettings) -> Dialect:
    expected = "\t" if kind == "tsv" else ","
    separator = _separator(text, expected)
    quoted = _is_quoted(text, expected if separator == NO_SEPARATOR else separator)
    if quoted:
        _check_rows_end(file, text, separator)
    opening = [*_parse(text, separator, quoted, spaced=False), [""]][0]
    spaced = len(opening) > 1 and opening[1].startswith(" ")
    rows = _parse(text, separator, quoted, spaced)
    header = _header_row(rows, _width(rows)[0], settings)
    names = [""] * _width(rows)[0] if header is None else [cell.strip() for cell in rows[header]]
    columns: list[str] = []
    for position, name in enumerate(names, 1):
        columns.append(name if name and not find_column(name, columns) else f"c{position}")
    headings, body = ([], rows) if header is None else (rows[: header + 1], rows[header + 1 :])
    sample = {name: [row[i] for row in body if i < len(row) and row[i]] for i, name in enumerate(columns)}
    hint = f" The file is not valid {settings.encoding.upper()}: pass --encoding too." * ("\ufffd" in text)
    return Dialect(
        separator,
        quoted,
        tuple(columns),
        choose_text_column(str(file), columns, settings.text_column, lambda: sample, hint),
        tuple("".join(row).replace("\r", "") for row in headings),
        spaced,
        tuple(name for name, cells in sample.items() if cells and all(map(_NUMBER.fullmatch, cells))),
        "\n" if "\n" in text else "\r",
    )
