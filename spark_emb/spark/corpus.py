"""Encode the corpus once, shuffle its documents over the partitions, and keep it in ordered cells."""

import itertools
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pyspark import RDD, SparkFiles

from spark_emb.kernels.layout import MAX_DOCUMENT
from spark_emb.kernels.packing import translate
from spark_emb.settings import Settings
from spark_emb.spark.chunks import Chunk, Chunks
from spark_emb.spark.counting import document_hashes, shares
from spark_emb.spark.workspace import Packer, Parcel, Workspace
from spark_emb.text.index import WordIndex
from spark_emb.text.tokens import Tokens
from spark_emb.text.vocabulary import Vocabulary
from spark_emb.training.documents import Documents
from spark_emb.training.loop import Samples

_CELL_TOKENS = 6_000_000
_PROBE_TOKENS, _HELD_OUT_TOKENS = 50_000, 1_000_000


class Cell(NamedTuple):
    """A partition's documents whose place is from `start` up to `stop`. Held-out ones lie from 1 to 2."""

    start: float
    stop: float
    documents: Parcel[Documents]


def documents_between(cells: Iterable[Cell], start: float, stop: float) -> Iterator[Documents]:
    for cell in cells:
        if cell.start < stop and start < cell.stop:
            yield cell.documents.open().between(start, stop)


@dataclass(frozen=True)
class Corpus:
    cells: "RDD[Cell]"
    tokens: int

    def samples(self, warm_up: float, holdout: float) -> Samples:
        """The first action on the corpus, so it is the one that encodes it."""
        probe = min(1, _PROBE_TOKENS / self.tokens)
        spans = [(0, max(warm_up, probe)), (1, 1 + _HELD_OUT_TOKENS / max(holdout * self.tokens, 1))]

        def pick(cell: Cell) -> list[Documents]:
            return [part for span in spans for part in documents_between([cell], *span)]

        picked = Documents.joined(self.cells.flatMap(pick).collect()).in_order()
        return Samples(picked.between(0, warm_up), picked.between(0, probe), picked.between(1, 2))


def encoded(tokens: Tokens, index: WordIndex, holdout: float = 0) -> Documents:
    """Without unknown words, and with long documents cut up so that they spread over partitions and threads.

    A place is 1 if the document is held out, and else 0.
    """
    ids = np.empty(len(tokens.ids) + 1, np.int32)
    offsets = np.zeros(len(tokens) + len(tokens.ids) // MAX_DOCUMENT + 1, np.int64)
    offsets = offsets[: translate(tokens.ids, tokens.offsets, index.find(tokens.words), ids, offsets) + 1]
    places = np.zeros(len(offsets) - 1)
    if holdout:  # by content, so that no copy of a held-out document is trained on
        places += document_hashes(Tokens(index.words, ids, offsets), index.hashes) < np.uint64(holdout * 2**64)
    return Documents(ids, offsets, places)


def _into_cells(pieces: Iterable[Parcel[Documents]], cuts: list[float], packer: Packer) -> Iterator[Cell]:
    """Sorts through a temporary file, so that a partition need not fit in memory."""
    spans = list(itertools.pairwise(cuts))
    shelves: list[list[int]] = [[] for _ in spans]
    with tempfile.TemporaryFile(dir=SparkFiles.getRootDirectory()) as spool:
        for piece in map(Parcel.open, pieces):
            for shelf, span in zip(shelves, spans, strict=True):
                if (part := piece.between(*span)).tokens:
                    shelf.append(spool.tell())
                    pickle.dump(part, spool, 5)
        for shelf, span in zip(shelves, spans, strict=True):
            parts = []
            for position in shelf:
                spool.seek(position)
                parts.append(pickle.load(spool))
            if parts:
                yield Cell(*span, packer.pack(Documents.joined(parts).in_order()))


def dealt(space: Workspace, batches: "RDD[Documents]", tokens: int, partitions: int, seed: int) -> Corpus:
    """Gives each document a partition, and adds a random fraction to its place."""
    packer, cells = space.packer, -(-tokens // (partitions * _CELL_TOKENS))
    cuts = np.linspace(0, 2, 2 * cells + 1).tolist()

    def deal(source: int, own_batches: Iterable[Documents]) -> Iterator[tuple[int, Parcel[Documents]]]:
        random = np.random.default_rng([seed, source])
        for batch in own_batches:
            documents = Documents(batch.ids, batch.offsets, batch.places + random.random(len(batch.places)))
            order = np.argsort(documents.places)
            for partition, own in enumerate(shares(random.integers(partitions, size=len(order)), partitions)):
                if len(own):
                    yield partition, packer.pack(documents.take(order[own]))

    pieces = space.shuffled(batches.mapPartitionsWithIndex(deal), partitions).values()
    return Corpus(space.kept(pieces.mapPartitions(lambda part: _into_cells(part, cuts, packer))), tokens)


def encode(
    space: Workspace, chunks: Chunks, vocabulary: Vocabulary, tokens: int, partitions: int, settings: Settings
) -> Corpus:
    words, holdout = space.broadcast(vocabulary.words), settings.holdout

    def encode_all(parcels: Iterable[Parcel[Chunk]]) -> Iterator[Documents]:
        index = WordIndex(words.open())
        return (encoded(parcel.open().tokens, index, holdout) for parcel in parcels)

    return dealt(space, chunks.mapPartitions(encode_all), tokens, partitions, settings.seed)
