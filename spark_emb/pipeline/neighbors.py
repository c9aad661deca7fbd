"""The job that writes every word's best neighbours.

The tasks form a grid. Each holds one shard of the candidates, and one group of the queries streams past it.
What the shards found for the same queries is then merged and written.
"""

import importlib.util
import itertools
import math
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from spark_emb.embedding import search
from spark_emb.embedding.bulk_search import CellSearch, ExactSearch, best_of, hits
from spark_emb.embedding.folder import PARQUET_ENDING, read_manifest
from spark_emb.embedding.model import Embedding, check_k
from spark_emb.embedding.outline import Outline
from spark_emb.embedding.ranking import TOGETHER, chosen_ranking, log_priors
from spark_emb.engines.choosing import run_job
from spark_emb.engines.interface import Cluster, Dataset, Engine, File, Shared
from spark_emb.errors import SettingError
from spark_emb.kernels.nearest import NO_ID, Best, Candidates
from spark_emb.machine import in_order
from spark_emb.pipeline.among import read_among
from spark_emb.pipeline.plan import PYTHON_BYTES
from spark_emb.pipeline.rows import TABLE
from spark_emb.pipeline.stored import blocks_of, open_stored
from spark_emb.progress import Progress
from spark_emb.reading.arrays import from_numpy
from spark_emb.settings import NeighborSettings
from spark_emb.storage import Place, Uri
from spark_emb.training.shards import Block

MOST_EXACT_PAIRS = 250_000**2
MOST_NEIGHBORS = 10_000
_MOST_SHARD_BYTES, _LEAST_SHARD_BYTES = 2 << 30, 16 << 20
_COPIES_OF_A_SHARD = 3  # that a task holds while it builds its index
_MOST_QUERIES_TOGETHER, _MOST_ROWS_TOGETHER = 32_768, 1 << 21
_SAMPLED_QUERIES = 1000


class _Queries(NamedTuple):
    ids: np.ndarray
    vectors: np.ndarray
    is_sample: bool = False  # to tune the index by


class _Found(NamedTuple):
    first: int  # the id of the first query
    best: Best
    exact: Best | None  # for the queries that measure the recall


class _Scoring(NamedTuple):
    is_candidate: np.ndarray
    biases: np.ndarray | None  # None for the cosine


@dataclass(frozen=True)
class _Grid:
    shards: int
    groups: int
    threads: int
    queries_together: int
    sampled_every: int  # those at 0 measure the recall, and those at 1 tune the index; 0 if the search is exact
    dim: int
    k: int

    @staticmethod
    def of(cluster: Cluster, words: int, candidates: int, dim: int, k: int, is_exact: bool) -> _Grid:
        threads = cluster.most_threads
        tasks_per_executor = max(1, cluster.cores // threads)
        room = (cluster.memory // tasks_per_executor - 2 * PYTHON_BYTES) // _COPIES_OF_A_SHARD
        shards = math.ceil(candidates * 4 * dim / min(_MOST_SHARD_BYTES, max(_LEAST_SHARD_BYTES, room)))
        together = min(_MOST_QUERIES_TOGETHER, _MOST_ROWS_TOGETHER // k, max(256, words // (4 * cluster.all_cores)))
        groups = max(1, min(cluster.executors * tasks_per_executor // shards, words // together))
        return _Grid(shards, groups, threads, together, 0 if is_exact else max(2, words // _SAMPLED_QUERIES), dim, k)

    def deal_candidates(self, block: Block, scoring: _Scoring) -> Iterator[tuple[int, Any]]:
        assert block.rows is not None
        ids = np.arange(block.first, block.stop, dtype=np.int32)
        if block.table == ("vectors" if scoring.biases is None else "output"):
            for shard in range(self.shards):
                own = ids[scoring.is_candidate[ids]][shard :: self.shards]
                rows = block.rows[own - block.first]
                if scoring.biases is None:
                    part = Candidates(search.unit(rows), np.zeros(len(own), np.float32), own)
                else:
                    part = Candidates(rows, scoring.biases[own], own)
                yield from ((shard * self.groups + group, part) for group in range(self.groups))
        if block.table == "vectors" and self.sampled_every:
            sample = self._queries(block, ids[ids % self.sampled_every == 1], scoring)._replace(is_sample=True)
            yield from ((task, sample) for task in range(self.shards * self.groups))

    def _queries(self, block: Block, ids: np.ndarray, scoring: _Scoring) -> _Queries:
        assert block.rows is not None
        rows = block.rows[ids - block.first]
        return _Queries(ids, search.unit(rows) if scoring.biases is None else rows)

    def deal_queries(self, block: Block, scoring: _Scoring) -> Iterator[tuple[int, _Queries]]:
        if block.table == "vectors":
            ids = np.arange(block.first, block.stop, dtype=np.int32)
            for some in filter(len, np.split(ids, np.flatnonzero(ids % self.queries_together == 0))):
                queries, group = self._queries(block, some, scoring), some[0] // self.queries_together % self.groups
                yield from ((shard * self.groups + int(group), queries) for shard in range(self.shards))

    def search(self, _: int, values: Iterable[Candidates | _Queries]) -> Iterator[tuple[int, _Found]]:
        values, parts, samples = iter(values), [], []
        for value in values:
            if isinstance(value, Candidates):
                parts.append(value)
            elif value.is_sample:
                samples.append(value)
            else:
                values = itertools.chain([value], values)
                break
        exact = ExactSearch(parts, self.dim, self.k)
        parts.clear()
        find: Callable[[np.ndarray, np.ndarray], Best] = exact
        if self.sampled_every and exact.count:
            sample_ids, sample = (np.concatenate([each[field] for each in samples]) for field in (0, 1))
            find = CellSearch(exact, sample, sample_ids, self.threads)

        def answer(queries: Any) -> tuple[int, _Found]:
            first, checked = int(queries.ids[0]), self.checked(queries.ids)
            true = exact(queries.vectors[checked], queries.ids[checked]) if self.sampled_every else None
            return first // self.queries_together, _Found(first, find(queries.vectors, queries.ids), true)

        return in_order(answer, values, self.threads)

    def checked(self, ids: np.ndarray) -> np.ndarray:
        return ids % max(self.sampled_every, 1) == 0


def _as_parquet(first: int, best: Best, words: pa.Array) -> pa.Buffer:
    queries, places = np.nonzero(best.ids != NO_ID)
    columns = {
        "word": words.take(from_numpy(first + queries)),
        "rank": from_numpy((places + 1).astype(np.int32)),
        "neighbor": words.take(from_numpy(best.ids[queries, places])),
        "score": from_numpy(best.scores[queries, places]),
    }
    if not pa.types.is_integer(words.type):
        columns |= {name: columns[name].cast(pa.string()) for name in ("word", "neighbor")}
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(columns), sink, use_dictionary=["word", "rank"], write_statistics=["word", "rank"])
    return sink.getvalue()


def _merged(found: Iterable[_Found], grid: _Grid, words: pa.Array, run: str) -> Iterator[File | tuple[str, int, int]]:
    """Each file, and then its name with its hits and true neighbours in the sample."""
    for first, group in itertools.groupby(sorted(found, key=lambda each: each.first), lambda each: each.first):
        parts = list(group)
        best, name, counts = best_of([part.best for part in parts]), f"part-{first:09}-{run}.parquet", (0, 0)
        if exact_parts := [part.exact for part in parts if part.exact]:
            checked = grid.checked(first + np.arange(len(best.ids)))
            counts = hits(Best(best.ids[checked], best.scores[checked]), best_of(exact_parts))
        yield File(name, _as_parquet(first, best, words))
        yield name, *counts


def _is_exact(words: int, candidates: int, settings: NeighborSettings) -> bool:
    if settings.exact or words * candidates <= MOST_EXACT_PAIRS:
        return True
    if not importlib.util.find_spec("faiss"):
        raise SettingError(
            f"{words:,} words times {candidates:,} candidates is more than an exact search does by default. "
            'Install the index, with pip install "spark-emb[index]", or pass --exact.'
        )
    return False


def _write(
    engine: Engine, blocks: Dataset[Block], outline: Outline, scoring: Shared[_Scoring], grid: _Grid, staged: Place
) -> list[tuple[str, int, int]]:
    tasks, run, words = grid.shards * grid.groups, uuid.uuid4().hex[:12], engine.broadcast(outline.typed_words())
    candidates = blocks.flat(lambda block: grid.deal_candidates(block, scoring.open())).exchange(tasks)
    queries = blocks.flat(lambda block: grid.deal_queries(block, scoring.open())).exchange(tasks, ordered=False)
    writers = math.ceil(len(outline.vocabulary) / grid.queries_together)
    found = candidates.chain(queries).map(grid.search, cores=grid.threads).exchange(writers)
    return engine.save(found.map(lambda _, own: _merged(own, grid, words.open(), run)), staged, PARQUET_ENDING)


def write_neighbors(
    find_model: Callable[[Engine], Embedding | Place], output: Uri, k: int, among: Any, settings: NeighborSettings
) -> dict[str, Any]:
    """Returns the table's manifest."""
    check_k(k)
    if k > MOST_NEIGHBORS:
        raise SettingError(f"A table takes at most {MOST_NEIGHBORS:,} neighbours for a word, not {k:,}. Lower -k.")

    def job(engine: Engine) -> dict[str, Any]:
        progress, target, model = Progress(settings.quiet), engine.locate(output), find_model(engine)
        TABLE.check(target, settings.overwrite)
        by = chosen_ranking(settings.by, model.info if isinstance(model, Embedding) else read_manifest(model))
        tables = ("vectors", "output") if by == TOGETHER else ("vectors",)
        with progress.stage("read", f"Reading {engine.description}"):
            if isinstance(model, Embedding):
                outline, blocks = model.outline, blocks_of(engine, model, tables)
            else:
                stored = open_stored(engine, model, tables)
                outline, blocks = stored.outline, stored.blocks
        words = len(outline.vocabulary)
        is_candidate, unknown = np.ones(words, np.bool_), 0
        if among is not None:
            is_candidate, unknown = outline.marked(read_among(engine, among, outline.info))
            progress.say(
                f"Ranking among {is_candidate.sum():,} words. The model lacks {unknown:,} more of those given."
            )
        candidates = int(is_candidate.sum())
        is_exact = _is_exact(words, candidates, settings)
        grid = _Grid.of(engine.cluster, words, candidates, outline.dim, min(k, candidates), is_exact)
        biases = log_priors(outline.vocabulary.counts, outline.info) if by == TOGETHER else None
        with progress.stage("write", f"Writing {target}"), TABLE.staging(target) as staged:
            files = _write(engine, blocks, outline, engine.broadcast(_Scoring(is_candidate, biases)), grid, staged)
            names, found, wanted = zip(*files, strict=True)
            recall = 1.0 if is_exact else round(sum(found) / max(sum(wanted), 1), 4)
            manifest = {"version": outline.info.get("version"), "by": by, "k": k, "words": words}
            manifest |= {"candidates": candidates, "unknown_candidates": unknown, "exact": is_exact, "recall": recall}
            TABLE.publish(staged, target, manifest | {"files": sorted(names)}, settings.overwrite)
        how = "exactly" if is_exact else f"through an index, with a recall of {recall:.3f} on a sample"
        progress.say(f"Ranked the neighbours of {words:,} words by {by}, {how}.")
        return manifest

    return run_job(job, settings, output)
