"""One round in Spark: send out the weights, train every partition, and sum the changes on the executors."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from pyspark.resource import ResourceProfileBuilder, TaskResourceRequests

from spark_emb.spark.cluster import Layout
from spark_emb.spark.corpus import Cell, Corpus, documents_between
from spark_emb.spark.workspace import Packer, Parcel, Workspace, workspace
from spark_emb.training.averaging import Changes
from spark_emb.training.schedule import Round
from spark_emb.training.tables import Effort, Objective, Weights, derive_seed
from spark_emb.training.threads import train_partition
from spark_emb.training.transfer import blocks_of, change_of, receive, summed

# Blocks that one action brings to the driver: at 8 MB each, far below Spark's limit and its smallest heap.
_BLOCKS_AT_ONCE = 16

# A block's number; then a partition's change to it and, with block 0, the partition's effort.
Reply = tuple[int, tuple[Parcel[Any], dict[int, Effort]]]


@dataclass(frozen=True)
class _Task:
    objective: Parcel[Objective]
    weights: list[Parcel[np.ndarray]]
    step: Round
    seed: int
    threads: int
    tokens: int
    packer: Packer

    def __call__(self, partition: int, cells: Iterable[Cell]) -> Iterator[Reply]:
        objective, step = self.objective.open(), self.step
        blocks = blocks_of(objective.tables)
        weights = {name: table.zeros() for name, table in objective.tables.items()}
        for block, start in zip(blocks, self.weights, strict=True):
            weights[block.table][block.rows] = start.open()
        documents, seed = documents_between(cells, step.start, step.stop), derive_seed(self.seed, partition)
        effort = train_partition(objective, weights, documents, step.rate_at, seed, self.threads, self.tokens)
        for number, (block, start) in enumerate(zip(blocks, self.weights, strict=True)):
            change = change_of(weights[block.table][block.rows], start.open(), objective.tables[block.table].dim)
            yield number, (self.packer.pack(change), {} if number else {partition: effort})


def _sum_block(packer: Packer, number: int, replies: Iterable[Reply]) -> Iterator[Reply]:
    efforts: dict[int, Effort] = {}

    def changes() -> Iterator[Any]:
        for _, (change, effort) in replies:
            efforts.update(effort)
            yield change.open()

    yield number, (packer.pack(summed(changes())), efforts)


class SparkRounds:
    def __init__(self, space: Workspace, corpus: Corpus, objective: Objective, layout: Layout, seed: int) -> None:
        self._context, self._corpus, self._layout, self._seed = space.context, corpus, layout, seed
        self._objective, self._blocks = space.broadcast(objective), blocks_of(objective.tables)
        self._profile = None
        if layout.task_cpus:
            self._profile = ResourceProfileBuilder().require(TaskResourceRequests().cpus(layout.task_cpus)).build

    def _replies(self, space: Workspace, task: _Task) -> Iterator[Reply]:
        trained, count = self._corpus.cells.mapPartitionsWithIndex(task), len(self._blocks)
        if self._profile:
            trained = trained.withResources(self._profile)
        if self._layout.partitions == 1 and (space.packer.folder or count <= _BLOCKS_AT_ONCE):
            yield from trained.collect()  # there is nothing to sum
            return
        sums = space.shuffled(trained, count).mapPartitionsWithIndex(functools.partial(_sum_block, space.packer))
        for first in range(0, count, _BLOCKS_AT_ONCE):
            yield from self._context.runJob(sums, iter, list(range(first, min(first + _BLOCKS_AT_ONCE, count))))

    def __call__(self, weights: Weights, step: Round, changes: Changes) -> Effort:
        efforts: dict[int, Effort] = {}
        seed = derive_seed(self._seed, step.epoch, int(step.start * 2**40))
        with workspace(self._context) as space:
            sent = [space.broadcast(weights[block.table][block.rows]) for block in self._blocks]
            task = _Task(self._objective, sent, step, seed, self._layout.threads, self._corpus.tokens, space.packer)
            for number, (change, effort) in self._replies(space, task):
                receive(changes, self._blocks[number], change.open())
                efforts |= effort
        return functools.reduce(Effort.plus, (efforts[partition] for partition in sorted(efforts)))
