"""Give each record of some files a fingerprint, and keep those in a store."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from spark_emb.embedding.folder import PARQUET_ENDING
from spark_emb.engines.interface import Dataset, Engine, File, Records
from spark_emb.errors import ModelError
from spark_emb.lake.seen import Holder, sketch_of
from spark_emb.pipeline.events import identities
from spark_emb.pipeline.sharing import shares
from spark_emb.reading.arrays import as_strings, from_numpy, to_numpy
from spark_emb.reading.batches import compacted
from spark_emb.reading.records import FILE, ID_NAMES, TEXT
from spark_emb.settings import EventSettings
from spark_emb.storage import Place
from spark_emb.text.index import hashes_of
from spark_emb.text.tokenizer import is_token_arrays

# `row` counts a partition's records. A fingerprint from the store has the partition -1.
MARK = np.dtype([("fingerprint", "u8"), ("row", "i8"), ("file", "i4"), ("partition", "i4")])
_BATCHES, _MARKS, _REPORTS = range(3)


def fingerprints_of(batch: pa.RecordBatch, settings: EventSettings) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have any text, and a hash of their text and id, and an event's key and time. Stores rely on it."""
    texts = batch[TEXT]
    if is_token_arrays(texts.type):
        texts = pc.binary_join(texts.cast(pa.list_(pa.string())), "\x1f").fill_null("")
    fingerprints = hashes_of(texts)
    name = next((name for name in ID_NAMES if name in batch.schema.names and batch[name].null_count < len(batch)), None)
    if name and not pa.types.is_nested(batch[name].type):
        fingerprints += np.uint64(3) * hashes_of(as_strings(batch[name]))  # a null or empty id hashes to 0
    if settings.group_by:
        fingerprints += identities(batch, settings)
    rows = np.flatnonzero(to_numpy(pc.binary_length(texts.cast(pa.large_binary()))))
    return rows, fingerprints[rows]


def _number_of(name: str, numbers: dict[str, int]) -> int:
    """A member of an archive counts as the archive."""
    while name not in numbers and "/" in name:
        name = name.rpartition("/")[0]
    return numbers[name]


class Found(NamedTuple):
    """Of one file's fingerprints."""

    records: int
    sketch: np.ndarray
    parts: list[str]

    def plus(self, other: Found) -> Found:
        sketch = sketch_of(np.concatenate([self.sketch, other.sketch]))
        return Found(self.records + other.records, sketch, self.parts + other.parts)


NOTHING = Found(0, np.zeros(0, np.uint64), [])


def found_in(marks: np.ndarray, files: int, part: str) -> dict[int, Found]:
    return {
        file: Found(len(own), sketch_of(marks["fingerprint"][own]), [part])
        for file, own in shares(marks["file"], files)
    }


def summed(reports: Iterable[dict[int, Found]], names: Sequence[str]) -> dict[str, Found]:
    total: dict[str, Found] = {}
    for report in reports:
        for file, found in report.items():
            total[names[file]] = total.get(names[file], NOTHING).plus(found)
    return total


def as_part(marks: np.ndarray, names: Sequence[str], part: str) -> File:
    used, codes = np.unique(marks["file"], return_inverse=True)
    files = pa.DictionaryArray.from_arrays(
        codes.astype(np.int32), pa.array([names[file] for file in used], pa.string())
    )
    sink = pa.BufferOutputStream()
    table = pa.table({"file": files, "fingerprint": from_numpy(marks["fingerprint"])})
    pq.write_table(table, sink, compression="none", use_dictionary=["file"])
    return File(part, sink.getvalue())


def save_parts(engine: Engine, files: Dataset[File], seen: Place, batch: str) -> None:
    """Their names start with the folder `batch`."""
    engine.save(files.each(lambda file: File(file.name.partition("/")[2], file.content)), seen / batch, PARQUET_ENDING)


def load_marks(engine: Engine, seen: Place, holders: dict[str, Holder], numbers: dict[str, int]) -> Dataset[np.ndarray]:
    owners: dict[str, dict[str, int]] = {}
    for name, holder in holders.items():
        for part in holder.parts:
            owners.setdefault(part, {})[name] = numbers[name]
    present = {
        f"{batch}/{name}" for batch in {part.partition("/")[0] for part in owners} for name in (seen / batch).names()
    }
    if missing := owners.keys() - present:
        raise ModelError(f"{seen / min(missing)} is missing, so seen records cannot be told from new ones. Restore it.")
    shared = engine.broadcast(owners)

    def parse(file: File) -> np.ndarray:
        table, wanted = pq.ParquetFile(pa.BufferReader(file.content)).read(), shared.open()[file.name]
        files = table["file"].combine_chunks()
        marks = np.full(len(table), -1, np.int8).astype(MARK)
        marks["file"] = np.array([wanted.get(name, -1) for name in files.dictionary.to_pylist()])[
            files.indices.to_numpy()
        ]
        marks["fingerprint"] = table["fingerprint"].to_numpy()
        return marks[marks["file"] >= 0]

    return engine.load(seen, [[part] for part in sorted(owners)]).each(parse)


@dataclass(frozen=True)
class Fingerprinted:
    """Records that were read once and kept."""

    records: Records
    marks: Dataset[np.ndarray]  # one array for each partition that has any
    names: list[str]  # of the files, by number
    found: dict[str, Found]
    met: np.ndarray  # those of the store's sketched fingerprints that are among these
    batch: str

    def save(self, engine: Engine, seen: Place) -> None:
        names, batch = engine.broadcast(self.names), self.batch
        files = self.marks.map(
            lambda number, own: (as_part(marks, names.open(), _part(batch, number)) for marks in own)
        )
        save_parts(engine, files, seen, batch)


def _part(batch: str, partition: int) -> str:
    return f"{batch}/{partition}.parquet"


def fingerprint(
    engine: Engine, records: Records, names: dict[str, str], sketched: np.ndarray, settings: EventSettings
) -> Fingerprinted:
    """`names` gives each file the name that its records call it by."""
    shared = engine.broadcast(({name: number for number, name in enumerate(names.values())}, np.unique(sketched)))
    batch_name, unneeded = uuid.uuid4().hex, () if settings.group_by else ID_NAMES

    def mark(partition: int, batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, Any]]:
        (numbers, known), all_marks, first_row = shared.open(), [], 0
        for batch in batches:
            rows, fingerprints = fingerprints_of(batch, settings)
            files = batch[FILE].dictionary_encode()
            file_numbers = np.array([_number_of(name, numbers) for name in files.dictionary.to_pylist()], np.int32)
            marks = np.empty(len(rows), MARK)
            marks["fingerprint"], marks["file"] = fingerprints, file_numbers[to_numpy(files.indices)[rows]]
            marks["row"], marks["partition"] = first_row + rows, partition
            all_marks.append(marks)
            first_row += len(batch)
            yield _BATCHES, compacted(batch.drop_columns([name for name in unneeded if name in batch.schema.names]))
        if len(marks := np.concatenate([np.zeros(0, MARK), *all_marks])):
            yield _MARKS, marks
            ordered = np.sort(marks["fingerprint"])
            is_met = ordered[np.minimum(np.searchsorted(ordered, known), len(ordered) - 1)] == known
            yield _REPORTS, (found_in(marks, len(numbers), _part(batch_name, partition)), known[is_met])

    kept, marks, reported = records.map(mark).fork(3)
    reports = reported.collect()
    met = np.unique(np.concatenate([NOTHING.sketch, *(met for _, met in reports)]))
    return Fingerprinted(
        kept, marks, list(names), summed((found for found, _ in reports), list(names)), met, batch_name
    )
