"""Twitter: v1.1, v2 flat or in pages, and account archives."""

import re
from typing import Any

from spark_emb.reading.json.shapes import Network, Record, Shape, deletion, list_at, notice, value_at
from spark_emb.reading.records import EMPTY, Role

_TEXTS = "note_tweet.text", "extended_tweet.full_text", "full_text", "text"  # the fullest first
_IDS = "id_str", "id"
_SIGNS = (
    "id_str author_id conversation_id edit_history_tweet_ids referenced_tweets public_metrics retweet_count "
    "extended_tweet note_tweet"
).split()
_NOTICES = "delete limit scrub_geo status_withheld user_withheld disconnect warning errors meta".split()
_PAGES = "data", "statuses"
_ORIGINAL = "_spark_emb_original"  # where unpacking puts the tweet that a v2 retweet refers to
_RETWEET_PREFIX = re.compile(r"^RT @\w+: ", re.ASCII)


def _fields(paths: tuple[str, ...] | list[str], inside: str = "") -> tuple[str, ...]:
    return tuple(f"{{{inside}{path}}}" for path in paths)


def _retweet(key: str) -> Shape:
    """A retweet's own text is cut, so the original's is taken. Without an id, the text stands for one."""
    texts = _fields(_TEXTS, f"{key}.") + _fields(_TEXTS)
    return Shape(_fields([key]), texts, _fields(_IDS, f"{key}.") + texts, Role.REPOST)


def _has_text(tweet: Any) -> bool:
    return any(isinstance(value_at(tweet, path), str) for path in _TEXTS)


def _enclosed(record: Record) -> list[Any]:
    if isinstance(record.get("tweet"), dict):
        return [record | record["tweet"]]  # labels may stand beside it
    for key in _PAGES:
        if isinstance(record.get(key), dict | list):
            return record[key] if isinstance(record[key], list) else [record[key]]
    return []


def _wrote(records: list[Record]) -> bool:
    tweets = (tweet for record in records for tweet in (record, *_enclosed(record)))
    return any(map(_has_text, tweets)) or all(record.keys() <= set(_NOTICES) for record in records)


def _without_prefix(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_prefix(inner) for key, inner in value.items()}
    return _RETWEET_PREFIX.sub("", value) if isinstance(value, str) else value


def _with_original(tweet: Any, included: dict[str, Any]) -> Any:
    for reference in list_at(tweet, "referenced_tweets"):
        if value_at(reference, "type") == "retweeted":
            own = {key: _without_prefix(tweet.get(key)) for key in (path.partition(".")[0] for path in _TEXTS)}
            fuller = included.get(str(reference.get("id"))), reference
            original: Any = next(filter(_has_text, fuller), own)
            return tweet | {_ORIGINAL: original | {"id": reference.get("id")}}
    return tweet


def _unpack(record: Record) -> list[Any] | None:
    included = {str(value_at(tweet, "id")): tweet for tweet in list_at(record, "includes.tweets")}
    enclosed = [] if _has_text(record) else [tweet for tweet in _enclosed(record) if isinstance(tweet, dict)]
    notices = {kind: True for kind in _NOTICES if record.get(kind) is not None}
    tweets = [tweet if _has_text(tweet) else notices | tweet for tweet in enclosed]
    return [_with_original(tweet, included) for tweet in tweets or [record]]


_SHAPES = (
    Shape(_fields([*_PAGES, "tweet", "referenced_tweets"]), is_packed=True),
    _retweet("retweeted_status"),
    _retweet(_ORIGINAL),
    Shape(_fields(_SIGNS), _fields(_TEXTS), _fields(_IDS)),
    Shape(text=_fields(_TEXTS), post=_fields(_IDS), role=Role.UNSURE),
    deletion(("{delete}",), _fields(_IDS, "delete.status.") + _fields(_IDS, "delete.tweet.")),
    *(notice(kind, *_fields([kind])) for kind in _NOTICES[1:]),
    Shape(("{text=null}", "{full_text=null}"), note=EMPTY),
)
TWITTER = Network(_wrote, _SHAPES, _unpack, _PAGES)
