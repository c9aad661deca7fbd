"""Find the rows of a table that lie outside some ranges of a column."""

import functools
import operator
from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql

from spark_emb.engines.spark.frames import column_at
from spark_emb.errors import InputError


def new_rows(rows: DataFrame, name: str, old: Sequence[Sequence[str]]) -> tuple[DataFrame, list[list[str]]]:
    """A range is its lowest and highest value, as text."""
    value = column_at([name] if name in rows.columns else name.split("."))
    kind = rows.select(value).schema[0].dataType
    # Times are kept as numbers, so that a change of time zone cannot shift them.
    is_time = kind.typeName() == "timestamp"

    def bound(text: str) -> Column:
        return sql.timestamp_micros(sql.lit(int(text))) if is_time else sql.lit(text).cast(kind)

    def within(spans: Sequence[Sequence[str]]) -> Column:
        tests = [value.between(bound(low), bound(high)) for low, high in spans]
        while len(tests) > 1:  # in pairs, since a chain of a thousand would overflow Spark's stack
            tests = [functools.reduce(operator.or_, tests[i : i + 2]) for i in range(0, len(tests), 2)]
        return tests[0] if tests else sql.lit(False)

    # One range for each gap between the old ones, so that no new range covers an old one.
    ends = sql.array(sql.lit(None).cast(kind), *(bound(high) for _, high in old))
    gap = sql.when(value.isNotNull(), sql.size(sql.filter(ends, lambda end: end < value)))
    limits = [(sql.unix_micros(end) if is_time else end).cast("string") for end in (sql.min(value), sql.max(value))]
    found = rows.where(value.isNull() | ~within(old)).groupBy(gap.alias("gap")).agg(*limits).collect()
    if any(row[0] is None for row in found):
        raise InputError(f"Some rows of the table have no {name}. Fill it, or leave them out with --where.")
    spans = sorted([low, high] for _, low, high in found)
    return rows.where(within(spans)), spans
