"""The commands that run a job, in this process or on Spark."""

import argparse
import sys
from collections.abc import Callable
from typing import Any

from spark_emb import api
from spark_emb.cli.options import Commands, add_command, add_settings, given, printable, show
from spark_emb.errors import SettingError
from spark_emb.settings import EmbedSettings, RefreshSettings, Settings, TokenizeSettings

_EXIT_STATUS = {"rejected": 3, "outdated": 1}


def train(arguments: argparse.Namespace) -> None:
    """Train an embedding."""
    settings = Settings.of(**given(arguments, Settings))
    from spark_emb.pipeline.sources import Inputs
    from spark_emb.pipeline.train import train_to_folder

    outline = train_to_folder(Inputs(arguments.inputs), arguments.output, settings)
    show(arguments, {"words": len(outline.vocabulary), "dim": outline.dim, **outline.info}, [])


def refresh(arguments: argparse.Namespace) -> int:
    """Train a store's next version on what is new, and promote it if it passes the checks."""
    outcome = api.refresh(arguments.inputs, arguments.store, arguments.run_id, **given(arguments, RefreshSettings))
    what = f"Version {outcome['version']} is {outcome['status']}" if outcome["version"] else "Nothing is new"
    what += ", by an earlier run with this id; nothing was read" * outcome["repeated"]
    show(arguments, outcome, [f"{what}. The current version is {outcome['current']}."])
    notes = list(outcome["reasons"] or ())
    if outcome["seen_records"] or outcome["seen_files"]:
        seen = f"{outcome['seen_records']:,} records, and {outcome['seen_files']:,} files without opening them"
        notes.append(f"Passed over as seen: {seen}.")
    for run_id, files in outcome["held_back"].items():
        notes.append(f"The input of the run {run_id} is untrained until --retry or --drop, such as {files[0]}.")
    if changed := outcome["changed_files"]:
        notes.append(
            f"{len(changed)} files have changed since 0.1.0 read them, and count as seen, such as {changed[0]}."
        )
    for note in notes:
        print(note, file=sys.stderr)
    return _EXIT_STATUS.get(outcome["status"], 0)


def embed(arguments: argparse.Namespace) -> None:
    """Write a table of features, one row for each input row."""
    show(
        arguments, api.embed(arguments.model, arguments.inputs, arguments.output, **given(arguments, EmbedSettings)), []
    )


def tokenize(arguments: argparse.Namespace) -> None:
    """Show each document's tokens, or write them as a table."""
    chosen = TokenizeSettings.chosen(**given(arguments, TokenizeSettings))
    settings = TokenizeSettings(**chosen)
    if arguments.model and chosen.keys() & {"tokenizer", "stop_words"}:
        raise SettingError("A model has its own tokenizer and stop words. Pass those or --model, not both.")
    from spark_emb.embedding.model import read_embedding
    from spark_emb.lake.store import find_model
    from spark_emb.pipeline.rows import TokenMapper, each_row, write_rows
    from spark_emb.pipeline.sources import Inputs
    from spark_emb.text.tokenizer import new_tokenizer

    def make(find: Callable[..., Any]) -> tuple[TokenMapper, dict[str, Any]]:
        model = arguments.model
        tokenizer = read_embedding(find_model(model, find)).tokenizer if model else new_tokenizer(find, settings)
        return TokenMapper(tokenizer), {"tokenizer": tokenizer.name}

    def print_tokens(tokens: list[str] | None) -> None:
        show(arguments, tokens, [printable(" ".join(tokens or ()))])

    if arguments.output:
        show(arguments, write_rows(Inputs(arguments.inputs), arguments.output, "tokens", make, settings), [])
    else:
        each_row(Inputs(arguments.inputs), make, settings, print_tokens)


def register(commands: Commands) -> None:
    settings = {train: Settings, refresh: RefreshSettings, embed: EmbedSettings, tokenize: TokenizeSettings}
    parsers = {run: add_command(commands, run) for run in settings}
    parsers[embed].add_argument(
        "model", metavar="MODEL", help="Or ELMo's folder, or a transformer's folder or hub name."
    )
    for run, parser in parsers.items():
        inputs = "Files, folders or globs; with --format table, catalog tables."
        parser.add_argument("inputs", nargs="*" if run is refresh else "+", metavar="INPUT", help=inputs)
        add_settings(parser, settings[run])
    parsers[train].add_argument("--output", required=True, metavar="MODEL", help="Folder to write.")
    parsers[refresh].add_argument("--store", required=True, help="Folder of versions.")
    parsers[refresh].add_argument("--run-id", required=True, help="Names the version; a second run with it adds none.")
    parsers[embed].add_argument("--output", required=True, metavar="TABLE", help="Parquet folder to write.")
    parsers[tokenize].add_argument("--output", metavar="TABLE", help="Parquet folder to write.")
    parsers[tokenize].add_argument("--model", help="Use this model's tokenizer, stop words and phrases.")
