"""Read JSON in one pass, with a schema of only the fields that the job needs."""

import contextlib
import copy
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql

from spark_emb.errors import InputError
from spark_emb.settings import JobSettings
from spark_emb.spark import tweets
from spark_emb.spark.delimited import read_lines
from spark_emb.spark.files import InputFile
from spark_emb.spark.records import FILE, NOTE, SPLIT, TEXT, choose_text_column, column, find_column, origin
from spark_emb.spark.tally import EMPTY, MALFORMED, NO_TEXT, REPAIRED

_LINE, _PARSED, _RECORD = "_spark_emb_line", "_spark_emb_parsed", "_spark_emb_record"
_TYPES = {bool: "boolean", int: "bigint", float: "double", list: ["string"]}
_HALF_A_PAIR = r"(?i)\\ud[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..)\\ud[c-f]"
_DEEPEST_PATH = 8


def is_document(text: str) -> bool:
    """Indented JSON, where JSON Lines would have whole values on each line."""
    first_line, ended, _ = text.lstrip().partition("\n")
    return bool(ended and re.fullmatch(r"\{\s*|\[(.*[^]\s])?\s*", first_line))


def _objects(text: str, opening: str) -> Iterator[tuple[dict[str, Any], int]]:
    decoder, pattern, position = json.JSONDecoder(), re.compile(opening), 0
    while found := pattern.search(text, position):
        position = found.end()
        with contextlib.suppress(ValueError, RecursionError):
            record, position = decoder.raw_decode(text, position - 1)
            yield record, position


def _sample(file: InputFile, text: str) -> list[dict[str, Any]]:
    """The first records; or, in an array or a page that the sample cuts off, the first objects inside."""
    found = [] if is_document(text) else list(_objects(text, r"(?:^|[\r\n])[ \t]*\{"))
    if any(re.match(r"[ \t,]*\{", text[end : end + 9]) for _, end in found):
        raise InputError(f"{file} has several JSON objects on one line. Put each on its own, as `jq -c .` does.")
    records = [record for record, _ in found or _objects(text, r"\{")]
    by_column = len(records) == 1 and (
        "columns" in records[0] or any("0" in v for v in records[0].values() if isinstance(v, dict))
    )
    if not records or by_column:
        raise InputError(
            f'{file} does not hold a JSON object for each record. From pandas, write it with orient="records".'
        )
    return records


def _leaves(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict) and prefix.count(".") < _DEEPEST_PATH:
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _values_by_path(records: list[dict[str, Any]]) -> dict[str, list[Any]]:
    values: dict[str, list[Any]] = {}
    for record in records:
        paged = record.get("data") if isinstance(record.get("data"), list) else [record.get("data")]
        for source in (record, *(tweet for tweet in paged or () if isinstance(tweet, dict) and "text" in tweet)):
            for path, value in _leaves(source):
                values.setdefault(path, []).append(value)
    return values


def _add_field(fields: dict[str, Any], path: str, values: dict[str, list[Any]]) -> None:
    path = find_column(path, list(values)) or path
    kinds = {type(value) for value in values.get(path, ()) if value is not None}
    *parents, leaf = path.split(".")
    for parent in parents:
        if not isinstance(fields.get(parent), dict):
            fields[parent] = {}
        fields = fields[parent]
    kind = float if kinds == {int, float} else kinds.pop() if len(kinds) == 1 else str
    fields.setdefault(leaf, _TYPES.get(kind, "string"))


def _schema(shape: Any) -> str:
    if isinstance(shape, dict):
        return f"struct<{','.join(f'`{name}`:{_schema(inner)}' for name, inner in shape.items())}>"
    return f"array<{_schema(shape[0])}>" if isinstance(shape, list) else str(shape)


def _conjuncts(spark: SparkSession, condition: str | None) -> list[tuple[str, list[str]]]:
    """The parts of `a AND b AND ...`, each with the columns that it names."""
    pending = [spark._jsparkSession.sessionState().sqlParser().parseExpression(condition)] if condition else []
    parts = []
    while pending:
        part = pending.pop()
        if part.nodeName() == "And":
            pending += [part.left(), part.right()]
        else:
            named = part.references().toSeq()
            parts.append((part.sql(), [named.apply(i).name().replace("`", "") for i in range(named.size())]))
    return parts


def _note(text: Column, field: str, notice: Column) -> Column:
    line = sql.col(_LINE)
    absent = (
        sql.when(~line.rlike(r"\S"), EMPTY)
        .when(sql.col(_PARSED).isNull(), MALFORMED)
        .when(notice.isNotNull(), notice)
        .when(line.rlike(rf'"{re.escape(field)}"\s*:\s*null'), EMPTY)
        .otherwise(NO_TEXT)
    )
    # Spark writes half a surrogate pair as a question mark.
    repaired = text.cast("string").contains("?") & line.contains("\\u") & line.rlike(_HALF_A_PAIR)
    return sql.when(text.isNull(), absent).when(repaired, REPAIRED)


def read_json(
    spark: SparkSession, files: Sequence[InputFile], first_text: str, settings: JobSettings, wanted: Sequence[str]
) -> DataFrame:
    """`wanted` names further columns, which the result has if the first records do."""
    records, whole = _sample(files[0], first_text), is_document(first_text)
    if whole and settings.encoding != "utf-8":
        raise InputError(f"{files[0]} is one JSON document, which must be UTF-8. Convert it, or use JSON Lines.")
    values = _values_by_path(records)
    lines = read_lines(spark, files, settings.encoding, whole).withColumnRenamed("value", _LINE)
    partition_columns = [name for name in lines.columns if name != _LINE]

    of_tweets = settings.text_column is None and tweets.are_tweets(records)
    path = (
        "text" if of_tweets else choose_text_column(str(files[0]), list(values), settings.text_column, lambda: values)
    )
    fields = copy.deepcopy(tweets.TWEET) if of_tweets else {}
    exposed = [path, *(name for name in wanted if find_column(name, [*values, *(p.split(".")[0] for p in values)]))]
    on_fields = []
    for condition, named in _conjuncts(spark, settings.where):
        in_records = [name for name in named if not find_column(name, partition_columns)]
        exposed += in_records
        if in_records:
            on_fields.append(condition)
        else:
            lines = lines.where(condition)  # so that whole folders go unread
    for name in exposed:
        _add_field(fields, name, values)

    # Parsing as an array takes an object too, and `explode` keeps Spark from parsing a line once for each use.
    line_schema = _schema([fields | tweets.ENVELOPE if of_tweets else fields])
    lines = lines.select("*", *origin())
    if whole:  # indented values may follow one another, as jq prints them
        documents = sql.split(sql.regexp_replace(_LINE, "^\ufeff", ""), r"(?<=\n[}\]])\s*\n(?=[{\[])")
        lines = lines.withColumn(_LINE, sql.explode(documents))
    frame = lines.select("*", sql.explode_outer(sql.from_json(_LINE, line_schema)).alias(_PARSED))
    parsed, record = sql.col(_PARSED), sql.col(_RECORD)
    if of_tweets:
        page = sql.when(parsed["text"].isNull(), sql.from_json(parsed["data"], _schema([fields])))
        alone = sql.array(sql.struct(*(parsed[name].alias(name) for name in fields)))
        frame = frame.select("*", sql.explode_outer(sql.coalesce(page, alone)).alias(_RECORD))
        text, notice, extras = tweets.full_text(record, parsed), tweets.notice(parsed), tweets.identity(record)
    else:
        frame = frame.withColumn(_RECORD, parsed)
        text, notice, extras = column(f"{_RECORD}.{path}"), sql.lit(None), []
        text = text.cast("array<string>" if any(isinstance(value, list) for value in values[path]) else "string")
    top_level = {name.partition(".")[0].lower() for name in exposed} - {name.lower() for name in partition_columns}
    frame = frame.withColumn(TEXT, text).select(
        *(record[name].alias(name) for name in fields if name.lower() in top_level),
        *(column(name, partition_columns) for name in partition_columns),
        *map(sql.col, (TEXT, FILE, SPLIT)),
        _note(sql.col(TEXT), path.rpartition(".")[2], notice).alias(NOTE),
        *extras,
    )
    for condition in on_fields:  # a record without text has no fields to meet it, and must still be counted
        frame = frame.where(sql.expr(condition) | (sql.col(TEXT).isNull() & (sql.col(NOTE) != EMPTY)))
    return frame
