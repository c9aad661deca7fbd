"""One small interface to files, whether they are on this machine, in an object store or behind Hadoop."""

import abc
import contextlib
import ctypes
import json
import os
import re
import shutil
import tempfile
import urllib.parse
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Uri = str | os.PathLike[str]
CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd"}


class FileSystem(abc.ABC):
    @abc.abstractmethod
    def exists(self, path: str) -> bool: ...

    @abc.abstractmethod
    def names(self, path: str) -> list[str]:
        """What a folder holds. Nothing if it is absent, and its own name if it is a file."""

    @abc.abstractmethod
    def delete(self, path: str) -> None:
        """A file or a whole folder, if it is there."""

    @abc.abstractmethod
    def move(self, source: str, target: str) -> None:
        """A file, over any that is there."""

    @abc.abstractmethod
    def reading(self, path: str) -> contextlib.AbstractContextManager[Path]:
        """The file, on this machine."""

    @abc.abstractmethod
    def writing(self, path: str) -> contextlib.AbstractContextManager[Path]:
        """A file on this machine, which takes its place once whole. Readers see the old file or the new one."""

    def create(self, path: str, content: bytes) -> bool:
        """Write a file unless it exists. Only some file systems can make the two steps one."""
        if self.exists(path):
            return False
        with self.writing(path) as local:
            local.write_bytes(content)
        return True

    def swap_in(self, staged: str, target: str, replace: bool) -> bool:
        """Put a folder in place in one step, or return False where that cannot be done."""
        return False


class RemoteFiles(FileSystem):
    @abc.abstractmethod
    def download(self, path: str, local: Path) -> None: ...

    @abc.abstractmethod
    def upload(self, local: Path, path: str) -> None: ...

    @contextlib.contextmanager
    def reading(self, path: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as folder:
            self.download(path, Path(folder, "file"))
            yield Path(folder, "file")

    @contextlib.contextmanager
    def writing(self, path: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, "file")
            self.upload(Path(folder, "file"), path)


class LocalFiles(FileSystem):
    def exists(self, path: str) -> bool:
        return os.path.lexists(path)

    def names(self, path: str) -> list[str]:
        return sorted(os.listdir(path)) if os.path.isdir(path) else [Path(path).name] * self.exists(path)

    def delete(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            (shutil.rmtree if os.path.isdir(path) else os.remove)(path)

    def move(self, source: str, target: str) -> None:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        os.replace(source, target)

    @contextlib.contextmanager
    def _draft(self, path: str) -> Iterator[Path]:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        draft = Path(path).with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)

    def create(self, path: str, content: bytes) -> bool:
        with self._draft(path) as draft, contextlib.suppress(FileExistsError):
            draft.write_bytes(content)
            os.link(draft, path)
            return True
        return False

    def swap_in(self, staged: str, target: str, replace: bool) -> bool:
        if replace and self.names(target):
            exchange, here, flag = getattr(ctypes.CDLL(None), "renameat2", None), -100, 2  # Linux only
            return exchange is not None and exchange(here, os.fsencode(staged), here, os.fsencode(target), flag) == 0
        try:
            os.rename(staged, target)  # fails unless the target is absent or empty
        except OSError:
            return False
        return True

    @contextlib.contextmanager
    def reading(self, path: str) -> Iterator[Path]:
        yield Path(path)

    @contextlib.contextmanager
    def writing(self, path: str) -> Iterator[Path]:
        with self._draft(path) as draft:
            yield draft
            draft.replace(path)


class ArrowFiles(RemoteFiles):
    """Object stores through pyarrow, which needs no Java and takes credentials from the environment."""

    def __init__(self, uri: str) -> None:
        from pyarrow import fs

        self._fs = fs
        self._files, self.path = fs.FileSystem.from_uri(uri.replace("s3a://", "s3://", 1))

    def _kind(self, path: str) -> Any:
        return self._files.get_file_info(path).type

    def exists(self, path: str) -> bool:
        return bool(self._kind(path) != self._fs.FileType.NotFound)

    def names(self, path: str) -> list[str]:
        if self._kind(path) == self._fs.FileType.File:
            return [Path(path).name]
        return sorted(info.base_name for info in self._files.get_file_info(self._fs.FileSelector(path, True)))

    def delete(self, path: str) -> None:
        if self.exists(path):
            (self._files.delete_file if self._kind(path) == self._fs.FileType.File else self._files.delete_dir)(path)

    def move(self, source: str, target: str) -> None:
        self._files.move(source, target)

    def download(self, path: str, local: Path) -> None:
        self._fs.copy_files(path, str(local), source_filesystem=self._files)

    def upload(self, local: Path, path: str) -> None:
        self._fs.copy_files(str(local), path, destination_filesystem=self._files)


@dataclass(frozen=True)
class Place:
    """A file or folder. It prints without any credentials that its address held."""

    files: FileSystem
    path: str
    shown: str

    def __str__(self) -> str:
        return self.shown

    def __truediv__(self, name: str) -> "Place":
        return Place(self.files, f"{self.path}/{name}", f"{self.shown}/{name}")

    def beside(self, suffix: str) -> "Place":
        """A hidden neighbour, which Spark's readers pass over."""
        parent, _, name = self.path.rpartition("/")
        return Place(self.files, f"{parent}/.{name}.{suffix}", f"{self.shown.rpartition(name)[0]}.{name}.{suffix}")

    def exists(self) -> bool:
        return self.files.exists(self.path)

    def names(self) -> list[str]:
        return self.files.names(self.path)

    def delete(self) -> None:
        self.files.delete(self.path)

    def move_to(self, target: "Place") -> None:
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


def locate(uri: "Uri | Place") -> Place:
    if isinstance(uri, Place):
        return uri
    text = os.fspath(uri)
    if text.startswith("file:"):
        text = urllib.parse.unquote(urllib.parse.urlsplit(text).path)
    if "://" not in text:
        return Place(LocalFiles(), os.path.realpath(os.path.expanduser(text)), text.rstrip("/") or text)
    files = ArrowFiles(text)
    return Place(files, files.path.rstrip("/"), without_secrets(text).rstrip("/"))
