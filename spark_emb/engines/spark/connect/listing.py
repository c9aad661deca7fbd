"""List an object store with the client's own credentials. Spark's listing hides the markers of a table."""

import fnmatch
import functools
import re
from collections.abc import Iterator

from pyarrow import fs

from spark_emb.reading.listers import Entry, python_globs
from spark_emb.storage.remote import ArrowFiles, connect

_ROOT = re.compile(r"[^/]*//[^/]*")


class ArrowLister:
    def __init__(self) -> None:
        self._connect = functools.cache(connect)

    def _reach(self, uri: str) -> tuple[fs.FileSystem, str]:
        root = _ROOT.match(uri)
        files, root_path = self._connect(root[0] if root else uri)
        if not root or not isinstance(files, ArrowFiles):
            raise OSError(
                "Through Spark Connect the client lists the files, and it cannot reach this address. "
                "Give it the credentials, or pass a DataFrame or a table"
            )
        return files.arrow, root_path.rstrip("/") + uri[root.end() :].rstrip("/")

    def _entry(self, uri: str, info: fs.FileInfo) -> Entry:
        return Entry(uri, not info.is_file, info.size or 0, (info.mtime_ns or 0) // 1_000_000)

    def _children(self, uri: str, recursive: bool) -> list[Entry]:
        files, path = self._reach(uri)
        found = files.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=recursive))
        return [self._entry(uri + info.path[len(path) :], info) for info in found]

    def find(self, name: str) -> Entry | None:
        files, path = self._reach(name)
        info = files.get_file_info(path)
        return None if info.type == fs.FileType.NotFound else self._entry(name.rstrip("/"), info)

    def _matches_under(self, folder: str, steps: list[str]) -> Iterator[Entry]:
        step, *later = steps
        if re.search(r"[*?[]", step):
            children = self._children(folder, recursive=False)
            found = [child for child in children if fnmatch.fnmatchcase(child.uri[len(folder) + 1 :], step)]
        else:
            found = list(filter(None, [self.find(f"{folder}/{step}")]))
        for entry in found:
            if not later:
                yield entry
            elif entry.is_folder:
                yield from self._matches_under(entry.uri, later)

    def matches(self, pattern: str) -> Iterator[Entry]:
        for choice in python_globs(pattern):
            if (root := _ROOT.match(choice)) and (path := choice[root.end() :].strip("/")):
                yield from self._matches_under(root[0], path.split("/"))

    def walk(self, folder: Entry) -> list[Entry]:
        return self._children(folder.uri, recursive=True)

    def exists(self, uri: str) -> bool:
        return self.find(uri) is not None

    def start_of(self, uri: str, size: int) -> bytes:
        files, path = self._reach(uri)
        with files.open_input_file(path) as file:
            return bytes(file.read(size))
