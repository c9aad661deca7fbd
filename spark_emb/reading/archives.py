"""Stream the members of tar and zip archives. No member is ever written to its path."""

import re
import tarfile
import zipfile
from collections.abc import Iterator
from typing import IO, Any

from spark_emb.compression import DAMAGE
from spark_emb.errors import InputError
from spark_emb.reading import names
from spark_emb.reading.faults import naming_damage
from spark_emb.reading.streams import Stream, blocks_of

MOST_LAYERS = 6
FREE_BYTES = 100 << 20
MOST_EXPANSION = 200
_MEMBER_COST = 1 << 10  # so that a host of empty members counts too
_ARCHIVE_DAMAGE = (*DAMAGE, tarfile.TarError, zipfile.BadZipFile, UnicodeDecodeError)
_OFFICE_MEMBERS = {"[Content_Types].xml", "mimetype"}
_OFFICE_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".docx", ".pptx", ".ods", ".odt", ".numbers")
_TABLE_LOG = re.compile(r"(^|/)(_delta_log/|\.hoodie/|metadata/version-hint\.text$)")

Member = tuple[str, Iterator[bytes]]


class Expansion:
    """Weighs what one file unpacks to against what has been read of it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._packed = self._unpacked = 0

    def add_packed(self, size: int) -> None:
        self._packed += size

    def packed(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        for block in blocks:
            self._packed += len(block)
            yield block

    def unpacked(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        for block in blocks:
            self.add_unpacked(len(block))
            yield block

    def add_unpacked(self, size: int) -> None:
        self._unpacked += size
        if self._unpacked > FREE_BYTES + MOST_EXPANSION * self._packed:
            raise InputError(
                f"{self._name} expands to more than {MOST_EXPANSION} times its size, as real text does not. "
                "If you trust it, unpack it and give the folder."
            )

    def check_layers(self, layers: int) -> None:
        if layers > MOST_LAYERS:
            raise InputError(
                f"{self._name} nests archives and compression more than {MOST_LAYERS} deep. "
                "If you trust it, unpack it and give the folder."
            )


def _is_wanted(archive: str, member: str) -> bool:
    if _TABLE_LOG.search(member):
        raise InputError(f"{archive} holds a table, whose files also hold deleted rows. Unpack it and give the folder.")
    return not names.is_hidden(member)


def _shown(member: str) -> str:
    """On one line, whatever the archive says."""
    return "".join(letter if letter.isprintable() else "?" for letter in member.removeprefix("./").lstrip("/"))


def _member_blocks(name: str, file: Any, what: str) -> Iterator[bytes]:
    with naming_damage(name, what, _ARCHIVE_DAMAGE), file:
        yield from blocks_of(file)


def _tar_entries(name: str, stream: Stream) -> Iterator[tuple[tarfile.TarInfo, Any]]:
    source: Any = stream
    with naming_damage(name, "tar", _ARCHIVE_DAMAGE):
        archive: Any = tarfile.TarFile(fileobj=source)
        while entry := archive.next():
            archive.members.clear()  # or it would keep every header
            if entry.isfile():
                yield entry, archive.extractfile(entry)
        # tarfile takes a cut or damaged header for the end, where a whole archive has a second block of zeros.
        # Reading on also brings a codec to its checksum.
        rest = [bool(block.strip(b"\0")) for block in stream.blocks()]
        if not rest or any(rest):
            raise EOFError


def tar_members(name: str, stream: Stream, expansion: Expansion) -> Iterator[Member]:
    """Each must be read before the next is asked for."""
    is_account = has_read_others = False
    for entry, file in _tar_entries(name, Stream(expansion.unpacked(stream.blocks()))):
        if not _is_wanted(name, entry.name):
            continue
        if not names.is_account_tweets(entry.name):
            is_account = is_account or names.may_be_of_an_account(entry.name)
            if is_account and has_read_others:
                raise InputError(
                    f"{name} seems to hold a Twitter account archive among other files. Unpack it and give the folder."
                )
            if is_account:
                continue
            has_read_others = True
        blocks = _member_blocks(name, file, "tar")
        yield _shown(entry.name), expansion.unpacked(blocks) if entry.issparse() else blocks


def _office_document(name: str) -> InputError:
    return InputError(f"{name} is a zip of XML: a spreadsheet or another office document. Save it as CSV or text.")


def zip_members(name: str, file: IO[bytes], expansion: Expansion) -> Iterator[Member]:
    if names.suffix_of(name) in _OFFICE_SUFFIXES:
        raise _office_document(name)
    with naming_damage(name, "zip", (*_ARCHIVE_DAMAGE, NotImplementedError, ValueError)):
        archive = zipfile.ZipFile(file)
    entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    paths = {entry.filename for entry in entries}
    if paths & _OFFICE_MEMBERS:
        raise _office_document(name)
    wanted = {path for path in paths if _is_wanted(name, path)} - names.private_parts_of_accounts(paths)
    entries = sorted((entry for entry in entries if entry.filename in wanted), key=lambda entry: entry.filename)
    # zipfile gives no more of a member than its stated size.
    expansion.add_unpacked(sum(entry.file_size + _MEMBER_COST for entry in entries))
    for entry in entries:
        try:
            with naming_damage(name, "zip", (*_ARCHIVE_DAMAGE, ValueError)):
                member = archive.open(entry)
        except RuntimeError:
            raise InputError(f"{name} is encrypted, or packed in a way that Python lacks. Unzip it first.") from None
        yield _shown(entry.filename), _member_blocks(name, member, "zip")
