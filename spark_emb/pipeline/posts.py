"""Count a post once, however often it was delivered or reposted, and not at all if it was deleted.

Only ids travel. Each reducer judges all the records of some posts, and tells their chunks which to drop.
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_emb.engines.interface import Dataset
from spark_emb.pipeline.sharing import shares
from spark_emb.reading.arrays import to_numpy
from spark_emb.reading.batches import skipped
from spark_emb.reading.records import POST, ROLE, TEXT, Role
from spark_emb.text.tokenizer import is_token_arrays
from spark_emb.text.tokens import Tokens

# `row` counts a partition's records, through all its chunks.
MENTION = np.dtype([("post", "i8"), ("row", "i8"), ("partition", "i4"), ("tokens", "i2"), ("role", "i1")])
_RETWEET = "retweet"
_MENTIONS_PER_REDUCER = 2_000_000
_MOST_TOKENS = np.iinfo(np.int16).max


def without_repeated_reposts(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Reposts come in bursts, so many can go before they are even tokenized."""
    if POST not in batch.schema.names or is_token_arrays(batch[TEXT].type):
        return batch
    sizes, has_id = to_numpy(pc.binary_length(batch[TEXT])), to_numpy(batch[POST].is_valid()) > 0
    rows = np.flatnonzero((to_numpy(batch[ROLE]) == Role.REPOST) & has_id & (sizes > 0))
    _, firsts, posts = np.unique(to_numpy(batch[POST])[rows], return_index=True, return_inverse=True)
    first_rows, is_repeat = rows[firsts][posts], np.zeros(len(batch), np.bool_)
    is_repeat[rows] = (rows != first_rows) & (sizes[rows] <= sizes[first_rows])
    return skipped(batch, is_repeat, _RETWEET)


def mentions_in(batch: pa.RecordBatch, lengths: np.ndarray, partition: int, first_row: int) -> np.ndarray:
    """Of the records that have words of a post, or delete one."""
    if POST not in batch.schema.names:
        return np.zeros(0, MENTION)
    roles = to_numpy(batch[ROLE])
    has_id = to_numpy(batch[POST].is_valid()) > 0
    rows = np.flatnonzero(has_id & ((lengths > 0) | (roles == Role.DELETION)))
    mentions = np.empty(len(rows), MENTION)
    mentions["post"], mentions["role"] = to_numpy(batch[POST])[rows], roles[rows]
    mentions["row"], mentions["partition"] = first_row + rows, partition
    mentions["tokens"] = np.minimum(lengths[rows], _MOST_TOKENS)
    return mentions


def unwanted(mentions: np.ndarray) -> dict[str, np.ndarray]:
    """By reason. Of a post's records the original stays, or else the longest repost, and of equals the first."""
    standing = (mentions["role"].astype(np.int32) << 16) - mentions["tokens"]
    mentions = mentions[np.lexsort((standing, mentions["post"]))]
    posts, roles = mentions["post"], mentions["role"]
    is_first = np.append(True, posts[1:] != posts[:-1])[: len(posts)]
    is_deleted = (roles[is_first] == Role.DELETION)[np.cumsum(is_first) - 1]
    is_repeat = ~is_first & ~is_deleted
    return {
        "deleted": mentions[is_deleted & (roles != Role.DELETION)],
        _RETWEET: mentions[is_repeat & (roles == Role.REPOST)],
        "duplicate": mentions[is_repeat & (roles == Role.ORIGINAL)],
    }


def _without_rows(values: Iterable[np.ndarray | Tokens]) -> Iterator[Tokens]:
    """The rows to drop come first, and then the chunks."""
    rows = np.zeros(0, np.int64)
    for are_chunks, group in itertools.groupby(values, lambda value: isinstance(value, Tokens)):
        if not are_chunks:
            rows = np.sort(np.concatenate(list(group)))
            continue
        first = 0
        for chunk in group:
            assert isinstance(chunk, Tokens)
            start, stop = np.searchsorted(rows, [first, first + len(chunk)])
            stays = np.ones(len(chunk), np.bool_)
            stays[rows[start:stop] - first] = False
            first += len(chunk)
            yield chunk.only(stays)


def once_each(
    chunks: Dataset[Tokens], mentions: Dataset[np.ndarray], count: int, slots: int
) -> tuple[Dataset[Tokens], Counter[str]]:
    """Also how many records were dropped, by reason. There are `count` mentions in all."""
    partitions = chunks.partitions
    reducers = max(min(slots, partitions), count // _MENTIONS_PER_REDUCER)

    def to_reducers(some: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        scattered = some["post"].view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)
        return ((reducer, some[rows]) for reducer, rows in shares(scattered % np.uint64(reducers), reducers))

    def judge(_: int, parts: Iterable[np.ndarray]) -> Iterator[tuple[int, Any]]:
        by_reason = unwanted(np.concatenate([np.zeros(0, MENTION), *parts]))
        yield 0, Counter({reason: len(dropped) for reason, dropped in by_reason.items()})
        dropped = np.concatenate(list(by_reason.values()))
        for partition, own in shares(dropped["partition"], partitions):
            yield 1, (partition, dropped["row"][own])

    counts, verdicts = mentions.flat(to_reducers).exchange(reducers).map(judge).fork(2)
    reasons = sum(counts.collect(), Counter[str]())
    if not reasons:
        return chunks, reasons
    return verdicts.exchange(partitions).chain(chunks).map(lambda _, values: _without_rows(values)), reasons
