"""Tell a file's format from its name and first bytes, or say why it has none that can be read."""

import codecs
import re

from spark_emb.errors import InputError
from spark_emb.reading.names import suffix_of, without_codec_suffix
from spark_emb.reading.records import Request

COLUMNAR = ("parquet", "orc")
ARCHIVES = ("tar", "zip")
_BY_SUFFIX = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".parquet": "parquet",
    ".orc": "orc",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
}
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_TAR = re.compile(rb"ustar(\x00|  \x00)")
_TAR_SIGNATURE_AT = 257
_MAY_BE_JSON = re.compile(rb"(.*\n)?\s*[{\[]")  # the first line may be cut
_ACCOUNT_SCRIPT = re.compile(rb"\s*window\.YTD\.")
_MEDIAWIKI = re.compile(rb"\s*(<\?xml[^>]*>\s*)?<mediawiki[\s>]")
_LEAVE_OUT = "Leave it out of the input"
_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "a spreadsheet or another Office document. Save it as CSV or text",
    b"%PDF-": "a PDF document. Extract its text, as pdftotext does",
    b"7z\xbc\xaf": "a 7z archive. Unpack it, or pack it as tar or zip",
    b"Rar!\x1a": "a RAR archive. Unpack it, or pack it as tar or zip",
    b"Obj\x01": "an Avro file. Read it with Spark, and pass the DataFrame",
    b"SEQ\x06": "a Hadoop sequence file. Read it with Spark, and pass the DataFrame",
    b"ARROW1\0": "an Arrow or Feather file. Save it as Parquet",
    b"SQLite format 3\0": "an SQLite database. Export the table as CSV",
    b"\x89PNG": f"an image. {_LEAVE_OUT}",
    b"\xff\xd8\xff": f"an image. {_LEAVE_OUT}",
}
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r\f\x01\x1b"))  # Hive separates fields with \x01
_MOST_CONTROLS, _FEW_CONTROLS = 0.05, 8


def archive_kind(name: str, head: bytes) -> str | None:
    if head.startswith(_ZIP):
        return "zip"
    if _TAR.match(head, _TAR_SIGNATURE_AT):
        return "tar"
    claimed = suffix_of(without_codec_suffix(name))[1:]
    return claimed if claimed in ARCHIVES else None


def _declared(name: str, request: Request) -> str | None:
    return request.format or _BY_SUFFIX.get(suffix_of(without_codec_suffix(name)))


def is_named_columnar(name: str, request: Request) -> bool:
    """Whether a file is plain Parquet or ORC, as far as can be told without opening it."""
    return (request.format or suffix_of(name)[1:]) in COLUMNAR


def is_named_delimited(name: str, request: Request) -> bool:
    return _declared(name, request) in ("csv", "tsv")


def columnar_format(name: str, head: bytes, request: Request) -> str | None:
    """`head` is the file's decompressed first bytes."""
    if archive_kind(name, head):
        return None
    if declared := _declared(name, request):
        return declared if declared in COLUMNAR else None
    if head.startswith((b"PAR1\x15", b"ORC")) and b"\0" in head:
        return "orc" if head.startswith(b"ORC") else "parquet"
    return None


def _looks_binary(head: bytes) -> bool:
    if b"\0" not in head:
        return False
    controls = len(head) - len(head.translate(None, _CONTROLS))
    return controls > max(_FEW_CONTROLS, _MOST_CONTROLS * len(head))


def text_head(name: str, head: bytes, request: Request) -> bytes:
    """The first bytes in UTF-8, without a byte-order mark. Refuses what is not text."""
    if head.startswith(tuple(_FOREIGN)):
        what = next(what for signature, what in _FOREIGN.items() if head.startswith(signature))
        raise InputError(f"{name} is {what}.")
    is_wide = request.encoding.startswith(("utf-16", "utf-32"))
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and not is_wide:
        wide = "utf-32" if head.startswith(codecs.BOM_UTF32_LE) else "utf-16"
        raise InputError(f"{name} starts with the byte-order mark of {wide.upper()}. Pass --encoding {wide}.")
    if request.encoding != "utf-8":
        head = head.decode(request.encoding, errors="replace").encode(errors="replace")
    head = head.removeprefix(codecs.BOM_UTF8)
    if request.format is None and _looks_binary(head):
        raise InputError(
            f"{name} is binary, not {request.encoding.upper()} text. {_LEAVE_OUT}. If it is text after all, "
            "pass its --encoding, such as utf-16-le, or its --format."
        )
    if request.format is None and _MEDIAWIKI.match(head):
        raise InputError(
            f"{name} is a MediaWiki XML dump, whose markup would be taken for words. "
            "Extract the articles first, as WikiExtractor does."
        )
    return head


def text_kind(name: str, head: bytes, request: Request) -> str:
    """One of text, json, csv and tsv. `head` is from `text_head`."""
    if not head or head.isspace():
        return "text"
    if declared := _declared(name, request):
        return declared
    if _ACCOUNT_SCRIPT.match(head):
        return "json"
    if not _MAY_BE_JSON.match(head):
        return "text"
    from spark_emb.reading.json import looks_like_json  # loads numba

    return "json" if looks_like_json(head) else "text"
