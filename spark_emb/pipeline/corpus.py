"""Deal the documents to the partitions once, and keep them in order, sorted by the round that trains them."""

import bisect
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from spark_emb.engines.interface import Dataset, Shared
from spark_emb.engines.parcels import Allowance, Shelf, pack
from spark_emb.pipeline.encoding import Encoded
from spark_emb.pipeline.plan import CELL_TOKENS, SORTED_IN_MEMORY, Plan
from spark_emb.pipeline.sharing import shares
from spark_emb.settings import Settings
from spark_emb.training.documents import Documents
from spark_emb.training.narrowing import Presence, PresenceCounter
from spark_emb.training.schedule import Round
from spark_emb.training.tables import Objective

_PROBE_TOKENS, _HELD_OUT_TOKENS = 50_000, 1_000_000
_SAMPLES = "samples"
Span = tuple[float, float]  # of places in an epoch


class Cell(NamedTuple):
    """A partition's documents whose place is from `start` up to the next cell's."""

    start: float
    documents: Documents


@dataclass(frozen=True)
class Samples:
    """The little of the corpus that the driver holds."""

    warm_up: Documents
    probe: Documents
    held_out: Documents


@dataclass(frozen=True)
class _Sorting:
    """How a partition divides its documents. Those that are held out have places from 1 to 2."""

    round_starts: list[float]  # in every epoch but the first, which splits its first round further
    cuts: list[float]  # between cells
    spans: list[Span]  # that a round trains on only the rows of
    sampled: list[Span]

    @staticmethod
    def of(plan: Plan, tokens: int, holdout: float) -> _Sorting:
        cells = -(-tokens // (plan.partitions * CELL_TOKENS))
        edges = {edge for step in plan.steps for edge in (step.start, step.stop)}
        round_starts = np.linspace(0, 1, plan.rounds + 1)[:-1].tolist()
        cuts = sorted(edges.union(np.linspace(0, 1, cells + 1).tolist()))
        spans = [] if plan.is_whole else sorted({(step.start, step.stop) for step in plan.steps[1:]})
        first = max(plan.steps[0].stop, min(1, _PROBE_TOKENS / tokens))
        sampled: list[Span] = [(0, first), (1, 1 + _HELD_OUT_TOKENS / max(holdout * tokens, 1))]
        return _Sorting(round_starts, cuts, spans, sampled)

    @property
    def branches(self) -> dict[Any, int]:
        """One for the samples, one for each round's cells, and one for each span's Presence."""
        return {key: number for number, key in enumerate([_SAMPLES, *self.round_starts, *self.spans])}

    def round_at(self, place: float) -> float:
        return self.round_starts[bisect.bisect_right(self.round_starts, place) - 1]


def _deal(source: int, batches: Iterable[Documents], partitions: int, seed: int) -> Iterator[tuple[int, Documents]]:
    """Gives each document a partition, and adds a random fraction to its place."""
    random = np.random.default_rng([seed, source])
    for batch in batches:
        documents = Documents(batch.ids, batch.offsets, batch.places + random.random(len(batch.places)))
        order = np.argsort(documents.places)
        for partition, own in shares(random.integers(partitions, size=len(order)), partitions):
            yield partition, documents.take(order[own])


def _sort(
    pieces: Iterable[Documents], sorting: _Sorting, objective: Objective, tokens: int
) -> Iterator[tuple[int, Any]]:
    """Through a shelf, so that a partition need not fit in memory."""
    branches, cell_spans = sorting.branches, list(itertools.pairwise(sorting.cuts))
    shelf, shelved = Shelf(Allowance(SORTED_IN_MEMORY)), [list[int]() for _ in cell_spans]
    counters: dict[Span, PresenceCounter] = {}
    try:
        for piece in pieces:
            for numbers, span in zip(shelved, cell_spans, strict=True):
                if (part := piece.between(*span)).tokens:
                    numbers.append(shelf.put(pack(part)))
            if picked := [part for span in sorting.sampled if (part := piece.between(*span)).tokens]:
                yield branches[_SAMPLES], Documents.joined(picked)
        for numbers, (start, stop) in zip(shelved, cell_spans, strict=True):
            documents = Documents.joined([shelf.get(number) for number in numbers]).in_order()
            if documents.tokens:
                yield branches[sorting.round_at(start)], Cell(start, documents)
            for span in (span for span in sorting.spans if span[0] <= start < span[1]):
                if span not in counters:
                    counters[span] = PresenceCounter(objective, tokens)
                counters[span].add(documents)
                if stop == span[1]:
                    yield branches[span], counters.pop(span).result()
    finally:
        shelf.close()


class Corpus:
    def __init__(self, encoded: Encoded, objective: Shared[Objective], plan: Plan, settings: Settings) -> None:
        self.tokens = tokens = encoded.tokens
        self._sorting = sorting = _Sorting.of(plan, tokens, settings.holdout)
        partitions, seed = plan.partitions, settings.seed
        pieces = encoded.batches.map(lambda source, own: _deal(source, own, partitions, seed)).exchange(partitions)
        branches = pieces.map(lambda _, own: _sort(own, sorting, objective.open(), tokens)).fork(len(sorting.branches))
        self._branches = dict(zip(sorting.branches, branches, strict=True))
        self._presences: dict[Span, Dataset[Presence]] = {}
        picked = Documents.joined(self._branches[_SAMPLES].collect()).in_order()
        pieces.forget()
        warm_up, probe = picked.between(0, plan.steps[0].stop), picked.between(0, min(1, _PROBE_TOKENS / tokens))
        self.samples = Samples(warm_up, probe, picked.between(1, 2))

    def cells(self, step: Round) -> Dataset[Cell]:
        """In order. For a round of the first epoch, its neighbours' may be among them."""
        return self._branches[self._sorting.round_at(step.start)]

    def presences(self, step: Round) -> Dataset[Presence]:
        """One for each partition. They are kept apart, since to reach them an engine may scan all the branches."""
        span = step.start, step.stop
        if span not in self._presences:
            self._presences[span] = self._branches[span].keep()
        return self._presences[span]
