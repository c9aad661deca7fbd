"""One round: shards lend rows, partitions train them, and shards average the changes.

    shards --(Loans)--> partitions --(Changes)--> shards

A single partition that can hold the whole model is its own shard, and then nothing travels.
"""

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from spark_emb.engines.interface import Dataset, Engine
from spark_emb.engines.parcels import Allowance, Shelf
from spark_emb.errors import LostPartitionError
from spark_emb.pipeline.corpus import Cell, Corpus
from spark_emb.pipeline.plan import LOANS_IN_MEMORY, Plan
from spark_emb.pipeline.sharded import Sharding, Shards
from spark_emb.training import shards as messages
from spark_emb.training.averaging import Spectrum
from spark_emb.training.documents import Documents
from spark_emb.training.narrowing import Narrowing, Presence, presence_in
from spark_emb.training.schedule import Round
from spark_emb.training.shards import Block, Change, Loan, Want
from spark_emb.training.spare import zeroed_tables
from spark_emb.training.tables import Effort, Objective, Weights, derive_seed
from spark_emb.training.threads import train_partition

_QUICKLY_PUT_AWAY = 32 << 20
_BYTES_WORTH_A_TOKEN = 32  # putting these away and back takes a fifth of the time that training a token does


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
    steps: list[Round]  # one, unless the partition holds the whole model
    threads: int
    corpus_tokens: int
    keeps_memory: bool

    def _fit(
        self,
        step: Round,
        objective: Objective,
        weights: Weights,
        documents: Iterable[Documents],
        stream: int,
        threads: int,
    ) -> Effort:
        seed = derive_seed(self.sharding.seed, step.epoch, int(step.start * 2**40), stream)
        return train_partition(objective, weights, documents, step.rate_at, seed, threads, self.corpus_tokens)

    def train_whole(self, warm_up: float, _: int, values: Iterable[Block | Cell]) -> Iterator[Block | Effort]:
        objective = self.sharding.objective.open()
        weights = {name: table.zeros() for name, table in objective.tables.items()}
        blocks, streamed_cells = _before_cells(values)
        for block in blocks:
            weights[block.table][block.first : block.stop] = self.sharding.rows(block)
        cells = list(streamed_cells) if len(self.steps) > 1 else streamed_cells
        for step in self.steps:
            effort = Effort()
            for comes_first, some in itertools.groupby(cells, lambda cell: cell.start < warm_up):
                is_warm_up = comes_first and step.epoch == 0
                documents, threads = (cell.documents for cell in some), 1 if is_warm_up else self.threads
                effort = effort.plus(self._fit(step, objective, weights, documents, int(comes_first), threads))
            yield effort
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
        loans, cells = _before_cells(values)
        presence = next(loans)
        if not len(presence.words):
            return
        narrowing = Narrowing(self.sharding.objective.open(), presence)
        step, tables = self.steps[0], narrowing.objective.tables
        shelf = Shelf(Allowance(LOANS_IN_MEMORY))
        with contextlib.closing(shelf), zeroed_tables(tables, self.keeps_memory) as weights:
            shelved, missing_rows = [], sum(map(len, narrowing.rows.values()))
            for loan in loans:
                missing_rows -= len(loan.values.scales)
                if loan.start + len(loan.values.scales) <= tables[loan.table].rows:
                    loan.values.add_to(weights[loan.table], loan.own_rows, tables[loan.table])
                    shelved.append(shelf.hold(loan, loan.values.codes.nbytes))
            if missing_rows:
                raise LostPartitionError("An executor was lost, and the input gave other records when read again.")
            own = (narrowing.renumbered(cell.documents) for cell in cells if step.start <= cell.start < step.stop)
            effort = self._fit(step, narrowing.objective, weights, own, partition, self.threads)
            yield from ((shard, effort) for shard in range(self.sharding.shard_map.shards))
            yield from messages.changes_of(weights, tables, narrowing.rows, (fetch() for fetch in shelved))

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
        self.sharding, self.plan = sharding, plan
        self._engine, self._corpus, self._objective = engine, corpus, objective
        self._wants: dict[tuple[float, float], Dataset[Want]] = {}

    @functools.cached_property
    def stretches(self) -> list[list[Round]]:
        """The rounds that run at one go. A large model on a short corpus is not put away after every epoch."""
        if not self.plan.is_whole:
            return [[step] for step in self.plan.steps]
        steps = [dataclasses.replace(self.plan.steps[1], start=0.0), *self.plan.steps[2:]]  # with the warm-up
        size, together = sum(table.bytes for table in self._objective.tables.values()), 1
        if self.plan.rounds == 1 and size > _QUICKLY_PUT_AWAY and not self._corpus.samples.held_out.tokens:
            together = math.ceil(size / (_BYTES_WORTH_A_TOKEN * self._corpus.tokens))
        return [steps[first : first + together] for first in range(0, len(steps), together)]

    def begin(self, blocks: Dataset[Block]) -> Shards:
        self._wants.clear()
        return self.sharding.settle(blocks, with_spectra=not self.plan.is_whole)

    def _cores(self, threads: int) -> int:
        return min(threads, self._engine.cluster.most_threads)

    def _train_whole(self, shards: Shards, tasks: _Tasks) -> Shards:
        warm_up = self.plan.steps[0].stop
        inputs = shards.blocks.chain(self._corpus.cells(tasks.steps[0]))
        trained = inputs.map(functools.partial(tasks.train_whole, warm_up), cores=self._cores(tasks.threads))
        return self.sharding.settle(trained, with_spectra=False)

    def _warm_up_text(self) -> tuple[Dataset[Presence], Dataset[Cell]]:
        documents = self._corpus.samples.warm_up
        presence = presence_in([documents], self._objective, self._corpus.tokens)
        return self._engine.spread([presence]), self._engine.spread([Cell(0.0, documents)])

    def run(self, shards: Shards, steps: list[Round], caution: int) -> Shards:
        """Each degree of `caution` halves the learning rate, and leaves the damping as strong as it was."""
        steps = [dataclasses.replace(step, first_rate=step.first_rate / 2**caution) for step in steps]
        step = steps[0]
        threads = 1 if step.is_warm_up and not self.plan.is_whole else self.plan.threads
        keeps_memory = self.plan.has_memory_to_spare and step.progress(step.stop) < 1
        tasks = _Tasks(self.sharding, steps, threads, self._corpus.tokens, keeps_memory)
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
        loans = wants.chain(shards.blocks).map(tasks.lend).exchange(presences.partitions, ordered=False)
        changes = presences.chain(loans, cells).map(tasks.train, cores=self._cores(threads)).exchange(shard_count)
        loans.forget()
        averaged = changes.chain(shards.blocks).map(
            functools.partial(tasks.average, shards.verdict.spectra, 2**caution)
        )
        result = self.sharding.settle(averaged, with_spectra=True)
        changes.release()
        loans.release()
        return result
