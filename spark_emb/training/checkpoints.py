"""The state of a run between rounds, kept until the run succeeds."""

import contextlib
import dataclasses
import uuid
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spark_emb.publishing import naming_failures
from spark_emb.storage import Place
from spark_emb.training.tables import Weights


@dataclass
class State:
    """With the weights, all that the next round depends on."""

    partitions: int
    step: int = 0
    caution: int = 0  # times that a round diverged
    warm_start: bool = False
    first_loss: float = 0.0
    best_loss: float = 0.0
    task_seconds: float = 0.0  # of training, in the mean partition
    epochs: list[dict[str, Any]] = field(default_factory=list)


class Checkpoints:
    """Filed under a fingerprint of the input and settings, so that a different run never finds them."""

    def __init__(self, output: Place, fingerprint: str) -> None:
        self._all = output.beside("checkpoints")
        self._folder = self._all / fingerprint
        self._saved: dict[str, Any] | None = None
        with contextlib.suppress(FileNotFoundError, ValueError):
            self._saved = (self._folder / "state.json").read_json()

    @property
    def state(self) -> State | None:
        return State(**self._saved["state"]) if self._saved else None

    @property
    def holds_another_run(self) -> bool:
        return self._saved is None and bool(self._all.names())

    def restore(self, weights: Weights) -> bool:
        """False, with `weights` as they were, if the files are gone or cut."""
        if not self._saved:
            return False
        folder = self._folder / self._saved["name"]
        with contextlib.ExitStack() as stack, contextlib.suppress(FileNotFoundError, ValueError, EOFError):
            saved = [np.load(stack.enter_context((folder / f"{name}.npy").reading()), "r") for name in weights]
            for rows, saved_rows in zip(weights.values(), saved, strict=True):
                rows[:] = saved_rows
            return True
        return False

    def save(self, state: State, weights: Weights) -> None:
        saved = {"name": uuid.uuid4().hex, "state": dataclasses.asdict(state)}
        with naming_failures(self._all):
            try:
                for name, rows in weights.items():
                    with (self._folder / f"{saved['name']}/{name}.npy").writing() as local, local.open("wb") as file:
                        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(rows))
                        file.write(rows.data)  # np.save would not say why a write failed
            except OSError:
                (self._folder / str(saved["name"])).delete()
                raise
            (self._folder / "state.json").write_json(saved)
        if self._saved:
            (self._folder / self._saved["name"]).delete()
        self._saved = saved

    def clear(self) -> None:
        self._all.delete()
