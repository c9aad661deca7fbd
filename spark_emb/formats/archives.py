"""Open the one file that is meant, through its compression and its archive. Nothing is unpacked to disk."""

import contextlib
import io
import re
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from spark_emb import compression
from spark_emb.errors import InputError, SettingError
from spark_emb.formats.streams import BLOCK_BYTES, Stream
from spark_emb.storage import Place

_SIGNATURES = {
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "tar": rb"(?s).{257}ustar(\x00|  \x00)",
}
_NAMES_SHOWN = 20
_DAMAGE = (*compression.DAMAGE, zipfile.BadZipFile, tarfile.TarError)


def packing_of(start: bytes) -> str | None:
    archive = next((name for name, signature in _SIGNATURES.items() if re.match(signature, start)), None)
    return archive or compression.codec_of(start)


@contextlib.contextmanager
def _decompressed(local: Path, codec: str | None) -> Iterator[Any]:
    with local.open("rb") as file:
        yield io.BufferedReader(compression.DecompressedFile(file, codec)) if codec else file


def _packing(local: Path, codec: str | None) -> str | None:
    with _decompressed(local, codec) as file:
        return packing_of(file.read(tarfile.BLOCKSIZE))


def _without_companions(names: list[str]) -> list[str]:
    """macOS adds hidden files to an archive."""
    return [name for name in names if not PurePosixPath(name).name.startswith(("._", ".DS_Store"))]


def _no_choice(names: list[str], place: Place) -> InputError:
    shown = ", ".join(_without_companions(names)[:_NAMES_SHOWN])
    return InputError(f"{place} holds {shown or 'nothing'}. Choose one with --member.")


def _choose(names: list[str], wanted: str | None, place: Place) -> str:
    names = _without_companions(names)
    if wanted in names:
        return wanted
    if wanted is None and len(names) == 1:
        return names[0]
    raise _no_choice(names, place)


@contextlib.contextmanager
def _zip_member(local: Path, wanted: str | None, place: Place) -> Iterator[Any]:
    with zipfile.ZipFile(local) as archive:
        name = _choose([entry.filename for entry in archive.infolist() if not entry.is_dir()], wanted, place)
        try:
            file = archive.open(name)
        except RuntimeError:
            raise InputError(f"{place} is encrypted, or packed in a way that Python lacks. Unzip it first.") from None
        with file:
            yield file


def _tar_files(file: Any) -> Iterator[tuple[str, Any]]:
    with tarfile.open(fileobj=file, mode="r|") as archive:
        for entry in archive:
            if entry.isfile():
                yield entry.name.removeprefix("./"), archive.extractfile(entry)


def _only_tar_name(local: Path, codec: str | None, place: Place) -> str:
    """A tar has no index, so this takes a pass over it."""
    with _decompressed(local, codec) as file:
        return _choose([name for name, _ in _tar_files(file)], None, place)


@contextlib.contextmanager
def _tar_member(file: Any, wanted: str, place: Place) -> Iterator[Any]:
    passed = []
    for name, member in _tar_files(file):
        if name == wanted.removeprefix("./"):
            yield member
            return
        passed.append(name)
    raise _no_choice(passed, place)


def _read_to_end(file: Any) -> None:
    while file.read(BLOCK_BYTES):
        pass


@contextlib.contextmanager
def _content(local: Path, member: str | None, place: Place, verify: bool) -> Iterator[Any]:
    packing = _packing(local, None)
    if packing == "zip":
        with _zip_member(local, member, place) as file:
            yield file
            if verify:
                _read_to_end(file)
        return
    codec = None if packing == "tar" else packing
    with _decompressed(local, codec) as file:
        if _packing(local, codec) == "tar":
            with _tar_member(file, member or _only_tar_name(local, codec, place), place) as inner:
                yield inner
        elif member:
            raise SettingError(f"{place} is not a zip or tar archive. Leave out --member.")
        else:
            yield file
        if verify and codec:
            _read_to_end(file)


@contextlib.contextmanager
def opened(place: Place, member: str | None, verify: bool) -> Iterator[Stream]:
    """With `verify`, compressed data is read on to its checksum, which is at its end."""
    with contextlib.ExitStack() as stack:
        try:
            local = stack.enter_context(place.reading())
            local.open("rb").close()
        except OSError as error:
            raise InputError(f"Cannot read {place}: {error}") from error
        try:
            with _content(local, member, place, verify) as file:
                stream = Stream(file, str(place))  # held until the end, since dropping it closes the file
                yield stream
        except _DAMAGE:  # these errors quote the bytes that they met
            raise InputError(f"{place} is cut short or damaged: it does not unpack. Fetch it again.") from None
