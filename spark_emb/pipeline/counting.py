"""Count words in the partitions. Only those that reach the minimum count come to the driver."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_emb.engines.interface import Engine
from spark_emb.errors import InputError
from spark_emb.kernels.packing import hash_documents
from spark_emb.pipeline.chunks import Text
from spark_emb.pipeline.sharing import shares
from spark_emb.pipeline.tally import described
from spark_emb.reading.arrays import from_numpy, scalar
from spark_emb.settings import Settings
from spark_emb.text.index import WordIndex
from spark_emb.text.tokens import Tokens
from spark_emb.text.vocabulary import Vocabulary, by_rank

_TOKENS_PER_REDUCER = 50_000_000
_LEAST_TOKENS_PER_REDUCER = 1_000_000
_SLACK = 1.25  # hashing spreads any set of words over the reducers more evenly than this
_FEW_WORDS = 1000


@dataclass
class Totals:
    """What is known of the whole input, rare words included."""

    tokens: int = 0
    distinct_words: int = 0
    highest_count: int = 0
    fingerprint: int = 0  # of the documents, in any order

    def add(self, other: Totals) -> None:
        self.tokens += other.tokens
        self.distinct_words += other.distinct_words
        self.highest_count = max(self.highest_count, other.highest_count)
        self.fingerprint = (self.fingerprint + other.fingerprint) % 2**64


def document_hashes(tokens: Tokens, word_hashes: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(tokens), np.uint64)
    hash_documents(tokens.ids, tokens.offsets, word_hashes, hashes)
    return hashes


def _table(words: pa.Array, counts: np.ndarray, documents: np.ndarray) -> pa.Table:
    return pa.Table.from_arrays([words, from_numpy(counts), from_numpy(documents)], ["word", "count", "documents"])


def _partial_counts(tokens: Tokens, reducers: int) -> Iterator[tuple[int, pa.Table | Totals]]:
    counts, documents = tokens.counts()
    hashes = WordIndex(tokens.words).hashes
    has_words = np.diff(tokens.offsets) > 0
    yield 0, Totals(len(tokens.ids), fingerprint=int(document_hashes(tokens, hashes)[has_words].sum()))
    table = _table(tokens.words, counts, documents)
    for reducer, rows in shares((hashes >> 40) % reducers, reducers):
        yield reducer, table.take(from_numpy(rows[counts[rows] > 0]))


def merge_counts(parts: Iterable[pa.Table]) -> pa.Table:
    """Add up tables of word, count and documents, holding each word once."""
    index, sums = WordIndex(), np.zeros((2, 0), np.int64)
    for part in parts:
        ids = index.add(part["word"].combine_chunks())
        if len(index) > sums.shape[1]:
            sums = np.pad(sums, ((0, 0), (0, len(index))))
        sums[0, ids] += part["count"].to_numpy()
        sums[1, ids] += part["documents"].to_numpy()
    return _table(index.words, sums[0, : len(index)], sums[1, : len(index)])


def count_words(engine: Engine, text: Text, least: int, most_words: int | None) -> tuple[pa.Table, Totals]:
    """With `most_words`, the driver gets little more than that many, however many reducers there are."""
    tokens = text.tally.tokens
    busy_slots = min(engine.cluster.slots, tokens // _LEAST_TOKENS_PER_REDUCER)
    reducers = max(1, busy_slots, tokens // _TOKENS_PER_REDUCER)
    most_each = most_words and int(_SLACK * most_words / reducers) + _FEW_WORDS

    def reduce(_: int, parts: Iterable[pa.Table | Totals]) -> Iterator[tuple[pa.Table, Totals]]:
        totals = Totals()

        def tables() -> Iterator[pa.Table]:
            for part in parts:
                if isinstance(part, Totals):
                    totals.add(part)
                else:
                    yield part

        counted = merge_counts(tables())
        counts = counted["count"].to_numpy()
        totals.add(Totals(distinct_words=len(counts), highest_count=int(counts.max(initial=0))))
        frequent = counted.filter(from_numpy(counts >= least))
        yield by_rank(frequent, most_each) if most_each else frequent, totals

    parts = text.chunks.flat(lambda chunk: _partial_counts(chunk, reducers)).exchange(reducers)
    totals, tables = Totals(), []
    for table, more in parts.map(reduce).collect():
        tables.append(table)
        totals.add(more)
    parts.release()
    return pa.concat_tables(tables), totals


def _check_for_ids(counted: pa.Table, text: Text, totals: Totals) -> None:
    numbers = counted.filter(pc.equal(counted["word"], scalar("<number>")))["count"].to_pylist()
    if text.tokenizer.name == "tweet" and 2 * sum(numbers) > totals.tokens:
        raise InputError(
            f"{sum(numbers) / totals.tokens:.0%} of the tokens are numbers, which the tweet tokenizer turns into "
            "<number>. If they are ids, pass --tokenizer whitespace."
        )


def count_vocabulary(engine: Engine, text: Text, settings: Settings) -> tuple[Vocabulary, Totals]:
    counted, totals = count_words(engine, text, settings.min_count, settings.max_vocab)
    _check_for_ids(counted, text, totals)
    if totals.distinct_words < 2:
        what = "only one word" if totals.tokens else "no words"
        advice = " Check --where." if settings.where else ""
        raise InputError(f"The input has {what}. {described(text.tally.summary())}{advice}")
    if len(counted) < 2:
        raise InputError(
            f"The vocabulary is empty: fewer than two words occur {settings.min_count:,} times "
            f"(the highest count is {totals.highest_count:,}). Lower --min-count, or give more text."
        )
    return Vocabulary.ranked(counted, text.tally.documents, settings.max_vocab), totals
