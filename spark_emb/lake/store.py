"""A store's files.

store.json             marks the folder
pointer/N.json         the highest N names the current version; each may also retire versions
versions/NAME/         a model
ledger/NAME.json       what the version was made from, and how its checks went
dropped/NAME.json      its rejected inputs were given up
runs/RUN.json          the outcome of a run
published/TABLE.json   a catalog table that holds the vectors
private/NAME.parquet   counts of words below the minimum
private/_seen/         fingerprints of the records that were trained on
private/_forgotten/    digests of the words that must stay out

Whatever changes which versions may be current does so by creating the next pointer, which only one job can do.
"""

import contextlib
import datetime
import hashlib
import os
import re
import uuid
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from spark_emb.embedding.folder import MODEL_FOLDER, verify
from spark_emb.errors import ModelError, SettingError
from spark_emb.machine import in_order
from spark_emb.publishing import FolderKind, discard_staging
from spark_emb.storage import Place, Uri, locate
from spark_emb.storage.agreement import create_once

_STORE = FolderKind("store", "store.json", "spark-emb store")
_FORMAT_VERSION = 1
_READS_AT_ONCE = 16
_POINTER = re.compile(r"\d{10}")


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


def run_name(run_id: str) -> str:
    """The id itself if every file system can hold it; else a readable form, told apart by a hash."""
    if not run_id:
        raise SettingError("--run-id must not be empty.")
    safe = re.sub(r"[^A-Za-z0-9_.-]|^[_.]", "-", run_id)[:80]
    return safe if safe == run_id else f"{safe}-{hashlib.sha256(run_id.encode()).hexdigest()[:8]}"


def json_names(folder: Place) -> list[str]:
    return [name.removesuffix(".json") for name in folder.names() if re.match(r"[^.].*\.json$", name)]


def _read_object(place: Place) -> dict[str, Any]:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(found := place.read_json(), dict):
            return found
    return {}


def read_objects(folder: Place, names: Sequence[str]) -> list[dict[str, Any]]:
    """A damaged file gives an empty one."""
    threads = 1 if folder.files.may_swap else _READS_AT_ONCE  # only a remote store is worth waiting for in parallel
    return list(in_order(lambda name: _read_object(folder / f"{name}.json"), names, threads))


@dataclass(frozen=True)
class History:
    """What the pointers say, up to the one numbered `sequence`."""

    sequence: int
    current: str | None
    ever_current: frozenset[str]
    retired: frozenset[str]  # never to be current again, and deleted or about to be


class Store:
    def __init__(self, place: Place) -> None:
        self.place = place
        self.seen, self.forgotten = place / "private/_seen", place / "private/_forgotten"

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

    def _pointer_names(self) -> list[str]:
        return [name for name in json_names(self.place / "pointer") if _POINTER.fullmatch(name)]

    def _version_in(self, name: str, pointer: dict[str, Any]) -> str:
        if not isinstance(pointer.get("version"), str):
            raise ModelError(
                f"{self.place / f'pointer/{name}.json'} is damaged, so the current version is unknown. "
                f"`spark-emb promote {self}@VERSION` repairs that. The last are {', '.join(self.versions()[-5:])}."
            )
        return str(pointer["version"])

    def current(self) -> str | None:
        last = self._pointer_names()[-1:]
        return self._version_in(last[0], read_objects(self.place / "pointer", last)[0]) if last else None

    def history(self, may_be_damaged: bool = False) -> History:
        names = self._pointer_names()
        if not names:
            return History(0, None, frozenset(), frozenset())
        pointers = read_objects(self.place / "pointer", names)
        current = pointers[-1].get("version") if may_be_damaged else self._version_in(names[-1], pointers[-1])
        ever_current = frozenset(pointer["version"] for pointer in pointers if "version" in pointer)
        retired = frozenset(name for pointer in pointers for name in pointer.get("retired", ()))
        return History(int(names[-1]), current, ever_current, retired)

    def _follow(self, seen: History, version: str, retired: Collection[str] = ()) -> bool:
        """False if another job has made the next pointer."""
        pointer = {"sequence": seen.sequence + 1, "version": version, "time": now(), "writer": uuid.uuid4().hex}
        if retired:
            pointer["retired"] = sorted(retired)
        return create_once(self.place / f"pointer/{seen.sequence + 1:010}.json", pointer)

    def advance(self, parent: str | None, version: str) -> bool:
        """Make a whole version current, unless it was retired or its parent no longer is current."""
        while True:
            seen = self.history()
            if seen.current != parent or version in seen.retired:
                return version in seen.ever_current
            if self._follow(seen, version):
                return True

    def version(self, name: str) -> Place:
        return self.place / "versions" / name

    def holds(self, name: str) -> bool:
        return "/" not in name and MODEL_FOLDER.manifest(self.version(name)) is not None

    def versions(self) -> list[str]:
        """Whole or not."""
        return [name for name in (self.place / "versions").names() if not name.startswith(".")]

    def existing_version(self, name: str | None) -> Place:
        if name is None:
            raise ModelError(f"The store {self} has no version yet.")
        if not self.holds(name):
            raise ModelError(f"{self} has no version {name}. Its last are {', '.join(self.versions()[-5:])}.")
        return self.version(name)

    def ledger(self) -> dict[str, dict[str, Any]]:
        """An entry whose file was deleted comes from the copy beside its fingerprints."""
        names, copies = json_names(self.place / "ledger"), [name for name in json_names(self.seen) if "+" not in name]
        entries = dict(zip(names, read_objects(self.place / "ledger", names), strict=True))
        for name, entry in entries.items():
            if not {"version", "run_id", "parent", "created", "files", "reasons"} <= entry.keys():
                advice = "The store has a copy, so delete it." if name in copies else "Restore it from a backup."
                raise ModelError(f"{self.place / f'ledger/{name}.json'} is damaged. {advice}")
        lost = [name for name in copies if name not in entries]
        entries |= {copy["entry"]["version"]: copy["entry"] for copy in read_objects(self.seen, lost) if copy}
        return {name: entry for name, entry in entries.items() if entry["version"] == name}

    def claim(self, name: str, entry: dict[str, Any]) -> None:
        if not create_once(self.place / f"ledger/{name}.json", entry):
            raise ModelError(f"Another run with the same --run-id is writing the version {name} of {self}.")

    def dropped(self) -> set[str]:
        return set(json_names(self.place / "dropped"))

    def drop(self, name: str) -> None:
        (self.place / f"dropped/{name}.json").create_json({"time": now()})

    def outcome(self, run_id: str) -> Place:
        return self.place / f"runs/{run_name(run_id)}.json"

    def pending(self, name: str) -> Place:
        return self.place / f"private/{name}.parquet"

    def write_pending(self, name: str, counts: pa.Table) -> None:
        with self.pending(name).writing() as local:
            local.touch(0o600)
            pq.write_table(counts, local)

    def discard_pending_drafts(self) -> None:
        for name in (self.place / "private").names():
            if name.startswith("."):
                (self.place / "private" / name).delete()

    def note_published(self, table: str, table_format: str) -> None:
        if self.published_tables().get(table) != table_format:
            (self.place / f"published/{run_name(table)}.json").write_json({"table": table, "format": table_format})

    def published_tables(self) -> dict[str, str]:
        notes = read_objects(self.place / "published", json_names(self.place / "published"))
        return {note["table"]: note["format"] for note in notes if note}

    def versions_with_pending(self) -> list[str]:
        names = (self.place / "private").names()
        return [name.removesuffix(".parquet") for name in names if re.match(r"[^.].*\.parquet$", name)]

    def keep_only_pending_of(self, *versions: str | None) -> None:
        for name in self.versions_with_pending():
            if name not in versions:
                self.pending(name).delete()

    def promote(self, name: str) -> None:
        """The version is checked after the pointer is read, so that a prune in between cannot go unnoticed."""
        before = self.history(may_be_damaged=True)
        if name in before.retired:
            raise ModelError(f"{self} has no version {name}: it was pruned.")
        verify(self.existing_version(name))
        if before.current != name and not self._follow(before, name):
            raise ModelError(f"Another job changed {self} just now. Look at its versions, and try again.")

    def delete_version(self, name: str) -> None:
        version = self.version(name)
        for place in (version / MODEL_FOLDER.manifest_name, version, self.pending(name)):
            place.delete()
        discard_staging(version)

    def retire(self, choose: Callable[[History], Iterable[str]]) -> list[str]:
        """Delete the chosen versions, but never the current one, and any that an earlier job retired and left."""
        while True:
            seen = self.history()
            chosen = set(choose(seen)) - seen.retired - {seen.current}
            if not chosen or (seen.current and self._follow(seen, seen.current, chosen)):
                break
            if not seen.current:
                return []
        names = (self.place / "versions").names() + self.versions_with_pending()
        left = [name for name in seen.retired if any(other == name or other.startswith(f".{name}.") for other in names)]
        for name in [*left, *chosen]:
            self.delete_version(name)
        return sorted(chosen)

    def prune(self, keep: int) -> list[str]:
        """Keep the newest versions that were ever current, and any others that are as new. The ledger stays."""
        if keep < 1:
            raise SettingError("--keep must be at least 1.")

        def old_ones(history: History) -> list[str]:
            ledger = self.ledger()
            present = (name for name in self.versions() if name in ledger and name not in history.retired)
            by_age = sorted(present, key=lambda name: ledger[name]["created"])
            good = [name for name in by_age if name in history.ever_current]
            return [name for name in by_age[:-keep] if name not in good[-keep:]]

        return self.retire(old_ones)


def split_version(uri: Uri, find: Callable[[Uri], Place] = locate) -> tuple[Store | None, str | None]:
    """The store and version that STORE or STORE@VERSION names; no store if it names something else."""
    before, at, after = os.fspath(uri).rstrip("/").rpartition("@")
    if at and before and "/" not in after and (store := Store(find(before))).exists():
        return store, after
    store = Store(find(uri))
    return store if store.exists() else None, None


def find_model(uri: Uri, find: Callable[[Uri], Place] = locate) -> Place:
    store, version = split_version(uri, find)
    return store.existing_version(version or store.current()) if store else find(uri)
