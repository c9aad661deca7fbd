"""The commands that convert and draw models. None starts Java."""

import argparse
import sys

from spark_emb import api
from spark_emb.cli.options import Commands, add_command, show
from spark_emb.settings import EXPORT_FORMATS


def import_(arguments: argparse.Namespace) -> None:
    """Make a model of a word2vec, GloVe or fastText file, or of a saved MLlib model."""
    from spark_emb.embedding.folder import MODEL_FOLDER
    from spark_emb.storage import locate

    MODEL_FOLDER.check(locate(arguments.output), arguments.overwrite)
    embedding = api.import_vectors(arguments.file, arguments.limit, arguments.member, arguments.encoding)
    embedding.save(arguments.output, arguments.overwrite)
    facts = embedding.info["imported"]
    lines = [f"Imported {len(embedding):,} vectors of dimension {embedding.dim}, in the format {facts['format']}."]
    if repeated := facts["repeated_words"]:
        lines.append(f"Skipped {repeated:,} repeated words.")
    if cut := facts["repaired_words"]:
        lines.append(f"{cut:,} words end in mid-character. Their last bytes are kept as escapes, such as \\xe3.")
    if facts["dropped_ngrams"]:
        lines.append("Unseen words get no vector, because the file's n-grams are not those of UTF-8.")
    show(arguments, {"words": len(embedding), "dim": embedding.dim, **facts}, lines)


def export(arguments: argparse.Namespace) -> None:
    """Write a model in another tool's format."""
    embedding = api.load(arguments.model)
    respelt = api.export_vectors(embedding, arguments.format, arguments.output, arguments.overwrite)
    if not embedding.is_ranked:
        print("The words are not in order of frequency, so read the file without a limit.", file=sys.stderr)
    if respelt:
        print(f"Replaced white space with _ in {respelt:,} words.", file=sys.stderr)
    show(arguments, {"respelt_words": respelt}, [])


def plot(arguments: argparse.Namespace) -> None:
    """Draw a t-SNE map of words, as PNG, SVG or HTML."""
    from spark_emb.analysis import plotting
    from spark_emb.storage import locate

    embedding, target = api.load(arguments.model), locate(arguments.output)
    drawn = plotting.plot(embedding, target, arguments.words, arguments.around, arguments.overwrite)
    show(arguments, drawn, [f"Drew {drawn['words']:,} words, {drawn['labelled']:,} of them with labels."])


def register(commands: Commands) -> None:
    parsers = {run: add_command(commands, run) for run in (import_, export, plot)}
    for run, parser in parsers.items():
        parser.add_argument("file" if run is import_ else "model", metavar="FILE" if run is import_ else "MODEL")
        parser.add_argument("--output", required=True, metavar="MODEL" if run is import_ else "PATH")
        parser.add_argument("--overwrite", action="store_true", help="Replace an earlier result at the output path.")
    parsers[import_].add_argument("--limit", type=int, metavar="N", help="Stop reading after this many words.")
    parsers[import_].add_argument("--member", metavar="NAME", help="The file to read, in an archive of several.")
    parsers[import_].add_argument("--encoding", default="utf-8", metavar="NAME", help="Of the words. Default: utf-8.")
    parsers[export].add_argument(
        "--format",
        required=True,
        choices=EXPORT_FORMATS,
        help="fasttext writes a .bin, or a .vec if the output is so named.",
    )
    parsers[plot].add_argument("--words", type=int, metavar="N", help="How many. Default: 400, or 2,000 in HTML.")
    parsers[plot].add_argument(
        "--around",
        nargs="+",
        default=(),
        metavar="WORD",
        help="Draw these words' neighbours, not the most frequent words.",
    )
