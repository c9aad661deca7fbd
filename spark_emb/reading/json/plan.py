"""Decide from a request and a file's first records what the scanner looks for."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from spark_emb.reading.columns import find_column
from spark_emb.reading.json.flattening import BROKEN_LINE
from spark_emb.reading.json.networks import TWITTER
from spark_emb.reading.json.paths import Keys
from spark_emb.reading.json.picking import Picker, picker_for
from spark_emb.reading.json.sample import Sample
from spark_emb.reading.json.shapes import Field, Network, Record, Shape, parts_of
from spark_emb.reading.json.unpacking import along, as_line, posts_in, pruned, records_in
from spark_emb.reading.records import EMPTY, MALFORMED, NO_TEXT, Request

_ARRAY = (Field((), "["),)
_ARRAYS = Shape(_ARRAY, is_packed=True), Shape(_ARRAY, note=MALFORMED)  # an array inside the array is no record
_TWEET_IDS = ("id",), ("retweeted_status", "id")  # numbers in v1.1 and strings in v2


@dataclass(frozen=True)
class Column:
    name: str
    keys: Keys
    first_span: int  # the picker keeps a span for each beginning of the path, since a list may stand at any
    is_string: bool


@dataclass(frozen=True)
class Plan:
    picker: Picker
    columns: list[Column]
    networks: tuple[Network, ...]  # whose posts are read; none if the text is one field
    text_keys: Keys
    expects_text: bool  # whether the first records had it
    has_tokens: bool | None  # whether the text is a list of tokens; None if the first records do not tell

    def _items(self, record: Record) -> Iterable[Any]:
        paths = [".".join(keys) for keys in (self.text_keys, *(column.keys for column in self.columns))]
        items = list(along(pruned(record, paths), self.text_keys))
        return items if len(items) > 1 else along(record, self.text_keys)  # a notice needs its other fields

    def _records(self, value: Any) -> Iterator[Any]:
        for record in records_in(value):
            if not isinstance(record, dict):
                yield record
            elif self.networks:
                yield from posts_in(record, self.networks)
            else:
                yield from self._items(record)

    def unpacked(self, line: bytearray) -> list[bytes]:
        text = line.decode("utf-8-sig", "replace").rstrip(", \t")
        try:
            return [as_line(record) for record in self._records(json.loads(text))]
        except ValueError, RecursionError:
            return [BROKEN_LINE]


def is_token_array(value: Any) -> bool:
    return isinstance(value, list) and not any(isinstance(item, dict | list) for item in value)


def mostly_tokens(values: list[Any]) -> bool | None:
    arrays = sum(1 for value in values if value and is_token_array(value))
    texts = sum(1 for value in values if value and not is_token_array(value))
    return arrays >= texts if arrays or texts else None


def _field_shapes(keys: Keys, networks: tuple[Network, ...]) -> list[Shape]:
    """A network's notices are still told from its posts that lack the field."""
    shapes = [Shape(text=(Field(keys),)), Shape((Field(keys, "null"),), note=EMPTY)]
    if lists_on_the_way := tuple(Field(keys[:length], "[") for length in range(1, len(keys))):
        shapes.append(Shape(lists_on_the_way, is_packed=True))
    for shape in (shape for network in networks for shape in network.shapes):
        is_notice = shape.note is not None and shape.note != EMPTY
        shapes.append(Shape(shape.text or shape.signs, note=shape.note if is_notice else NO_TEXT))
    return shapes


def _spelt_like(path: str, known: list[Keys]) -> Keys:
    """For a path that the first records lack. Two nodes that differ only in case would vie for one key."""
    keys: Keys = ()
    for key in path.split("."):
        siblings = [other[len(keys)] for other in known if len(other) > len(keys) and other[: len(keys)] == keys]
        keys += (find_column(key, siblings) or key,)
    return keys


def _paths_of(shapes: list[Shape]) -> list[Keys]:
    templates = (template for shape in shapes for template in (*shape.signs, *shape.text, *shape.post))
    return [part.keys for template in templates for part in parts_of(template) if isinstance(part, Field)]


def make_plan(sample: Sample, request: Request) -> Plan:
    networks = sample.networks if request.text_column is None else ()
    any_case: list[Keys] = []
    text_keys: Keys = ()
    has_tokens: bool | None
    if networks:
        shapes = [shape for network in networks for shape in network.shapes]
        expects_text, has_tokens = True, False
        if request.columns:
            sample.unpack_posts()
    else:
        sampled = sample.text_path(request.text_column)
        if sampled is None:
            known = _paths_of([shape for network in sample.networks for shape in network.shapes])
            any_case.append(_spelt_like(request.text_column or "text", known))
        text_keys, expects_text = sampled or any_case[0], sampled is not None
        shapes = _field_shapes(text_keys, sample.networks)
        has_tokens = mostly_tokens(sample.values_at(text_keys))

    columns: list[Column] = []
    kept: list[Keys] = []
    for name in dict.fromkeys(request.columns):
        keys = sample.spelling(name) or _spelt_like(name, _paths_of(shapes) + kept)
        columns.append(Column(name, keys, len(kept), is_string=TWITTER in networks and keys in _TWEET_IDS))
        kept += (keys[:length] for length in range(1, len(keys) + 1))
        any_case.append(keys)
    picker = picker_for((*_ARRAYS, *shapes), tuple(kept), tuple(any_case))
    return Plan(picker, columns, networks, text_keys, expects_text, has_tokens)
