"""What every file system offers."""

import abc
import contextlib
import os
import tempfile
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path


class FileSystem(abc.ABC):
    may_swap = False  # whether `swap_in` is worth trying
    creates_atomically = False  # not so on object stores: a rival's client or the server may ignore the condition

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
        """A file, over any that is there. May be a copy and a delete, and may delete the target first."""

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

    def delete_if_empty(self, path: str) -> None:
        """A folder, if the file system can do that without ever taking a file along."""
        return

    def swap_in(self, staged: str, target: str, replace: bool) -> bool:
        """Put a folder in place in one step, or return False where that cannot be done."""
        return False

    def discard(self, path: str) -> None:
        """Delete a folder that another job may be about to swap in."""
        self.delete(path)

    @contextlib.contextmanager
    def drafting(self, path: str) -> Iterator[str]:
        """A hidden name to write `path` under. Once `path` is written, the drafts of earlier writers go."""
        folder, _, name = path.rpartition("/")
        prefix = f".{name[:40]}.{zlib.crc32(os.fsencode(name)):08x}-"  # a whole name might not fit
        earlier = []
        with contextlib.suppress(PermissionError):
            earlier = [other for other in self.names(folder) if other.startswith(prefix)]
        draft = f"{folder}/{prefix}{uuid.uuid4().hex[:12]}.tmp"
        try:
            yield draft
        finally:
            with contextlib.suppress(OSError):
                self.delete(draft)
        for other in earlier:
            with contextlib.suppress(OSError):
                self.delete(f"{folder}/{other}")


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
