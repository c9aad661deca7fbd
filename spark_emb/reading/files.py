"""Decide which files an input names, on any file system."""

import functools
import os
import re
import urllib.parse
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from spark_emb.errors import InputError
from spark_emb.reading import names
from spark_emb.reading.faults import unreadable
from spark_emb.reading.listers import Entry, Lister, LocalLister, glob_escaped, local_path
from spark_emb.storage import Uri, without_secrets

__all__ = ["Entry", "InputFile", "Lister", "LocalLister", "list_files"]

_TABLE_MARKERS = {"_delta_log": "delta", "metadata/version-hint.text": "iceberg", ".hoodie": "hudi"}
_TABLE_MARKER = re.compile(
    r"/(?:(?P<delta>_delta_log)|(?P<hudi>\.hoodie)"
    r"|(?P<iceberg>metadata/(?:version-hint\.text|v?\d+[^/]*\.metadata\.json)))(?:/|$)"
)
_OUR_MANIFESTS = ("/manifest.json", "/store.json")
_OUR_FORMAT = re.compile(rb'"format":\s*"spark-emb (model|store)"')
_MANIFEST_START = 1 << 12
_LOCAL = LocalLister()


@dataclass(frozen=True, order=True)
class InputFile:
    uri: str
    size: int
    modified: int  # in milliseconds
    table_format: str | None = None  # set if this is the folder of a Delta, Iceberg or Hudi table

    def __str__(self) -> str:
        return _shown(self.uri)

    @property
    def is_local(self) -> bool:
        return self.uri.startswith("/")

    @property
    def partition_values(self) -> dict[str, str | None]:
        return names.partition_values(self.uri)


def _shown(uri: str) -> str:
    return without_secrets(local_path(uri))


def _parent(uri: str) -> str | None:
    """None at the top of a file system or a bucket."""
    parent = uri.rpartition("/")[0]
    return None if not parent or parent.endswith((":", ":/")) else parent


def _enclosing(uri: str, folders: Collection[str]) -> str | None:
    """The outermost of the folders that is, or holds, this."""
    found, place = None, uri if folders else None
    while place:
        if place in folders:
            found = place
        place = _parent(place)
    return found


def _real(entry: Entry) -> str:
    return local_path(entry.target or entry.uri)


class _Listing:
    def __init__(self, lister: Lister, outputs: Sequence[str]) -> None:
        self._lister = lister
        self._outputs = {local_path(output).rstrip("/") for output in outputs}
        self._table_at = functools.cache(self._table_format)
        self._has_iceberg_metadata = functools.cache(self._iceberg_metadata_exists)

    def files(self, name: str) -> dict[str, InputFile]:
        """By where each really is."""
        named = self._find(name)
        matches = [named] if named else self._matches(name)
        outside = [match for match in matches if not self._is_output(match)]
        found: dict[str, InputFile] = {}
        for match in outside:
            self._refuse_part_of_table(match)
            if match.is_folder:
                found |= self._under(match, is_named=named is not None)
            else:
                found[_real(match)] = InputFile(local_path(match.uri), match.size, match.modified)
        if named is None:
            found = _without_private_parts(found)
        if found:
            return found
        if len(outside) < len(matches):
            raise InputError(f"The input {_shown(name)} lies in this job's output. Choose another output.")
        advice = "" if "/" in name else " For a catalog table, pass --format table."
        raise InputError(f"The input {without_secrets(name)} matches no file.{advice}")

    def _find(self, name: str) -> Entry | None:
        found = self._lister.find(name)
        if found is None and name.startswith("file:"):
            return self._lister.find(urllib.parse.unquote(name))
        return found

    def _matches(self, pattern: str) -> list[Entry]:
        if pattern.startswith("file:"):
            pattern = urllib.parse.unquote(pattern)
        return [match for match in self._lister.matches(pattern) if not names.is_hidden(match.uri.rpartition("/")[2])]

    def _is_output(self, entry: Entry) -> bool:
        if not self._outputs:
            return False
        real = os.path.realpath(local_path(entry.uri)) if entry.uri.startswith("file:") else _real(entry)
        return _enclosing(real, self._outputs) is not None

    def _table_format(self, folder: str) -> str | None:
        try:
            return next(
                (kind for mark, kind in _TABLE_MARKERS.items() if self._lister.exists(f"{folder}/{mark}")), None
            )
        except OSError:  # the right to read a folder gives none to look above it
            return None

    def _refuse_part_of_table(self, entry: Entry) -> None:
        """A table's files also hold its deleted rows, and older copies of the live ones."""
        folder: str | None = entry.target or entry.uri
        while folder and (folder := _parent(folder)):
            kind = self._table_at(folder)
            if not kind and self._is_iceberg_data(folder, entry):
                kind = "iceberg"
            if kind:
                raise _part_of_table(entry, folder, kind)

    def _is_iceberg_data(self, folder: str, entry: Entry) -> bool:
        """A table that a catalog manages has no version hint."""
        if not f"{entry.target or entry.uri}/".startswith(f"{folder}/data/"):
            return False
        return self._has_iceberg_metadata(folder)

    def _iceberg_metadata_exists(self, folder: str) -> bool:
        pattern = f"{glob_escaped(folder)}/metadata/*.metadata.json"
        try:
            return any(self._lister.matches(pattern))
        except OSError:
            return False

    def _under(self, folder: Entry, is_named: bool) -> dict[str, InputFile]:
        if kind := self._table_at(folder.uri):
            return {_real(folder): InputFile(local_path(folder.uri), 1, 0, kind)}
        entries = [entry for entry in self._lister.walk(folder) if not self._is_output(entry)]
        start = len(folder.uri)
        tables = dict(_tables(entries, start))
        visible = [entry for entry in entries if not entry.is_folder and not names.is_hidden(entry.uri[start:])]
        ours = {entry.uri.rpartition("/")[0] for entry in visible if self._is_our_manifest(entry)}
        if is_named and folder.uri in ours:
            raise InputError(f"The input {_shown(folder.uri)} is a model or a store, not text. Check the arguments.")
        found = {}
        for table, kind in tables.items():
            if _enclosing(table, tables) == table and not names.is_hidden(table[start:]):
                found[local_path(table)] = InputFile(local_path(table), 1, 0, kind)
        passed_over = ours | set(tables)
        for entry in sorted(visible):
            if not _enclosing(entry.uri, passed_over):
                found.setdefault(_real(entry), InputFile(local_path(entry.uri), entry.size, entry.modified))
        return _without_private_parts(found)

    def _is_our_manifest(self, entry: Entry) -> bool:
        if not entry.uri.endswith(_OUR_MANIFESTS):
            return False
        return bool(_OUR_FORMAT.search(self._lister.start_of(entry.uri, min(entry.size, _MANIFEST_START))))


def _tables(entries: Sequence[Entry], start: int) -> Iterator[tuple[str, str]]:
    for entry in entries:
        if marker := _TABLE_MARKER.search(entry.uri, start):
            yield entry.uri[: marker.start()], str(marker.lastgroup)


def _without_private_parts(found: dict[str, InputFile]) -> dict[str, InputFile]:
    private = names.private_parts_of_accounts([file.uri for file in found.values()])
    return {real: file for real, file in found.items() if file.uri not in private}


def _part_of_table(entry: Entry, table: str, kind: str) -> InputError:
    values = names.partition_values(f"{entry.uri}/" if entry.is_folder else entry.uri)
    conditions = [f"{key} IS NULL" if value is None else f"{key} = '{value}'" for key, value in values.items()]
    where = f'--where "{" AND ".join(conditions)}"' if conditions else "--where to choose rows"
    return InputError(
        f"{_shown(entry.uri)} is part of the {kind.title()} table {_shown(table)}, whose files also hold "
        f"deleted rows. Give {_shown(table)} as the input, with {where}."
    )


def list_files(inputs: Sequence[Uri], lister: Lister = _LOCAL, outputs: Sequence[str] = ()) -> list[InputFile]:
    """Each file that holds anything, once, however many inputs match it. `outputs` are resolved paths or URIs."""
    listing = _Listing(lister, outputs)
    found: dict[str, InputFile] = {}
    for name in map(os.path.expanduser, inputs):
        try:
            files = listing.files(name)
        except OSError as error:
            raise unreadable(_shown(name), error) from None
        for real, file in files.items():
            found[real] = min(file, found.get(real, file))
    listed = sorted(file for file in found.values() if file.size)
    if not listed:
        raise InputError(f"The input {without_secrets(inputs[0])} is empty.")
    return listed
