"""A model that lives in shards, and the ways to look at it without moving it."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from spark_emb.engines.interface import Dataset, Engine, Shared
from spark_emb.training.averaging import Spectrum, spectra
from spark_emb.training.documents import Documents
from spark_emb.training.narrowing import Narrowing, presence_in
from spark_emb.training.shards import Block, Loan, ShardMap, Want, borrowed, is_sound, is_wanted, lend, rows_of
from spark_emb.training.tables import Effort, Objective, Weights, whole_views

_BLOCKS, _REPORTS = range(2)


@dataclass(frozen=True)
class Sample:
    """Some documents, and the small model that is enough to judge them."""

    objective: Objective
    rows: dict[str, np.ndarray]
    documents: Documents

    @staticmethod
    def of(documents: Documents, objective: Objective, corpus_tokens: int, every_word: bool = False) -> Sample:
        presence = None if every_word else presence_in([documents], objective, corpus_tokens)
        narrowing = Narrowing(objective, presence)
        return Sample(narrowing.objective, narrowing.rows, narrowing.renumbered(documents))

    @property
    def wants(self) -> list[Want]:
        return [Want(0, name, 0, rows, finely=True) for name, rows in self.rows.items()]


class Verdict(NamedTuple):
    """On the weights that some rounds left."""

    efforts: list[Effort]  # of the rounds
    loss: float  # of the probe; not a number if any weight has diverged
    spectra: dict[str, Spectrum]


class Shards(NamedTuple):
    blocks: Dataset[Block]
    verdict: Verdict


def _in_one_place[T](values: Dataset[Any], task: Callable[[Iterable[Any]], T]) -> T:
    if values.partitions == 1:
        return values.map(lambda _, own: [task(own)]).collect()[0]
    gathered = values.each(lambda value: (0, value)).exchange(1)
    result = _in_one_place(gathered, task)
    gathered.release()
    return result


@dataclass(frozen=True)
class Sharding:
    """What every task knows of the model."""

    objective: Shared[Objective]
    shard_map: ShardMap
    probe: Shared[Sample]
    seed: int

    def rows(self, block: Block) -> np.ndarray:
        return block.rows if block.rows is not None else rows_of(block, self.objective.open().tables, self.seed)

    def initial_blocks(self, engine: Engine) -> Dataset[Block]:
        shards = range(self.shard_map.shards)
        addressed = [(shard, block) for shard in shards for block in self.shard_map.blocks(shard)]
        return engine.spread([addressed]).flat(iter).exchange(len(shards))

    def _loans(self, block: Block, rows: np.ndarray, sample: Sample) -> Iterator[Loan]:
        return (loan for _, loan in lend(0, block, rows, sample.objective.tables[block.table], sample.wants))

    def _sorted_out(self, _: int, values: Iterable[Block | Effort]) -> Iterator[tuple[int, Any]]:
        probe = self.probe.open()
        for value in values:
            if isinstance(value, Effort):
                yield _REPORTS, value
                continue
            yield _BLOCKS, value
            if not is_sound(value):
                yield _REPORTS, None
            elif any(is_wanted(value, want) for want in probe.wants):
                yield _REPORTS, list(self._loans(value, self.rows(value), probe))

    def _judge(self, with_spectra: bool, reports: Iterable[Effort | list[Loan] | None]) -> Verdict:
        """None stands for a block that has diverged."""
        probe, reports = self.probe.open(), list(reports)
        efforts = [report for report in reports if isinstance(report, Effort)]
        if None in reports or not np.isfinite(efforts).all():
            return Verdict(efforts, np.nan, {})
        loans = [loan for report in reports if isinstance(report, list) for loan in report]
        tables = probe.objective.tables
        weights = borrowed(tables, loans)
        loss = probe.objective.learner()(whole_views(weights), probe.documents, 0.0, 0.0, self.seed).mean_loss
        if not with_spectra:
            return Verdict(efforts, loss, {})
        with threadpool_limits(1, "blas"):  # its last bits depend on its threads
            return Verdict(efforts, loss, spectra(tables, weights))

    def settle(self, values: Dataset[Any], with_spectra: bool) -> Shards:
        """Keep each shard's Blocks, and judge them on the probe. The values may also hold Efforts."""
        blocks, reports = values.map(self._sorted_out).fork(2, forget_origin=True)
        return Shards(blocks, _in_one_place(reports, functools.partial(self._judge, with_spectra)))

    def inspect[T](self, blocks: Dataset[Block], sample: Shared[Sample], look: Callable[[Sample, Weights], T]) -> T:
        """What `look` makes of a sample's rows, in one task."""

        def lend_all(_: int, own: Iterable[Block]) -> Iterator[Loan]:
            opened = sample.open()
            return (loan for block in own for loan in self._loans(block, self.rows(block), opened))

        def borrow(loans: Iterable[Loan]) -> T:
            opened = sample.open()
            return look(opened, borrowed(opened.objective.tables, loans))

        return _in_one_place(blocks.map(lend_all), borrow)
