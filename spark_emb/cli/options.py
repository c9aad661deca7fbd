"""Flags made from the declared settings, and the two forms that a result is shown in."""

import argparse
import dataclasses
import json
from collections.abc import Callable, Iterable
from typing import Any

from spark_emb.settings import Declaration, Declared, flag

type Commands = argparse._SubParsersAction[argparse.ArgumentParser]


def add_command(commands: Commands, run: Callable[[argparse.Namespace], object]) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        run.__name__.rstrip("_"), help=run.__doc__, description=run.__doc__, allow_abbrev=False
    )
    parser.add_argument("--json", action="store_true", help="Print the result as JSON.")
    parser.set_defaults(run=run)
    return parser


def _key_and_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("write it as KEY=VALUE")
    return key, value


def default_text(field: dataclasses.Field[Any]) -> str:
    declared: Declaration = field.metadata["declaration"]
    if field.default is None or field.default is dataclasses.MISSING:
        return declared.unset
    if declared.kind is tuple:
        return " ".join(map(str, field.default))
    return "off" if field.default is False else str(field.default)


def _shape(declared: Declaration) -> dict[str, Any]:
    shapes: dict[type, dict[str, Any]] = {
        bool: {"action": argparse.BooleanOptionalAction},
        tuple: {"type": int, "nargs": 2, "metavar": ("MIN", "MAX")},
        dict: {"type": _key_and_value, "action": "append", "metavar": "K=V"},
        list: {"action": "extend", "nargs": "+", "metavar": "TEXT"},
        str: {"metavar": "|".join(declared.choices) or "TEXT"},
    }
    return shapes.get(declared.kind, {"type": declared.kind, "metavar": "N" if declared.kind is int else "X"})


def add_settings(parser: argparse.ArgumentParser, settings: type[Declared]) -> None:
    parser.add_argument("--config", metavar="FILE", help="TOML file of settings. A flag beats the file.")
    groups: dict[str, Any] = {}
    for field in dataclasses.fields(settings):
        declared = field.metadata["declaration"]
        if declared.group not in groups:
            groups[declared.group] = parser.add_argument_group(declared.group)
        meaning = f"{declared.meaning} Default: {default_text(field)}."
        groups[declared.group].add_argument(flag(field.name), dest=field.name, help=meaning, **_shape(declared))


def given(arguments: argparse.Namespace, settings: type[Declared]) -> dict[str, Any]:
    values = {name: getattr(arguments, name) for name in settings.declarations()}
    return values | {"config": arguments.config, "conf": dict(values["conf"] or ()) or None}


def printable(word: str) -> str:
    """Keeps a token's control characters out of the terminal."""
    return "".join(repr(c)[1:-1] if c < " " or "\x7f" <= c <= "\x9f" else c for c in word)


def show(arguments: argparse.Namespace, result: Any, lines: Iterable[str]) -> None:
    for line in [json.dumps(result, ensure_ascii=False)] if arguments.json else lines:
        print(line)
