"""The jobs that write a row for each row that they read: `embed` and `tokenize`."""

import json
import os
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from spark_emb.embedding.transformer import TransformerFeatures
from spark_emb.errors import InputError, SettingError
from spark_emb.progress import Progress
from spark_emb.publishing import FolderKind
from spark_emb.settings import RowSettings
from spark_emb.spark.hadoop import Hadoop, spark_uri
from spark_emb.spark.mapping import Mapper, Tallies, with_column
from spark_emb.spark.records import FILE, NOTE, SPLIT, TEXT, column, find_column, listed
from spark_emb.spark.session import spark_session
from spark_emb.spark.sources import Inputs, read_inputs, united
from spark_emb.spark.tables import read_table, text_of
from spark_emb.spark.tally import Tally, described
from spark_emb.spark.workspace import workspace
from spark_emb.storage import Place, Uri

TABLE = FolderKind("table written by spark-emb", "_spark_emb.json", "spark-emb table")
_ID_NAMES = ("id", "id_str")
_SERIAL, _TASK = "_spark_emb_serial", "_spark_emb_task"

# Given a way to find paths, the mapper and what the table's manifest should say of it.
MakeMapper = Callable[[Callable[[Uri], Place]], tuple[Mapper, dict[str, Any]]]


def _numbered(records: DataFrame) -> DataFrame:
    """Adds `id`, a record's number in its file from 1. Counting each split first spares a shuffle."""
    records = records.withColumns({_SERIAL: sql.monotonically_increasing_id(), _TASK: sql.spark_partition_id()})
    records = records.localCheckpoint()  # a second evaluation might order and divide the rows differently
    splits = records.groupBy(FILE, SPLIT, _TASK).agg(sql.min(_SERIAL), sql.count("*"))
    shifts: list[dict[str, dict[int, int]]] = []
    before = Counter[str]()
    for file, split, task, first, count in sorted(splits.collect()):
        shifts += [{} for _ in range(len(shifts), task + 1)]
        shifts[task].setdefault(file, {})[split] = before[file] + 1 - first
        before[file] += count
    # A constant, which Spark looks into far sooner than it sets up a join.
    table = sql.from_json(sql.lit(json.dumps(shifts)), "array<map<string, map<string, long>>>")
    shift = table[sql.col(_TASK)][sql.col(FILE)][sql.col(SPLIT).cast("string")]
    return records.withColumns({"id": shift + sql.col(_SERIAL), "file": sql.col(FILE)})


def _chosen(frame: DataFrame, names: Sequence[str]) -> list[Any]:
    visible = [name for name in frame.columns if not name.startswith("_spark_emb")]
    for name in names:
        if not find_column(name, visible) and not find_column(name.partition(".")[0], visible):
            raise InputError(f'An input has no column "{name}". Its columns include {listed(visible)}.')
    return [column(name, frame.columns).alias(name) for name in names]


def _rows(spark: SparkSession, source: Inputs | DataFrame, settings: RowSettings) -> DataFrame:
    """The id and the columns to keep, beside the text."""
    ids = [settings.id_column] if settings.id_column else list(_ID_NAMES)
    if isinstance(source, DataFrame):
        frames = [read_table(source, "The DataFrame", settings)]
    else:
        frames = read_inputs(spark, source, settings, [*ids, *settings.keep])
    id_name = settings.id_column or next((n for n in ids if any(find_column(n, f.columns) for f in frames)), None)
    names = list(dict.fromkeys([id_name, *settings.keep] if id_name else settings.keep))
    frames = [frame.select(*_chosen(frame, names), TEXT, NOTE, FILE, SPLIT) for frame in frames]
    if id_name:
        return united(frames).drop(SPLIT)
    return _numbered(united(frames)).select("id", "file", *(column(name, names) for name in names), TEXT, NOTE, FILE)


def _reported(tally: Tally, settings: RowSettings, vocabulary: bool) -> dict[str, Any]:
    tally.check(settings.max_bad_share, settings.encoding)
    if not tally.tokens:
        raise InputError(f"The input has no words. {described(tally.summary())}")
    report = {"records": tally.summary(), "tokens": tally.tokens}
    progress = Progress(settings.quiet)
    progress.say(described(tally.summary()))
    if vocabulary:
        report["unknown_share"] = share = tally.unknown_tokens / max(tally.tokens, 1)
        progress.say(f"{share:.1%} of {tally.tokens:,} tokens are not in the vocabulary.")
        report["cut_texts"] = tally.cut_texts
    if tally.cut_texts:
        progress.say(f"{tally.cut_texts:,} texts were longer than the model takes, and were cut.")
    return report


def _check_name(name: str, columns: Sequence[str]) -> None:
    if find_column(name, columns):
        raise SettingError(f'The output would have two columns named "{name}". Rename or leave out the first.')


def write_rows(
    source: Inputs | DataFrame, output: Uri, name: str, make: MakeMapper, settings: RowSettings
) -> dict[str, Any]:
    with spark_session(settings) as spark, workspace(spark.sparkContext) as space:
        hadoop = Hadoop(spark)
        target = hadoop.locate(output)
        TABLE.check(target, settings.overwrite)
        (mapper, description), rows = make(hadoop.locate), _rows(spark, source, settings)
        _check_name(name, rows.columns)
        if isinstance(mapper, TransformerFeatures):  # so slow that even a small file is worth every core
            rows = rows.repartition(max(rows.rdd.getNumPartitions(), spark.sparkContext.defaultParallelism))
        tallies = Tallies(rows)
        with TABLE.staging(target) as staged:
            writer = with_column(rows, mapper, name, tallies, space=space).write
            writer.options(**{"parquet.enable.dictionary": str(name == "tokens")}).parquet(spark_uri(staged))
            manifest = description | _reported(tallies.total(), settings, name != "tokens")
            files = [file for file in staged.names() if not file.startswith(".") and file != "_SUCCESS"]
            (staged / "_SUCCESS").delete()
            TABLE.publish(staged, target, manifest | {"files": files}, settings.overwrite)
    return manifest


def each_row(source: Inputs, make: MakeMapper, settings: RowSettings, use: Callable[[Any], object]) -> None:
    """Stream the results to the driver, in the order of each file."""
    with spark_session(settings) as spark:
        mapper, _ = make(Hadoop(spark).locate)
        rows = united([frame.select(TEXT, NOTE, FILE) for frame in read_inputs(spark, source, settings)])
        tallies = Tallies(rows)
        for row in with_column(rows, mapper, "result", tallies).toLocalIterator():
            use(row[0])
        _reported(tallies.total(), settings, vocabulary=False)


def add_column(frame: DataFrame, mapper: Mapper, name: str, text_column: str | None, recast: Any = None) -> DataFrame:
    """Lazily, keeping every column of the DataFrame."""
    _check_name(name, frame.columns)
    return with_column(
        frame.withColumn(TEXT, text_of(frame, "The DataFrame", text_column)), mapper, name, recast=recast
    )


def embed(source: Any, output: Uri | None, make: MakeMapper, settings: RowSettings) -> Any:
    if output is not None:
        paths = [source] if isinstance(source, str | os.PathLike) else source
        return write_rows(
            source if isinstance(source, DataFrame) else Inputs(paths), output, "features", make, settings
        )
    if not isinstance(source, DataFrame):
        raise SettingError(
            "Give an output for files, or a Spark DataFrame. For a list of texts, call embedding.embed(texts)."
        )
    frame = source.where(settings.where) if settings.where else source
    return add_column(frame, make(Hadoop(frame.sparkSession).locate)[0], "features", settings.text_column)
