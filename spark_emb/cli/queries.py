"""The commands that read a model. None starts Java."""

import argparse
import dataclasses
from collections.abc import Iterator
from typing import Any

from spark_emb import api
from spark_emb.cli.options import Commands, add_command, printable, show


def _as_json(found: list[tuple[str, float]], measure: str = "cosine") -> list[dict[str, Any]]:
    return [{"word": word, measure: round(value, 6)} for word, value in found]


def _as_lines(found: list[tuple[str, float]], indent: str = "") -> list[str]:
    return [f"{indent}{value:.3f}  {printable(word)}" for word, value in found]


def neighbors(arguments: argparse.Namespace) -> None:
    """Show the nearest words."""
    found = dict(zip(arguments.words, api.load(arguments.model).neighbors(arguments.words, arguments.k), strict=True))
    lines = (line for word, nearest in found.items() for line in (word, *_as_lines(nearest, "  ")))
    show(arguments, {word: _as_json(nearest) for word, nearest in found.items()}, lines)


def analogy(arguments: argparse.Namespace) -> None:
    """A is to B as C is to what?"""
    found = api.load(arguments.model).analogy(arguments.a, arguments.b, arguments.c, arguments.k)
    show(arguments, _as_json(found), _as_lines(found))


def next_(arguments: argparse.Namespace) -> None:
    """Show the likeliest next words, by an n-gram language model."""
    found = api.load(arguments.model).next_words(" ".join(arguments.text), arguments.k)
    show(arguments, _as_json(found, "probability"), _as_lines(found))


def evaluate(arguments: argparse.Namespace) -> None:
    """Score a model on files of analogies or of rated word pairs."""
    embedding = api.load(arguments.model)
    scores = [api.evaluate(embedding, file) for file in arguments.files]
    lines = (
        f"{score.file}: {score.measure} {'unknown' if score.score is None else format(score.score, '.4f')}, "
        f"covering {score.covered:,} of {score.items:,} ({score.covered / score.items:.1%})"
        for score in scores
    )
    show(arguments, [dataclasses.asdict(score) for score in scores], lines)


def _outline(value: dict[str, Any], indent: str = "") -> Iterator[str]:
    for key, inner in value.items():
        if isinstance(inner, dict) and inner:
            yield f"{indent}{key}:"
            yield from _outline(inner, indent + "  ")
        elif key == "epochs" and isinstance(inner, list):
            for measure in ("loss", "holdout_loss", "holdout_perplexity", "unigram_perplexity"):
                if figures := [f"{epoch[measure]:.3f}" for epoch in inner if measure in epoch]:
                    yield f"{indent}{measure} by epoch: {' '.join(figures)}"
        elif key in ("files", "stop_words") and inner:
            yield f"{indent}{key}: {len(inner)}"
        elif inner not in (None, {}, []):
            yield f"{indent}{key}: {inner}"


def info(arguments: argparse.Namespace) -> None:
    """Describe a model."""
    from spark_emb.embedding.folder import read_manifest
    from spark_emb.lake.store import find_model

    manifest = read_manifest(find_model(arguments.model))
    show(arguments, manifest, _outline({"words": 0, "dim": 0} | manifest | {"files": list(manifest["files"])}))


def register(commands: Commands) -> None:
    parsers = {run: add_command(commands, run) for run in (neighbors, analogy, next_, evaluate, info)}
    for parser in parsers.values():
        parser.add_argument("model", metavar="MODEL")
    parsers[neighbors].add_argument("words", nargs="+", metavar="WORD")
    for name in "abc":
        parsers[analogy].add_argument(name, metavar=name.upper())
    parsers[next_].add_argument("text", nargs="+", metavar="TEXT")
    for run in (neighbors, analogy, next_):
        parsers[run].add_argument("-k", type=int, default=10, help="How many words to show. Default: 10.")
    parsers[evaluate].add_argument("files", nargs="+", metavar="FILE")
