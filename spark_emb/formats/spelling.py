"""Turn a file's words into text, so that distinct words stay distinct."""

import codecs

from spark_emb.errors import InputError, SettingError

_LONG_WORD_BYTES = 48  # word2vec.c cuts a word at about 100 bytes, and some of its ports at 50


def check_encoding(encoding: str) -> None:
    """Rows are split as bytes, so spaces and digits must be ASCII's."""
    try:
        is_usable = b"a 1\n".decode(encoding, "replace") == "a 1\n"
    except LookupError, UnicodeError:
        raise SettingError(f"--encoding {encoding} is unknown. Pass a name such as gbk or cp1252.") from None
    if not is_usable:
        raise SettingError(f"Vectors cannot be read as {encoding}. Save the file as UTF-8.")


def _is_cut(error: UnicodeDecodeError) -> bool:
    """Whether only the last character is incomplete. A short ASCII stem is more likely Latin-1, as in `café`."""
    stem = error.object[: error.start]
    ends_early = error.encoding == "utf-8" and error.reason == "unexpected end of data"
    return ends_early and (len(stem) >= _LONG_WORD_BYTES or not stem.isascii())


def decode_words(words: list[bytes], encoding: str, name: str) -> tuple[list[str], int]:
    """Also returns how many were cut in mid-character. They keep their last bytes as escapes, such as `\\xe3`."""
    spelt, cut = [], 0
    for number, word in enumerate(words, 1):
        try:
            spelt.append(word.decode(encoding))
        except UnicodeDecodeError as error:
            if not _is_cut(error):
                raise InputError(
                    f"{name}: the word of vector {number:,} is not valid {encoding}. "
                    "Pass the file's encoding, such as --encoding gbk or --encoding cp1252."
                ) from None
            spelt.append(word.decode(encoding, "backslashreplace"))
            cut += 1
    return spelt, cut


def is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
