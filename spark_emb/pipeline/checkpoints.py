"""The state of a run between epochs, kept until the run succeeds. The shards write their own blocks."""

import contextlib
import dataclasses
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spark_emb.engines.interface import Dataset, Engine, File
from spark_emb.errors import ModelError
from spark_emb.kernels.layout import aligned_zeros, padded
from spark_emb.pipeline.plan import Layout
from spark_emb.pipeline.sharded import Sharding
from spark_emb.publishing import naming_failures
from spark_emb.storage import Place
from spark_emb.training.shards import Block

_ENDING = b"end."  # as long as a number


@dataclass
class State:
    """With the weights, all that the next round depends on."""

    step: int = 0
    caution: int = 0  # times that a round diverged
    first_loss: float = 0.0
    best_loss: float = 0.0
    task_seconds: float = 0.0  # of training, in the mean partition
    epochs: list[dict[str, Any]] = field(default_factory=list)


def _file_name(block: Block) -> str:
    return f"{block.table}-{block.first}"


def _as_file(block: Block, sharding: Sharding) -> File:
    content = np.append(sharding.rows(block).view(np.uint32), np.frombuffer(_ENDING, np.uint32))
    return File(_file_name(block), content.view(np.uint8))


def _as_blocks(shard: int, files: Iterable[File], sharding: Sharding) -> Iterator[tuple[int, Block]]:
    tables = sharding.objective.open().tables
    blocks = {_file_name(block): block for block in sharding.shard_map.blocks(shard)}
    for file in files:
        block = blocks[file.name]
        rows = aligned_zeros(block.stop - block.first, padded(tables[block.table].dim))
        if len(file.content) != rows.nbytes + len(_ENDING):
            raise ModelError("A file of the checkpoint is cut short.")
        rows.reshape(-1)[:] = np.frombuffer(file.content, np.float32, rows.size)
        yield shard, block._replace(rows=rows)


class Checkpoints:
    """Filed under a fingerprint of the input and settings, so that a different run never finds them."""

    def __init__(self, engine: Engine, output: Place, fingerprint: str) -> None:
        self._engine, self._all = engine, output.beside("checkpoints")
        self._folder = self._all / fingerprint
        self._saved: dict[str, Any] | None = None
        with contextlib.suppress(FileNotFoundError, ValueError):
            self._saved = (self._folder / "run.json").read_json()

    @property
    def layout(self) -> Layout | None:
        return Layout(**self._saved["layout"]) if self._saved else None

    @property
    def holds_another_run(self) -> bool:
        return self._saved is None and bool(self._all.names())

    def restore(self, sharding: Sharding) -> tuple[State, Dataset[Block]] | None:
        """None if files are gone. If one is cut, this or using the blocks raises ModelError."""
        if not self._saved:
            return None
        folder, shards = self._folder / self._saved["name"], sharding.shard_map.shards
        names = [[_file_name(block) for block in sharding.shard_map.blocks(shard)] for shard in range(shards)]
        if set().union(*names) - set(folder.names()):
            return None
        blocks = self._engine.load(folder, names).map(lambda shard, files: _as_blocks(shard, files, sharding))
        state = State(**self._saved["state"])
        return dataclasses.replace(state, epochs=list(state.epochs)), blocks.exchange(shards)

    def save(self, state: State, layout: Layout, blocks: Dataset[Block], sharding: Sharding) -> None:
        name = uuid.uuid4().hex
        saved = {"name": name, "layout": dataclasses.asdict(layout), "state": dataclasses.asdict(state)}
        with naming_failures(self._all):
            try:
                self._engine.save(blocks.each(lambda block: _as_file(block, sharding)), self._folder / name, _ENDING)
            except Exception:
                with contextlib.suppress(Exception):  # the first error is the one to show
                    (self._folder / name).delete()
                raise
            (self._folder / "run.json").write_json(saved)
        if self._saved:
            (self._folder / self._saved["name"]).delete()
        self._saved = saved

    def clear(self) -> None:
        with contextlib.suppress(OSError):  # a rival may be writing its own, and the model is in place either way
            self._all.delete()
