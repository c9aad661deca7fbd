"""The commands that run Spark."""

import argparse

from spark_emb.cli.options import Commands, add_command, add_settings, given, show
from spark_emb.settings import Settings

_INPUT_HELP = "Files, folders or globs; with --format table, catalog tables."


def train(arguments: argparse.Namespace) -> None:
    """Train an embedding."""
    settings = Settings.of(**given(arguments, Settings))
    from spark_emb.spark.sources import Inputs
    from spark_emb.spark.train import train as run

    embedding = run(Inputs(arguments.inputs), arguments.output, settings)
    show(arguments, {"words": len(embedding), "dim": embedding.dim, **embedding.info}, [])


def register(commands: Commands) -> None:
    parser = add_command(commands, train)
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help=_INPUT_HELP)
    parser.add_argument("--output", required=True, metavar="MODEL", help="Folder to write.")
    add_settings(parser, Settings)
