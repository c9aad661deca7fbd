"""A model's folder: named Parquet tables, and a manifest with their checksums."""

import collections
import contextlib
import functools
import hashlib
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from spark_emb.errors import ModelError
from spark_emb.machine import in_order
from spark_emb.publishing import FolderKind, naming_failures, read_listed
from spark_emb.storage import Place

MODEL_FOLDER = FolderKind("model", "manifest.json", "spark-emb model")
FORMAT_VERSION = 1
PARQUET_ENDING = b"PAR1"
_FILE_BYTES = 32 << 20
_FILES_AT_ONCE = 4
_READ_ATTEMPTS = 5
WriteOthers = Callable[[Place, str], dict[str, str]]


class ModelReplacedError(ModelError):
    """Another model took the folder after this one's manifest was read."""


def retried_if_replaced[Read](read: Callable[[Place], Read]) -> Callable[[Place], Read]:
    """Makes a function that reads a model start again when an overwrite overtakes it."""

    @functools.wraps(read)
    def retrying(folder: Place) -> Read:
        for _ in range(_READ_ATTEMPTS - 1):
            with contextlib.suppress(ModelReplacedError):
                return read(folder)
        return read(folder)

    return retrying


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_name(table: str, first_row: int, run: str) -> str:
    return f"{table}/part-{first_row:09}-{run}.parquet"


def as_parquet(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    # Floats neither compress nor repeat.
    pq.write_table(table, sink, compression="none", use_dictionary=False, write_statistics=["id", "word"])
    return sink.getvalue()


def _write_file(table: pa.Table, place: Place) -> str:
    content = as_parquet(table)
    with place.writing() as local:
        local.write_bytes(content)
    return hashlib.sha256(content).hexdigest()


def write_model(
    target: Place,
    tables: Mapping[str, pa.Table],
    description: dict[str, Any],
    overwrite: bool,
    write_others: WriteOthers | None = None,
) -> None:
    """`write_others` gets the staged folder and the run for `file_name`, and gives its files' checksums in order."""
    run, parts = uuid.uuid4().hex[:12], {}
    for name, table in tables.items():
        rows = max(1, len(table) * _FILE_BYTES // max(table.nbytes, 1))
        for first in range(0, max(len(table), 1), rows):
            parts[file_name(name, first, run)] = table.slice(first, rows)
    with MODEL_FOLDER.staging(target) as staged:
        checksums = in_order(lambda name: _write_file(parts[name], staged / name), parts, _FILES_AT_ONCE)
        files = dict(zip(parts, checksums, strict=True))
        files |= write_others(staged, run) if write_others else {}
        MODEL_FOLDER.publish(
            staged, target, {"format_version": FORMAT_VERSION, **description, "files": files}, overwrite
        )


def read_manifest(folder: Place) -> dict[str, Any]:
    manifest = MODEL_FOLDER.manifest(folder)
    if manifest is None:
        reason = f"it has no readable {MODEL_FOLDER.manifest_name}" if folder.exists() else "it does not exist"
        advice = " `spark-emb import` converts other tools' files." * folder.exists()
        if MODEL_FOLDER.manifest(folder / "model"):
            advice = f" Did you mean {folder / 'model'}?"
        raise ModelError(f"{folder} is not a model: {reason}.{advice}")
    version = manifest.get("format_version")
    if version != FORMAT_VERSION:
        raise ModelError(
            f"{folder} has format version {version}; this release reads {FORMAT_VERSION}. Upgrade spark-emb."
        )
    if missing := {"files", "words", "dim", "documents", "tokenizer"} - manifest.keys():
        raise ModelError(f"{folder / MODEL_FOLDER.manifest_name} is damaged: it has no {min(missing)}.")
    return manifest


def damaged(file: str) -> ModelError:
    return ModelError(f"{file} is damaged: its checksum is not the one in the manifest.")


def verify(folder: Place) -> None:
    tables = StoredTables(folder, read_manifest(folder)["files"])
    for name in tables:
        collections.deque(tables.in_parts(name), maxlen=0)


class StoredTables(Mapping[str, pa.Table]):
    """Reads and checks a table when it is asked for, so that a query never pays for the trainable rows."""

    def __init__(self, folder: Place, files: dict[str, str]) -> None:
        self._folder, self._checksums = folder, files
        self._files: dict[str, list[str]] = {}
        for name in files:
            self._files.setdefault(name.partition("/")[0], []).append(name)

    def _read_checked(self, name: str, local: Path) -> pa.Table:
        if _checksum(local) != self._checksums[name]:
            raise damaged(str(self._folder / name))
        return pq.ParquetFile(local, memory_map=True).read()

    def _read(self, name: str) -> pa.Table:
        with naming_failures(self._folder / name, "read"), contextlib.suppress(FileNotFoundError):
            return read_listed(self._folder, name, functools.partial(self._read_checked, name))
        current = MODEL_FOLDER.manifest(self._folder)
        if current and name not in current.get("files", ()):
            raise ModelReplacedError(f"{self._folder} was replaced after this model was opened. Load it again.")
        raise ModelError(f"{self._folder / name} is missing. Restore the model from a copy, or write it again.")

    def files_of(self, table: str) -> dict[str, str]:
        """With their checksums, in the order of their rows."""
        return {name: self._checksums[name] for name in self._files[table]}

    def in_parts(self, table: str) -> Iterator[pa.Table]:
        return in_order(self._read, self._files[table], _FILES_AT_ONCE)

    def __getitem__(self, table: str) -> pa.Table:
        return pa.concat_tables(self.in_parts(table))

    def __contains__(self, table: object) -> bool:
        return table in self._files

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)
