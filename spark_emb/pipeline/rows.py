"""The jobs that give a row for each row that they read: `embed` and `tokenize`."""

import itertools
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from spark_emb.embedding.folder import PARQUET_ENDING
from spark_emb.embedding.parts import Mapper, Part
from spark_emb.engines.choosing import run_job
from spark_emb.engines.interface import Engine, File, Records
from spark_emb.errors import InputError, SettingError
from spark_emb.pipeline.sources import read
from spark_emb.pipeline.survey import Survey, surveyed
from spark_emb.pipeline.tally import Tally, described
from spark_emb.progress import Progress
from spark_emb.publishing import FolderKind
from spark_emb.reading.arrays import from_numpy, runs_of
from spark_emb.reading.columns import find_column
from spark_emb.reading.records import FILE, ID_NAMES, NOTE, TEXT
from spark_emb.reading.widening import conformed, widened
from spark_emb.settings import RowSettings
from spark_emb.storage import Place, Uri
from spark_emb.text.tokenizer import Tokenizer

TABLE = FolderKind("table written by spark-emb", "_spark_emb.json", "spark-emb table")
_FILE_BYTES = 32 << 20
_SLOW_ROWS_TOGETHER = 2048

# Given a way to find paths, the mapper and what the table's manifest should say of it.
MakeMapper = Callable[[Callable[[Uri], Place]], tuple[Mapper, dict[str, Any]]]


@dataclass(frozen=True)
class TokenMapper:
    tokenizer: Tokenizer
    type: pa.DataType = pa.list_(pa.string())
    is_slow: bool = False

    def in_parts(self, batch: pa.Array) -> Iterator[Part]:
        tokens, damaged = self.tokenizer.split(batch)
        yield Part(tokens.to_arrow(batch.is_null()), np.diff(tokens.offsets), damaged)


def _id_name(survey: Survey, settings: RowSettings) -> str | None:
    """None if rows must be numbered. Ids are never made up beside real ones."""
    name = settings.id_column or next((name for name in ID_NAMES if survey.has(name)), None)
    for file, columns in sorted(survey.columns.items()):
        if name and name not in columns:
            raise survey.lacking(name, file)
    return name


def _numbered(batches: Iterable[pa.RecordBatch], before: Counter[str]) -> Iterator[pa.RecordBatch]:
    """Adds `id`, a record's number in its `file` from 1. `before` counts the records in earlier partitions."""
    before = before.copy()
    for batch in batches:
        ids = np.empty(len(batch), np.int64)
        for file, first, stop in runs_of(batch[FILE]):
            ids[first:stop] = np.arange(stop - first) + before[file] + 1
            before[file] += stop - first
        yield batch.append_column("id", from_numpy(ids)).append_column("file", batch[FILE])


def _with_ids(engine: Engine, records: Records, settings: RowSettings) -> tuple[Records, list[str]]:
    """Also the columns to write beside the result."""
    kept, surveys = surveyed(records)
    survey = Survey.total(surveys)
    for name in settings.keep:
        if survey.columns and not survey.has(name):
            raise survey.lacking(name)
    id_name = _id_name(survey, settings)
    names = list(dict.fromkeys([id_name, *settings.keep] if id_name else settings.keep))
    schema = pa.schema([field for field in widened(survey.schemas) if field.name in names])
    names = [name for name in names if name in schema.names]
    alike = kept.each(lambda batch: conformed(batch, schema))
    if id_name:
        return alike, names
    _check_name("file", names)
    seen, starts = Counter[str](), []
    for part in surveys:
        starts.append(Counter({file: seen[file] for file in part.records}))
        seen.update(part.records)
    shared = engine.broadcast(starts)
    return alike.map(lambda partition, own: _numbered(own, shared.open()[partition])), ["id", "file", *names]


def _spread_out(records: Records, slots: int) -> Records:
    def deal(partition: int, batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, pa.RecordBatch]]:
        turns = itertools.count(partition)
        for batch in batches:
            step = min(_SLOW_ROWS_TOGETHER, -(-len(batch) // slots))
            for first in range(0, len(batch), step):
                yield next(turns) % slots, batch.take(from_numpy(np.arange(first, min(first + step, len(batch)))))

    return records.map(deal).exchange(slots)


def _mapped(
    batches: Iterable[pa.RecordBatch], mapper: Mapper, tally: Tally
) -> Iterator[tuple[pa.RecordBatch, pa.Array]]:
    """Runs of records, each with its results."""
    for batch in batches:
        first = 0
        for part in mapper.in_parts(batch[TEXT]):
            rows, first = batch.slice(first, len(part.column)), first + len(part.column)
            tally.note(rows[FILE], rows[NOTE], part.lengths, part.damaged)
            tally.unknown_tokens += part.unknown
            tally.cut_texts += part.cut
            yield rows, part.column


def _as_parquet(batches: Iterable[pa.RecordBatch], has_words: bool) -> Iterator[pa.Buffer]:
    batches = iter(batches)
    for first in batches:
        held, size = [first], first.nbytes
        while size < _FILE_BYTES and (batch := next(batches, None)) is not None:
            held.append(batch)
            size += batch.nbytes
        sink, others = pa.BufferOutputStream(), first.schema.names[:-1]
        # Floats do not repeat, and nobody filters by them.
        pq.write_table(pa.Table.from_batches(held), sink, use_dictionary=has_words or others, write_statistics=others)
        yield sink.getvalue()


def _reported(tally: Tally, settings: RowSettings, progress: Progress, has_vocabulary: bool) -> dict[str, Any]:
    tally.check(settings.max_bad_share, settings.encoding)
    if not tally.tokens:
        raise InputError(f"The input has no words. {described(tally.summary())}")
    report = {"records": tally.summary(), "tokens": tally.tokens}
    progress.say(described(tally.summary()))
    if has_vocabulary:
        report["unknown_share"] = share = tally.unknown_tokens / tally.tokens
        progress.say(f"{share:.1%} of {tally.tokens:,} tokens are not in the vocabulary.")
        report["cut_texts"] = tally.cut_texts
    if tally.cut_texts:
        progress.say(f"{tally.cut_texts:,} texts were longer than the model takes, and were cut.")
    return report


def _check_name(name: str, columns: Sequence[str]) -> None:
    if find_column(name, columns):
        raise SettingError(f'The output would have two columns named "{name}". Rename or leave out the first.')


def _write(engine: Engine, rows: Records, mapper: Mapper, names: list[str], staged: Place) -> tuple[list[str], Tally]:
    """The last of the `names` is the result's. Returns the files."""
    shared, run = engine.broadcast(mapper), uuid.uuid4().hex[:12]

    def as_files(partition: int, batches: Iterable[pa.RecordBatch]) -> Iterator[File | str | Tally]:
        tally = Tally()
        results = _mapped(batches, shared.open(), tally)
        tables = (pa.record_batch([*map(own.column, names[:-1]), column], names) for own, column in results)
        for number, content in enumerate(_as_parquet(tables, names[-1] == "tokens")):
            name = f"part-{partition:05}-{number:05}-{run}.parquet"
            yield File(name, content)
            yield name
        yield tally

    reports = engine.save(rows.map(as_files), staged, PARQUET_ENDING)
    tally = Tally.total(report for report in reports if isinstance(report, Tally))
    return [report for report in reports if isinstance(report, str)], tally


def write_rows(source: Any, output: Uri, name: str, make: MakeMapper, settings: RowSettings) -> dict[str, Any]:
    """Returns the table's manifest."""

    def job(engine: Engine) -> dict[str, Any]:
        progress, target = Progress(settings.quiet), engine.locate(output)
        TABLE.check(target, settings.overwrite)
        wanted = [settings.id_column] if settings.id_column else ID_NAMES
        records = read(engine, source, settings, list(dict.fromkeys([*wanted, *settings.keep])), [target])
        mapper, description = make(engine.locate)
        with progress.reading("read", engine.description, engine.share_read):
            rows, names = _with_ids(engine, records, settings)
        _check_name(name, names)
        if mapper.is_slow and rows.partitions < engine.cluster.slots:
            rows = _spread_out(rows, engine.cluster.slots)
        with progress.stage("write", f"Writing {target}"), TABLE.staging(target) as staged:
            files, tally = _write(engine, rows, mapper, [*names, name], staged)
            manifest = description | _reported(tally, settings, progress, has_vocabulary=name != "tokens")
            TABLE.publish(staged, target, manifest | {"files": files}, settings.overwrite)
        return manifest

    return run_job(job, settings, output)


def each_row(source: Any, make: MakeMapper, settings: RowSettings, use: Callable[[Any], object]) -> None:
    """Stream the results to the caller, in the order of each file."""

    def job(engine: Engine) -> None:
        records, shared = read(engine, source, settings), engine.broadcast(make(engine.locate)[0])

        def results(_: int, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Array | Tally]:
            tally = Tally()
            yield from (column for _, column in _mapped(batches, shared.open(), tally))
            yield tally

        tallies = []
        for result in records.map(results).stream():
            if isinstance(result, Tally):
                tallies.append(result)
            else:
                for value in result.to_pylist():
                    use(value)
        _reported(Tally.total(tallies), settings, Progress(settings.quiet), has_vocabulary=False)

    run_job(job, settings)
