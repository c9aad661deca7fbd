"""Count pairs of words for GloVe. Word w's row belongs to the group w modulo `groups`."""

from collections.abc import Iterator

import numpy as np

from spark_emb.kernels.cooccurrence import BOUNDARY, PAIR, DenseRow, SparseRows, count_rows, list_pairs, sum_rows
from spark_emb.training.documents import Documents


def _room(rows: int, most: int, kind: type) -> SparseRows:
    return SparseRows(np.zeros(rows + 1, np.int64), np.empty(most, np.int32), np.empty(most, kind))


def _used(rows: SparseRows) -> SparseRows:
    return SparseRows(rows.starts, rows.contexts[: rows.starts[-1]], rows.counts[: rows.starts[-1]])


class PairCounter:
    def __init__(self, words: int, groups: int, window: int) -> None:
        self._words, self._groups, self._weights = words, groups, 1 / np.arange(1, window + 1)
        self._dense = DenseRow.of(words)
        self._parts: dict[int, list[SparseRows]] = {}

    def _members(self, group: int) -> np.ndarray:
        return np.arange(group, self._words, self._groups)

    def count(self, documents: Documents) -> Iterator[tuple[int, SparseRows]]:
        """Each group's rows in some text."""
        text = np.insert(documents.ids[: documents.tokens], documents.offsets, BOUNDARY)
        positions = np.sort((text.astype(np.int64) << 32) + np.arange(len(text)))
        firsts = np.searchsorted(positions, np.arange(self._words + 1) << 32)
        positions &= 0xFFFFFFFF
        for group in range(self._groups):
            words = self._members(group)
            if most := np.minimum(2 * len(self._weights) * (firsts[words + 1] - firsts[words]), words + 1).sum():
                rows = _room(len(words), most, np.float32)
                count_rows(text, positions, firsts, words, self._weights, self._dense, rows)
                yield group, _used(rows)

    def _summed(self, group: int, parts: list[SparseRows]) -> SparseRows:
        """In double precision, in which the parts' single-precision counts add up alike in any order."""
        starts, contexts, counts = zip(*parts, strict=True)
        shifts = np.cumsum([0, *map(len, contexts)])
        joined = SparseRows(
            np.stack(starts) + shifts[:-1, None], np.concatenate(contexts), np.concatenate(counts, dtype=np.float64)
        )
        rows = _room(len(starts[0]) - 1, shifts[-1], np.float64)
        sum_rows(joined, self._members(group), self._dense, rows)
        return _used(rows)

    def add(self, group: int, rows: SparseRows) -> None:
        """Parts are summed once they outgrow the last sum, which bounds both the memory and the work."""
        parts = self._parts.setdefault(group, [])
        parts.append(rows)
        if len(parts) > 64 or sum(len(part.counts) for part in parts[1:]) > 2 * len(parts[0].counts):
            parts[:] = [self._summed(group, parts)]

    def shuffled_pairs(self, seed: int) -> Iterator[np.ndarray]:
        """Of all that was added, a group at a time."""
        for group in sorted(self._parts):
            rows = self._summed(group, self._parts.pop(group))
            pairs, keys = np.empty(len(rows.counts), PAIR), np.empty(len(rows.counts), np.uint64)
            list_pairs(rows, self._members(group), seed, pairs, keys)
            yield pairs.take(np.argsort(keys))
