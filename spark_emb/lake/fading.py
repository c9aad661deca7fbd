"""Carry the vocabulary forward: old counts fade, new words add up over runs, and rare words expire."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_emb.pipeline.stored import StoredModel
from spark_emb.settings import RefreshSettings
from spark_emb.text.index import WordIndex
from spark_emb.text.vocabulary import Vocabulary, by_rank

MOST_PENDING = 2_000_000
_SHORTEST_MEMORY = 50  # runs of this one's size
_STAYING_SHARE = 0.5  # of the minimum count, so that a word near it does not come and go
NO_PENDING = pa.table(
    {
        "word": pa.array([], pa.large_string()),
        **dict.fromkeys(("count", "documents", "since"), pa.array([], pa.float64())),
    }
)


@dataclass(frozen=True)
class Grown:
    vocabulary: Vocabulary
    earlier_ids: np.ndarray  # -1 for a new word
    fresh_counts: np.ndarray
    exact: pa.Table  # the faded counts before rounding
    pending: pa.Table
    faded_words: int  # that left the vocabulary without being asked to


def pending_of(counted: pa.Table, vocabulary: Vocabulary) -> pa.Table:
    rare = counted.filter(pc.invert(pc.is_in(counted["word"], vocabulary.words)))
    return by_rank(rare, MOST_PENDING).append_column("since", [np.full(min(len(rare), MOST_PENDING), time.time())])


def _earlier_counts(earlier: StoredModel, fresh: np.ndarray, min_count: int) -> np.ndarray:
    if "faded" in earlier.tables:
        return np.stack([earlier.tables["faded"][name].to_numpy() for name in ("count", "documents")])
    vocabulary = earlier.outline.vocabulary
    counts = np.stack([vocabulary.counts, vocabulary.document_counts]).astype(np.float64)
    # An imported model has no counts. Suppose that it saw a long run of text like today's.
    return counts if counts.any() else fresh * _SHORTEST_MEMORY + 2 * min_count


def grow(
    earlier: StoredModel,
    pending: pa.Table,
    unwanted: Callable[[pa.Array], np.ndarray],
    counted: pa.Table,
    documents: int,
    settings: RefreshSettings,
) -> Grown:
    """Counts fade by as much as the new text adds, so their sum, and with it the vocabulary, stays level."""
    pending = pending.filter(pending["since"].to_numpy() > time.time() - settings.pending_days * 86_400)
    before = earlier.outline.vocabulary
    index = WordIndex(before.words)
    waiting, today = index.add(pending["word"].combine_chunks()), index.add(counted["word"].combine_chunks())
    old, fresh, since = np.zeros((2, len(index))), np.zeros((2, len(index))), np.full(len(index), time.time())
    fresh[:, today] = counted["count"], counted["documents"]
    old[:, waiting], since[waiting] = (pending["count"], pending["documents"]), pending["since"]
    old[:, : len(before)] = _earlier_counts(earlier, fresh[:, : len(before)], settings.min_count)

    fade = math.exp(-min(fresh[0].sum() / old[0].sum(), 1 / _SHORTEST_MEMORY))
    counts, document_counts = fade * old + fresh
    known = np.arange(len(index)) < len(before)
    # Rounding lets 3 yesterday and 2 today reach 5.
    enough = np.where(known, counts >= _STAYING_SHARE * settings.min_count, np.rint(counts) >= settings.min_count)
    is_wanted = ~unwanted(index.words)
    table = pa.table({"word": index.words, "count": counts, "documents": document_counts, "since": since})
    kept = by_rank(table.append_column("row", [np.arange(len(index))]).filter(enough & is_wanted), settings.max_vocab)
    rows = kept["row"].to_numpy()
    whole_counts, whole_documents = np.rint([counts[rows], document_counts[rows]]).astype(np.int64)
    earlier_documents = before.documents or documents * _SHORTEST_MEMORY + 2 * settings.min_count
    left_out = is_wanted.copy()
    left_out[rows] = False
    return Grown(
        Vocabulary(
            kept["word"].combine_chunks(), whole_counts, whole_documents, round(fade * earlier_documents) + documents
        ),
        np.where(known[rows], rows, -1),
        fresh[0, rows],
        kept.select(["count", "documents"]),
        by_rank(table.filter(left_out), MOST_PENDING),
        int(np.count_nonzero(left_out & known)),
    )
