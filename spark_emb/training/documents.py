"""Encoded documents, in the shuffled order that training visits them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spark_emb.kernels.packing import gather_documents


def take_lists(items: np.ndarray, starts: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List i is `items[starts[i] : starts[i + 1]]`. Returns the items and starts of the chosen lists."""
    new_starts = np.concatenate([[0], np.cumsum(starts[chosen + 1] - starts[chosen])])
    taken = np.empty(new_starts[-1], items.dtype)
    gather_documents(items, starts, chosen.astype(np.int64, copy=False), taken)
    return taken, new_starts


def distinct(numbers: np.ndarray, limit: int) -> np.ndarray:
    """As `np.unique`, without sorting, for numbers from 0 up to `limit`."""
    present = np.zeros(limit, np.bool_)
    present[numbers] = True
    return np.flatnonzero(present).astype(np.int32)


def positions_of(rows: np.ndarray, limit: int) -> np.ndarray:
    """A table that gives each of the rows its position among them."""
    positions = np.zeros(limit, np.int32)
    positions[rows] = np.arange(len(rows))
    return positions


@dataclass(frozen=True)
class Documents:
    """Document i is `ids[offsets[i] : offsets[i + 1]]`. Its place, from 0 to 1, is where it falls in an epoch.

    For GloVe, a document is a bundle of counted pairs.
    """

    ids: np.ndarray
    offsets: np.ndarray
    places: np.ndarray

    @property
    def tokens(self) -> int:
        return int(self.offsets[-1] - self.offsets[0])

    @staticmethod
    def joined(parts: Sequence[Documents]) -> Documents:
        ids = [part.ids[part.offsets[0] : part.offsets[-1]] for part in parts] or [np.zeros(0, np.int32)]
        lengths = [np.zeros(1, np.int64), *(np.diff(part.offsets) for part in parts)]
        places = [np.zeros(0), *(part.places for part in parts)]
        return Documents(np.concatenate(ids), np.cumsum(np.concatenate(lengths)), np.concatenate(places))

    def take(self, chosen: np.ndarray) -> Documents:
        return Documents(*take_lists(self.ids, self.offsets, chosen), self.places[chosen])

    def in_order(self) -> Documents:
        return self.take(np.argsort(self.places))

    def view(self, first: int, stop: int) -> Documents:
        offsets = self.offsets[first : stop + 1]
        return Documents(self.ids[offsets[0] : offsets[-1]], offsets - offsets[0], self.places[first:stop])

    def between(self, start: float, stop: float) -> Documents:
        """The ordered documents whose place is from `start` up to `stop`."""
        return self.view(*np.searchsorted(self.places, [start, stop]))

    def split(self, count: int) -> list[Documents]:
        """Consecutive parts of about equal tokens."""
        cuts = np.searchsorted(self.offsets, np.linspace(self.offsets[0], self.offsets[-1], count + 1))
        return [self.view(cuts[i], cuts[i + 1]) for i in range(count)]
