"""Reddit: comments and submissions, as the dumps have them or in the API's listings."""

from typing import Any

from spark_emb.reading.json.shapes import Network, Record, Shape, list_at, names_its_text, notice
from spark_emb.reading.records import EMPTY

_SIGNS = "subreddit", "subreddit_id", "link_id", "selftext"
_WRAPPED = "Listing", "t1", "t3"
_GONE = "[deleted]", "[removed]"


def _unpack(record: Record) -> list[Any] | None:
    if record.get("kind") not in _WRAPPED or not isinstance(record.get("data"), dict):
        return None
    if record["kind"] == "Listing":
        inside = list_at(record, "data.children")
        posts = []
    else:
        inside = list_at(record, "data.replies.data.children")
        posts = [record["data"] | {"replies": None}]
    for child in inside:
        posts += (_unpack(child) if isinstance(child, dict) else None) or [child]
    return posts or None


def _is_ours(record: Any) -> bool:
    if not isinstance(record, dict) or names_its_text(record):
        return False
    is_post = "body" in record or ("title" in record and "selftext" in record)
    return is_post and any(key in record for key in _SIGNS)


def _wrote(records: list[Record]) -> bool:
    return any(_is_ours(inner) for record in records for inner in _unpack(record) or [record])


def _gone(field: str) -> tuple[str, ...]:
    return tuple(f'{{{field}="{mark}"}}' for mark in _GONE)


_SHAPES = (
    Shape(tuple(f'{{kind="{kind}"}}' for kind in _WRAPPED), is_packed=True),
    Shape((*_gone("body"), *_gone("title"), '{title="[deleted by user]"}'), note=EMPTY),
    Shape((*_gone("selftext"), '{selftext=""}'), ("{title}",), ("t3_{id}",)),
    Shape(text=("{title}\n{selftext}", "{title}\n{body}"), post=("t3_{id}",)),
    Shape(text=("{body}",), post=("t1_{id}",)),
    Shape(("{subreddit}", "{selftext=null}"), ("{title}",), ("t3_{id}",)),
    Shape(("{body=null}",), note=EMPTY),
    notice("listing", '{kind="more"}', '{kind="Listing"}'),
)
REDDIT = Network(_wrote, _SHAPES, _unpack)
