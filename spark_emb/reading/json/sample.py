"""What a file's first records show: whose posts they are, how their fields are spelt, and which holds the text."""

import contextlib
import functools
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from spark_emb.errors import InputError
from spark_emb.reading.columns import choose_text_column, find_column, listed
from spark_emb.reading.json.networks import NETWORKS
from spark_emb.reading.json.shapes import Network, Record
from spark_emb.reading.json.unpacking import posts_in, records_in

Keys = tuple[str, ...]
_FEW_RECORDS, _MOST_RECORDS = 50, 5000
_DEEPEST_PATH = 9
_MOST_FIELDS = 300  # an object with more is a map
_FIELD_NAME = re.compile(r"[$@]?\w[\w -]{0,40}(\.\w+)*")
_NEXT_OBJECT = re.compile(r"[ \t,]*\{")
_PREAMBLES = b"```", b"//", b"/*", b"#"
_DECODER = json.JSONDecoder()


class NoTextColumnError(InputError):
    """No record of a file has the text. If the file is small or --text-column was given, all its batches came first."""


def _leaves(value: Any, keys: Keys) -> Iterator[tuple[Keys, Any]]:
    if isinstance(value, dict) and len(keys) < _DEEPEST_PATH:
        for key, inner in value.items():
            yield from _leaves(inner, (*keys, key))
    elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        for item in value[:_FEW_RECORDS]:
            yield from _leaves(item, keys)
    else:
        yield keys, value


def _spellings(value: Any, path: str) -> Iterator[Keys]:
    """A key may itself hold dots."""
    for fields in records_in(value)[:_FEW_RECORDS]:
        for key in fields if isinstance(fields, dict) else ():
            if path == key.lower():
                yield (key,)
            elif path.startswith(f"{key.lower()}."):
                yield from ((key, *keys) for keys in _spellings(fields[key], path[len(key.lower()) + 1 :]))


def _is_map(fields: Record) -> bool:
    """As in {"ann": {"age": 1}, "bob": {"age": 2}}, whose keys are content."""
    if len(fields) > _MOST_FIELDS:
        return True
    layouts = {frozenset(value) if isinstance(value, dict) else None for value in fields.values()}
    return len(fields) > 1 and len(layouts) == 1 and None not in layouts


def _usual_paths(objects: list[Record], prefix: str, depth: int) -> Iterator[str]:
    """A key that most objects share is a field's name. One object alone shows nothing, except at the top."""
    counts = Counter(key for fields in objects if not _is_map(fields) for key in fields)
    for key, count in counts.items():
        if 2 * count <= len(objects) or not _FIELD_NAME.fullmatch(key):
            continue
        values = [fields.get(key) for fields in objects]
        inner = [item for value in values for item in records_in(value) if isinstance(item, dict)]
        below = list(_usual_paths(inner, f"{prefix}{key}.", depth + 1)) if inner[1:] and depth < _DEEPEST_PATH else []
        yield from below or [prefix + key]


class Sample:
    """Parses no more of the lines than it is asked about."""

    def __init__(self, name: str, lines: bytes) -> None:
        self._name, self._has_preamble = name, lines.lstrip().startswith(_PREAMBLES)
        self._cut_lines = self._crowded_lines = self._foreign_lines = 0
        self._unread = self._parse(lines)
        self.first = list(itertools.islice(self._unread, _FEW_RECORDS))
        self.is_small = len(self.first) < _FEW_RECORDS
        self.needs_more = not self.first and self._cut_lines + self._foreign_lines < _FEW_RECORDS

    def _parse(self, lines: bytes) -> Iterator[Record]:
        for raw in lines.splitlines():
            if not (line := raw.decode(errors="replace").lstrip("\ufeff \t")):
                continue
            try:
                value, end = _DECODER.raw_decode(line)
            except ValueError, RecursionError:
                if line.startswith(("{", "[")):
                    self._cut_lines += 1
                else:
                    self._foreign_lines += 1
                continue
            if isinstance(value, dict) and _NEXT_OBJECT.match(line, end):
                self._crowded_lines += 1
            records = [record for record in records_in(value) if isinstance(record, dict)]
            if not records and value != []:
                self._foreign_lines += 1
            yield from records

    @functools.cached_property
    def records(self) -> list[Record]:
        return self.first + list(itertools.islice(self._unread, _MOST_RECORDS))

    def check_layout(self) -> None:
        if 4 * self._crowded_lines > len(self.first):
            raise InputError(
                f"{self._name} has several JSON objects on one line. Put each on its own, as `jq -c .` does."
            )
        if self._has_preamble and not self.first:
            raise InputError(f"{self._name} starts with a comment or a Markdown fence, which is not JSON. Remove it.")
        if len(self.first) == 1:
            record = self.first[0]
            by_row_number = any(isinstance(value, dict) and "0" in value for value in (record, *record.values()))
            has_strings = any(isinstance(value, str) for value in record.values())
            is_wrong = (by_row_number or "columns" in record) and not has_strings
        else:  # a file of one cut record is only counted, like the last line of a longer one
            is_wrong = not self.first and (self._foreign_lines > 0 or self._cut_lines > 1)
        if is_wrong:
            raise InputError(
                f"{self._name} does not hold a JSON object for each record. "
                'From pandas, write it with orient="records".'
            )

    @functools.cached_property
    def networks(self) -> tuple[Network, ...]:
        found = tuple(network for network in NETWORKS if network.wrote(self.first))
        return found or tuple(network for network in NETWORKS if not self.is_small and network.wrote(self.records))

    def unpack_posts(self) -> None:
        """From here on, the records are the posts that they held."""
        posts: list[Record] = []
        for record in self.first:
            with contextlib.suppress(ValueError, RecursionError):
                posts += (post for post in posts_in(record, self.networks) if isinstance(post, dict))
        self.records = self.first = posts[:_FEW_RECORDS]

    @functools.cached_property
    def _values(self) -> dict[Keys, list[Any]]:
        values: dict[Keys, list[Any]] = {}
        for record in self.records:
            for keys, value in _leaves(record, ()):
                values.setdefault(keys, []).append(value)
        return values

    def values_at(self, keys: Keys) -> list[Any]:
        return self._values.get(keys, [])

    def spelling(self, path: str) -> Keys | None:
        """The keys of a field or an object that the records have, given its dotted path in any letter case."""
        known = {".".join(keys): keys for record in self.records for keys in _spellings(record, path.lower())}
        found = find_column(path, list(known))
        return None if found is None else known[found]

    @functools.cached_property
    def usual_paths(self) -> list[str]:
        """The only names that may be shown."""
        return list(_usual_paths(self.records, "", 1))

    def text_path(self, wanted: str | None) -> Keys | None:
        if wanted is not None and (keys := self.spelling(wanted)):
            return keys
        paths = {".".join(keys): keys for keys in self._values}
        values = {path: self._values[keys] for path, keys in paths.items()}
        try:
            return paths[choose_text_column(self._name, list(paths), wanted, lambda: values)]
        except InputError:
            return None  # its message lists every key, and some may be content

    def no_text_column(self, wanted: str | None) -> NoTextColumnError:
        columns = f"Its columns are {listed(self.usual_paths)}." if self.usual_paths else "Its records share no field."
        if wanted is not None:
            return NoTextColumnError(f'{self._name} has no column "{wanted}". {columns} Pass one as --text-column.')
        lengths = {".".join(keys): len(str(values)) for keys, values in self._values.items() if _has_words(values)}
        longest = max(self.usual_paths, key=lambda path: lengths.get(path, 0), default="NAME")
        return NoTextColumnError(
            f'{self._name} has no column "text". {columns} Pass --text-column {longest}, or another name or position.'
        )


def _has_words(values: list[Any]) -> bool:
    return any(isinstance(value, list) or (isinstance(value, str) and " " in value.strip()) for value in values)
