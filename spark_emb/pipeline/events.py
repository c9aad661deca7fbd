"""Take each record for an event: one item, the key of its group, and its time."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_emb.errors import InputError
from spark_emb.pipeline.tally import NO_COLUMN, NO_ITEM, NO_KEY, NO_TIME, UNREADABLE_TIME, Tally
from spark_emb.reading.arrays import as_strings, binaries, from_numpy, note_where, null_where, to_numpy
from spark_emb.reading.batches import KNOWN_COLUMNS
from spark_emb.reading.records import EMPTY, FILE, NO_TEXT, NOTE, NULL, REPAIRED, TEXT
from spark_emb.reading.times import Times, read_times
from spark_emb.settings import EventSettings
from spark_emb.text.index import hashes_of
from spark_emb.text.tokenizer import is_token_arrays

EVENTS, REPORTS = range(2)
SAMPLED_EVERY = 8192
_EVENTS_TOGETHER = 1_000_000
_ARRIVALS_PER_PARTITION = 1 << 34
_SPELLINGS_OF_NULL = (b"", b"NULL", b"null", b"NaN", b"nan", b"\\N")  # as databases and pandas export it
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Events(NamedTuple):
    keys: np.ndarray  # a hash of the columns that group them
    times: np.ndarray  # a row for each event: its time with the month first and, if that may differ, the day
    first_arrival: int  # numbers the events through all partitions, to order those of one time
    items: pa.Array

    @property
    def arrivals(self) -> np.ndarray:
        return self.first_arrival + np.arange(len(self.keys), dtype=np.float64)


@dataclass
class Report:
    """Of one partition."""

    tally: Tally = field(default_factory=Tally)
    columns: set[str] = field(default_factory=set)  # that were found
    other_columns: set[str] = field(default_factory=set)
    samples: list[np.ndarray] = field(default_factory=list)  # rows of time, time and arrival
    sample_keys: list[np.ndarray] = field(default_factory=list)
    shown_orders: set[str] = field(default_factory=set)
    has_numbers: bool = False  # for times
    date_shifts: set[float] = field(default_factory=set)  # the extremes of one reading of a date less the other


def _without_spelt_nulls(values: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if pa.types.is_floating(values.type):
        return null_where(pc.is_nan(values), values)
    if str(values.type).removeprefix("large_") not in ("string", "binary"):
        return values
    return null_where(pc.is_in(values.cast(pa.binary()), binaries(_SPELLINGS_OF_NULL)), values)


def _column(batch: pa.RecordBatch, name: str) -> pa.Array:
    return _without_spelt_nulls(batch[name]) if name in batch.schema.names else pa.nulls(len(batch), pa.string())


def items_of(batch: pa.RecordBatch, name: str | None) -> pa.Array:
    """Integers if their column has that type, and otherwise strings."""
    texts = batch[TEXT]
    if not is_token_arrays(texts.type):
        kind = batch[name].type if name in batch.schema.names else pa.null()
        if pa.types.is_signed_integer(kind) or pa.types.is_floating(kind):  # as in JSON, which has also given its text
            with contextlib.suppress(pa.ArrowInvalid):
                return null_where(texts.is_null(), _without_spelt_nulls(batch[name]).cast(pa.int64()))
        return as_strings(_without_spelt_nulls(texts))
    if (pc.max(pc.list_value_length(texts)).as_py() or 0) > 1:
        raise InputError("With --group-by each row must hold one item, but these hold arrays. Leave it out.")
    has_item = to_numpy(pc.list_value_length(texts)) > 0
    places = null_where(from_numpy(~has_item), from_numpy(np.cumsum(has_item) - 1))
    return _without_spelt_nulls(texts.flatten().take(places))


def were_repaired(items: pa.Array) -> np.ndarray:
    if not pa.types.is_string(items.type):
        return np.zeros(len(items), np.bool_)
    return to_numpy(pc.match_substring(items, "\ufffd")) > 0


def _key_bytes(values: pa.Array) -> pa.Array:
    """pandas writes 17850.0 for 17850 in a column that has holes."""
    if isinstance(values, pa.ExtensionArray):  # such as a UUID
        values = values.storage
    if "binary" not in str(values.type):
        values = values.cast(pa.string())
    spelt = values.cast(pa.binary())
    if pc.any(pc.ends_with(spelt, ".0")).as_py():
        return pc.replace_substring_regex(spelt, r"^(\d+)\.0$", r"\1")
    return spelt


def _keys(batch: pa.RecordBatch, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Also which are null. Keys are compared as text, since files may differ in a column's type."""
    keys, is_null = np.zeros(len(batch), np.uint64), np.zeros(len(batch), np.bool_)
    for name in names:
        values = _column(batch, name)
        if pa.types.is_nested(values.type):
            raise InputError(
                f'The column "{name}" holds arrays or structs. Group by a plain value, such as "{name}.id".'
            )
        keys = (keys ^ (keys >> np.uint64(29))) * _ODD + hashes_of(_key_bytes(values))
        is_null |= to_numpy(values.is_null()) > 0
    return keys, is_null


def identities(batch: pa.RecordBatch, settings: EventSettings) -> np.ndarray:
    """A hash of each event's key and time. Stores rely on its value."""
    keys, _ = _keys(batch, settings.group_by)
    if not settings.order_by:
        return keys * _ODD
    times = np.nan_to_num(read_times(_column(batch, settings.order_by)).month_first)
    bits = times.view(np.uint64)
    return keys * _ODD + (bits ^ (bits >> np.uint64(32))) * _ODD * _ODD


def _usable(batch: pa.RecordBatch, settings: EventSettings, report: Report) -> Events:
    """The report counts the others."""
    items, (keys, has_no_key) = items_of(batch, settings.text_column), _keys(batch, settings.group_by)
    lacks_column = np.full(len(batch), not set(settings.event_columns) <= set(batch.schema.names))
    faults = {NO_ITEM: to_numpy(items.is_null()) > 0, NO_COLUMN: lacks_column, NO_KEY: has_no_key}
    times = Times(np.zeros(len(batch)))
    if settings.order_by:
        spelt = _column(batch, settings.order_by)
        times = read_times(spelt)
        faults |= {NO_TIME: to_numpy(spelt.is_null()) > 0, UNREADABLE_TIME: np.isnan(times.month_first)}
    is_usable = ~np.logical_or.reduce(list(faults.values()))
    says_no_more = pc.is_in(batch[NOTE], binaries([note.encode() for note in (NULL, EMPTY, NO_TEXT)]).cast(pa.string()))
    own_notes = null_where(pc.or_(says_no_more, pc.equal(batch[NOTE], REPAIRED).fill_null(False)), batch[NOTE])
    fault_notes = (note_where(from_numpy(rows), fault) for fault, rows in faults.items() if rows.any())
    notes = pc.coalesce(own_notes, *fault_notes, batch[NOTE])
    report.tally.note(batch[FILE], notes, is_usable.astype(np.int64), were_repaired(items))
    report.shown_orders |= times.shown_orders
    report.has_numbers |= times.are_numbers
    readings = [times.month_first] if times.day_first is None else [times.month_first, times.day_first]
    both = np.stack(readings, axis=1)[is_usable]
    if len(shifts := both[:, 0] - both[:, -1]):
        report.date_shifts |= {shifts.min().round(), shifts.max().round()}
    return Events(keys[is_usable], both, 0, items.filter(from_numpy(is_usable)))


def joined_items(parts: list[pa.Array]) -> pa.Array:
    filled = [part for part in parts if len(part)]
    are_integers = all(pa.types.is_integer(part.type) for part in filled)
    kind = pa.int64() if are_integers else pa.string()
    return pa.concat_arrays([pa.nulls(0, kind), *(part.cast(kind) for part in filled)])


def _joined(parts: list[Events], first_arrival: int) -> Events:
    readings = max(part.times.shape[1] for part in parts)
    times = np.concatenate([np.broadcast_to(part.times, (len(part.times), readings)) for part in parts])
    keys = np.concatenate([part.keys for part in parts])
    return Events(keys, times, first_arrival, joined_items([part.items for part in parts]))


def read_events(
    partition: int, batches: Iterable[pa.RecordBatch], settings: EventSettings
) -> Iterator[tuple[int, Any]]:
    """A task that gives pairs for a fork: EVENTS, and one of the REPORTS."""
    report, first_arrival, batches = Report(), partition * _ARRIVALS_PER_PARTITION, iter(batches)
    while True:
        parts: list[Events] = []
        for batch in batches:
            report.columns.update(batch.schema.names)
            report.other_columns.update(json.loads((batch.schema.metadata or {}).get(KNOWN_COLUMNS, "[]")))
            parts.append(_usable(batch, settings, report))
            if sum(len(part.keys) for part in parts) >= _EVENTS_TOGETHER:
                break
        if not parts:
            break
        events, sampled = _joined(parts, first_arrival), slice(None, None, SAMPLED_EVERY)
        first_arrival += len(events.keys)
        report.sample_keys.append(events.keys[sampled].copy())
        report.samples.append(np.column_stack([events.times[sampled][:, [0, -1]], events.arrivals[sampled]]))
        yield EVENTS, events
    yield REPORTS, report
