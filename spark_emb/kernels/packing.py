"""Turn documents of local ids into shuffled documents of vocabulary ids."""

import numpy as np

from spark_emb.jit import kernel
from spark_emb.kernels.layout import MAX_DOCUMENT
from spark_emb.kernels.sampling import random_bits


@kernel
def gather_documents(ids: np.ndarray, offsets: np.ndarray, chosen: np.ndarray, gathered: np.ndarray) -> None:
    size = 0
    for document in chosen:
        source = ids[offsets[document] : offsets[document + 1]]
        target = gathered[size:]
        for i in range(len(source)):
            target[i] = source[i]
        size += len(source)


@kernel
def translate(ids: np.ndarray, offsets: np.ndarray, known: np.ndarray, packed: np.ndarray, ends: np.ndarray) -> int:
    """Map ids through `known`, drop the negative ones, and cut long documents. Returns how many result."""
    size = count = 0
    for document in range(len(offsets) - 1):
        for position in range(offsets[document], offsets[document + 1]):
            word = known[np.uintp(ids[np.uintp(position)])]
            packed[np.uintp(size)] = word
            size += word >= 0
            if size - ends[count] == MAX_DOCUMENT:
                count += 1
                ends[count] = size
        if size > ends[count]:
            count += 1
            ends[count] = size
    return count


@kernel
def renumber(ids: np.ndarray, numbers: np.ndarray, renumbered: np.ndarray) -> None:
    for position in range(len(ids)):
        renumbered[position] = numbers[np.uintp(ids[position])]


@kernel
def hash_documents(ids: np.ndarray, offsets: np.ndarray, word_hashes: np.ndarray, hashes: np.ndarray) -> None:
    for document in range(len(hashes)):
        state = np.uint64(0)
        for position in range(offsets[document], offsets[document + 1]):
            state = state * np.uint64(0x100000001B3) + word_hashes[np.uintp(ids[np.uintp(position)])]
        hashes[document] = random_bits(state)
