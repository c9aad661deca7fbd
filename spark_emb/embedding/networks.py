"""What the features need of a pretrained network."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from spark_emb.text.tokenizer import is_token_arrays


class Split(NamedTuple):
    """A text as a network takes it."""

    tokens: list[Any]
    words: Callable[[np.ndarray], tuple[list[str], np.ndarray]]  # and their vectors, from the tokens' states
    length: int  # without the network's own marks
    unknown: int
    is_cut: bool
    is_damaged: bool


class Network(Protocol):
    dim: int
    max_tokens: int
    top_layer: int

    def split(self, batch: pa.Array, prompt: str) -> list[Split]: ...

    def states(self, sequences: list[tuple[Any, ...]], layer: int | None) -> Iterator[np.ndarray]:
        """A row for each token of each sequence. They come longest first, and none is empty."""


def as_texts(batch: pa.Array) -> list[str]:
    if is_token_arrays(batch.type):
        return [" ".join(str(token) for token in tokens or () if token is not None) for tokens in batch.to_pylist()]
    return [(text or b"").decode(errors="replace") for text in batch.cast(pa.large_binary()).to_pylist()]
