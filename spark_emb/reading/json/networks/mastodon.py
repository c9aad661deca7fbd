"""Mastodon: the API's statuses, the streaming API's events, and the activities of an account's outbox.json."""

import json
from typing import Any

from spark_emb.reading.json.shapes import Network, Record, Shape, deletion, list_at, names_its_text, notice, value_at
from spark_emb.reading.records import Role

_STATUS_SIGNS = "spoiler_text", "reblog", "reblogs_count", "media_attachments", "in_reply_to_account_id"
_STATUS_EVENTS = "update", "status.update"
_ACTIVITIES = "Create", "Announce", "Delete"
_LISTS = "orderedItems", "statuses"


def _unpack(record: Record) -> list[Any] | None:
    if record.get("event") in _STATUS_EVENTS and "payload" in record:
        payload = record["payload"]
        return [json.loads(payload) if isinstance(payload, str) else payload]
    return next(filter(None, (list_at(record, key) for key in _LISTS)), None)


def _is_ours(record: Any) -> bool:
    if not isinstance(record, dict) or names_its_text(record):
        return False
    if isinstance(record.get("content"), str):
        return any(key in record for key in _STATUS_SIGNS) or value_at(record, "account.acct") is not None
    if record.get("event") == "delete":
        return str(record.get("payload")).isdecimal()
    has_address = str(record.get("actor")).startswith("https://") and "object" in record
    return record.get("type") in _ACTIVITIES and (has_address or value_at(record, "object.content") is not None)


def _wrote(records: list[Record]) -> bool:
    for record in records:
        try:
            if any(map(_is_ours, _unpack(record) or [record])):
                return True
        except ValueError, RecursionError:
            continue  # a broken payload is counted when it is read
    return False


_SHAPES = (
    Shape(tuple(f'{{event="{event}"}}' for event in _STATUS_EVENTS), is_packed=True),
    Shape(tuple(f"{{{key}=[}}" for key in _LISTS), is_packed=True),
    # A deletion names a status by its id alone, so the address cannot serve.
    Shape(text=("{reblog.content}",), post=("mastodon {reblog.id}",), role=Role.REPOST, is_html=True),
    Shape(text=("{content}",), post=("mastodon {id}",), is_html=True),
    Shape(('{type="Announce"}',), ("{object.content}",), ("{object.id}",), Role.REPOST, is_html=True),
    Shape(text=("{object.content}",), post=("{object.id}",), is_html=True),
    deletion(('{event="delete"}',), ("mastodon {payload}",)),
    deletion(('{type="Delete"}',), ("{object.id}", "{object}")),
    notice("repost", '{type="Announce"}'),
    notice("event", "{event}", "{type}{object}"),
)
MASTODON = Network(_wrote, _SHAPES, _unpack, _LISTS)
