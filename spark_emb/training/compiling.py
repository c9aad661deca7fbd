"""Compile a model's kernels in a second process while the first reads. numba compiles one function at a time."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from spark_emb.jit import SHIPPED_FOLDER, cache_folder_of
from spark_emb.kernels.cooccurrence import PAIR
from spark_emb.machine import usable_cores
from spark_emb.settings import Settings
from spark_emb.text.vocabulary import Vocabulary
from spark_emb.training.documents import Documents
from spark_emb.training.objectives import OBJECTIVES
from spark_emb.training.tables import whole_views

_HELPER = "import sys; from spark_emb.training.compiling import compile_model; compile_model(sys.argv[1])"


def compile_model(model: str) -> None:
    """By training on nothing."""
    counts = np.ones(2, np.int64)
    objective = OBJECTIVES[model](Vocabulary(pa.nulls(2), counts, counts, 1), Settings(model=model))
    nothing = Documents(np.zeros(0, PAIR if model == "glove" else np.int32), np.zeros(1, np.int64), np.zeros(0))
    weights = {name: table.zeros() for name, table in objective.tables.items()}
    objective.learner()(whole_views(weights), nothing, 0.0, 0.0, 0)


@contextlib.contextmanager
def compiling_meanwhile(model: str) -> Iterator[None]:
    """Waits for the kernels on leaving. If the helper fails, the job compiles them itself."""
    folder = cache_folder_of("spark_emb.kernels")
    can_help = usable_cores() > 1 and bool(sys.executable) and not SHIPPED_FOLDER
    if folder is None or (folder / f"{model}.compiled").exists() or not can_help:
        yield
        return
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    silent = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", _HELPER, model], env=environment, **silent) as helper:  # type: ignore[call-overload]
        try:
            yield
        except BaseException:
            helper.kill()
            raise
    if helper.returncode == 0:
        with contextlib.suppress(OSError):
            (folder / f"{model}.compiled").touch()
