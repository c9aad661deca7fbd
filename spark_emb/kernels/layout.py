"""The plain data that the training kernels read and write."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from spark_emb.jit import inlined
from spark_emb.kernels.simd import CACHE_LINE, prefetch

if TYPE_CHECKING:
    from spark_emb.kernels.softmax import Softmax

MAX_DOCUMENT = 4096  # tokens; the encoder cuts longer documents into pieces
SPAN = 512  # tokens that are planned ahead, rounded up to whole documents
NEGATIVE_SAMPLING, TREE, SOFTMAX = range(3)


def padded(dim: int) -> int:
    """Floats in a row that fills whole cache lines."""
    return -(-dim // 16) * 16


def aligned_zeros(rows: int, width: int) -> np.ndarray:
    raw = np.zeros(rows * width + CACHE_LINE // 4, np.float32)
    start = -raw.ctypes.data % CACHE_LINE // 4
    return raw[start : start + rows * width].reshape(rows, width)


class Rows(NamedTuple):
    """Where a thread finds a table: the first `private_count` rows in its own copy, the rest shared."""

    shared: int
    private: int
    private_count: int
    row_bytes: int


@inlined
def address(rows: Rows, row: int) -> int:
    """By arithmetic, since a branch would often be mispredicted."""
    return rows.shared + (rows.private - rows.shared) * (row < rows.private_count) + row * rows.row_bytes


@inlined
def prefetch_list(starts: np.ndarray, items: np.ndarray, words: np.ndarray, position: int, count: int) -> None:
    """Two lookups lead to a word's list, so each is started a little before the next needs it."""
    soon, later = words[np.uintp(min(position + 8, count - 1))], words[np.uintp(min(position + 16, count - 1))]
    prefetch(np.intp(starts.ctypes.data), 8 * later)
    prefetch(np.intp(items.ctypes.data) + 4 * starts[np.uintp(soon)], (0, CACHE_LINE, 2 * CACHE_LINE))


class Recipe(NamedTuple):
    """What a model asks of the kernel. Arrays that it does not use are empty."""

    cbow: bool
    loss: int
    dim: int
    window: int
    negatives: int
    target_gain: float  # with a mean as the input: the targets' rate, as a share of its own
    usual_context: int  # if not 0, a mean's change is divided by this, whatever the number of its inputs
    update_rate: int
    words: int
    fewest_words: int  # of a document that is worth training
    keep: np.ndarray  # the threshold that each word survives subsampling by; the last serves all later words
    noise: np.ndarray  # alias table of negatives
    path_starts: np.ndarray  # word w's way from the root is paths[path_starts[w] : path_starts[w + 1]]
    paths: np.ndarray  # 2 * node + the branch taken
    part_starts: np.ndarray  # likewise, the input rows whose mean is a word's vector
    parts: np.ndarray
    twin_starts: np.ndarray  # from here on, a word's parts repeat earlier ones, and need no update of their own


class Plan(NamedTuple):
    """The random choices for one span of text, made ahead so that its rows can be prefetched."""

    words: np.ndarray
    starts: np.ndarray  # of each word's window
    stops: np.ndarray
    first_blocks: np.ndarray  # word p's targets are the blocks from first_blocks[p] to first_blocks[p + 1]
    targets: np.ndarray  # addresses
    signs: np.ndarray


class Scratch(NamedTuple):
    """One thread's working memory. A pair of rows is a mean in training and its original."""

    vectors: np.ndarray  # address of each planned word's input vector
    ring: np.ndarray  # a pair of rows for each word near the focus, with n-grams; a power of two of them
    hidden: np.ndarray  # a pair of rows for each focus in a batch
    means: np.ndarray  # the addresses of their means
    errors: np.ndarray
    spare: np.ndarray  # the target of unused places in a block
    piece: np.ndarray  # the offsets of one document
    priors: np.ndarray  # zeros
    softmax: Softmax


@inlined
def pair_at(rows: np.ndarray, index: int) -> tuple[np.intp, np.intp]:
    first = np.intp(rows.ctypes.data) + index * rows.strides[0]
    return first, first + len(rows) // 2 * rows.strides[0]
