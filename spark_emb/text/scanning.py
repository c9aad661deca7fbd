"""Find the tokens of folded texts. A scanner lists each token's start and stop, and where each text ends."""

import numpy as np

from spark_emb.jit import inlined, kernel
from spark_emb.text import patterns
from spark_emb.text.characters import DIGIT, EMOJI, FLAG_HALF, JOINER, KATAKANA, LETTER, MARK, SPACE, UNSPACED
from spark_emb.text.folding import Folded
from spark_emb.text.patterns import NOTHING, NUMBER, PLACEHOLDERS, USER
from spark_emb.text.utf8 import byte_at, decode, kind_at

TAIL = "".join(PLACEHOLDERS).encode()
_TAIL_OFFSETS = np.cumsum([0, *map(len, PLACEHOLDERS)]) - len(TAIL)
_MOST_REPEATS = 3
_MOST_DIGITS = 7  # in a row; more may identify someone
_LONGEST_UNSPACED_TAG = 12  # characters
_APOSTROPHE, _AT, _HASH, _OPEN, _BLANK, _DOT, _COMMA, _COLON = b"'@#< .,:"


@kernel
def split_at_spaces(texts: Folded, kinds: np.ndarray, starts: np.ndarray, stops: np.ndarray, ends: np.ndarray) -> None:
    count = 0
    for document in range(len(ends)):
        i, end = texts.starts[document], texts.stops[document]
        first = i
        while i < end:
            kind, length = kind_at(texts.data, kinds, i, end)
            # Written at every character and kept only at a space: no branch to mispredict.
            starts[np.uintp(count)], stops[np.uintp(count)] = first, i
            count += (kind == SPACE) & (i > first)
            i += length
            first += (i - first) * (kind == SPACE)
        starts[count], stops[count] = first, end
        count += end > first
        ends[document] = count


@inlined
def _links_word(text: np.ndarray, kinds: np.ndarray, i: int, length: int, end: int, previous: int) -> bool:
    """Whether punctuation belongs to the word, as in it's, 3.14, 1,000 and 12:30."""
    following = kind_at(text, kinds, i + length, end)[0]
    if text[i] == _DOT or text[i] == _COMMA or text[i] == _COLON:
        return previous == DIGIT and following == DIGIT
    return following == LETTER and (text[i] == _APOSTROPHE or kind_at(text, kinds, i, end)[0] == JOINER)


@kernel
def _word(text: np.ndarray, kinds: np.ndarray, start: int, end: int, hashtag: bool) -> tuple[int, int, bool]:
    """Squeeze a word in place. Returns where it now stops, where it did, and whether it holds a long number."""
    i = written = start
    previous, last, repeats, digits, unspaced, private = SPACE, 0, 0, 0, 0, False
    while i < end:
        code, length = decode(text, i, end)
        kind = int(kinds[code])
        if kind == UNSPACED or kind == KATAKANA:
            unspaced += 1
            if not hashtag or unspaced > _LONGEST_UNSPACED_TAG:
                break
        elif not (LETTER <= kind <= MARK or _links_word(text, kinds, i, length, end, previous)):
            break
        repeats = repeats + 1 if code == last and kind != DIGIT else 1
        digits = digits + 1 if kind == DIGIT else 0
        private |= digits > _MOST_DIGITS
        for k in range(length if repeats <= _MOST_REPEATS else 0):
            text[written] = text[i + k]
            written += 1
        previous, last, i = kind, code, i + length
    return written, i, private


@inlined
def _plain_word_end(text: np.ndarray, start: int, end: int) -> int:
    """Most words are ASCII letters before a space, with nothing to squeeze. Others end at `start`."""
    i, recent, squeeze = start, 0, False
    byte = int(text[np.uintp(i)])
    while np.uintp(byte - 97) < 26:
        recent = (recent << 8 | byte) & 0xFFFFFFFF
        squeeze |= recent == byte * 0x01010101
        i += 1
        byte = byte_at(text, i, end)
    return i if (byte == _BLANK or i == end) and not squeeze else start


@kernel
def _unspaced_end(text: np.ndarray, kinds: np.ndarray, start: int, end: int) -> int:
    """One character with its marks, or a run of katakana."""
    first, length = kind_at(text, kinds, start, end)
    i = start + length
    kind, length = kind_at(text, kinds, i, end)
    while kind == MARK or (kind == KATAKANA and first == KATAKANA):
        i += length
        kind, length = kind_at(text, kinds, i, end)
    return i


@kernel
def _symbol(text: np.ndarray, kinds: np.ndarray, i: int, end: int) -> tuple[int, int, int]:
    """What starts with ASCII punctuation. Returns a placeholder or NOTHING, the token's stop, and where to go on."""
    following = kind_at(text, kinds, i + 1, end)[0]
    if text[i] == _AT:
        name = i + 1
        if byte_at(text, name, end) == _OPEN:  # Mastodon writes @<span>ann</span>
            placeholder, after = patterns.markup(text, name, end)
            name = after if placeholder == NOTHING else name
        if LETTER <= kind_at(text, kinds, name, end)[0] <= DIGIT:
            after = _word(text, kinds, name, end, False)[1]
            label = patterns.last_label(text, after, end)
            return USER, i, _word(text, kinds, label, end, False)[1] if label > after else after
    if text[i] == _HASH and (LETTER <= following <= DIGIT or following == KATAKANA or following == UNSPACED):
        stop, after, private = _word(text, kinds, i + 1, end, True)
        return NUMBER if private else NOTHING, stop, after
    if text[i] == _OPEN:
        placeholder, after = patterns.markup(text, i, end)
        if after > i:
            return placeholder, i, after
    stop, after = patterns.emoticon(text, i, end)
    return NOTHING, stop, max(after, i + 1)


@kernel
def scan_tweets(texts: Folded, kinds: np.ndarray, starts: np.ndarray, stops: np.ndarray, ends: np.ndarray) -> None:
    """`texts.data` must end with TAIL."""
    text, count = texts.data, 0
    for document in range(len(ends)):
        i, end = texts.starts[document], texts.stops[document]
        no_address_before = no_number_before = i
        while i < end:
            stop = _plain_word_end(text, i, end)
            if stop > i:
                starts[np.uintp(count)], stops[np.uintp(count)] = i, stop
                count, i = count + 1, stop + 1
                continue
            kind, length = kind_at(text, kinds, i, end)
            placeholder, after = NOTHING, i + length
            if kind == LETTER or kind == DIGIT:
                after = patterns.reddit_user_end(text, i, end)
                if after > i:
                    placeholder = USER
                elif i >= no_address_before:
                    placeholder, after = patterns.address(text, kinds, i, end)
                    no_address_before = after
                if placeholder == NOTHING and kind == DIGIT and i >= no_number_before:
                    private, after = patterns.long_number(text, kinds, i, end)
                    placeholder, no_number_before = NUMBER if private else NOTHING, after
                if placeholder == NOTHING:
                    stop, after, private = _word(text, kinds, i, end, False)
                    placeholder = NUMBER if private else NOTHING
            elif kind == EMOJI or kind == FLAG_HALF:
                stop = after = patterns.emoji_end(text, kinds, i, end)
            elif kind == UNSPACED or kind == KATAKANA:
                stop = after = _unspaced_end(text, kinds, i, end)
            elif length == 1 and kind != SPACE:
                placeholder, stop, after = _symbol(text, kinds, i, end)
            if placeholder != NOTHING:
                i, stop = len(text) + _TAIL_OFFSETS[placeholder], len(text) + _TAIL_OFFSETS[placeholder + 1]
            starts[count], stops[count] = i, stop
            count, i = count + (stop > i), after
        ends[document] = count
