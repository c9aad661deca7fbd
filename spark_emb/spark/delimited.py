"""Read lines of text, and CSV and TSV files as people really save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import StringType, StructField, StructType

from spark_emb.errors import InputError
from spark_emb.settings import JobSettings
from spark_emb.spark.files import HEAD_BYTES, InputFile, load
from spark_emb.spark.records import NOTE, TEXT, choose_text_column, column, find_column, is_numeric, no_note, origin
from spark_emb.spark.tally import MALFORMED

_SEPARATORS = ",;\t|"
_HEADER_WORDS = {"text", "full_text", "tweet", "body", "content", "message", "review", "sentence", "id", "label"}
_MOST_TITLE_ROWS = 10
_NO_SEPARATOR = "\u001f\u001e\u001f"
_SURPLUS = "_spark_emb_surplus"


@dataclass(frozen=True)
class Dialect:
    separator: str
    quoted: bool
    columns: tuple[str, ...]
    text_column: str
    headings: tuple[str, ...]  # the title and header rows, as `_joined` gives them


def _joined(row: Sequence[str]) -> str:
    return "".join(row).replace("\r", "")


def _parse(text: str, separator: str, quoted: bool, strict: bool = False) -> list[list[str]]:
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    rows = []
    try:
        for row in csv.reader(io.StringIO(text, newline=""), delimiter=separator, quoting=quoting, strict=strict):
            rows.append(row)
    except csv.Error as error:
        if strict and "expected after" in str(error):
            return []
    whole = rows[:-1] if len(text) > HEAD_BYTES // 4 and len(rows) > 1 else rows  # the sample may end in mid-row
    return [row for row in whole if any(cell.strip() for cell in row)]


def _width(rows: list[list[str]]) -> tuple[int, float]:
    """The commonest number of fields, and the share of rows that have it."""
    width, count = max(Counter(map(len, rows)).items(), key=lambda item: item[::-1], default=(1, 0))
    return width, count / max(len(rows), 1)


def _is_quoted(text: str, separator: str) -> bool:
    """Most TSV files take quotes as text. A spreadsheet's quotes are all well formed, and protect something."""
    if separator != "\t":
        return True
    rows = _parse(text, separator, quoted=True, strict=True)
    protected = any(re.search(r'["\n\t]', cell) for row in rows for cell in row) and '"' in text
    as_text = _parse(text, separator, quoted=False)
    all_quoted = all(row[-1].startswith('"') for row in as_text)
    return rows != as_text and (protected or all_quoted) and _width(rows)[1] >= _width(as_text)[1] and bool(rows)


def _separator(text: str, kind: str) -> str:
    if declared := re.match(r'"?sep=(.)"?\r?\n', text):
        return declared[1]

    def fit(separator: str) -> float:
        rows = _parse(text, separator, _is_quoted(text, separator))
        width, share = _width(rows)
        heading = any(len(row) == width and _HEADER_WORDS & {c.strip().lower() for c in row} for row in rows[:5])
        return share + heading if width > 1 and (share > 0.8 or heading) else 0

    expected = "\t" if kind == "tsv" else ","
    best = max(expected + _SEPARATORS, key=fit)
    return best if fit(best) else _NO_SEPARATOR if _is_one_column(text, expected) else expected


def _is_one_column(text: str, separator: str) -> bool:
    rows = _parse(text, separator, quoted=True)
    return not rows or len(rows[0]) == 1


def _header_row(rows: list[list[str]], width: int, settings: JobSettings) -> int | None:
    """The first full row is a header if it names a usual column, or has labels above numbers or prose."""
    full = [i for i, row in enumerate(rows[:_MOST_TITLE_ROWS]) if sum(bool(c.strip()) for c in row) >= min(width, 2)]
    if not full or settings.header == "no":
        return None
    asked = (settings.text_column or "").lower()
    known = _HEADER_WORDS | ({asked} if asked and not asked.isdecimal() else set())
    for i in full:
        cells = [cell.strip().lower() for cell in rows[i]]
        later = {cell.strip().lower() for row in rows[i + 1 :] if row != rows[i] for cell in row[:-1]}
        if known & set(cells) - later and not any(map(is_numeric, cells)):
            return i
    first, body = rows[full[0]], rows[full[0] + 1 :]
    labels = all(len(cell.split()) <= 2 and not is_numeric(cell) for cell in first)
    unlike = any(
        all(is_numeric(cell) or len(cell.split()) > 2 for cell in cells if cell) and any(cells)
        for cells in zip(*(row for row in body if len(row) == len(first)), strict=True)
    )
    return full[0] if settings.header == "yes" or (labels and unlike) else None


def sniff(file: InputFile, text: str, kind: str, settings: JobSettings) -> Dialect:
    separator = _separator(text, kind)
    quoted = _is_quoted(text, "\t" if separator == _NO_SEPARATOR and kind == "tsv" else separator[0])
    rows = _parse(text, separator[0], quoted)
    width = _width(rows)[0]
    header = _header_row(rows, width, settings)
    names = [""] * width if header is None else [cell.strip() for cell in rows[header]]
    columns: list[str] = []
    for position, name in enumerate(names + [""] * (width - len(names)), 1):
        columns.append(name if name and not find_column(name, columns) else f"c{position}")
    headings, body = ([], rows) if header is None else (rows[: header + 1], rows[header + 1 :])
    hint = f" The file is not valid {settings.encoding.upper()}: pass --encoding too." * ("\ufffd" in text)
    sample = {name: [row[i] for row in body if i < len(row)] for i, name in enumerate(columns)}
    text_column = choose_text_column(str(file), columns, settings.text_column, lambda: sample, hint)
    return Dialect(separator, quoted, tuple(columns), text_column, tuple(map(_joined, headings)))


def _load(spark: SparkSession, files: Sequence[InputFile], dialect: Dialect, encoding: str) -> DataFrame:
    java_encoding = re.sub(r"-([lb]e)$", r"\1", encoding).replace("mac-", "mac")
    if not spark._jvm.java.nio.charset.Charset.isSupported(java_encoding):  # type: ignore[union-attr]
        raise InputError(f"Java cannot read the encoding {encoding}. Convert {files[0]} to UTF-8.")
    schema = StructType([StructField(name, StringType()) for name in (*dialect.columns, _SURPLUS)])
    reader = spark.read.format("csv").schema(schema)
    options = {"sep": dialect.separator, "quote": '"' * dialect.quoted, "escape": '"', "encoding": java_encoding}
    # Only a reader of whole files can follow quotes over line ends, or find line ends in UTF-16.
    return load(reader.options(multiLine=dialect.quoted or encoding.startswith(("utf-16", "utf-32")), **options), files)


def read_delimited(
    spark: SparkSession, files: Sequence[InputFile], dialect: Dialect, settings: JobSettings
) -> DataFrame:
    frame = _load(spark, files, dialect, settings.encoding)
    if settings.where:
        frame = frame.where(settings.where)
    cells = [column(name, dialect.columns) for name in dialect.columns]
    if dialect.headings:  # wherever they stand, so files that were joined end to end read alike
        frame = frame.where(~sql.translate(sql.concat_ws("", *cells, _SURPLUS), "\r\ufeff", "").isin(*dialect.headings))
    note = sql.when(sql.trim(sql.translate(_SURPLUS, "\r", "")) != "", MALFORMED)
    return frame.select("*", column(dialect.text_column, dialect.columns).alias(TEXT), note.alias(NOTE), *origin())


def read_lines(spark: SparkSession, files: Sequence[InputFile], encoding: str, whole: bool = False) -> DataFrame:
    """A column named value, beside any partition columns."""
    if encoding == "utf-8":
        return load(spark.read.format("text").option("wholetext", whole), files)
    return _load(spark, files, Dialect(_NO_SEPARATOR, False, ("value",), "value", ()), encoding).drop(_SURPLUS)


def read_text(spark: SparkSession, files: Sequence[InputFile], settings: JobSettings) -> DataFrame:
    frame = read_lines(spark, files, settings.encoding).withColumnRenamed("value", "text")
    if settings.where:
        frame = frame.where(settings.where)
    return frame.select("*", sql.col("text").alias(TEXT), no_note().alias(NOTE), *origin())
