"""Go on training a model on new text, and keep the result in the model's own space."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from spark_emb.analysis.drift import COMPARED_WORDS, cosines, rotation
from spark_emb.engines.interface import Dataset, Engine
from spark_emb.lake.fading import Grown
from spark_emb.pipeline.regrouping import Routes, regroup
from spark_emb.pipeline.results import Trained
from spark_emb.pipeline.sharded import Sharding
from spark_emb.pipeline.stored import StoredModel
from spark_emb.training.shards import Block, ShardMap
from spark_emb.training.subwords import Subwords
from spark_emb.training.tables import Objective, Route
from spark_emb.training.word2vec import WindowModel

# A row keeps this multiple of its share of new evidence. On Wikipedia 3 and 4 did best, and 8 lost quality.
_TRUST = 3.0
_LARGEST_GAIN = 0.25  # so that even a young store keeps its space


class Alignment(NamedTuple):
    """Undoes what moved the space as a whole: a turn, a change of scale, and a shift of the mean word."""

    turn: np.ndarray
    scale: float
    shift: np.ndarray
    cosine: float  # the median, between the aligned vectors and those before

    @staticmethod
    def between(moved: np.ndarray, before: np.ndarray, counts: np.ndarray) -> Alignment:
        dim = moved.shape[1]
        if len(moved) < dim:  # too few to fix a rotation
            turn, scale, shift = np.eye(dim, dtype=np.float32), 1.0, np.zeros(dim, np.float32)
        else:
            turn, scale = rotation(moved, before), float(np.linalg.norm(before) / np.linalg.norm(moved))
            shift = np.average(before - scale * moved @ turn, axis=0, weights=counts + 1).astype(np.float32)
        return Alignment(turn, scale, shift, float(np.median(cosines(before, scale * moved @ turn + shift))))

    def apply(self, block: Block) -> Block:
        assert block.rows is not None
        rows = block.rows[:, : len(self.turn)]
        if block.table == "input":
            return block._replace(rows=rows @ (self.scale * self.turn) + self.shift)
        return block._replace(rows=rows @ (self.turn / self.scale))


class Continuation:
    def __init__(self, engine: Engine, earlier: StoredModel, grown: Grown) -> None:
        self._engine, self._earlier, self._grown = engine, earlier, grown
        self._kept_words = np.flatnonzero(grown.earlier_ids >= 0)
        self._subwords: Subwords | None = None
        self._start: Dataset[Block] | None = None

    def _routes(self) -> Routes:
        """From the stored tables to those that are trained."""
        words, subwords, buckets = self._kept_words, self._subwords, self._earlier.buckets
        earlier_ids = self._grown.earlier_ids[words]
        routes = {"output": [Route.of("output", earlier_ids, words)]}
        if subwords is None or buckets is None:
            return routes | {"input": [Route.of("vectors", earlier_ids, words)]}
        _, ours, theirs = np.intersect1d(subwords.buckets, buckets, assume_unique=True, return_indices=True)
        # Twins share a row, and their mean leaves each word's vector as it was.
        twins = np.bincount(np.concatenate([subwords.word_rows, subwords.bucket_rows]))
        word_rows, bucket_rows = subwords.word_rows[words], subwords.bucket_rows[ours]
        of_words = Route.of("input", earlier_ids, word_rows, 1 / twins[word_rows])
        return routes | {"input": [of_words, Route.of("ngrams", theirs, bucket_rows, 1 / twins[bucket_rows])]}

    def start(self, objective: Objective, sharding: Sharding) -> Dataset[Block]:
        assert isinstance(objective, WindowModel)  # a store takes no other
        self._subwords, dim = objective.subwords, self._earlier.outline.dim
        routes = self._engine.broadcast(self._routes())
        self._start = regroup(self._earlier.blocks, routes, sharding.shard_map, dim, sharding.rows).keep()
        return self._start

    def _gains(self) -> dict[str, np.ndarray]:
        """Training on one day fits that day. A row keeps a part of its move, by how much of its evidence is new."""
        grown, subwords = self._grown, self._subwords
        counts = np.maximum(grown.vocabulary.counts, 1)
        fresh = np.where(grown.earlier_ids >= 0, grown.fresh_counts, counts)
        shares = {"input": fresh / counts, "output": fresh / counts}
        if subwords:
            in_rows = (np.bincount(subwords.parts, np.repeat(c, np.diff(subwords.starts))) for c in (fresh, counts))
            shares["input"] = np.divide(*in_rows)
        else:  # the commonest words have least to learn, and their noise would shift every document's mean
            keep = np.minimum(1, np.sqrt(np.percentile(counts, 99) / counts))
            shares["input"] = np.where(grown.earlier_ids >= 0, shares["input"] * keep, 1)
        if "output" not in self._earlier.tables:  # an imported model's are learnt from nothing
            shares["output"] = np.ones(len(counts))
        return {
            name: np.where(share < 1, np.minimum(_TRUST * share, _LARGEST_GAIN), 1).astype(np.float32)[:, None]
            for name, share in shares.items()
        }

    def _tempered(self, start: Dataset[Block], trained: Dataset[Block]) -> Dataset[Block]:
        shared = self._engine.broadcast(self._gains())

        def temper(_: int, blocks: Iterable[Block]) -> Iterator[Block]:
            gains = shared.open()
            starts: dict[tuple[str, int], np.ndarray] = {}
            for block in blocks:
                assert block.rows is not None
                if (before := starts.pop((block.table, block.first), None)) is None:
                    starts[block.table, block.first] = block.rows
                else:
                    gain = gains[block.table][block.first : block.stop]
                    yield block._replace(rows=before + gain * (block.rows - before))

        return start.chain(trained).map(temper).keep()

    def _alignment(self, start: Dataset[Block], tempered: Dataset[Block]) -> Alignment:
        anchors, dim = self._kept_words[:COMPARED_WORDS], self._earlier.outline.dim
        if not len(anchors):
            return Alignment(np.eye(dim, dtype=np.float32), 1.0, np.zeros(dim, np.float32), 0.0)
        means = self._subwords.means(anchors) if self._subwords else Route.of("input", anchors, np.arange(len(anchors)))
        routes, in_one_shard = (
            self._engine.broadcast({"vectors": [means]}),
            ShardMap.even({"vectors": len(anchors)}, dim, 1),
        )
        before, moved = (regroup(blocks, routes, in_one_shard, dim) for blocks in (start, tempered))
        counts = self._grown.vocabulary.counts[anchors]

        def align(_: int, blocks: Iterable[Block]) -> list[Alignment]:
            both = np.concatenate([block.rows for block in blocks])
            return [Alignment.between(both[len(counts) :], both[: len(counts)], counts)]

        return before.chain(moved).map(align).collect()[0]

    def finish(self, trained: Trained) -> tuple[Trained, Alignment]:
        assert self._start
        tempered = self._tempered(self._start, trained.blocks)
        alignment = self._alignment(self._start, tempered)
        return dataclasses.replace(trained, blocks=tempered.each(alignment.apply)), alignment
