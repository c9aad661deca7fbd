"""One small interface to files, whether they are on this machine, in an object store or behind Hadoop."""

from spark_emb.storage.files import FileSystem, RemoteFiles
from spark_emb.storage.local import LocalFiles
from spark_emb.storage.places import Place, Uri, has_scheme, locate, without_passwords, without_secrets

__all__ = [
    "CODECS",
    "FileSystem",
    "LocalFiles",
    "Place",
    "RemoteFiles",
    "Uri",
    "has_scheme",
    "locate",
    "without_passwords",
    "without_secrets",
]

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd"}
