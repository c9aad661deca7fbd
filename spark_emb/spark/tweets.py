"""Twitter's shapes: v1.1, and v2 flat or in pages. Takes the full text, and counts a retweeted text once."""

from typing import Any

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as sql

from spark_emb.spark.records import FILE, NOTE, TEXT

_IDS = {"id": "string", "id_str": "string"}
_TEXTS = {
    "text": "string",
    "full_text": "string",
    "extended_tweet": {"full_text": "string"},
    "note_tweet": {"text": "string"},
}
_ORIGINAL = _IDS | _TEXTS
TWEET: dict[str, Any] = _ORIGINAL | {
    "retweeted_status": _ORIGINAL,
    "referenced_tweets": [_ORIGINAL | {"type": "string"}],
}
NOTICES = (
    "delete",
    "limit",
    "scrub_geo",
    "status_withheld",
    "user_withheld",
    "disconnect",
    "warning",
    "errors",
    "meta",
)
# `data` is one tweet or a list of them, so it is parsed in a second step.
ENVELOPE: dict[str, Any] = {"data": "string", "includes": {"tweets": [_ORIGINAL]}} | dict.fromkeys(NOTICES, "string")

_RETWEET = "retweet"
_KEY, _IS_RETWEET = "_spark_emb_key", "_spark_emb_is_retweet"


def are_tweets(records: list[dict[str, Any]]) -> bool:
    def has_text(record: Any) -> bool:
        return isinstance(record, dict) and any(isinstance(record.get(key), str) for key in ("text", "full_text"))

    pages = [record["data"] for record in records if record.get("data")]
    paged = [tweet for page in pages for tweet in (page if isinstance(page, list) else [page])]
    return any(map(has_text, records + paged)) or all(record.keys() <= set(NOTICES) for record in records)


def _own_text(tweet: Column) -> Column:
    return sql.coalesce(
        tweet["note_tweet"]["text"], tweet["extended_tweet"]["full_text"], tweet["full_text"], tweet["text"]
    )


def _retweeted(tweet: Column) -> Column:
    return sql.get(sql.filter(tweet["referenced_tweets"], lambda other: other["type"] == "retweeted"), 0)


def full_text(tweet: Column, line: Column) -> Column:
    """A retweet's own text is cut, so the original's is taken wherever the record holds it."""
    reference = _retweeted(tweet)
    included = sql.get(sql.filter(line["includes"]["tweets"], lambda other: other["id"] == reference["id"]), 0)
    unprefixed = sql.when(reference.isNotNull(), sql.regexp_replace(_own_text(tweet), r"^RT @\w+: ", ""))
    return sql.coalesce(*map(_own_text, (tweet["retweeted_status"], included, reference)), unprefixed, _own_text(tweet))


def notice(line: Column) -> Column:
    return sql.coalesce(*(sql.when(line[kind].isNotNull(), f"{kind} notice") for kind in NOTICES))


def identity(tweet: Column) -> list[Column]:
    """The columns that `once_each` needs."""
    original, reference = tweet["retweeted_status"], _retweeted(tweet)
    is_retweet = original.isNotNull() | reference.isNotNull()
    original_id = sql.coalesce(original["id_str"], original["id"], reference["id"])
    key = sql.when(is_retweet, original_id).otherwise(sql.coalesce(tweet["id_str"], tweet["id"]))
    return [key.alias(_KEY), is_retweet.alias(_IS_RETWEET)]


def once_each(records: DataFrame) -> DataFrame:
    """Note as skipped every retweet but one, and that one too if the original is in the input."""
    if _KEY not in records.columns:
        return records
    text = sql.col(TEXT)
    # The full order makes a retried task repeat its result.
    copies = Window.partitionBy(sql.coalesce(_KEY, text, FILE)).orderBy(
        _IS_RETWEET, sql.length(text).desc(), text, FILE, NOTE
    )
    note = sql.when(sql.col(_IS_RETWEET) & (sql.row_number().over(copies) > 1), _RETWEET)
    return records.withColumn(NOTE, sql.coalesce(note, NOTE))


def identity_columns(records: DataFrame) -> list[str]:
    return [name for name in (_KEY, _IS_RETWEET) if name in records.columns]
