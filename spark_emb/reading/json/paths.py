"""The wanted paths as a tree of keys, in arrays that the scanner reads. Node 0 is the record itself."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from spark_emb.jit import inlined, kernel

Keys = tuple[str, ...]
ROOT, NO_NODE = 0, -1
PARENT, NAME_START, NAME_LENGTH, ANY_CASE, HAS_CHILDREN, NEXT_IN_BUCKET = range(6)
_BUCKETS = 256
_CASE_BIT, _A, _Z = 0x20, ord("a"), ord("z")


class Tree(NamedTuple):
    nodes: np.ndarray  # a row for each, parents first, with the columns above
    buckets: np.ndarray  # [node, bucket]: the first child whose name falls in the bucket
    names: np.ndarray


@inlined
def bucket_of(text: np.ndarray, start: int, length: int) -> int:
    """Cheap, blind to case, and enough to turn nearly every unwanted key away."""
    first, last = text[np.uintp(start)] | _CASE_BIT, text[np.uintp(start + max(length, 1) - 1)] | _CASE_BIT
    return (first * 31 + last * 7 + length * 13) & (_BUCKETS - 1)


@kernel
def match_key(nodes: np.ndarray, names: np.ndarray, child: int, text: np.ndarray, start: int, length: int) -> int:
    """The node of a bucket that has the key's name. One that differs in case comes back as its negative, less one."""
    alike = NO_NODE
    while child != NO_NODE:
        if nodes[child, NAME_LENGTH] == length:
            name, differences = nodes[child, NAME_START], 0
            for k in range(length):
                difference: Any = np.intp(text[np.uintp(start + k)] ^ names[np.uintp(name + k)])
                if difference:
                    is_letter = _A <= names[name + k] | _CASE_BIT <= _Z
                    differences |= difference if is_letter else 0xFF
            if differences == 0:
                return child
            if differences == _CASE_BIT and nodes[child, ANY_CASE]:
                alike = -child - 1
        child = nodes[child, NEXT_IN_BUCKET]
    return alike


def build_tree(any_case_by_path: Mapping[Keys, bool]) -> tuple[Tree, dict[Keys, int]]:
    """Also gives the node of each path, and of each path's beginnings."""
    numbers: dict[Keys, int] = {(): ROOT}
    for path in any_case_by_path:
        for length in range(1, len(path) + 1):
            numbers.setdefault(path[:length], len(numbers))
    nodes = np.zeros((len(numbers), 6), np.int64)
    buckets = np.full((len(numbers), _BUCKETS), NO_NODE, np.int32)
    names = b""
    for path, node in list(numbers.items())[1:]:
        parent, name = numbers[path[:-1]], path[-1].encode(errors="replace")
        bucket = bucket_of.py_func(list(name + b'"'), 0, len(name))
        any_case = any(lenient for whole, lenient in any_case_by_path.items() if whole[: len(path)] == path)
        nodes[node] = parent, len(names), len(name), any_case, False, buckets[parent, bucket]
        nodes[parent, HAS_CHILDREN], buckets[parent, bucket] = True, node
        names += name
    return Tree(nodes, buckets, np.frombuffer(names, np.uint8)), numbers
