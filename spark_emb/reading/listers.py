"""What listing the input needs of a file system, and this machine's answers."""

import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

from spark_emb.errors import InputError
from spark_emb.storage import without_secrets

_BRACES = re.compile(r"(?<!\\)\{([^{}]*)\}")


class Entry(NamedTuple):
    uri: str  # absolute, without a slash at its end, and not percent-encoded
    is_folder: bool
    size: int = 0
    modified: int = 0  # in milliseconds
    target: str | None = None  # where it really is, if the way to it may pass through links


class Lister(Protocol):
    """Raises OSError where the file system fails."""

    def find(self, name: str) -> Entry | None:
        """What has this very name, if anything."""

    def matches(self, pattern: str) -> Iterable[Entry]:
        """Of a glob, in Hadoop's syntax."""

    def walk(self, folder: Entry) -> Iterable[Entry]:
        """The files at any depth, hidden ones too. Folders may be among them."""

    def exists(self, uri: str) -> bool: ...

    def start_of(self, uri: str, size: int) -> bytes:
        """A file's first bytes: `size` of them, or all if it is shorter."""


def glob_escaped(path: str) -> str:
    return re.sub(r"[][{}*?\\]", r"\\\g<0>", path)


def local_path(uri: str) -> str:
    return re.sub(r"^file:(//localhost)?/+", "/", uri)


def _entry(path: str, status: os.stat_result, target: str) -> Entry:
    return Entry(path, stat.S_ISDIR(status.st_mode), status.st_size, status.st_mtime_ns // 1_000_000, target)


def python_globs(pattern: str) -> Iterator[str]:
    """Hadoop's globs also have {a,b}, [^a] and backslashes."""
    if braces := _BRACES.search(pattern):
        for choice in braces[1].split(","):
            yield from python_globs(pattern[: braces.start()] + choice + pattern[braces.end() :])
    else:
        yield re.sub(r"\\(.)|\[\^", lambda found: glob.escape(found[1]) if found[1] else "[!", pattern)


class LocalLister:
    def find(self, name: str) -> Entry | None:
        path = local_path(name)
        if "://" in path:
            raise InputError(f"Only Spark can reach {without_secrets(name)}. Pass --master, or use spark-submit.")
        try:
            status = os.stat(path)
        except FileNotFoundError, NotADirectoryError:
            return None
        target = os.path.realpath(path)
        # `abspath` would take link/.. for the link's own folder.
        return _entry(target if ".." in path.split("/") else os.path.abspath(path), status, target)

    def matches(self, pattern: str) -> Iterator[Entry]:
        for choice in python_globs(local_path(pattern)):
            yield from filter(None, map(self.find, glob.glob(choice)))

    def walk(self, folder: Entry) -> Iterator[Entry]:
        pending, visited = [folder], set()
        while pending:
            folder = pending.pop()
            if folder.target not in visited:
                visited.add(folder.target)
                entries = list(self._children(folder))
                yield from entries
                # A folder's own name comes before a link to it. What dot folders hold never matters.
                inner = [entry for entry in entries if entry.is_folder and "/." not in entry.uri[len(folder.uri) :]]
                pending += sorted(inner, key=lambda entry: (os.path.islink(entry.uri), entry.uri), reverse=True)

    def _children(self, folder: Entry) -> Iterator[Entry]:
        real_folder = (folder.target or folder.uri).rstrip("/")
        try:
            children = list(os.scandir(folder.uri))
        except PermissionError:
            if os.path.basename(folder.uri).startswith("_"):
                return
            raise
        for child in children:
            target = f"{real_folder}/{child.name}"
            if child.is_symlink():
                target = os.path.realpath(child.path)
                leads_upward = f"{real_folder}/".startswith(f"{target.rstrip('/')}/")
                if leads_upward or not os.path.exists(target):
                    continue
            try:
                yield _entry(child.path, child.stat(), target)
            except FileNotFoundError:  # a writer's temporary file, gone since the folder was listed
                continue

    def exists(self, uri: str) -> bool:
        return os.path.exists(uri)

    def start_of(self, uri: str, size: int) -> bytes:
        with open(uri, "rb") as file:
            return file.read(size)
