"""Bluesky: Jetstream's events, the API's post views, and the plain records of a repository."""

from typing import Any

from spark_emb.reading.json.shapes import Network, Record, Shape, deletion, list_at, notice, value_at
from spark_emb.reading.records import Role

_POST = "app.bsky.feed.post"
_EVENTS = {"like": "feed.like", "repost": "feed.repost", "follow": "graph.follow", "block": "graph.block"}
_LISTS = "feed", "posts", "records"
_COMMIT_URI = "at://{did}/{commit.collection}/{commit.rkey}"


def _unpack(record: Record) -> list[Any] | None:
    return next(filter(None, (list_at(record, key) for key in _LISTS)), None)


def _is_ours(record: Any) -> bool:
    if not isinstance(record, dict):
        return False
    if record.get("kind") in ("commit", "identity", "account") and isinstance(record.get(record["kind"]), dict):
        return "did" in record or value_at(record, "commit.collection") is not None
    view = record["post"] if isinstance(record.get("post"), dict) else record
    has_address = str(view.get("uri")).startswith("at://") and ("record" in view or "value" in view)
    return has_address or str(record.get("$type")).startswith("app.bsky.")


def _wrote(records: list[Record]) -> bool:
    return any(_is_ours(inner) for record in records for inner in (record, *(_unpack(record) or ())))


def _of_type(name: str) -> tuple[str, ...]:
    return tuple(f'{{{path}="{name}"}}' for path in ("commit.collection", "$type", "value.$type", "record.$type"))


_SHAPES = (
    Shape(tuple(f"{{{key}=[}}" for key in _LISTS), is_packed=True),
    Shape(text=("{commit.record.text}",), post=(_COMMIT_URI,)),
    Shape(('{reason.$type="app.bsky.feed.defs#reasonRepost"}',), ("{post.record.text}",), ("{post.uri}",), Role.REPOST),
    Shape(text=("{post.record.text}",), post=("{post.uri}",)),
    Shape(text=("{record.text}", "{value.text}"), post=("{uri}",)),
    Shape(_of_type(_POST), ("{text}",), ("{uri}",)),
    deletion((f'{{commit.operation="delete"}}{{commit.collection="{_POST}"}}',), (_COMMIT_URI,)),
    *(notice(kind, *_of_type(f"app.bsky.{name}")) for kind, name in _EVENTS.items()),
    notice("identity", '{kind="identity"}'),
    notice("account", '{kind="account"}'),
    notice("event", "{commit}", "{$type}", "{value.$type}", "{record.$type}"),
)
BLUESKY = Network(_wrote, _SHAPES, _unpack, _LISTS)
