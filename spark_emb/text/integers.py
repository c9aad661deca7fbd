"""Number integer tokens without spelling each out. Only the distinct ones ever become words."""

import numpy as np

from spark_emb.jit import kernel

_EMPTY = -1
_AHEAD = 1 << 16  # tokens that are looked up between checks for room


@kernel
def _number(slots: np.ndarray, distinct: np.ndarray, size: int, tokens: np.ndarray, numbers: np.ndarray) -> int:
    """A slot holds a token and its number. Returns how many are distinct now."""
    mask = len(slots) - 1
    for place in range(len(tokens)):
        token = tokens[place]
        slot = np.int64((np.uint64(token) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)) & mask
        while slots[np.uintp(slot), 0] != token and slots[np.uintp(slot), 1] != _EMPTY:
            slot = (slot + 1) & mask
        if slots[np.uintp(slot), 1] == _EMPTY:
            slots[slot, 0], slots[slot, 1], distinct[size] = token, size, token
            size += 1
        numbers[place] = slots[np.uintp(slot), 1]
    return size


class IntegerIndex:
    """Integers get the numbers 0, 1, 2, ... in the order that they are first added."""

    def __init__(self) -> None:
        self._size = 0
        self._slots, self._distinct = np.zeros((0, 2), np.int64), np.zeros(0, np.int64)

    @property
    def distinct(self) -> np.ndarray:
        return self._distinct[: self._size]

    def _reserve(self, count: int) -> None:
        if count > len(self._distinct):
            known, capacity = self.distinct, 1 << count.bit_length()
            self._slots, self._distinct = np.full((2 * capacity, 2), _EMPTY, np.int64), np.empty(capacity, np.int64)
            _number(self._slots, self._distinct, 0, known, np.empty(len(known), np.int32))

    def add(self, tokens: np.ndarray) -> np.ndarray:
        tokens, numbers = np.require(tokens, np.int64, ["C", "W"]), np.empty(len(tokens), np.int32)
        for first in range(0, len(tokens), _AHEAD):
            some = slice(first, first + _AHEAD)
            self._reserve(self._size + len(tokens[some]))
            self._size = _number(self._slots, self._distinct, self._size, tokens[some], numbers[some])
        return numbers
