"""The one place that decides what of an outside error may be shown.

Libraries quote the value that they stumbled on, and that value is a user's record. So an outside error
shows its kind, and its words only if that kind speaks of files, networks, programs or schemas.
"""

import os
import re
import traceback

from spark_emb.errors import SparkEmbError
from spark_emb.storage import without_passwords

_LONGEST = 300
_PYTHON_KINDS_WITHOUT_DATA = (ImportError, MemoryError, EOFError)
_KINDS_WITHOUT_DATA = re.compile(
    r"(FileNotFound|FileAlreadyExists|ParentNotDirectory|AccessDenied|AccessControl|Permission|PathIO|EOF|Zip"
    r"|UnknownHost|UnknownStore|Connect|ConnectionRefused|Socket|SocketTimeout|Bind|UnsupportedFileSystem|URISyntax"
    r"|S3|SdkClient|NoAuthWithAWS|ClassNotFound|NoClassDefFound|NoSuchMethod|ModuleNotFound|Import"
    r"|OutOfMemory|Memory|Analysis|ExtendedAnalysis|Parse|SchemaColumnConvertNotSupported)(Error|Exception)"
)
# A line of a stack trace, from Java or from a Python worker, that names an error.
_ERROR_LINE = re.compile(
    r"^(?:Caused by: |: )?(?:[\w$]+\.)*(?P<kind>[\w$]*(?:Error|Exception|Invalid))(?:: (?P<words>.*))?$", re.MULTILINE
)
_SPARK_CONDITION = re.compile(r"\[([A-Z_.]+)\]")
_ERRNO = re.compile(r"\[Errno (\d+)\]")


def _shown(kind: str, words: str) -> str:
    if _KINDS_WITHOUT_DATA.fullmatch(kind):
        return without_passwords(f"{kind}: {words}".removesuffix(": "))[:_LONGEST]
    if number := _ERRNO.match(words):
        return os.strerror(int(number[1]))
    if condition := _SPARK_CONDITION.match(words):
        return f"{kind} {condition[1]}"
    return kind


def cause_of(error: BaseException) -> str:
    """What went wrong, in one line that holds no record and no password."""
    if isinstance(error, SparkEmbError):
        return str(error)
    if isinstance(error, OSError) and error.errno:
        where = f": {without_passwords(str(error.filename))}" if error.filename else ""
        return os.strerror(error.errno) + where
    text = str(error).strip()
    first_line = text.partition("\n")[0]
    if isinstance(error, _PYTHON_KINDS_WITHOUT_DATA):
        return first_line[:_LONGEST] or type(error).__name__
    is_from_spark = type(error).__module__.startswith(("py4j", "pyspark"))
    if is_from_spark and (lines := list(_ERROR_LINE.finditer(text))):
        return _shown(lines[-1]["kind"], lines[-1]["words"] or "")
    return _shown(type(error).__name__, first_line)


def crash_report(error: BaseException) -> str:
    """For an error that nobody foresaw: where it arose, and as much of its cause as may be shown."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    return f"{frames}spark-emb: An unexpected error, which is a fault of spark-emb: {cause_of(error)}"
