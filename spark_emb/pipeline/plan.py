"""Choose partitions, threads, rounds and shards, so that every task fits in its memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from spark_emb.engines.interface import Cluster
from spark_emb.errors import SettingError
from spark_emb.settings import Settings
from spark_emb.training.narrowing import chances_of
from spark_emb.training.schedule import Round, schedule
from spark_emb.training.shards import BLOCK_BYTES, ShardMap
from spark_emb.training.spare import MOST_SPARE_BYTES
from spark_emb.training.tables import Objective, Table
from spark_emb.training.threads import private_rows

CELL_TOKENS = 6_000_000
SORTED_IN_MEMORY = 64 << 20
LOANS_IN_MEMORY = 128 << 20
_LEAST_TOKENS_PER_PARTITION = 5_000_000  # fewer train for less time than their rows travel
_LEAST_TOKENS_PER_THREAD = 250_000
_MOST_PARTITIONS, _MOST_ROUNDS = 256, 1000
# What the user asks for is granted up to a few, and beyond that only where it has work or cores.
_PARTITIONS_GRANTED, _THREADS_GRANTED, _FEWEST_TOKENS_GRANTED = 64, 16, 20_000
PYTHON_BYTES = 200 << 20
_MOST_SHARD_BYTES = 256 << 20
_COPIES_OF_A_SHARD = 2  # that a task may hold at once
_BYTES_PER_WORD = 8  # that a task needs for every word, present or not
_BYTES_PER_ROW = 64  # beside its numbers: shares, noise and routing
_GIB = 1 << 30


@dataclass(frozen=True)
class Layout:
    """The choices that the vectors depend on, which a resumed run must repeat."""

    partitions: int
    rounds: int  # in an epoch
    is_whole: bool  # one partition holds all the rows, so none is rounded or sent
    cuts: dict[str, list[int]]  # between the shards of each table


@dataclass(frozen=True)
class Plan(Layout):
    threads: int
    steps: list[Round]
    shard_map: ShardMap
    has_memory_to_spare: bool  # so that a worker may keep a round's for the next

    @property
    def layout(self) -> Layout:
        return Layout(self.partitions, self.rounds, self.is_whole, self.cuts)


def default_partitions(cluster: Cluster, tokens: int, threads: int | None) -> int:
    """One to an executor, with all its cores as threads: that moves the least."""
    if cluster.is_one_machine:
        return 1
    slots = cluster.executors * max(1, cluster.cores // (threads or cluster.most_threads))
    return max(1, min(slots, tokens // _LEAST_TOKENS_PER_PARTITION, _MOST_PARTITIONS))


def threads_for(cluster: Cluster, tokens: int, partitions: int, asked: int | None) -> int:
    side_by_side = math.ceil(partitions / cluster.executors)
    useful = tokens // (partitions * _LEAST_TOKENS_PER_THREAD)
    threads = asked or max(1, min(cluster.most_threads, cluster.cores // side_by_side, useful))
    return min(threads, max(_THREADS_GRANTED, cluster.cores))


def _training_bytes(table: Table, rows: int, threads: int) -> int:
    weights = rows * (table.row_bytes + _BYTES_PER_ROW)
    private_copies = threads + 1 if threads > 1 else 0  # one for each thread, and their sum
    return weights + private_copies * min(rows, private_rows(table)) * table.row_bytes


class _Planner:
    def __init__(self, cluster: Cluster, objective: Objective, tokens: int, settings: Settings) -> None:
        self._cluster, self._objective, self._tokens, self._settings = cluster, objective, tokens, settings
        self._most_partitions = max(_PARTITIONS_GRANTED, tokens // _FEWEST_TOKENS_GRANTED)

    def _typical_rows(self, partitions: int, rounds: int) -> dict[str, np.ndarray]:
        """Those that a partition might need in a round."""
        objective = self._objective
        if objective.softmax_tokens:
            return {name: np.arange(table.rows) for name, table in objective.tables.items()}
        chances = chances_of(objective.occurrences, 1 / (partitions * rounds))
        is_present = np.random.default_rng(0).random(len(chances), np.float32) < chances
        return objective.rows_of(np.flatnonzero(is_present).astype(np.int32))

    def _executor_bytes(self, partitions: int, rounds: int, is_whole: bool) -> int:
        """For all the training tasks that the scheduler may put on one executor."""
        cluster, tables = self._cluster, self._objective.tables
        threads = threads_for(cluster, self._tokens, partitions, self._settings.threads)
        if is_whole:
            rows = {name: table.rows for name, table in tables.items()}
        else:
            rows = {name: len(needed) for name, needed in self._typical_rows(partitions, rounds).items()}
        model = sum(_training_bytes(table, rows[name], threads) for name, table in tables.items())
        loans = 0 if is_whole else min(LOANS_IN_MEMORY, model // 4)
        text = 3 * 4 * min(CELL_TOKENS, self._tokens // (partitions * rounds))  # a cell, its next, and its new ids
        task = PYTHON_BYTES + model + loans + text + _BYTES_PER_WORD * len(self._objective.counts)
        claimed_cores = max(cluster.least_cores, min(threads, cluster.most_threads))
        return task * min(partitions, max(1, cluster.cores // claimed_cores))

    def _cuts(self, partitions: int, rounds: int, is_whole: bool) -> dict[str, list[int]]:
        """A row costs its own bytes, and those of the changes that the partitions send it."""
        tables = self._objective.tables
        if is_whole:
            return {name: [0, table.rows] for name, table in tables.items()}
        costs = {name: np.full(table.rows, table.row_bytes, np.int64) for name, table in tables.items()}
        for name, rows in self._typical_rows(partitions, rounds).items():
            costs[name][rows] += partitions * tables[name].row_bytes // 4
        total = sum(int(cost.sum()) for cost in costs.values())
        for_each_core = self._cluster.memory * self._cluster.least_cores // self._cluster.cores - PYTHON_BYTES
        most_bytes = min(_MOST_SHARD_BYTES, max(BLOCK_BYTES, for_each_core // _COPIES_OF_A_SHARD))
        busy = max(1, min(partitions, total // BLOCK_BYTES))
        shards = busy * math.ceil(total / (busy * most_bytes))  # so that each executor gets as many
        return ShardMap.balanced_cuts(costs, shards)

    def _rounds_for(self, partitions: int) -> int:
        return self._settings.rounds or self._objective.rounds_needed(partitions, self._tokens, self._settings.epochs)

    def _refusal(self, needed: int) -> SettingError:
        settings, cluster = self._settings, self._cluster
        fixed = [f"--{name}" for name in ("partitions", "rounds") if getattr(settings, name)]
        if self._objective.softmax_tokens:
            other = "pass --loss ns, "
        else:
            other = f"leave out {' and '.join(fixed)}, " if fixed else ""
        return SettingError(
            f"A model of {len(self._objective.counts):,} words at dimension {settings.dim} needs "
            f"{needed / _GIB:.1f} GiB for Python on each machine, which has {cluster.memory / _GIB:.1f}. "
            f"{cluster.more_memory(needed)}, {other}or lower --dim or --max-vocab."
        )

    def _choices(self) -> Iterator[tuple[int, int, bool]]:
        """Partitions, rounds and wholeness, best first.

        More partitions or rounds need fewer rows at once. Fewer partitions put fewer tasks on an executor.
        """
        settings = self._settings
        usual = settings.partitions or default_partitions(self._cluster, self._tokens, settings.threads)
        counts = [usual := min(usual, self._most_partitions)]
        if not settings.partitions:
            most = min(_MOST_PARTITIONS, self._most_partitions)
            counts += [usual << shift for shift in range(1, (most // usual).bit_length())]
            counts += [usual >> shift for shift in range(1, usual.bit_length())]
        for doublings in range(1 if settings.rounds else _MOST_ROUNDS.bit_length()):
            for partitions in counts:
                rounds = self._rounds_for(partitions) << doublings
                if partitions == 1 and not doublings:
                    yield 1, rounds, True
                if rounds <= _MOST_ROUNDS:
                    yield partitions, rounds, False

    def layout(self) -> Layout:
        needs = []
        for choice in self._choices():
            needs.append(self._executor_bytes(*choice))
            if needs[-1] <= self._cluster.memory:
                return Layout(*choice, self._cuts(*choice))
        raise self._refusal(min(needs))


def make_plan(cluster: Cluster, objective: Objective, tokens: int, settings: Settings, resumed: Layout | None) -> Plan:
    layout = resumed or _Planner(cluster, objective, tokens, settings).layout()
    threads = threads_for(cluster, tokens, layout.partitions, settings.threads)
    steps = schedule(settings.epochs, objective.rate, layout.partitions, tokens, settings.rounds, layout.rounds)
    shard_map = ShardMap.of(layout.cuts, {name: table.dim for name, table in objective.tables.items()})
    for_each_core = PYTHON_BYTES + _COPIES_OF_A_SHARD * _MOST_SHARD_BYTES + MOST_SPARE_BYTES
    has_spare = cluster.memory >= cluster.cores * for_each_core
    return Plan(layout.partitions, layout.rounds, layout.is_whole, layout.cuts, threads, steps, shard_map, has_spare)
