"""Hadoop's file systems behind the storage interface, so that a job can write wherever its Spark can."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from spark_emb.disclosure import cause_of
from spark_emb.engines.spark.session import is_connect
from spark_emb.reading.listers import Entry
from spark_emb.storage import LocalFiles, Place, RemoteFiles, Uri, has_scheme, locate, without_secrets

_RENAMES_ATOMICALLY = ("hdfs", "viewfs", "abfs", "abfss")


@contextlib.contextmanager
def as_os_errors() -> Iterator[None]:
    try:
        yield
    except Py4JJavaError as error:
        missing = "FileNotFoundException" in error.java_exception.toString()
        raise (FileNotFoundError if missing else OSError)(cause_of(error)) from error


class Hadoop:
    """The session's own classes and settings, credentials among them."""

    def __init__(self, spark: SparkSession) -> None:
        self.jvm = cast(Any, spark._jvm)
        self.conf = spark._jsparkSession.sessionState().newHadoopConf()
        self.path = self.jvm.org.apache.hadoop.fs.Path

    def qualified(self, uri: Uri) -> tuple[Any, Any]:
        path = self.path(os.path.expanduser(uri))
        files = path.getFileSystem(self.conf)
        return files, files.makeQualified(path)

    def is_local(self, uri: Uri) -> bool:
        """An address without a scheme belongs to Hadoop's default file system."""
        if has_scheme(uri):
            return False
        return os.fspath(uri).startswith("file:") or self.conf.get("fs.defaultFS", "file:").startswith("file:")

    def locate(self, uri: Uri) -> Place:
        if self.is_local(uri):
            return locate(uri)
        files, path = self.qualified(uri)
        return Place(HadoopFiles(self, files), path.toString(), without_secrets(uri).rstrip("/"))


def spark_uri(place: Place) -> str:
    if isinstance(place.files, LocalFiles):
        return f"file:{place.path}"
    return place.path if isinstance(place.files, HadoopFiles) else place.shown


def locate_in(spark: SparkSession, uri: Uri) -> Place:
    """Spark Connect has no way to the server's Hadoop, so there the client reaches the place itself."""
    return locate(uri) if is_connect(spark) else Hadoop(spark).locate(uri)


class HadoopFiles(RemoteFiles):
    def __init__(self, hadoop: Hadoop, files: Any) -> None:
        self._hadoop, self._path, self._files = hadoop, hadoop.path, files
        self._atomic = self.creates_atomically = files.getUri().getScheme() in _RENAMES_ATOMICALLY

    @as_os_errors()
    def exists(self, path: str) -> bool:
        return bool(self._files.exists(self._path(path)))

    def names(self, path: str) -> list[str]:
        with contextlib.suppress(FileNotFoundError), as_os_errors():
            return sorted(status.getPath().getName() for status in self._files.listStatus(self._path(path)))
        return []

    @as_os_errors()
    def delete(self, path: str) -> None:
        self._files.delete(self._path(path), True)

    def delete_if_empty(self, path: str) -> None:
        with contextlib.suppress(Py4JJavaError):
            self._files.delete(self._path(path), False)

    @as_os_errors()
    def move(self, source: str, target: str) -> None:
        self._files.getFileStatus(self._path(source))  # so that a move that cannot succeed changes nothing
        self._files.mkdirs(self._path(target).getParent())
        if self._atomic:  # only this interface renames over a file
            jvm = self._hadoop.jvm
            fs = jvm.org.apache.hadoop.fs
            options = jvm.java.lang.reflect.Array.newInstance(fs.Options.Rename.OVERWRITE.getDeclaringClass(), 1)
            options[0] = fs.Options.Rename.OVERWRITE
            context = fs.FileContext.getFileContext(self._files.getUri(), self._hadoop.conf)
            context.rename(self._path(source), self._path(target), options)
            return
        self._files.delete(self._path(target), False)  # object stores refuse to rename over a file
        if not self._files.rename(self._path(source), self._path(target)):
            raise OSError(f"cannot rename {without_secrets(source)}")

    @as_os_errors()
    def download(self, path: str, local: Path) -> None:
        self._files.copyToLocalFile(False, self._path(path), self._path(local.as_uri()), True)

    def _draft(self, path: str) -> contextlib.AbstractContextManager[str]:
        """An object store shows a file only when it is whole; a file system needs a rename for that."""
        return self.drafting(path) if self._atomic else contextlib.nullcontext(path)

    @as_os_errors()
    def upload(self, local: Path, path: str) -> None:
        with self._draft(path) as draft:
            self._files.copyFromLocalFile(False, True, self._path(local.as_uri()), self._path(draft))
            if self._atomic:
                self.move(draft, path)

    def create(self, path: str, content: bytes) -> bool:
        try:
            with self._draft(path) as draft:
                builder = self._files.createFile(self._path(draft)).recursive().overwrite(False)
                # From Hadoop 3.4.2 on, S3A then has the store itself refuse a second writer.
                stream = builder.opt("fs.option.create.conditional.overwrite", "true").build()
                stream.write(bytearray(content))
                stream.close()
                return not self._atomic or bool(self._files.rename(self._path(draft), self._path(path)))
        except Py4JJavaError as error:
            if self.exists(path):
                return False
            raise OSError(cause_of(error)) from error


def _entry(status: Any) -> Entry:
    return Entry(status.getPath().toString(), status.isDirectory(), status.getLen(), status.getModificationTime())


class HadoopLister:
    def __init__(self, hadoop: Hadoop) -> None:
        self._hadoop = hadoop

    @as_os_errors()
    def find(self, name: str) -> Entry | None:
        files, path = self._hadoop.qualified(name)
        return _entry(files.getFileStatus(path)) if files.exists(path) else None

    @as_os_errors()
    def matches(self, pattern: str) -> list[Entry]:
        files, path = self._hadoop.qualified(pattern)
        return [_entry(status) for status in files.globStatus(path) or ()]

    @as_os_errors()
    def walk(self, folder: Entry) -> list[Entry]:
        files, path = self._hadoop.qualified(folder.uri)
        found, entries = files.listFiles(path, True), []
        while found.hasNext():
            entries.append(_entry(found.next()))
        return entries

    @as_os_errors()
    def exists(self, uri: str) -> bool:
        files, path = self._hadoop.qualified(uri)
        return bool(files.exists(path))

    @as_os_errors()
    def start_of(self, uri: str, size: int) -> bytes:
        files, path = self._hadoop.qualified(uri)
        stream = files.open(path)
        try:
            return bytes(stream.readNBytes(size))
        finally:
            stream.close()
