"""A store's files. Nothing but a run's outcome is ever rewritten.

store.json           marks the folder
pointer/N.json       the highest N names the current version
versions/NAME/       a model
ledger/NAME.json     what the version was made from, and how its checks went
dropped/NAME.json    its rejected inputs were given up
runs/RUN.json        the outcome of a run
private/NAME.parquet counts of words below the minimum
"""

import datetime
import hashlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from spark_emb.errors import ModelError, SettingError
from spark_emb.publishing import FolderKind
from spark_emb.storage import Place, Uri, locate

_STORE = FolderKind("store", "store.json", "spark-emb store")
_FORMAT_VERSION = 1


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


def run_name(run_id: str) -> str:
    """The id itself if every file system can hold it; else a readable form, told apart by a hash."""
    if not run_id:
        raise SettingError("--run-id must not be empty.")
    safe = re.sub(r"[^A-Za-z0-9_.-]|^[_.]", "-", run_id)[:80]
    return safe if safe == run_id else f"{safe}-{hashlib.sha256(run_id.encode()).hexdigest()[:8]}"


@dataclass(frozen=True)
class Pointer:
    sequence: int = 0
    version: str | None = None


class Store:
    def __init__(self, place: Place) -> None:
        self.place = place

    def __str__(self) -> str:
        return str(self.place)

    def exists(self) -> bool:
        marker = _STORE.manifest(self.place)
        if marker and marker.get("format_version") != _FORMAT_VERSION:
            raise ModelError(
                f"{self} has format version {marker.get('format_version')}; this release reads {_FORMAT_VERSION}. "
                "Upgrade spark-emb."
            )
        return marker is not None

    def check_new(self) -> None:
        if not self.exists() and any(not name.startswith(".") for name in self.place.names()):
            raise ModelError(f"{self} exists and is not a store. Choose another --store.")

    def create(self) -> None:
        (self.place / _STORE.manifest_name).create_json({"format": _STORE.format, "format_version": _FORMAT_VERSION})

    def _json_names(self, folder: str) -> list[str]:
        return [
            name.removesuffix(".json") for name in (self.place / folder).names() if re.match(r"[^.].*\.json$", name)
        ]

    def _pointer_at(self, name: str) -> Pointer:
        return Pointer(int(name), (self.place / f"pointer/{name}.json").read_json()["version"])

    def pointer(self) -> Pointer:
        names = self._json_names("pointer")
        return self._pointer_at(names[-1]) if names else Pointer()

    def ever_current(self) -> set[str | None]:
        return {self._pointer_at(name).version for name in self._json_names("pointer")}

    def advance(self, seen: Pointer, version: str) -> bool:
        """False if the pointer has moved since it was seen: only one writer can create its successor."""
        entry = {"sequence": seen.sequence + 1, "version": version, "time": now()}
        return (self.place / f"pointer/{seen.sequence + 1:010}.json").create_json(entry)

    def version(self, name: str) -> Place:
        return self.place / "versions" / name

    def holds(self, name: str) -> bool:
        return "/" not in name and (self.version(name) / "manifest.json").exists()

    def versions(self) -> list[str]:
        return [name for name in (self.place / "versions").names() if not name.startswith(".")]

    def existing_version(self, name: str | None) -> Place:
        if name is None:
            raise ModelError(f"The store {self} has no version yet.")
        if not self.holds(name):
            raise ModelError(f"{self} has no version {name}. Its last are {', '.join(self.versions()[-5:])}.")
        return self.version(name)

    def ledger(self) -> dict[str, dict[str, Any]]:
        return {name: (self.place / f"ledger/{name}.json").read_json() for name in self._json_names("ledger")}

    def claim(self, name: str, entry: dict[str, Any]) -> None:
        if not (self.place / f"ledger/{name}.json").create_json(entry):
            raise ModelError(f"Another run with the same --run-id is writing the version {name} of {self}.")

    def dropped(self) -> set[str]:
        return set(self._json_names("dropped"))

    def drop(self, name: str) -> None:
        (self.place / f"dropped/{name}.json").create_json({"time": now()})

    def outcome(self, run_id: str) -> Place:
        return self.place / f"runs/{run_name(run_id)}.json"

    def pending(self, name: str) -> Place:
        return self.place / f"private/{name}.parquet"

    def keep_only_pending_of(self, *versions: str | None) -> None:
        for name in (self.place / "private").names():
            if name.removesuffix(".parquet") not in versions and not name.startswith("."):
                (self.place / "private" / name).delete()

    def promote(self, name: str) -> None:
        self.existing_version(name)
        seen = self.pointer()
        if seen.version != name and not self.advance(seen, name):
            raise ModelError(f"Another run moved the pointer of {self} just now. Look at it, and try again.")

    def prune(self, keep: int) -> list[str]:
        """Delete all but the newest versions and the current one. The ledger stays."""
        if keep < 1:
            raise SettingError("--keep must be at least 1.")
        ledger = self.ledger()
        by_age = sorted((name for name in self.versions() if name in ledger), key=lambda name: ledger[name]["created"])
        pruned = []
        for name in by_age[:-keep]:
            if name != self.pointer().version:
                for place in (self.version(name) / "manifest.json", self.version(name), self.pending(name)):
                    place.delete()
                pruned.append(name)
        return pruned


def split_version(uri: Uri, find: Callable[[Uri], Place] = locate) -> tuple[Store | None, str | None]:
    """The store and version that STORE or STORE@VERSION names; no store if it names something else."""
    before, at, after = os.fspath(uri).rstrip("/").rpartition("@")
    if at and before and "/" not in after and (store := Store(find(before))).exists():
        return store, after
    store = Store(find(uri))
    return store if store.exists() else None, None


def find_model(uri: Uri, find: Callable[[Uri], Place] = locate) -> Place:
    store, version = split_version(uri, find)
    return store.existing_version(version or store.pointer().version) if store else find(uri)
