"""Train one partition on several threads.

Threads that share the rows of frequent words fight over cache lines. So each trains its own copy of
those rows, and the copies are averaged like partitions. The rare rows are shared without locks.
"""

import functools
import math
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from spark_emb.kernels.layout import aligned_zeros
from spark_emb.kernels.merging import add_changes, apply_changes
from spark_emb.training.averaging import Changes, average
from spark_emb.training.documents import Documents
from spark_emb.training.tables import Effort, Objective, Table, View, Weights, derive_seed, whole_views

# These four were fitted to Wikipedia on two threads.
PRIVATE_ROWS = 16_384
_MOST_TOKENS_APART = 3_000_000  # that one thread trains between merges
_MERGES_PER_EPOCH = 8  # at least
_TOKENS_PER_ROW = 256

# The learning rate at a place in the epoch.
RateAt = Callable[[float], float]


def private_rows(table: Table, tokens_apart: float = math.inf) -> int:
    """Fewer in a small corpus, where merging them all would take as long as training."""
    return table.rows if table.dense else math.ceil(min(table.rows, PRIVATE_ROWS, tokens_apart / _TOKENS_PER_ROW))


class _Team:
    def __init__(
        self, objective: Objective, weights: Weights, threads: int, apart: int, pool: ThreadPoolExecutor
    ) -> None:
        self._tables, self._weights, self._apart, self._pool = objective.tables, weights, apart, pool
        self._learners = [objective.learner() for _ in range(threads)]
        self._views = [whole_views(weights)] if threads == 1 else list(pool.map(self._own_copy, range(threads)))
        self._changes = Changes.zeros_like({name: view.private for name, view in self._views[0].items()})
        self.unmerged = Effort()

    def _own_copy(self, _: int) -> dict[str, View]:
        views = {}
        for name, shared in self._weights.items():
            views[name] = View(shared, aligned_zeros(private_rows(self._tables[name], self._apart), shared.shape[1]))
            views[name].private[:] = shared[: len(views[name].private)]
        return views

    def train(self, documents: Documents, rate_at: RateAt, seed: int) -> Effort:
        rates = rate_at(documents.places[0]), rate_at(documents.places[-1])
        parts = documents.split(len(self._learners))

        def train_part(thread: int) -> Effort:
            return self._learners[thread](self._views[thread], parts[thread], *rates, derive_seed(seed, thread))

        effort = functools.reduce(Effort.plus, self._pool.map(train_part, range(len(parts))))
        self.unmerged = self.unmerged.plus(effort)
        return effort

    def _by_rows(self, step: Callable[[str, slice], None]) -> None:
        threads = len(self._views)

        def run_share(thread: int) -> None:
            for name, sums in self._changes.sums.items():
                step(name, slice(len(sums) * thread // threads, len(sums) * (thread + 1) // threads))

        list(self._pool.map(run_share, range(threads)))

    def _collect(self, name: str, rows: slice) -> None:
        sums, touched = self._changes.sums[name][rows], self._changes.touched[name][rows]
        for views in self._views:
            add_changes(views[name].private[rows], self._weights[name][rows], sums, touched)

    def _hand_out(self, name: str, rows: slice) -> None:
        apply_changes(self._weights[name][rows], self._changes.sums[name][rows])
        self._changes.touched[name][rows] = 0
        for views in self._views:
            np.copyto(views[name].private[rows], self._weights[name][rows])

    def merge(self) -> None:
        if len(self._views) > 1 and self.unmerged.tokens:
            self._by_rows(self._collect)
            average(self._tables, self._weights, self._changes, self.unmerged.work, self._pool.map)
            self._by_rows(self._hand_out)
        self.unmerged = Effort()


def train_partition(
    objective: Objective,
    weights: Weights,
    chunks: Iterable[Documents],
    rate_at: RateAt,
    seed: int,
    threads: int,
    corpus_tokens: int,
) -> Effort:
    """Train `weights` in place on chunks that come in order of place."""
    apart = max(1, min(threads * _MOST_TOKENS_APART, corpus_tokens // _MERGES_PER_EPOCH))
    effort, began = Effort(), time.monotonic()
    with ThreadPoolExecutor(threads) as pool:
        team = _Team(objective, weights, threads, apart, pool)
        for chunk in chunks:
            for stretch in chunk.split(-(-chunk.tokens // apart)):
                if team.unmerged.tokens + stretch.tokens // 2 > apart:
                    team.merge()
                if stretch.tokens:
                    effort = effort.plus(team.train(stretch, rate_at, derive_seed(seed, effort.tokens)))
        team.merge()
    return effort._replace(seconds=time.monotonic() - began)
