"""The slow way, for a line that holds several records: parse it whole, and give the scanner a line for each."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from spark_emb.reading.columns import find_column
from spark_emb.reading.json.shapes import Network, Record


def as_line(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def pruned(record: Record, paths: Sequence[str]) -> Record:
    """Without the fields that no dotted path touches, which would be written again for each item of a list."""
    kept = {}
    for key, value in record.items():
        prefix = f"{key.lower()}."
        inner = [path[len(key) + 1 :] for path in paths if path.lower().startswith(prefix)]
        if any(path.lower() == key.lower() for path in paths):
            kept[key] = value
        elif inner:
            kept[key] = pruned(value, inner) if isinstance(value, dict) else value
    return kept


def along(value: Any, keys: Sequence[str]) -> Iterator[Any]:
    """A copy of the value for each item of the lists on the way to the last key, with the item in its list's place."""
    if keys and value == []:
        yield from along({keys[0]: None} if len(keys) == 1 else {keys[0]: []}, keys)  # so that it counts as empty
    elif keys and isinstance(value, list):
        for item in value:
            yield from along(item, keys)
    elif keys and isinstance(value, dict) and (key := find_column(keys[0], list(value))) is not None:
        for inner in along(value[key], keys[1:]):
            yield value | {key: inner}
    else:
        yield value


def records_in(value: Any) -> list[Any]:
    """A line may hold an array of records. Anything else is one record, if a broken one."""
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        return value
    return [value]


def posts_in(record: Record, networks: Sequence[Network]) -> list[Any]:
    for network in networks:
        if (posts := network.unpack(record)) is not None:
            return posts
    return [record]
