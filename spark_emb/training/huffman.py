"""The Huffman tree of hierarchical softmax. Node 0 is the root, and nodes come in roughly falling order of use."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_emb.jit import jit
from spark_emb.training.documents import distinct, positions_of, take_lists

_BAND = 4  # counts within this factor are taken as equal; fitted to 10 million tokens of Wikipedia


class Tree(NamedTuple):
    starts: np.ndarray  # word w's way from the root is paths[starts[w] : starts[w + 1]]
    paths: np.ndarray  # 2 * node + the branch taken
    node_counts: np.ndarray

    def nodes_above(self, words: np.ndarray) -> np.ndarray:
        return distinct(take_lists(self.paths, self.starts, words)[0] >> 1, len(self.node_counts))

    def narrowed(self, words: np.ndarray, word_share: np.ndarray) -> Tree:
        """The paths of some words, through the nodes above them numbered from 0."""
        paths, starts = take_lists(self.paths, self.starts, words)
        nodes = positions_of(self.nodes_above(words), len(self.node_counts))[paths >> 1]
        return Tree(starts, 2 * nodes + (paths & 1), np.bincount(nodes, np.repeat(word_share, np.diff(starts))))


@jit
def _build(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    words = len(counts)
    node_counts = np.zeros(words - 1)
    word_turns, node_turns = np.zeros(words, np.int64), np.zeros(words - 1, np.int64)
    word, oldest = words - 1, words - 2
    for node in range(words - 2, -1, -1):
        for branch in range(2):
            if word >= 0 and (oldest == node or counts[word] <= node_counts[oldest]):
                word_turns[word] = 2 * node + branch
                node_counts[node] += counts[word]
                word -= 1
            else:
                node_turns[oldest] = 2 * node + branch
                node_counts[node] += node_counts[oldest]
                oldest -= 1
    depths = np.ones(words - 1, np.int64)
    for node in range(1, words - 1):
        depths[node] = depths[node_turns[node] >> 1] + 1
    starts = np.zeros(words + 1, np.int64)
    for word in range(words):
        starts[word + 1] = starts[word] + depths[word_turns[word] >> 1]
    paths = np.empty(starts[-1], np.int32)
    for word in range(words):
        turn = word_turns[word]
        for place in range(starts[word + 1] - 1, starts[word] - 1, -1):
            paths[place], turn = turn, node_turns[turn >> 1]
    return starts, paths, node_counts


def huffman_tree(falling_counts: np.ndarray) -> Tree:
    return Tree(*_build(falling_counts.astype(np.float64)))


def tree_by_spelling(words: pa.Array, counts: np.ndarray, word_share: np.ndarray) -> Tree:
    """Words of like count lie in alphabetical order, so that the forms of one word share most of their path.

    That teaches rare words more than a neighbour by chance does, for a path that is barely longer.
    """
    bands = _BAND ** np.floor(np.log(counts) / np.log(_BAND))
    alphabetical = pc.sort_indices(words).to_numpy().astype(np.int64)
    leaves = alphabetical[np.argsort(-bands[alphabetical], kind="stable")]
    tree = huffman_tree(bands[leaves])
    paths, starts = take_lists(tree.paths, tree.starts, np.argsort(leaves))
    return Tree(starts, paths, np.bincount(paths >> 1, np.repeat(word_share, np.diff(starts))))
