"""The plain data that the training kernels read and write."""

from typing import NamedTuple

import numpy as np

from spark_emb.jit import inlined
from spark_emb.kernels.simd import CACHE_LINE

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
    return rows.shared + (rows.private - rows.shared) * (row < rows.private_count) + row * rows.row_bytes


class Recipe(NamedTuple):
    """What a model asks of the kernel. Arrays that it does not use are empty."""

    cbow: bool
    loss: int
    window: int
    negatives: int
    update_rate: int
    keep: np.ndarray  # for each word, the threshold that it survives subsampling by
    noise: np.ndarray  # alias table of negatives
    path_starts: np.ndarray  # word w's way from the root is paths[path_starts[w] : path_starts[w + 1]]
    paths: np.ndarray  # 2 * node + the branch taken
    part_starts: np.ndarray  # likewise, the input rows whose mean is a word's vector
    parts: np.ndarray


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
    addresses: np.ndarray  # of the rows in one window, or in one word
    upcoming: np.ndarray  # addresses to prefetch
    ring: np.ndarray  # a pair of rows for each word near the focus, with n-grams
    hidden: np.ndarray  # a pair of rows for each focus in a batch
    means: np.ndarray  # the addresses of their means
    errors: np.ndarray
    spare: np.ndarray  # the target of unused places in a block
    logits: np.ndarray
    transposed: np.ndarray
