"""What every maker of features hands back."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa


class Part(NamedTuple):
    """The result for consecutive documents."""

    column: pa.Array
    lengths: np.ndarray  # in tokens
    damaged: np.ndarray
    unknown: int = 0  # tokens outside the vocabulary
    cut: int = 0  # documents that were too long for the model


class Mapper(Protocol):
    """Gives each document one value."""

    @property
    def type(self) -> pa.DataType: ...

    @property
    def is_slow(self) -> bool:
        """So that even a small file is worth every core."""

    def in_parts(self, batch: pa.Array) -> Iterator[Part]: ...
