"""The shapes that the tweet tokenizer knows. Each takes a place in folded text and says where the shape ends.

A shape that is absent ends where it began. Those that may look far ahead also say how far they saw, so
that the caller never asks about the same stretch twice and stays linear.
"""

import numpy as np

from spark_emb.jit import inlined, kernel
from spark_emb.text.characters import DIGIT, EMOJI, FLAG_HALF, JOINER, LETTER, MARK, MODIFIER, SPACE
from spark_emb.text.utf8 import byte_at, decode, kind_at

PLACEHOLDERS = ("<user>", "<url>", "<email>", "<number>")
USER, URL, EMAIL, NUMBER, NOTHING = range(5)


def _set_of(members: str) -> np.ndarray:
    return np.isin(np.arange(256), list(members.encode()))


def _packed(words: str) -> np.ndarray:
    """Words of up to seven bytes, as the numbers that `_short_word` gives."""
    return np.array([int.from_bytes(word.encode(), "big") for word in words.split()])


_LETTERS, _DIGITS = "abcdefghijklmnopqrstuvwxyz", "0123456789"
_IS_DIGIT = _set_of(_DIGITS)
_IS_WORD = _set_of(_LETTERS + _DIGITS + "_")
_IS_ADDRESS_MARK = _set_of(".-+%@:")
_IS_EYES, _IS_NOSE, _IS_MOUTH = _set_of(":;="), _set_of("-'^"), _set_of(")(][/\\|*dpo3")
_IS_PHONE_MARK = _set_of(" -.()/")
_FACES = _packed("<3 </3 ^^ ^_^ ^.^ -_- -.- >_< >.< *_* (: (; (-:")
_TAGS = _packed("a b i p u br em hr li ol ul div img span strong")
_PLACEHOLDER_NAMES = _packed(" ".join(name[1:-1] for name in PLACEHOLDERS))
_DOMAINS = _packed("com org net edu gov info io uk")
_WWW = _packed("www")[0]
_ZERO, _ONE, _TWO = b"012"
_SIZES_IN_AN_ISO_DATE = 422  # four digits, two and two
_SHORTEST_REDDIT_NAME = 3
_DOT, _AT, _COLON, _SLASH, _HYPHEN, _OPEN, _CLOSE, _BLANK, _PLUS, _BACKSLASH, _U = b".@:/-<> +\\u"


@inlined
def _short_word(text: np.ndarray, i: int, stop: int) -> int:
    packed = 0
    for place in range(i, stop if stop - i < 8 else i):
        packed = packed << 8 | text[place]
    return packed


@inlined
def _find(words: np.ndarray, word: int) -> int:
    for index in range(len(words)):
        if words[index] == word:
            return index
    return -1


@inlined
def _ascii_word_end(text: np.ndarray, i: int, end: int) -> int:
    while _IS_WORD[byte_at(text, i, end)]:
        i += 1
    return i


@kernel
def _link_end(text: np.ndarray, kinds: np.ndarray, i: int, end: int) -> int:
    while i < end:
        kind, length = kind_at(text, kinds, i, end)
        if kind == SPACE or text[i] == _OPEN or (length > 1 and kind != LETTER):
            break
        i += length
    return i


@kernel
def address(text: np.ndarray, kinds: np.ndarray, start: int, end: int) -> tuple[int, int]:
    """A link or an e-mail address that starts with a word. Returns which, or NOTHING, and how far it saw."""
    i, label, dots, at = start, start, 0, False
    while i < end:
        kind, length = kind_at(text, kinds, i, end)
        if kind != LETTER and kind != DIGIT and kind != MARK:
            following = kind_at(text, kinds, i + length, end)[0]
            joins = following == LETTER or following == DIGIT
            if not (joins and _IS_ADDRESS_MARK[text[i]] and text[i] != _COLON):
                break
            if text[i] == _DOT and not at and _short_word(text, label, i) == _WWW:
                return URL, _link_end(text, kinds, i, end)
            at |= text[i] == _AT
            dots = 0 if text[i] == _AT else dots + (text[i] == _DOT)
            label = i + 1
        i += length
    after = byte_at(text, i, end)
    if after == _COLON and byte_at(text, i + 1, end) == _SLASH:
        return URL, _link_end(text, kinds, i, end)
    if dots and not _IS_DIGIT[text[label]]:
        if at:
            return EMAIL, i
        if (after == _SLASH and i - label > 1) or _find(_DOMAINS, _short_word(text, label, i)) >= 0:
            return URL, _link_end(text, kinds, i, end)
    return NOTHING, i


@kernel
def last_label(text: np.ndarray, start: int, end: int) -> int:
    """Where the last label starts, if a handle's first word goes on into a domain: -lee.bsky.social, @site.social."""
    i, found, has_at, has_dot = start, start, False, False
    while _IS_WORD[byte_at(text, i + 1, end)]:
        if not (text[i] == _DOT or text[i] == _HYPHEN or (text[i] == _AT and not has_at)):
            break
        has_at |= text[i] == _AT
        has_dot = text[i] == _DOT or (has_dot and text[i] == _HYPHEN)
        if has_dot and not _IS_DIGIT[text[i + 1]]:
            found = i + 1
        i = _ascii_word_end(text, i + 1, end)
    return found


@inlined
def reddit_user_end(text: np.ndarray, start: int, end: int) -> int:
    if text[start] != _U or byte_at(text, start + 1, end) != _SLASH:
        return start
    i = name = start + 2
    byte = byte_at(text, i, end)
    while _IS_WORD[byte] or byte == _HYPHEN or byte == _BACKSLASH:  # Markdown escapes an underscore
        i += 1
        byte = byte_at(text, i, end)
    return i if i - name >= _SHORTEST_REDDIT_NAME else start


@kernel
def long_number(text: np.ndarray, kinds: np.ndarray, start: int, end: int) -> tuple[bool, int]:
    """Whether groups of digits from `start` look like a phone or card number, and where they end.

    Nine digits do, and so do seven with a hyphen or after a plus. Years in a row and ISO dates do not.
    """
    i, digits, are_years = start, 0, True
    group_sizes = 0  # a decimal digit for each of the last four groups
    dialled = start > 0 and text[start - 1] == _PLUS
    while True:
        first, size = i, 0
        while kind_at(text, kinds, i, end)[0] == DIGIT:
            i, size = i + decode(text, i, end)[1], size + 1
        digits += size
        group_sizes = (group_sizes * 10 + min(size, 9)) % 10_000
        are_years &= size == 4 and (text[first] == _ONE or (text[first] == _TWO and text[first + 1] == _ZERO))
        gap = i
        while gap < i + 3 and _IS_PHONE_MARK[byte_at(text, gap, end)]:
            gap += 1
        if gap == i or kind_at(text, kinds, gap, end)[0] != DIGIT:
            break
        dialled |= text[i] == _HYPHEN
        i = gap
    is_short_phone_number = digits >= 7 and dialled and group_sizes != _SIZES_IN_AN_ISO_DATE
    return not are_years and (digits >= 9 or is_short_phone_number), i


@kernel
def emoticon(text: np.ndarray, start: int, end: int) -> tuple[int, int]:
    """Where the face ends, and where its repeated mouth does."""
    stop = start
    if _IS_EYES[text[start]]:
        mouth = start + 1 + _IS_NOSE[byte_at(text, start + 1, end)]
        stop = mouth + 1 if _IS_MOUTH[byte_at(text, mouth, end)] else start
    else:
        for candidate in range(start + 2, min(start + 3, end) + 1):
            if _find(_FACES, _short_word(text, start, candidate)) >= 0:
                stop = candidate
    if stop == start:
        return start, start
    repeated = stop
    while byte_at(text, repeated, end) == text[stop - 1]:
        repeated += 1
    open_ended = _IS_WORD[text[stop - 1]] or text[stop - 1] == _SLASH or text[stop - 1] == _COLON
    return (start, start) if open_ended and _IS_WORD[byte_at(text, repeated, end)] else (stop, repeated)


@kernel
def markup(text: np.ndarray, start: int, end: int) -> tuple[int, int]:
    """An HTML tag, or one of our own placeholders. Returns the placeholder or NOTHING, and the end."""
    name = start + 1 + (byte_at(text, start + 1, end) == _SLASH)
    i = _ascii_word_end(text, name, min(end, name + 8))
    word, after = _short_word(text, name, i), byte_at(text, i, end)
    if after == _CLOSE and _find(_PLACEHOLDER_NAMES, word) >= 0:
        return _find(_PLACEHOLDER_NAMES, word), i + 1
    if _find(_TAGS, word) >= 0 and (after == _CLOSE or after == _BLANK or after == _SLASH):
        while i < end and text[i] != _OPEN and text[i] != _CLOSE:
            i += 1
        if byte_at(text, i, end) == _CLOSE:
            return NOTHING, i + 1
    return NOTHING, start


@kernel
def emoji_end(text: np.ndarray, kinds: np.ndarray, start: int, end: int) -> int:
    first, length = kind_at(text, kinds, start, end)
    i = start + length
    kind, length = kind_at(text, kinds, i, end)
    if first == FLAG_HALF:
        return i + length if kind == FLAG_HALF else i
    while kind == MODIFIER or (kind == JOINER and kind_at(text, kinds, i + length, end)[0] == EMOJI):
        i += length + (kind_at(text, kinds, i + length, end)[1] if kind == JOINER else 0)
        kind, length = kind_at(text, kinds, i, end)
    return i
