"""This machine's disks and mounts."""

import contextlib
import ctypes
import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from spark_emb.storage.files import FileSystem

_AT_FDCWD, _RENAME_NOREPLACE, _RENAME_EXCHANGE = -100, 1, 2


def _renamed(source: str, target: str, flag: int) -> bool:
    rename = getattr(ctypes.CDLL(None), "renameat2", None)  # Linux only
    return rename is not None and rename(_AT_FDCWD, os.fsencode(source), _AT_FDCWD, os.fsencode(target), flag) == 0


def _create_in_place(path: str, content: bytes) -> bool:
    """For mounts of object stores, which show a file only once it is closed."""
    try:
        file = open(path, "xb")
    except FileExistsError:
        return False
    try:
        with file:
            file.write(content)
    except OSError as error:
        if error.errno == errno.ESTALE:  # how gcsfuse says that another machine was first
            return False
        os.remove(path)
        raise
    return True


class LocalFiles(FileSystem):
    may_swap = True
    creates_atomically = True

    def exists(self, path: str) -> bool:
        return os.path.lexists(path)

    def names(self, path: str) -> list[str]:
        try:
            return sorted(os.listdir(path))
        except FileNotFoundError, NotADirectoryError:
            return [Path(path).name] if os.path.isfile(path) else []

    def delete(self, path: str) -> None:
        while self.exists(path):  # another job's delete may cut this one short
            with contextlib.suppress(FileNotFoundError):
                (shutil.rmtree if os.path.isdir(path) else os.remove)(path)

    def delete_if_empty(self, path: str) -> None:
        with contextlib.suppress(OSError):
            os.rmdir(path)

    def move(self, source: str, target: str) -> None:
        os.lstat(source)  # so that a move that cannot succeed makes no folder
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        os.replace(source, target)

    def create(self, path: str, content: bytes) -> bool:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with self.drafting(path) as draft:
            Path(draft).write_bytes(content)
            try:
                os.link(draft, path)
            except FileExistsError:
                return False
            except OSError:  # a mount without hard links
                return _renamed(draft, path, _RENAME_NOREPLACE) or _create_in_place(path, content)
            return True

    def swap_in(self, staged: str, target: str, replace: bool) -> bool:
        try:
            os.rename(staged, target)  # fails unless the target is absent or empty
        except OSError:
            return replace and _renamed(staged, target, _RENAME_EXCHANGE)
        return True

    def discard(self, path: str) -> None:
        # Deleting in place could go on inside the folder after its owner had swapped it in.
        aside = f"{path}.{uuid.uuid4().hex[:4]}"
        try:
            os.rename(path, aside)
        except OSError:  # then neither can its owner rename it
            aside = path
        self.delete(aside)

    @contextlib.contextmanager
    def reading(self, path: str) -> Iterator[Path]:
        yield Path(path)

    @contextlib.contextmanager
    def writing(self, path: str) -> Iterator[Path]:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with self.drafting(path) as draft:
            yield Path(draft)
            if not self.exists(draft):
                raise FileNotFoundError("another job wrote it meanwhile. Run this one again, or choose another output")
            os.replace(draft, path)
