"""The commands that look after a store."""

from __future__ import annotations

import argparse
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

from spark_emb import api
from spark_emb.cli.options import Commands, add_command, add_settings, given, printable, show
from spark_emb.disclosure import cause_of
from spark_emb.errors import InputError, ModelError, SettingError
from spark_emb.settings import RunSettings

if TYPE_CHECKING:
    from spark_emb.lake.store import Store


def compare(arguments: argparse.Namespace) -> None:
    """Show how far a model has moved from an earlier one."""
    found = api.compare(arguments.old, arguments.new, arguments.k)
    lines = [
        f"Median cosine: {found.cosine:.3f} as stored, {found.aligned_cosine:.3f} aligned",
        f"Neighbour overlap: {found.neighbor_overlap:.1%}",
        f"New words: {found.new_words:,}  {' '.join(found.commonest_new)}",
        f"Lost words: {found.lost_words:,}  {' '.join(found.commonest_lost)}",
        "Moved most:",
        *(f"  {cosine:.3f}  {word}" for word, cosine in found.moved),
    ]
    show(arguments, dataclasses.asdict(found), map(printable, lines))


def _store(name: str) -> tuple[Store, str | None]:
    from spark_emb.lake.store import split_version

    store, version = split_version(name)
    if store is None:
        raise ModelError(f"{name} is not in a store.")
    return store, version


def promote(arguments: argparse.Namespace) -> None:
    """Make a version current: roll back, or accept a rejected candidate."""
    store, version = _store(arguments.version)
    if not version:
        raise SettingError(f"Name the version, as in {store}@VERSION.")
    store.promote(version)
    show(arguments, {"current": version}, [f"The current version is {version}."])


def versions(arguments: argparse.Namespace) -> None:
    """List a store's versions, oldest first."""
    store, _ = _store(arguments.store)
    current, held = store.history(may_be_damaged=True).current, set(filter(store.holds, store.versions()))
    entries = sorted((entry for name, entry in store.ledger().items() if name in held), key=lambda e: e["created"])
    rows = [
        {"current": e["version"] == current, **{key: e[key] for key in ("version", "parent", "reasons")}}
        for e in entries
    ]
    show(
        arguments,
        rows,
        (f"{'*' if row['current'] else ' '} {row['version']}{'  rejected' * bool(row['reasons'])}" for row in rows),
    )


def prune(arguments: argparse.Namespace) -> None:
    """Delete a store's old versions, but never the current one."""
    pruned = _store(arguments.store)[0].prune(arguments.keep)
    show(arguments, pruned, (f"Deleted {name}" for name in pruned))


def forget(arguments: argparse.Namespace) -> None:
    """Remove words, and phrases that hold them, from a model or from every version of a store."""
    words = list(arguments.word)
    if arguments.words:
        try:
            lines = Path(arguments.words).read_text("utf-8-sig").splitlines()
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read the words in {arguments.words} as UTF-8 text: {cause_of(error)}") from None
        words += filter(None, map(str.strip, lines))
    result = api.forget(arguments.target, words, **given(arguments, RunSettings))
    lines = [f"Removed {count:,} from {name}" for name, count in result["removed"].items()]
    lines += [f"Published {table} again" for table in result["tables"]]
    show(arguments, result, lines or ["No version had these words. They will stay out of later ones."])


def register(commands: Commands) -> None:
    parser = add_command(commands, compare)
    parser.add_argument("old", metavar="OLD")
    parser.add_argument("new", metavar="NEW")
    parser.add_argument("-k", type=int, default=10, help="How many words to show. Default: 10.")
    add_command(commands, promote).add_argument("version", metavar="STORE@VERSION")
    add_command(commands, versions).add_argument("store", metavar="STORE")
    parser = add_command(commands, prune)
    parser.add_argument("store", metavar="STORE")
    parser.add_argument("--keep", type=int, required=True, metavar="N", help="How many of the newest good ones stay.")
    parser = add_command(commands, forget)
    parser.add_argument("target", metavar="MODEL_OR_STORE")
    parser.add_argument("word", nargs="*", metavar="WORD")
    parser.add_argument("--words", metavar="FILE", help="File of more words, one to a line.")
    add_settings(parser, RunSettings)
