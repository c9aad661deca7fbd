"""Count, score and join pairs of neighbouring words."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_emb.jit import kernel
from spark_emb.text.index import WordIndex
from spark_emb.text.patterns import PLACEHOLDERS
from spark_emb.text.tokens import Tokens


@kernel
def _list_pairs(ids: np.ndarray, offsets: np.ndarray, known: np.ndarray, hashes: np.ndarray, keys: np.ndarray) -> int:
    count = 0
    for document in range(len(offsets) - 1):
        for position in range(offsets[document] + 1, offsets[document + 1]):
            left, right = ids[position - 1], ids[position]
            if known[left] >= 0 and known[right] >= 0:
                keys[count] = np.int64(known[left]) << 32 | known[right]
            else:
                keys[count] = np.int64(hashes[left] * np.uint64(0x9E3779B97F4A7C15) + hashes[right]) | -(1 << 63)
            count += 1
    return count


def count_adjacent_pairs(tokens: Tokens, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Distinct pairs and their counts. A key is two vocabulary ids, or a negative hash if either word is rare."""
    keys = np.empty(len(tokens.ids), np.int64)
    count = _list_pairs(tokens.ids, tokens.offsets, known, WordIndex(tokens.words).hashes, keys)
    return np.unique(keys[:count], return_counts=True)


def choose_phrases(
    words: pa.Array, counts: np.ndarray, keys: np.ndarray, excess: np.ndarray, distinct: int, threshold: float
) -> pa.Table:
    """Score as Mikolov et al. and gensim do: (count - min_count) / (left count * right count) * distinct entries."""
    left, right = keys >> 32, keys & 0xFFFFFFFF
    scores = excess / (counts[left].astype(np.float64) * counts[right]) * distinct
    # Hashtags, emoji and placeholders stand alone.
    wordlike = pc.and_(
        pc.match_substring_regex(words, r"^[^#]*[\pL\pN]"), pc.invert(pc.is_in(words, pa.array(PLACEHOLDERS)))
    ).to_numpy(zero_copy_only=False)
    chosen = np.flatnonzero((scores > threshold) & wordlike[left] & wordlike[right])
    chosen = chosen[np.argsort(keys[chosen])]
    return pa.table({"left": words.take(left[chosen]), "right": words.take(right[chosen]), "score": scores[chosen]})


@kernel
def _join(
    ids: np.ndarray,
    offsets: np.ndarray,
    parts: np.ndarray,
    starts: np.ndarray,
    rights: np.ndarray,
    joined: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Greedily, from the left. Phrase n is written as -1 - n."""
    size = 0
    for document in range(len(offsets) - 1):
        position = offsets[document]
        while position < offsets[document + 1]:
            joined[size] = ids[position]
            left = parts[ids[position]]
            position += 1
            if left >= 0 and position < offsets[document + 1] and parts[ids[position]] >= 0:
                right, low, high = parts[ids[position]], starts[left], starts[left + 1]
                while high - low > 1:
                    middle = (low + high) >> 1
                    low, high = (middle, high) if rights[middle] <= right else (low, middle)
                if low < high and rights[low] == right:
                    joined[size] = -1 - low
                    position += 1
            size += 1
        ends[document + 1] = size


class PhraseJoiner:
    """Applies one pass of phrases, given as a table with columns left and right."""

    def __init__(self, phrases: pa.Table) -> None:
        left, right = (phrases[side].combine_chunks().cast(pa.large_string()) for side in ("left", "right"))
        self._parts = WordIndex()
        lefts, rights = self._parts.add(left), self._parts.add(right)
        order = np.lexsort((rights, lefts))
        self._starts, self._rights = np.searchsorted(lefts[order], np.arange(len(self._parts) + 1)), rights[order]
        self._spellings = pc.binary_join_element_wise(left, right, pa.scalar("_", pa.large_string())).take(order)

    def __call__(self, tokens: Tokens) -> Tokens:
        ids, offsets = np.empty_like(tokens.ids), np.zeros_like(tokens.offsets)
        _join(tokens.ids, tokens.offsets, self._parts.find(tokens.words), self._starts, self._rights, ids, offsets)
        ids = ids[: offsets[-1]]
        places = np.flatnonzero(ids < 0)
        index = WordIndex(tokens.words)
        ids[places] = index.add(self._spellings.take(-1 - ids[places]))
        return Tokens(index.words, ids, offsets)
