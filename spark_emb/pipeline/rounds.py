"""One round: shards lend rows, partitions train them, and shards average the changes.

    shards --(Loans)--> partitions --(Changes)--> shards

A single partition that can hold the whole model is its own shard, and then nothing travels.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from spark_emb.engines.interface import Dataset, Engine
from spark_emb.errors import LostPartitionError
from spark_emb.pipeline.corpus import Cell, Corpus
from spark_emb.pipeline.plan import Plan
from spark_emb.pipeline.sharded import Sharding, Shards
from spark_emb.training import shards as messages
from spark_emb.training.averaging import Spectrum
from spark_emb.training.documents import Documents
from spark_emb.training.narrowing import Narrowing, Presence, presence_in
from spark_emb.training.schedule import Round
from spark_emb.training.shards import Block, Change, Loan, Want
from spark_emb.training.tables import Effort, Objective, Weights, derive_seed
from spark_emb.training.threads import train_partition


def _before_cells(values: Iterable[Any]) -> tuple[Iterator[Any], Iterator[Cell]]:
    """Use up the first before starting on the second."""
    values, first_cell = iter(values), []

    def others() -> Iterator[Any]:
        for value in values:
            if isinstance(value, Cell):
                first_cell.append(value)
                return
            yield value

    def cells() -> Iterator[Cell]:
        while first_cell:
            yield first_cell.pop()
        yield from values

    return others(), cells()


@dataclass(frozen=True)
class _Tasks:
    """Each method is a task of one round."""

    sharding: Sharding
    step: Round
    threads: int
    corpus_tokens: int

    def _fit(
        self, objective: Objective, weights: Weights, documents: Iterable[Documents], stream: int, threads: int
    ) -> Effort:
        step = self.step
        seed = derive_seed(self.sharding.seed, step.epoch, int(step.start * 2**40), stream)
        return train_partition(objective, weights, documents, step.rate_at, seed, threads, self.corpus_tokens)

    def train_whole(self, warm_up: float, _: int, values: Iterable[Block | Cell]) -> Iterator[Block | Effort]:
        objective = self.sharding.objective.open()
        weights = {name: table.zeros() for name, table in objective.tables.items()}
        blocks, cells = _before_cells(values)
        for block in blocks:
            weights[block.table][block.first : block.stop] = self.sharding.rows(block)
        for is_warm_up, some in itertools.groupby(cells, lambda cell: cell.start < warm_up):
            threads = 1 if is_warm_up else self.threads
            yield self._fit(objective, weights, (cell.documents for cell in some), int(is_warm_up), threads)
        for block in self.sharding.shard_map.blocks(0):
            yield block._replace(rows=weights[block.table][block.first : block.stop])

    def want(self, partition: int, presences: Iterable[Presence]) -> Iterator[tuple[int, Want]]:
        for presence in presences:
            if len(presence.words):
                needed = Narrowing(self.sharding.objective.open(), presence).rows
                yield from messages.wants_of(partition, needed, self.sharding.shard_map)

    def lend(self, shard: int, values: Iterable[Want | Block]) -> Iterator[tuple[int, Loan]]:
        tables, wants = self.sharding.objective.open().tables, []
        for value in values:
            if isinstance(value, Want):
                wants.append(value)
            else:
                yield from messages.lend(shard, value, self.sharding.rows(value), tables[value.table], wants)

    def train(self, partition: int, values: Iterable[Presence | Loan | Cell]) -> Iterator[tuple[int, Change | Effort]]:
        head, cells = _before_cells(values)
        presence, *loans = head
        if not len(presence.words):
            return
        narrowing = Narrowing(self.sharding.objective.open(), presence)
        if sum(len(loan.values.scales) for loan in loans) != sum(map(len, narrowing.rows.values())):
            raise LostPartitionError("An executor was lost, and the input gave other records when it was read again.")
        tables = narrowing.objective.tables
        weights = messages.borrowed(tables, loans)
        own = (narrowing.renumbered(cell.documents) for cell in cells if self.step.start <= cell.start < self.step.stop)
        effort = self._fit(narrowing.objective, weights, own, partition, self.threads)
        yield from ((shard, effort) for shard in range(self.sharding.shard_map.shards))
        yield from messages.changes_of(weights, tables, narrowing.rows, loans)

    def average(
        self, spectra: dict[str, Spectrum], gain: float, shard: int, values: Iterable[Change | Effort | Block]
    ) -> Iterator[Block | Effort]:
        """The blocks come last."""
        tables, effort = self.sharding.objective.open().tables, Effort()
        changes: dict[tuple[str, int], list[Change]] = {}
        for value in values:
            if isinstance(value, Effort):
                effort = effort.plus(value)
            elif isinstance(value, Change):
                changes.setdefault((value.table, value.block), []).append(value)
            elif own := changes.pop((value.table, value.first), None):
                rows, name = self.sharding.rows(value), value.table
                yield messages.averaged(value, rows, tables[name], own, gain * effort.work, spectra[name])
            else:
                yield value
        if shard == 0:
            yield effort


class Rounds:
    def __init__(self, engine: Engine, sharding: Sharding, corpus: Corpus, plan: Plan, objective: Objective) -> None:
        self.sharding, self.plan, self.steps = sharding, plan, plan.steps
        self._engine, self._corpus, self._objective = engine, corpus, objective
        self._wants: dict[tuple[float, float], Dataset[Want]] = {}
        if plan.is_whole:  # the first round's task does the warm-up too
            self.steps = [dataclasses.replace(plan.steps[1], start=0.0), *plan.steps[2:]]

    def begin(self, blocks: Dataset[Block]) -> Shards:
        self._wants.clear()
        return self.sharding.settle(blocks, with_spectra=not self.plan.is_whole)

    def _train_whole(self, shards: Shards, tasks: _Tasks) -> Shards:
        warm_up = self.plan.steps[0].stop if tasks.step.epoch == 0 else 0.0
        inputs = shards.blocks.chain(self._corpus.cells(tasks.step))
        trained = inputs.map(functools.partial(tasks.train_whole, warm_up), cores=tasks.threads)
        return self.sharding.settle(trained, with_spectra=False)

    def _warm_up_text(self) -> tuple[Dataset[Presence], Dataset[Cell]]:
        documents = self._corpus.samples.warm_up
        presence = presence_in([documents], self._objective, self._corpus.tokens)
        return self._engine.spread([presence]), self._engine.spread([Cell(0.0, documents)])

    def run(self, shards: Shards, step: Round, caution: int) -> Shards:
        """Each degree of `caution` halves the learning rate, and leaves the damping as strong as it was."""
        step = dataclasses.replace(step, first_rate=step.first_rate / 2**caution)
        threads = 1 if step.is_warm_up and not self.plan.is_whole else self.plan.threads
        tasks = _Tasks(self.sharding, step, threads, self._corpus.tokens)
        if self.plan.is_whole:
            return self._train_whole(shards, tasks)

        shard_count = self.sharding.shard_map.shards
        if step.is_warm_up:
            presences, cells = self._warm_up_text()
            wants = presences.map(tasks.want).exchange(shard_count)
        else:
            presences, cells, span = self._corpus.presences(step), self._corpus.cells(step), (step.start, step.stop)
            if span not in self._wants:
                self._wants[span] = presences.map(tasks.want).exchange(shard_count).keep()
            wants = self._wants[span]
        loans = wants.chain(shards.blocks).map(tasks.lend).exchange(presences.partitions)
        changes = presences.chain(loans, cells).map(tasks.train, cores=threads).exchange(shard_count)
        loans.forget()
        averaged = changes.chain(shards.blocks).map(
            functools.partial(tasks.average, shards.verdict.spectra, 2**caution)
        )
        result = self.sharding.settle(averaged, with_spectra=True)
        changes.release()
        loans.release()
        return result
