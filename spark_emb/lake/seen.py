"""Which records a store has trained on: for each input file, where their fingerprints lie.

private/_seen/VERSION.json         the files that a version read, and a copy of its ledger entry
private/_seen/VERSION+TIME.json    what a later run learnt of seen records, without making a version
private/_seen/ID/*.parquet         file, fingerprint

The index of a version is those of its ancestors, overlaid in order. So a rollback also rolls it back.
"""

import base64
import contextlib
import dataclasses
import time
import uuid
from dataclasses import dataclass
from typing import Any

import numpy as np

from spark_emb.errors import ModelError
from spark_emb.lake.ledger import Entry, Ledger
from spark_emb.lake.store import Store, json_names, read_objects

SKETCH_SIZE = 32
EVERY_RECORD = "true"  # the filter of a file that has no record left to give


def sketch_of(fingerprints: np.ndarray) -> np.ndarray:
    """The lowest distinct ones: a random sample, which is the same wherever the records go."""
    if len(fingerprints) > 64 * SKETCH_SIZE:  # spares a sort, unless the file repeats itself
        bound = np.uint64(2**64 // len(fingerprints) * 32 * SKETCH_SIZE)
        if len(lowest := np.unique(fingerprints[fingerprints < bound])) >= SKETCH_SIZE:
            return lowest[:SKETCH_SIZE]
    return np.unique(fingerprints)[:SKETCH_SIZE]


@dataclass(frozen=True)
class Holder:
    """What is known of one file."""

    state: list[int]  # its size and time when it was last read
    where: str | None  # the filter that it was read under
    table: str | None  # that it is a data file of
    parts: list[str]  # that hold the fingerprints of its trained records
    spelt_sketch: str
    is_gone: bool = False

    @property
    def sketch(self) -> np.ndarray:
        return np.frombuffer(base64.b64decode(self.spelt_sketch), "<u8")


def spelt(sketch: np.ndarray) -> str:
    return base64.b64encode(sketch.astype("<u8").tobytes()).decode()


class SeenIndex:
    def __init__(self, store: Store, ledger: Ledger) -> None:
        self._folder = store.seen
        ranks = {entry["version"]: rank for rank, entry in enumerate(reversed(ledger.lineage))}
        names = [name for name in json_names(store.seen) if name.partition("+")[0] in ranks]
        names.sort(key=lambda name: (ranks[name.partition("+")[0]], name))
        self.holders: dict[str, Holder] = {}
        self.settings: dict[str, Any] = {}  # that a run changed since the current version was made
        for name, layer in zip(names, read_objects(store.seen, names), strict=True):
            if "holders" not in layer:
                raise ModelError(f"{store.seen / name}.json is damaged. Restore it from a copy, or delete it.")
            self.holders |= {file: Holder(**holder) for file, holder in layer["holders"].items()}
            self.settings = self.settings | layer["settings"] if "+" in name else {}

    def _write(self, name: str, holders: dict[str, Holder], **more: Any) -> None:
        plain = {file: dataclasses.asdict(holder) for file, holder in holders.items()}
        (self._folder / f"{name}.json").write_json({"holders": plain, **more})

    def add_version(self, entry: Entry, holders: dict[str, Holder]) -> None:
        self._write(entry["version"], holders, entry=entry)

    def holders_of(self, version: str) -> dict[str, Holder]:
        """Those that a version recorded, in or outside the lineage."""
        with contextlib.suppress(FileNotFoundError):
            layer = read_objects(self._folder, [version])[0]
            return {file: Holder(**holder) for file, holder in layer.get("holders", {}).items()}
        return {}

    def amend(self, version: str, holders: dict[str, Holder], settings: dict[str, Any]) -> None:
        """`holders` must hold only records that the version has seen, or that are given up."""
        if holders or settings:
            self._write(f"{version}+{time.time_ns():020}-{uuid.uuid4().hex[:8]}", holders, settings=settings)
            self.holders |= holders
