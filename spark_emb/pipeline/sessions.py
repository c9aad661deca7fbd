"""Turn events into documents: one for each group, in order of time, and cut wherever the gap is too long.

The events are sorted by key, time and arrival, in ranges of about equal size. A range ends between two groups,
unless a group is so large that it would fill much of one. Then the range's end also ends a document.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spark_emb.engines.interface import Records
from spark_emb.errors import InputError
from spark_emb.pipeline.events import SAMPLED_EVERY, Events, Report, joined_items, read_events
from spark_emb.pipeline.sharing import shares
from spark_emb.pipeline.survey import Survey
from spark_emb.pipeline.tally import Tally
from spark_emb.reading.arrays import from_numpy
from spark_emb.reading.batches import bounded, new_batch
from spark_emb.reading.records import Request
from spark_emb.reading.times import SECONDS_A_DAY, as_seconds
from spark_emb.settings import EventSettings

_EVENTS_PER_RANGE = 2_000_000
_LARGEST_UNCUT_SHARE = 0.25  # of a range
_SPREADSHEET_DATES = range(30_000, 55_000)  # the years 1982 to 2050


@dataclass(frozen=True)
class Sessions:
    records: Records
    tally: Tally  # of the events
    forget: Callable[[], None]  # once the records have been used


class _Part(NamedTuple):
    keys: np.ndarray
    times: np.ndarray
    items: pa.Array


class _Gap(NamedTuple):
    longest: float
    usual_time: float  # which shows the times' unit; 0 to take them as they are

    @staticmethod
    def of(sampled_times: np.ndarray, are_numbers: bool, settings: EventSettings) -> _Gap:
        longest, is_in_seconds = settings.longest_gap or (np.inf, False)
        if not is_in_seconds or not len(sampled_times):
            return _Gap(longest, 0)
        usual_time = float(np.median(sampled_times))
        if are_numbers and int(usual_time) in _SPREADSHEET_DATES:
            raise InputError(
                f'The numbers in "{settings.order_by}" could count seconds, or days as the dates of a spreadsheet do. '
                f"Give --gap in their unit: {longest:g} for seconds, or {longest / SECONDS_A_DAY:.6g} for days."
            )
        return _Gap(longest, usual_time)

    def is_exceeded(self, times: np.ndarray) -> np.ndarray:
        """Between each time and the next."""
        return np.diff(as_seconds(times, self.usual_time)) > self.longest


def _moments(times: np.ndarray, arrivals: np.ndarray) -> np.ndarray:
    """NumPy orders complex numbers by their real part, and then by the other."""
    moments = np.empty(len(times), np.complex128)
    moments.real, moments.imag = times, arrivals
    return moments


@dataclass(frozen=True)
class _Ranges:
    """Range i + 1 starts at `keys[i]`, and within that key at `moments[i]`."""

    keys: np.ndarray
    moments: np.ndarray

    @staticmethod
    def from_sample(keys: np.ndarray, moments: np.ndarray, events: int) -> _Ranges:
        count, order = -(-events // _EVENTS_PER_RANGE), np.lexsort((moments, keys))
        keys, moments = keys[order], moments[order]
        starts = np.arange(1, count) * len(keys) // max(count, 1)
        group_samples = np.searchsorted(keys, keys[starts], "right") - np.searchsorted(keys, keys[starts])
        is_large = group_samples > max(1, _LARGEST_UNCUT_SHARE * _EVENTS_PER_RANGE / SAMPLED_EVERY)
        return _Ranges(keys[starts], np.where(is_large, moments[starts], -np.inf))

    def __len__(self) -> int:
        return len(self.keys) + 1

    def of(self, keys: np.ndarray, moments: np.ndarray) -> np.ndarray:
        ranges = np.searchsorted(self.keys, keys)
        at_a_start = np.flatnonzero(ranges < np.searchsorted(self.keys, keys, "right"))
        for first, some in shares(ranges[at_a_start], len(self)):
            stop, rows = np.searchsorted(self.keys, self.keys[first], "right"), at_a_start[some]
            ranges[rows] += np.searchsorted(self.moments[first:stop], moments[rows], "right")
        return ranges


def _dealt(events: Events, ranges: _Ranges, reading: int) -> Iterator[tuple[int, _Part]]:
    times = events.times[:, reading]
    for number, rows in shares(ranges.of(events.keys, _moments(times, events.arrivals)), len(ranges)):
        yield number, _Part(events.keys[rows], times[rows], events.items.take(from_numpy(rows)))


def _as_documents(parts: Iterable[_Part], gap: _Gap) -> Iterator[pa.RecordBatch]:
    """The parts come in order of arrival, which the sort keeps among events of one time."""
    if not (parts := list(parts)):
        return
    keys, times = np.concatenate([part.keys for part in parts]), np.concatenate([part.times for part in parts])
    order = np.lexsort((times, keys))
    keys, times = keys[order], times[order]
    items = joined_items([part.items for part in parts]).take(from_numpy(order))
    starts = np.flatnonzero((keys[1:] != keys[:-1]) | gap.is_exceeded(times)) + 1
    offsets = from_numpy(np.concatenate([[0], starts, [len(keys)]]).astype(np.int32))
    yield from bounded(new_batch("the sessions", pa.ListArray.from_arrays(offsets, items), None, {}, Request(), ()))


def _check_columns(reports: list[Report], settings: EventSettings) -> None:
    found = {name for report in reports for name in report.columns}
    for name in settings.event_columns:
        if found and name not in found:
            raise Survey(others={name for report in reports for name in report.other_columns}).lacking(name)


def _reading_of_dates(reports: list[Report], column: str | None) -> int:
    """Which of an event's times is the true one."""
    shown = {order for report in reports for order in report.shown_orders}
    shifts = {shift for report in reports for shift in report.date_shifts}
    if len(shown) != 1 and len(shifts) > 1:  # the events of a single day are in one order either way
        raise InputError(
            f'The dates in "{column}" could start with the day or with the month. Write them as in 2011-12-31.'
        )
    return -1 if "day_first" in shown else 0


def group_events(records: Records, settings: EventSettings) -> Sessions:
    events, reported = records.map(lambda partition, own: read_events(partition, own, settings)).fork(2)
    reports: list[Report] = reported.collect()
    _check_columns(reports, settings)
    tally = Tally.total(report.tally for report in reports)
    tally.check(settings.max_bad_share, settings.encoding)
    reading = _reading_of_dates(reports, settings.order_by)
    samples = np.concatenate([np.zeros((0, 3)), *(part for report in reports for part in report.samples)])
    sample_keys = np.concatenate([np.zeros(0, np.uint64), *(part for report in reports for part in report.sample_keys)])
    times = samples[:, :2][:, reading]
    ranges = _Ranges.from_sample(sample_keys, _moments(times, samples[:, 2]), tally.tokens)
    gap = _Gap.of(times, any(report.has_numbers for report in reports), settings)
    parts = events.flat(lambda own: _dealt(own, ranges, reading)).exchange(len(ranges))
    events.forget()
    return Sessions(parts.map(lambda _, own: _as_documents(own, gap)), tally, parts.forget)
