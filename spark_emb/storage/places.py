"""Addresses, and the file system that each leads to."""

import json
import os
import re
import urllib.parse
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spark_emb.storage.files import FileSystem
from spark_emb.storage.local import LocalFiles
from spark_emb.storage.remote import UnreachableFiles, connect

Uri = str | os.PathLike[str]
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/")


@dataclass(frozen=True)
class Place:
    """A file or folder. It prints without any credentials that its address held."""

    files: FileSystem
    path: str
    shown: str

    def __str__(self) -> str:
        return self.shown

    def __truediv__(self, name: str) -> Place:
        return Place(self.files, f"{self.path}/{name}", f"{self.shown}/{name}")

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> Place:
        return Place(self.files, self.path.rpartition("/")[0] or "/", self.shown.rpartition("/")[0] or ".")

    def beside(self, suffix: str) -> Place:
        """A hidden neighbour, which Spark's readers pass over."""
        parent, _, name = self.path.rpartition("/")
        return Place(self.files, f"{parent}/.{name}.{suffix}", f"{self.shown.rpartition(name)[0]}.{name}.{suffix}")

    def exists(self) -> bool:
        return self.files.exists(self.path)

    def names(self) -> list[str]:
        return self.files.names(self.path)

    def delete(self) -> None:
        self.files.delete(self.path)

    def delete_if_empty(self) -> None:
        self.files.delete_if_empty(self.path)

    def move_to(self, target: Place) -> None:
        self.files.move(self.path, target.path)

    def reading(self) -> AbstractContextManager[Path]:
        return self.files.reading(self.path)

    def writing(self) -> AbstractContextManager[Path]:
        return self.files.writing(self.path)

    def read_json(self) -> Any:
        with self.reading() as local:
            return json.loads(local.read_bytes())

    def write_json(self, value: Any) -> None:
        with self.writing() as local:
            local.write_bytes(_json(value))

    def create_json(self, value: Any) -> bool:
        return self.files.create(self.path, _json(value))


def _json(value: Any) -> bytes:
    return json.dumps(value, indent=1, allow_nan=False).encode() + b"\n"


def without_passwords(text: str) -> str:
    """Drops user:password@ from every address. A password may hold slashes, but host:port/ is not one."""
    return re.sub(r"(?<=://)[^\s/@:]*:(?!\d*/)[^\s@]*@", "", text)


def without_secrets(uri: Uri) -> str:
    text = os.fspath(uri)
    return re.sub(r"\?\w+=.*", "", without_passwords(text)) if "://" in text else text


def has_scheme(uri: Uri) -> bool:
    """Whether the address leads off this machine's own file system."""
    scheme = _SCHEME.match(os.fspath(uri))
    return scheme is not None and scheme[1] != "file"


def locate(uri: Uri | Place) -> Place:
    if isinstance(uri, Place):
        return uri
    text = os.fspath(uri)
    if text.startswith("file:"):
        text = urllib.parse.unquote(urllib.parse.urlsplit(text).path)
    if "://" in text:
        files, path = connect(text)
        return Place(files, path.rstrip("/"), without_secrets(text).rstrip("/"))
    if scheme := _SCHEME.match(text):
        reason = f"the address has one slash. Write {scheme[1]}://HOST/PATH, or start a local path with ./"
        shown = without_secrets(text.replace(":/", "://", 1)).replace("://", ":/", 1)
        return Place(UnreachableFiles(reason), shown, shown)
    return Place(LocalFiles(), os.path.realpath(os.path.expanduser(text)), text.rstrip("/") or text)
