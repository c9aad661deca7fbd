"""Object stores without Java. Credentials come from the address or the environment."""

import contextlib
import errno
import functools
import os
import urllib.parse
from pathlib import Path
from typing import Any, NoReturn

from spark_emb.storage.files import FileSystem, RemoteFiles

_SCHEMES = ("s3", "s3a", "gs", "gcs", "abfs", "abfss", "hdfs", "viewfs")
_ADVICE = "Use a local path and copy the files, or a command that runs on Spark"
_CONFLICT, _PRECONDITION_FAILED, _NOT_IMPLEMENTED = 409, 412, 501
_CREATE_ATTEMPTS = 5


class UnreachableFiles(RemoteFiles):
    """Refuses on first use, where the caller can say what it was reading or writing."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def _refuse(self, *arguments: Any, **named: Any) -> NoReturn:
        raise OSError(self._reason)

    exists = names = delete = move = download = upload = _refuse


class ArrowFiles(RemoteFiles):
    def __init__(self, uri: str) -> None:
        from pyarrow import fs

        self._fs, self._uri = fs, uri
        self.arrow, self.path = fs.FileSystem.from_uri(uri)

    def __reduce__(self) -> tuple[Any, ...]:
        """For a worker, which connects by itself."""
        return type(self), (self._uri,)

    def _kind(self, path: str) -> Any:
        return self.arrow.get_file_info(path).type

    def _make_parent(self, path: str) -> None:
        if self.arrow.type_name not in ("s3", "gcs"):  # which have no real folders
            self.arrow.create_dir(path.rpartition("/")[0])

    def exists(self, path: str) -> bool:
        return bool(self._kind(path) != self._fs.FileType.NotFound)

    def names(self, path: str) -> list[str]:
        if self._kind(path) == self._fs.FileType.File:
            return [Path(path).name]
        return sorted(info.base_name for info in self.arrow.get_file_info(self._fs.FileSelector(path, True)))

    def delete(self, path: str) -> None:
        kind = self._kind(path)
        with contextlib.suppress(FileNotFoundError):
            if kind == self._fs.FileType.File:
                self.arrow.delete_file(path)
            elif kind == self._fs.FileType.Directory:
                self.arrow.delete_dir(path)

    def move(self, source: str, target: str) -> None:
        self._make_parent(target)
        self.arrow.move(source, target)

    def download(self, path: str, local: Path) -> None:
        try:
            self._fs.copy_files(path, str(local), source_filesystem=self.arrow)
        except OSError:
            if self.exists(path):
                raise
            # pyarrow reports an object that is deleted during the copy as a failure of the server.
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path) from None

    def upload(self, local: Path, path: str) -> None:
        self._make_parent(path)
        self._fs.copy_files(str(local), path, destination_filesystem=self.arrow)


class S3Files(ArrowFiles):
    """Adds the conditional write that pyarrow lacks. botocore finds the same variables, profiles and roles."""

    def __init__(self, uri: str) -> None:
        super().__init__(uri)
        self._address = urllib.parse.urlsplit(uri)

    @functools.cached_property
    def _client(self) -> Any:
        import botocore.config
        import botocore.session

        options = dict(urllib.parse.parse_qsl(self._address.query))
        endpoint = options.get("endpoint_override")
        if endpoint and "://" not in endpoint:
            endpoint = f"{options.get('scheme', 'https')}://{endpoint}"
        return botocore.session.get_session().create_client(
            "s3",
            region_name=self.arrow.region or None,
            endpoint_url=endpoint,
            aws_access_key_id=urllib.parse.unquote(self._address.username or "") or None,
            aws_secret_access_key=urllib.parse.unquote(self._address.password or "") or None,
            config=botocore.config.Config(request_checksum_calculation="when_required"),  # not every server has them
        )

    def create(self, path: str, content: bytes) -> bool:
        from botocore.exceptions import BotoCoreError, ClientError

        bucket, _, key = path.partition("/")
        for _attempt in range(_CREATE_ATTEMPTS):
            try:
                self._client.put_object(Bucket=bucket, Key=key, Body=content, IfNoneMatch="*")
            except BotoCoreError as error:
                raise OSError(f"{type(error).__name__} from S3's client. Check the AWS_* variables") from error
            except ClientError as error:
                status = error.response["ResponseMetadata"]["HTTPStatusCode"]
                if status == _PRECONDITION_FAILED:
                    return False
                if status == _NOT_IMPLEMENTED:
                    return super().create(path, content)
                if status != _CONFLICT:  # which only says that another write is under way
                    raise OSError(f"S3 answered {error.response['Error']['Code']} for {path}") from error
            else:
                return True
        raise OSError(f"other jobs keep writing {path}. Try again")


def connect(uri: str) -> tuple[FileSystem, str]:
    """The file system of an address, and the path within it."""
    scheme, _, rest = uri.partition("://")
    scheme = scheme.lower()
    if scheme not in _SCHEMES:
        return UnreachableFiles(f"{scheme}:// cannot be reached without Spark. {_ADVICE}"), ""
    try:
        files = S3Files(f"s3://{rest}") if scheme in ("s3", "s3a") else ArrowFiles(f"{scheme}://{rest}")
    except OSError, ValueError, NotImplementedError:  # pyarrow's message may hold the address's password
        needs = "Hadoop's libhdfs" if scheme in ("hdfs", "viewfs") else "the bucket and its credentials"
        return UnreachableFiles(f"pyarrow cannot open this address. Check its spelling, and {needs}. {_ADVICE}"), ""
    return files, files.path
