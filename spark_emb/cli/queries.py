"""The commands that read a model. Only a table of neighbours, or events that need Spark, start Java."""

from __future__ import annotations

import argparse
import dataclasses
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from spark_emb import api
from spark_emb.cli.options import Commands, add_command, add_settings, given, printable, show
from spark_emb.errors import SettingError
from spark_emb.settings import RANKINGS, EventSettings, NeighborSettings, RunSettings
from spark_emb.storage import without_secrets

if TYPE_CHECKING:
    from spark_emb.analysis.evaluation import Score
    from spark_emb.embedding.model import Embedding


def _as_json(found: list[tuple[str, float]], measure: str = "cosine") -> list[dict[str, Any]]:
    return [{"word": word, measure: round(value, 6)} for word, value in found]


def _as_lines(found: list[tuple[str, float]], indent: str = "") -> list[str]:
    return [f"{indent}{value:.3f}  {printable(word)}" for word, value in found]


def _read_among(file: str, embedding: Embedding) -> list[str]:
    from spark_emb.engines.choosing import run_job
    from spark_emb.pipeline.among import read_among

    words = run_job(lambda engine: read_among(engine, file, embedding.info), RunSettings())
    if unknown := embedding.outline.marked(words)[1]:
        print(f"The model lacks {unknown:,} of the words in {without_secrets(file)}.", file=sys.stderr)
    return words


def _all_neighbors(arguments: argparse.Namespace) -> None:
    if arguments.words or not arguments.output:
        raise SettingError("--all takes no words, and needs --output.")
    k, settings = 20 if arguments.k is None else arguments.k, given(arguments, NeighborSettings)
    show(arguments, api.write_neighbors(arguments.model, arguments.output, k, among=arguments.among, **settings), [])


def neighbors(arguments: argparse.Namespace) -> None:
    """Show the words that are most like a word, or go with it; or write those of all words as a table."""
    if arguments.all:
        return _all_neighbors(arguments)
    if not arguments.words or arguments.output:
        raise SettingError("Name some words, or pass --all and --output.")
    from spark_emb.embedding.ranking import SIMILAR, chosen_ranking

    embedding, k = api.load(arguments.model), 10 if arguments.k is None else arguments.k
    by = chosen_ranking(NeighborSettings.of(**given(arguments, NeighborSettings)).by, embedding.info)
    among = _read_among(arguments.among, embedding) if arguments.among else None
    found = dict(zip(arguments.words, embedding.neighbors(arguments.words, k, by=by, among=among), strict=True))
    lines = (line for word, nearest in found.items() for line in (word, *_as_lines(nearest, "  ")))
    measure = "cosine" if by == SIMILAR else "score"
    return show(arguments, {word: _as_json(nearest, measure) for word, nearest in found.items()}, lines)


def analogy(arguments: argparse.Namespace) -> None:
    """A is to B as C is to what?"""
    found = api.load(arguments.model).analogy(arguments.a, arguments.b, arguments.c, arguments.k)
    show(arguments, _as_json(found), _as_lines(found))


def next_(arguments: argparse.Namespace) -> None:
    """Show the likeliest next words, by an n-gram language model."""
    found = api.load(arguments.model).next_words(" ".join(arguments.text), arguments.k)
    show(arguments, _as_json(found, "probability"), _as_lines(found))


def _score_line(score: Score) -> str:
    value = "unknown" if score.score is None else f"{score.score:.4f}"
    beside = "" if score.popularity is None else f", against {score.popularity:.4f} by popularity"
    covering = f"covering {score.covered:,} of {score.items:,} ({score.covered / score.items:.1%})"
    return f"{score.file}: {score.measure} {value}{beside}, {covering}"


def evaluate(arguments: argparse.Namespace) -> None:
    """Score a model on files of analogies, of rated word pairs, or of held-out events."""
    embedding, settings = api.load(arguments.model), EventSettings.chosen(**given(arguments, EventSettings))
    scores = [api.evaluate(embedding, file, by=arguments.by, **settings) for file in arguments.files]
    show(arguments, [dataclasses.asdict(score) for score in scores], map(_score_line, scores))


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
    parsers[neighbors].add_argument("words", nargs="*", metavar="WORD")
    parsers[neighbors].add_argument("-k", type=int, help="How many for each word. Default: 10, or 20 with --all.")
    parsers[neighbors].add_argument("--among", metavar="FILE", help="Rank only these: one to a line, or a table.")
    parsers[neighbors].add_argument("--all", action="store_true", help="Write every word's neighbours to --output.")
    parsers[neighbors].add_argument("--output", metavar="TABLE", help="Parquet folder to write.")
    add_settings(parsers[neighbors], NeighborSettings)
    for name in "abc":
        parsers[analogy].add_argument(name, metavar=name.upper())
    parsers[next_].add_argument("text", nargs="+", metavar="TEXT")
    for run in (analogy, next_):
        parsers[run].add_argument("-k", type=int, default=10, help="How many words to show. Default: 10.")
    parsers[evaluate].add_argument("files", nargs="+", metavar="FILE")
    parsers[evaluate].add_argument("--by", choices=RANKINGS, help="How events are ranked. Default: as for neighbors.")
    add_settings(parsers[evaluate], EventSettings)
