"""A hash table from words to ids, that takes a whole batch of words at a time."""

from typing import Any

import numpy as np
import pyarrow as pa
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from spark_emb.jit import inlined, kernel
from spark_emb.text.strings import buffers, from_buffers

_EMPTY = -1


@intrinsic
def _read_eight(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(builder.inttoptr(values[0], ir.IntType(64).as_pointer()), align=1)

    return types.uint64(types.intp), generate


@inlined
def _piece(data: np.ndarray, start: int, stop: int) -> np.uint64:
    """Up to seven bytes from `start`, under their count."""
    size = min(stop - start, 7)
    piece = np.uint64(0)
    if start + 8 <= len(data):
        piece = _read_eight(np.intp(data.ctypes.data) + start) & np.uint64((1 << 8 * size) - 1)
    else:
        for i in range(size):
            piece |= np.uint64(data[start + i]) << np.uint64(8 * i)
    return piece | np.uint64(size << 56)


@inlined
def _mix(bits: np.uint64) -> np.uint64:
    bits *= np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return bits ^ (bits >> np.uint64(32))


@inlined
def _hash(data: np.ndarray, start: int, stop: int) -> np.int64:
    """One-to-one up to seven bytes, so most words match by hash alone."""
    state = _mix(_piece(data, start, stop))
    for i in range(start + 7, stop, 7):
        state = _mix(state ^ _piece(data, i, stop))
    return np.int64(state)


@kernel
def _look_up(
    slots: np.ndarray,
    stored: np.ndarray,
    offsets: np.ndarray,
    hashes: np.ndarray,
    size: int,
    data: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    ids: np.ndarray,
    add: bool,
) -> tuple[int, int]:
    """Returns the words stored and the tokens done, which fall short when there is no room left."""
    mask = len(slots) - 1
    for token in range(len(ids)):
        start, stop = starts[token], stops[token]
        key = _hash(data, start, stop)
        slot = key & mask
        while True:
            word = slots[np.uintp(slot), 1]
            same = slots[np.uintp(slot), 0] == key
            if same and stop - start > 7 and word != _EMPTY:
                same = offsets[word + 1] - offsets[word] == stop - start
                for i in range(0, stop - start if same else 0, 7):
                    same &= _piece(data, start + i, stop) == _piece(stored, offsets[word] + i, offsets[word + 1])
            if same or word == _EMPTY:
                break
            slot = (slot + 1) & mask
        if word == _EMPTY and add:
            if size == len(hashes) or offsets[size] + stop - start > len(stored):
                return size, token
            for i in range(stop - start):
                stored[offsets[size] + i] = data[start + i]
            offsets[size + 1], hashes[size] = offsets[size] + stop - start, key
            word, size = size, size + 1
            slots[slot, 0], slots[slot, 1] = key, word
        ids[token] = word
    return size, len(ids)


@kernel
def _refill(slots: np.ndarray, hashes: np.ndarray) -> None:
    for word in range(len(hashes)):
        slot = hashes[word] & (len(slots) - 1)
        while slots[slot, 1] != _EMPTY:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot, 0], slots[slot, 1] = hashes[word], word


@kernel
def _hash_each(data: np.ndarray, offsets: np.ndarray, hashes: np.ndarray) -> None:
    for i in range(len(hashes)):
        hashes[i] = _hash(data, offsets[i], offsets[i + 1])


def hashes_of(strings: pa.Array) -> np.ndarray:
    """Stores keep these as fingerprints, so the hash must never change."""
    hashes = np.empty(len(strings), np.int64)
    _hash_each(*buffers(strings), hashes)
    return hashes.view(np.uint64)


def _grown(array: np.ndarray, size: int) -> np.ndarray:
    grown = np.empty(size, array.dtype)
    grown[: len(array)] = array
    return grown


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


class WordIndex:
    """Words get the ids 0, 1, 2, ... in the order that they are first added."""

    def __init__(self, words: pa.Array | None = None) -> None:
        self._size = 0
        self._stored, self._offsets = np.empty(1024, np.uint8), np.zeros(1, np.int64)
        self._hashes = np.zeros(0, np.int64)
        self._reserve(256 if words is None else len(words) + 1)
        if words is not None:
            self.add(words)

    def __len__(self) -> int:
        return self._size

    @property
    def words(self) -> pa.Array:
        return from_buffers(self._stored, self._offsets[: self._size + 1])

    @property
    def hashes(self) -> np.ndarray:
        return self._hashes[: self._size].view(np.uint64)

    def _reserve(self, capacity: int) -> None:
        self._offsets, self._hashes = _grown(self._offsets, capacity + 1), _grown(self._hashes, capacity)
        self._slots = np.full((1 << (2 * capacity - 1).bit_length(), 2), _EMPTY, np.int64)
        _refill(self._slots, self._hashes[: self._size])

    def expect(self, words: int) -> None:
        """Make room at once, which is cheaper than doubling many times."""
        if words > len(self._hashes):
            self._reserve(1 << (words - 1).bit_length())
            self._stored = _grown(self._stored, max(len(self._stored), 12 * words))

    def ids_of_spans(self, data: np.ndarray, starts: np.ndarray, stops: np.ndarray, add: bool = True) -> np.ndarray:
        ids, done = np.empty(len(starts), np.int32), 0
        data, starts, stops = map(_read_only, (data, starts, stops))
        while True:
            table = self._slots, self._stored, self._offsets, self._hashes, self._size
            self._size, more = _look_up(*table, data, starts[done:], stops[done:], ids[done:], add)
            done += more
            if done == len(ids):
                return ids
            if self._size == len(self._hashes):
                self._reserve(2 * self._size)
            else:
                self._stored = _grown(self._stored, 2 * len(self._stored))

    def add(self, words: pa.Array) -> np.ndarray:
        data, offsets = buffers(words)
        return self.ids_of_spans(data, offsets[:-1], offsets[1:])

    def find(self, words: pa.Array) -> np.ndarray:
        """The id of each word, or -1."""
        data, offsets = buffers(words)
        return self.ids_of_spans(data, offsets[:-1], offsets[1:], add=False)
