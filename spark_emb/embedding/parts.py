"""What every maker of features hands back."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa


class Part(NamedTuple):
    """The result for consecutive documents."""

    column: pa.Array
    lengths: np.ndarray  # in tokens
    damaged: np.ndarray
    unknown: int = 0  # tokens outside the vocabulary
    cut: int = 0  # documents that were too long for the model
