"""Turn any layout of a file into lines. One huge object is streamed through the list that holds its records."""

import functools
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from spark_emb.reading.json.flattening import flattened
from spark_emb.reading.json.layout import is_json_lines, opening_length
from spark_emb.reading.json.lines import BLOCK_BYTES, Block, blocks_of_lines, reading_from
from spark_emb.reading.json.networks import NETWORKS
from spark_emb.reading.json.shapes import Record
from spark_emb.reading.json.unpacking import as_line, pruned
from spark_emb.reading.records import Request

LARGEST_WHOLE = 8 << 20  # a first object that is larger is streamed
_LONG_HEAD = 1 << 16
_KEY = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*+")\s*:\s*')
_NETWORK_LISTS = {key for network in NETWORKS for key in network.lists}


class _OpenList(NamedTuple):
    start: int
    keys: list[str]
    before: list[Record]  # for each object around the list, the fields that come first


def _open_list(head: bytes, request: Request) -> _OpenList | None:
    """The list of records inside which `head` ends, if the first object is that long."""
    text, at = head.decode(errors="surrogateescape"), 0
    keys: list[str] = []
    before: list[Record] = [{}]
    decoder = json.JSONDecoder(strict=False)
    while found := _KEY.match(text, at):
        key, at = "", found.end()
        try:
            key = decoder.decode(found[1])
            before[-1][key], at = decoder.raw_decode(text, at)
        except ValueError, RecursionError:
            keys.append(key)
            path = ".".join(keys)
            if request.text_column is None:
                is_on_the_way = path in _NETWORK_LISTS
            else:
                is_on_the_way = request.text_column.lower().startswith(f"{path.lower()}.")
            if is_on_the_way and text.startswith("[", at):
                return _OpenList(len(text[:at].encode(errors="surrogateescape")), keys, before)
            if not is_on_the_way or not text.startswith("{", at):
                break
            before.append({})
    return None


def _surroundings(place: _OpenList, request: Request) -> tuple[bytes, bytes]:
    """What to write around an item so that the requested paths lead to it, and to the fields before its list."""
    record: Any = None
    for key, fields in zip(place.keys[::-1], place.before[::-1], strict=True):
        record = {name: value for name, value in fields.items() if name != key} | {key: record}
    paths = [request.text_column or "", *request.columns]
    opening, _, closing = as_line(pruned(record, paths)).rpartition(b"null")
    return opening, closing


def _streamed(chunks: Iterator[bytes], place: _OpenList, request: Request) -> Iterator[bytes]:
    """`chunks` start at the list's bracket."""
    opening, closing = _surroundings(place, request) if request.text_column else (b"", b"")
    rest: list[bytes] = []
    step = max(BLOCK_BYTES // (len(opening) + 1), 64)  # so that a piece stays small with its repeated openings
    yield opening
    for lines in flattened(chunks, rest):
        for start in range(0, len(lines), step):
            yield lines[start : start + step].replace(b"\n", closing + b"\n" + opening)
    yield closing
    # What is left of the object makes a line of its own, which is no record.
    later = flattened(itertools.chain([b'{"":' * len(place.keys) + b"0"], rest, chunks))
    for lines in later:
        if b"\n" in lines:
            yield lines[lines.index(b"\n") :]
            yield from later


def _lines(chunks: Iterator[bytes], request: Request, as_they_are: bool) -> Iterator[bytes]:
    first = b""
    while len(first) < LARGEST_WHOLE and (chunk := next(chunks, b"")):
        first += chunk
    start = opening_length(first)
    if len(first) >= LARGEST_WHOLE and (place := _open_list(first[start:], request)):
        return _streamed(itertools.chain([first[start + place.start :]], chunks), place, request)
    if as_they_are:
        return itertools.chain([first], chunks)
    return flattened(itertools.chain([first[start:]], chunks))


def blocks_of_records(name: str, stream: Any, head: bytes, request: Request, starts_file: bool) -> Iterator[Block]:
    """Blocks in which each line is a record, or a line's worth of them."""
    as_they_are = not starts_file or is_json_lines(head)
    may_be_one_object = starts_file and len(head) >= _LONG_HEAD and b"\n" not in head.strip()
    if as_they_are and not may_be_one_object:
        return blocks_of_lines(name, stream.readinto, len(head))
    chunks = iter(functools.partial(stream.read, BLOCK_BYTES), b"")
    return blocks_of_lines(name, reading_from(_lines(chunks, request, as_they_are)), len(head))
