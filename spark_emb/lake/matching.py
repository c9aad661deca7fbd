"""Tell the records that were trained on before from new ones that only read the same.

Equal fingerprints alone prove nothing, since many people write "good morning". So a record counts as seen only if
it is paired with one from its own file, or from a file that it plausibly came from. Each is paired at most once.
"""

import enum
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from spark_emb.engines.interface import Dataset, Engine, File, Records
from spark_emb.lake import fingerprints
from spark_emb.lake.fingerprints import MARK, Fingerprinted, Found
from spark_emb.lake.seen import Holder
from spark_emb.pipeline.sharing import shares
from spark_emb.reading.batches import skipped
from spark_emb.storage import Place

SEEN = "seen"
_MARKS_PER_REDUCER = 2_000_000
_LEAST_SHARE_MOVED = 0.2  # unrelated days of text share a few percent of their distinct records
_FEWEST_IN_A_COPY = 50  # distinct records, for their all being there to be no coincidence


class Standing(enum.Enum):
    """What became of a file that the store knows."""

    REPLACED = "it is gone, and any of its records may have moved"
    LEFT = "it is gone or has changed"
    TWIN = "it stands, and a new file has its name, size and time"
    STANDS = "it stands as it was"
    READ_AGAIN = "it stands, and was read under another filter"


def paired(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Which of the keys `left` get a partner in `right`. Of equal keys, the first do."""
    order, right = np.argsort(left, kind="stable"), np.sort(right)
    keys = left[order]
    earlier_equals = np.arange(len(keys)) - np.searchsorted(keys, keys)
    has_partner = np.empty(len(keys), np.bool_)
    has_partner[order] = earlier_equals < np.searchsorted(right, keys, "right") - np.searchsorted(right, keys)
    return has_partner


def _with_file(marks: np.ndarray) -> np.ndarray:
    return marks["fingerprint"] + marks["file"].astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)


def _within_files(parts: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The new marks that their own file had before; and the new and the old ones that are left over."""
    marks = np.concatenate([np.zeros(0, MARK), *parts])
    new, old = marks[marks["partition"] >= 0], marks[marks["partition"] < 0]
    stayed = paired(_with_file(new), _with_file(old))
    return new[stayed], new[~stayed], old[~paired(_with_file(old), _with_file(new))]


def _overlaps(parts: Iterable[np.ndarray], files: int) -> tuple[int, np.ndarray]:
    """The distinct new fingerprints. For each file: its distinct ones, those among the new, and those with too few."""
    _, new, old = _within_files(parts)
    distinct_new, new_counts = np.unique(new["fingerprint"], return_counts=True)
    _, firsts, old_counts = np.unique(_with_file(old), return_index=True, return_counts=True)
    owners, keys = old["file"][firsts], old["fingerprint"][firsts]
    places = np.searchsorted(distinct_new, keys)
    is_met = np.append(distinct_new, np.uint64(0))[places] == keys
    is_short = ~is_met | (np.append(new_counts, 0)[places] < old_counts)
    counts = [np.bincount(chosen, minlength=files) for chosen in (owners, owners[is_met], owners[is_short])]
    return len(distinct_new), np.stack(counts, axis=1)


def _is_origin(standing: Standing, distinct: int, met: int, short: int, distinct_new: int) -> bool:
    if standing in (Standing.REPLACED, Standing.TWIN):
        return met > 0
    if standing is Standing.LEFT:
        return met > 0 and met >= _LEAST_SHARE_MOVED * min(distinct, distinct_new)
    is_all_there = met > 0 and short == 0
    return standing is Standing.STANDS and is_all_there and distinct >= _FEWEST_IN_A_COPY


def _as_seen(batches: Iterable[pa.RecordBatch], packed_rows: np.ndarray) -> Iterator[pa.RecordBatch]:
    """They stay as records without text, so that bad ones keep their share of the file."""
    is_seen, first = np.unpackbits(packed_rows).view(np.bool_), 0
    for batch in batches:
        own, first = is_seen[first : first + len(batch)], first + len(batch)
        yield skipped(batch, np.pad(own, (0, len(batch) - len(own))), SEEN)


def _packed_rows(parts: Iterable[np.ndarray]) -> np.ndarray:
    rows = np.concatenate([np.zeros(0, np.int64), *parts])
    is_seen = np.zeros(rows.max(initial=-1) + 1, np.bool_)
    is_seen[rows] = True
    return np.packbits(is_seen)


@dataclass(frozen=True)
class Matched:
    records: Records
    seen: Counter[str]  # by file
    leftovers: dict[str, Found]  # for each known file whose fingerprints have moved, those that have not
    files: Dataset[File]  # that hold the leftovers
    batch: str


def match(
    engine: Engine, new: Fingerprinted, holders: dict[str, Holder], standings: dict[str, Standing], folder: Place
) -> Matched:
    """`standings` has the known files that the new records may have come from."""
    names = list(dict.fromkeys([*new.names, *standings]))
    numbers, files, partitions = {name: number for number, name in enumerate(names)}, len(names), new.records.partitions
    old = fingerprints.load_marks(engine, folder, {name: holders[name] for name in standings}, numbers)
    reducers = max(1, 2 * sum(found.records for found in new.found.values()) // _MARKS_PER_REDUCER)

    def to_reducers(marks: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        return ((reducer, marks[own]) for reducer, own in shares(marks["fingerprint"] % np.uint64(reducers), reducers))

    marks = engine.union([new.marks, old]).flat(to_reducers).exchange(reducers)
    overlaps = marks.map(lambda _, parts: [_overlaps(parts, files)]).collect()
    distinct_new, counts = sum(count for count, _ in overlaps), np.sum([counts for _, counts in overlaps], axis=0)
    is_origin, gives_up = np.zeros(files, np.bool_), np.zeros(files, np.bool_)
    for name, standing in standings.items():
        number = numbers[name]
        distinct, met, short = counts[number].tolist()
        is_origin[number] = _is_origin(standing, distinct, met, short, distinct_new)
        has_moved = is_origin[number] and standing in (Standing.REPLACED, Standing.LEFT)
        gives_up[number] = has_moved or number < len(new.names)  # an original keeps what its copy also gets
    shared_names, batch = engine.broadcast(names), uuid.uuid4().hex

    def judge(reducer: int, parts: Iterable[np.ndarray]) -> Iterator[tuple[int, Any]]:
        stayed, others, old = _within_files(parts)
        pool = np.flatnonzero(is_origin[old["file"]])
        pool = pool[np.argsort(~gives_up[old["file"][pool]], kind="stable")]
        seen = np.concatenate([stayed, others[paired(others["fingerprint"], old["fingerprint"][pool])]])
        is_left = gives_up[old["file"]]
        is_left[pool[paired(old["fingerprint"][pool], others["fingerprint"])]] = False
        part = f"{batch}/{reducer}.parquet"
        yield 0, (np.bincount(seen["file"], minlength=files), fingerprints.found_in(old[is_left], files, part))
        if is_left.any():
            yield 1, fingerprints.as_part(old[is_left], shared_names.open(), part)
        for partition, own in shares(seen["partition"], partitions):
            yield 2, (partition, seen["row"][own])

    reported, leftover_files, verdicts = marks.map(judge).fork(3)
    reports = reported.collect()
    seen = Counter(dict(zip(names, np.sum([counts for counts, _ in reports], axis=0).tolist(), strict=True)))
    found = fingerprints.summed((found for _, found in reports), names)
    leftovers = {name: found.get(name, fingerprints.NOTHING) for name in standings if gives_up[numbers[name]]}
    records = new.records
    if seen.total():
        rows = engine.broadcast(verdicts.exchange(partitions).map(lambda _, parts: [_packed_rows(parts)]).collect())
        records = records.map(lambda partition, batches: _as_seen(batches, rows.open()[partition]))
    return Matched(records, +seen, leftovers, leftover_files, batch)
