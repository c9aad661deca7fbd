"""The words in which the rules for records are written. The first shape that a record fits says what it is.

A shape's signs, text and post are each a list of templates, and the first whose fields the record all has is taken.
In `"{title}: {user.name}"` both fields must be there and not null. `{kind="like"}` and `{data=[}` also say how the
field's JSON must begin.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from spark_emb.reading.records import NOTICE, Role

Record = dict[str, Any]


class Field(NamedTuple):
    keys: tuple[str, ...]
    opening: str = ""


Template = str | Field


@dataclass(frozen=True)
class Shape:
    signs: tuple[Template, ...] = ()  # the record must have one of these, if any are given,
    text: tuple[Template, ...] = ()  # and one of these
    post: tuple[Template, ...] = ()
    role: Role = Role.ORIGINAL
    note: str | None = None
    is_html: bool = False
    is_packed: bool = False  # it holds records, or is too intricate for templates, and is unpacked in Python first


@dataclass(frozen=True, eq=False)
class Network:
    wrote: Callable[[list[Record]], bool]  # given a file's first records
    shapes: tuple[Shape, ...]
    unpack: Callable[[Record], list[Any] | None]  # what a packed record holds; None for any other
    lists: tuple[str, ...] = ()  # keys under which one document may hold a whole file's records


def notice(kind: str, *signs: str) -> Shape:
    return Shape(signs, note=kind + NOTICE)


def deletion(signs: tuple[str, ...], post: tuple[str, ...]) -> Shape:
    return Shape(signs, post=post, role=Role.DELETION, note="delete" + NOTICE)


def parts_of(template: Template) -> list[Field | str]:
    if isinstance(template, Field):
        return [template]
    parts: list[Field | str] = []
    for path, opening, literal in re.findall(r"\{([^=}]+)=?([^}]*)\}|([^{]+)", template):
        parts.append(literal or Field(tuple(path.split(".")), opening))
    return parts


def value_at(record: Any, path: str) -> Any:
    for key in path.split("."):
        record = record.get(key) if isinstance(record, dict) else None
    return record


def names_its_text(record: Record) -> bool:
    """As a table made from posts may, and then that column is meant."""
    return any(key.lower() in ("text", "full_text", "tokens") and record[key] is not None for key in record)


def list_at(record: Any, path: str) -> list[Any]:
    value = value_at(record, path)
    return value if isinstance(value, list) else []
