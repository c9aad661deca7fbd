"""Tell from a CSV or TSV file's first bytes how it was saved."""

import csv
import io
import itertools
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from spark_emb.errors import InputError
from spark_emb.reading.columns import choose_text_column, find_column
from spark_emb.reading.faults import LONGEST_LINE
from spark_emb.reading.headers import HEADER_WORDS, Row, find_header
from spark_emb.reading.records import Request

NO_SEPARATOR = "\x1f"  # for a file of one column
QUOTED_CELL = r'"[^"]*+(?:""[^"]*+)*+"'
_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 10
_SAMPLE_CHARACTERS = 1 << 17
_QUOTED_TSV_CELL = re.compile(r'(?<![^\t\r\n])"((?:[^"]++|"")*+)"(?![^\t\r\n])')
_NUMBER = re.compile(r"\s*[-+]?\d+(\.\d*)?\s*")


@dataclass(frozen=True)
class Dialect:
    separator: str
    quoted: bool
    spaced: bool  # a space follows each separator
    line_end: str
    columns: tuple[str, ...]
    shown_columns: tuple[str, ...]  # c1, c2 and so on, unless the header is certain
    text_position: int
    headings: tuple[str, ...]  # the title and header rows, each with its cells run together
    starts_with_number: bool

    def position_of(self, name: str) -> int | None:
        for columns in (self.columns, self.shown_columns):
            if found := find_column(name, columns):
                return columns.index(found)
        return None


def split_rows(text: str, separator: str, quoted: bool, spaced: bool) -> list[Row]:
    if csv.field_size_limit() < len(text):
        csv.field_size_limit(2 * LONGEST_LINE)  # the module has one limit, for the whole process
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    lines = io.StringIO(text, newline="")
    return list(csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=spaced))


def _is_blank(row: Row) -> bool:
    return not any(map(str.strip, row))


def _below_titles(rows: list[Row]) -> list[Row]:
    """Without the first few, if they are single cells and an empty line follows them."""
    single = list(itertools.takewhile(lambda row: len(row) <= 1, rows[:_MOST_TITLE_LINES]))
    return rows[len(single) :] if single and not single[-1] else rows


def _width(rows: list[Row]) -> tuple[int, float]:
    """The commonest number of fields, and the share of rows that have it."""
    width, count = max(Counter(map(len, rows)).items(), key=lambda item: item[::-1], default=(1, 0))
    return width, count / max(len(rows), 1)


@dataclass(frozen=True)
class _Sample:
    text: str
    is_cut: bool  # so it may end in mid-row

    def all_rows(self, separator: str, quoted: bool, spaced: bool) -> list[Row]:
        rows = split_rows(self.text, separator, quoted, spaced)
        return rows[:-1] if self.is_cut and len(rows) > 1 else rows

    def rows(self, separator: str, quoted: bool, spaced: bool = True) -> list[Row]:
        return [row for row in self.all_rows(separator, quoted, spaced) if not _is_blank(row)]

    def is_quoted(self, separator: str) -> bool:
        """Most TSV files take quotes as text. In a spreadsheet's, each belongs to a quoted cell that needs it."""
        if separator != "\t":
            return True
        if '"' not in self.text:
            return False
        cells, rest = _QUOTED_TSV_CELL.findall(self.text), _QUOTED_TSV_CELL.sub("", self.text)
        if self.is_cut:
            rest = re.sub(r'(?<![^\t\r\n])"(?:[^"]++|"")*+\Z', "", rest)
        needed = any(re.search(r'["\n]', cell) for cell in cells) or len(cells) >= self.text.count("\n") > 0
        return needed and '"' not in rest

    def _fit(self, separator: str) -> float:
        if separator not in self.text:
            return 0
        all_rows = _below_titles(self.all_rows(separator, self.is_quoted(separator), spaced=True))
        rows = [row for row in all_rows if not _is_blank(row)]
        width, share = _width(rows)
        if width == 1:
            return 0
        if any(len(row) > 1 and HEADER_WORDS & {cell.strip().lower() for cell in row} for row in rows[:5]):
            return 1 + share
        return share if share > 0.8 else 0

    def separator(self, expected: str) -> str:
        if declared := re.match(r'"?sep=([^"\r\n])"?\r?\n', self.text):
            return declared[1]
        first_row = next(iter(self.rows(expected, quoted=True)), [""])
        if len(first_row) == 1 and first_row[0].strip().lower() in HEADER_WORDS:
            return NO_SEPARATOR
        fits = {separator: self._fit(separator) for separator in dict.fromkeys(expected + _SEPARATORS)}
        best = max(fits, key=fits.__getitem__)
        if fits[best]:
            return best
        has_tabs_below_titles = expected == "\t" and _width(self.rows(expected, quoted=False))[0] > 1
        return expected if len(first_row) > 1 or has_tabs_below_titles else NO_SEPARATOR

    def check_rows_end(self, name: str, separator: str) -> None:
        text = self.text
        if "\n" in text and re.search(r"\r[^\r\n]", re.sub(r'"[^"]*("|\Z)', "_", text)):
            raise InputError(f"{name} ends some lines with CR alone and others with LF. Save it again with one kind.")
        if self.is_cut or '"' not in text:
            return
        for cell in re.finditer(rf'(?<![^{re.escape(separator)}\r\n]) ?"(?:[^"]++|"")*+("|\Z)', text):
            if not cell[1]:
                line = text.count("\n", 0, cell.start()) + 1
                raise InputError(f"{name}, line {line}: a quote is never closed. Mend the line, or pass --format text.")


def _unique(names: Row) -> list[str]:
    columns: list[str] = []
    taken: set[str] = set()
    for position, name in enumerate(map(str.strip, names), 1):
        columns.append(name if name and name.lower() not in taken else f"c{position}")
        taken.add(columns[-1].lower())
    return columns


def _text_position(
    name: str, columns: list[str], shown: list[str], cells: list[Row], request: Request, hint: str
) -> int:
    def choose(names: list[str], hint: str) -> int:
        sample = dict(zip(names, cells, strict=True))
        return names.index(choose_text_column(name, names, request.text_column, lambda: sample, hint))

    if columns == shown:
        return choose(columns, hint)
    try:
        return choose(columns, hint)
    except InputError:
        pass  # its message lists the first row
    return choose(shown, f" If the first row names the columns, pass --header yes.{hint}")


def sniff(name: str, head: bytes, is_cut: bool, kind: str, request: Request) -> Dialect:
    text = head.decode(errors="replace")
    sample = _Sample(text[:_SAMPLE_CHARACTERS], is_cut or len(text) > _SAMPLE_CHARACTERS)
    expected = "\t" if kind == "tsv" else ","
    separator = sample.separator(expected)
    quoted = sample.is_quoted(expected if separator == NO_SEPARATOR else separator)
    if quoted:
        sample.check_rows_end(name, separator)
    opening = next((row for row in sample.rows(separator, quoted, spaced=False) if len(row) > 1), ["", ""])
    spaced = opening[1].startswith(" ")

    rows: list[Row] = []
    after_gaps = set()
    for row in sample.all_rows(separator, quoted, spaced):
        if _is_blank(row):
            after_gaps.add(len(rows))
        else:
            rows.append(row)
    width, _ = _width(rows)
    header = find_header(rows, after_gaps, width, request)
    first_record = header.row + 1 if header else 0
    columns = _unique(rows[header.row] if header else [""] * width)
    shown = columns if header and header.is_certain else _unique([""] * len(columns))
    cells = [[row[i] for row in rows[first_record:] if i < len(row) and row[i]] for i in range(len(columns))]

    hint = ""
    if "\ufffd" in sample.text[:-1]:  # the sample may end in mid-character
        hint = f" The file is not valid {request.encoding.upper()}: pass --encoding too."
    return Dialect(
        separator=separator,
        quoted=quoted,
        spaced=spaced,
        line_end="\n" if "\n" in text else "\r",
        columns=tuple(columns),
        shown_columns=tuple(shown),
        text_position=_text_position(name, columns, shown, cells, request, hint),
        headings=tuple("".join(row) for row in rows[:first_record]),
        starts_with_number=bool(cells[0]) and all(map(_NUMBER.fullmatch, cells[0])),
    )
