"""Read CSV and TSV files, a run of whole rows at a time."""

import codecs
import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from spark_emb.errors import InputError
from spark_emb.reading.arrays import as_strings, binaries, note_where, null_where, scalar
from spark_emb.reading.batches import BATCH_ROWS, new_batch
from spark_emb.reading.dialects import QUOTED_CELL, Dialect, split_rows
from spark_emb.reading.faults import LONGEST_LINE
from spark_emb.reading.records import MALFORMED, UNCLOSED, Request
from spark_emb.reading.streams import Stream
from spark_emb.reading.text import runs_of_lines

_FEW_SWALLOWED_LINES = 5
_INNER_CR = re.compile(rb"\r+(?=[^\r\n])")
_NOTHING = binaries([b""])[0]


def _whole_rows(dialect: Dialect) -> re.Pattern[bytes]:
    """Matches as many rows as end outside quotes. A quote opens a cell only at the cell's start."""
    separator, line_end = re.escape(dialect.separator), re.escape(dialect.line_end)
    if dialect.spaced:
        cell = rf' *+(?:{QUOTED_CELL}|(?!"))[^{separator}{line_end}]*+'
        row = rf"{cell}(?:[{separator}]{cell})*+"
    else:
        inner_quote = rf'(?<=[^{separator}{line_end}])"'
        row = rf'(?:[^"{line_end}]++|{inner_quote}|{QUOTED_CELL})*+'
    return re.compile(rf"(?:{row}{line_end})*+".encode())


def _runs_of_rows(name: str, stream: Stream, dialect: Dialect) -> Iterator[tuple[bytes, bool]]:
    """Each run, and whether it is the file's end, inside a quote that never closes."""
    whole_rows = _whole_rows(dialect)
    begun = bytearray()
    next_try = 0

    def ended_rows() -> bytes:
        end = len(begun)
        if dialect.quoted and b'"' in begun and (rows := whole_rows.match(begun)):
            end = rows.end()
        run = bytes(memoryview(begun)[:end])
        del begun[:end]
        return run

    for lines in runs_of_lines(name, stream):
        begun += lines.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")  # of joined files
        if len(begun) >= min(next_try, LONGEST_LINE):
            yield ended_rows(), False
            next_try = 2 * len(begun)  # or a long cell would be scanned again for each block
        if len(begun) > LONGEST_LINE:
            raise InputError(
                f"{name} has a quote that is not closed within {LONGEST_LINE >> 20} MB, and swallows the rows "
                "after it. Mend that line, or pass --format text."
            )
    if begun:
        begun += dialect.line_end.encode()
        yield ended_rows(), False
        yield bytes(begun), True


def _without_inner_returns(run: bytes, dialect: Dialect) -> bytes:
    """Where rows end in LF, a CR in an unquoted cell is space. Both parsers would end the row there."""
    if not dialect.quoted or dialect.line_end == "\r" or b"\r" not in run or not _INNER_CR.search(run):
        return run
    cell_start = rf"(?<![^{re.escape(dialect.separator)}\n]) ?"
    quoted_or_return = re.compile(rf"({cell_start}{QUOTED_CELL})|".encode() + _INNER_CR.pattern)
    return quoted_or_return.sub(lambda found: found[1] or b" ", run)


def _even_cells(run: bytes, dialect: Dialect) -> list[pa.Array] | None:
    """By Arrow, which is fast and frees the interpreter, but takes only rows that are all of one width."""
    if dialect.spaced or not dialect.separator.isascii():
        return None
    names = [str(position) for position in range(len(dialect.columns))]
    quote = '"' if dialect.quoted else False
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(run),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(run) + 1, column_names=names),
            pyarrow.csv.ParseOptions(delimiter=dialect.separator, quote_char=quote, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.binary())),
        )
    except pa.ArrowInvalid:
        return None
    return [pa.concat_arrays(column.chunks) for column in table.columns] if len(table) else None


def _ragged_cells(run: bytes, dialect: Dialect) -> list[pa.Array]:
    """Short rows are filled up. A last column holds what long ones have too much."""
    width = len(dialect.columns)
    rows = split_rows(run.decode(errors="surrogateescape"), dialect.separator, dialect.quoted, dialect.spaced)
    rows = [row for row in rows if row]
    for row in rows:
        row[width:] = [""] * (width - len(row)) + ["".join(row[width:])]
    columns = zip(*rows, strict=True)
    return [binaries([cell.encode(errors="surrogateescape") for cell in cells]) for cells in columns]


def _without_headings(cells: list[pa.Array], dialect: Dialect) -> list[pa.Array]:
    """Wherever they stand, so that files which were joined end to end read alike."""
    if not dialect.headings:
        return cells
    rows = pc.binary_join_element_wise(*cells, _NOTHING)
    is_heading = pc.is_in(rows, binaries([heading.encode() for heading in dialect.headings]))
    if any("\ufffd" in heading for heading in dialect.headings):  # the sample was repaired, and the rows are not
        is_heading = pc.is_in(as_strings(rows), as_strings(binaries([text.encode() for text in dialect.headings])))
    if not is_heading.true_count:
        return cells
    return [column.filter(pc.invert(is_heading)) for column in cells]


def _notes(cells: list[pa.Array], dialect: Dialect, is_open: bool) -> pa.Array:
    texts = cells[dialect.text_position]
    notes = pa.nulls(len(texts), pa.string())
    if len(cells) > len(dialect.columns):
        notes = note_where(pc.match_substring_regex(cells[-1], r"\S"), MALFORMED)
    if is_open:
        return pa.repeat(scalar(UNCLOSED), len(texts))
    if dialect.quoted and dialect.starts_with_number:  # then rows can be told inside a cell
        # 1,000 is a number, not a row that starts with 1.
        row = rf"\n\d+[{re.escape(dialect.separator)}](\d{{0,2}}([^\d\n][^\n]*)?|\d{{3}}\w[^\n]*)"
        swallows = pc.match_substring_regex(texts, rf"({row}){{{_FEW_SWALLOWED_LINES}}}(\n|$)")
        notes = pc.coalesce(notes, note_where(swallows, UNCLOSED))
    return notes


def _batch(name: str, cells: list[pa.Array], notes: pa.Array, dialect: Dialect, request: Request) -> pa.RecordBatch:
    texts = cells[dialect.text_position]
    if notes.null_count < len(notes):
        texts = null_where(notes.is_valid(), texts)
    further = {}
    for wanted in request.columns:
        if (position := dialect.position_of(wanted)) is not None:
            further[wanted] = as_strings(null_where(pc.equal(cells[position], _NOTHING), cells[position]))
    return new_batch(name, texts, notes, further, request, dialect.shown_columns)


def read_delimited(name: str, stream: Stream, dialect: Dialect, request: Request) -> Iterator[pa.RecordBatch]:
    for run, is_open in _runs_of_rows(name, stream, dialect):
        if not run.strip(b"\r\n"):
            continue
        run = _without_inner_returns(run, dialect)
        cells = _without_headings(_even_cells(run, dialect) or _ragged_cells(run, dialect), dialect)
        swallows_rows = is_open and run.count(dialect.line_end.encode()) > _FEW_SWALLOWED_LINES
        for start in range(0, len(cells[0]), BATCH_ROWS):
            some = [column.slice(start, BATCH_ROWS) for column in cells]
            yield _batch(name, some, _notes(some, dialect, swallows_rows), dialect, request)
