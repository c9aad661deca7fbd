"""Read a column that orders events, whatever it is spelt in, as numbers: times as seconds since 1970."""

import contextlib
import warnings
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_DAY_AND_MONTH = r"^\s*(?P<first>\d\d?)[/.-](?P<second>\d\d?)[/.-]\d\d"
_NUMBER = r"^\s*\d+(\.\d+)?\s*$"
_MONTHS = 12
_PLAUSIBLE_YEARS = 1700, 2200  # pandas takes "May" for a day in the year 1
SECONDS_A_DAY = 86_400
_UNITS_PER_SECOND = {1e17: 1e9, 1e14: 1e6, 1e11: 1e3}  # by the least count since 1970 that they can be


class Times(NamedTuple):
    """NaN where there is none. 1/2/2011 can be read in two ways, and only the whole column tells which."""

    month_first: np.ndarray
    day_first: np.ndarray | None = None
    shown_orders: frozenset[str] = frozenset()  # of those two names, as some value proves
    are_numbers: bool = False  # so their unit is not known


def _floats(values: pa.Array) -> np.ndarray:
    floats: np.ndarray = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(floats), floats, np.nan)


def _seconds(times: pa.Array) -> np.ndarray:
    if pa.types.is_date(times.type):
        times = times.cast(pa.timestamp("s"))
    if pa.types.is_timestamp(times.type):  # so that one moment gives one float, whatever its unit
        times = times.cast(pa.timestamp("us", times.type.tz), safe=False)
    per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[times.type.unit]
    whole = times.cast(pa.int32() if pa.types.is_time32(times.type) else pa.int64())
    return _floats(whole) / per_second


def _parsed(texts: pa.Array, day_first: np.ndarray) -> np.ndarray:
    import pandas as pd

    series = texts.to_pandas()
    seconds = pd.to_numeric(series, errors="coerce").to_numpy(np.float64, copy=True)
    for is_day_first in (False, True):
        rows = np.isnan(seconds) & (day_first == is_day_first)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # which would quote a value
            times = pd.to_datetime(series[rows], errors="coerce", format="mixed", utc=True, dayfirst=is_day_first)
        times = times.where(times.dt.year.between(*_PLAUSIBLE_YEARS))
        seconds[rows] = (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    return np.where(np.isfinite(seconds), seconds, np.nan)


def _spelt_freely(texts: pa.Array) -> Times:
    """Slow, so each distinct spelling is read once."""
    encoded = texts.fill_null("").dictionary_encode()
    distinct, rows = encoded.dictionary, encoded.indices.to_numpy()
    found = pc.extract_regex(distinct, _DAY_AND_MONTH)
    first, second = (_floats(pc.struct_field(found, name)) for name in ("first", "second"))
    could_be_either = ~np.isnan(first)
    month_first = _parsed(distinct, np.zeros(len(distinct), np.bool_))[rows]
    if not could_be_either.any():
        return Times(month_first, are_numbers=pc.any(pc.match_substring_regex(distinct, _NUMBER)).as_py())
    proofs = {"day_first": any(first > _MONTHS), "month_first": any(second > _MONTHS)}
    if pc.any(pc.match_substring_regex(distinct, r"^\s*\d\d?\.\d\d?\.\d\d")).as_py():
        proofs["day_first"] = True  # nobody who writes dots puts the month first
    shown = frozenset(order for order, is_proved in proofs.items() if is_proved)
    return Times(month_first, _parsed(distinct, could_be_either)[rows], shown)


def read_times(values: pa.Array) -> Times:
    kind = values.type
    if pa.types.is_temporal(kind):
        return Times(_seconds(values))
    with contextlib.suppress(pa.ArrowException):
        return Times(_floats(values), are_numbers=True)
    if pa.types.is_nested(kind):
        return Times(np.full(len(values), np.nan))
    texts = values.cast(pa.string())
    for zone in (None, "UTC"):
        with contextlib.suppress(pa.ArrowException):
            return Times(_seconds(texts.cast(pa.timestamp("us", zone))))
    return _spelt_freely(texts)


def _from_digits(times: np.ndarray) -> np.ndarray:
    """Of numbers such as 20111231235900."""
    year, month, day, hour, minute, second = (times.astype(np.int64) // 100**place for place in range(5, -1, -1))
    months = (12 * (year - 1970) + month % 100 - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]").astype(np.int64) + day % 100 - 1
    return SECONDS_A_DAY * days + 3600 * (hour % 100) + 60 * (minute % 100) + second % 100


def as_seconds(times: np.ndarray, usual: float) -> np.ndarray:
    """The size of a usual one shows whether numbers spell a date, or count since 1970 and in which unit."""
    for digits_after_the_year in (4, 10):
        if 1900 <= usual / 10**digits_after_the_year < 2100:
            return _from_digits(times * 10 ** (10 - digits_after_the_year))
    return times / next((units for least, units in _UNITS_PER_SECOND.items() if usual >= least), 1)
