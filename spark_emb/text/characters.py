"""What each tokenizer makes of a character: its kind, and the text that it folds to."""

import functools
import threading
import unicodedata
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

UNSEEN, SPACE, SYMBOL, LETTER, DIGIT, MARK, JOINER, KATAKANA, UNSPACED, EMOJI, MODIFIER, FLAG_HALF = range(12)
MAX_GROWTH = 3  # times its own bytes that a character may fold to
_CODE_POINTS = 0x110000
_KERAS_FILTER = '!"#$%&()*+,-./:;<=>?@[\\]^_`{|}~\t\n '
_INVISIBLE = dict.fromkeys("\u00ad\u0640\u200e\u200f\u2060\ufe0e\ufe0f\ufeff", "")
_TWEET_FOLDS = _INVISIBLE | dict.fromkeys("\u2018\u2019\u02bc\u00b4", "'") | dict.fromkeys("\u2010\u2011\u2013", "-")
_RANGES = (
    (FLAG_HALF, [(0x1F1E6, 0x1F1FF)]),
    (MODIFIER, [(0x1F3FB, 0x1F3FF), (0xE0020, 0xE007F)]),
    (JOINER, [(0x200C, 0x200D)]),
    (EMOJI, [(0x1F000, 0x1F12F), (0x1F170, 0x1FAFF), (0x2600, 0x27BF), (0x231A, 0x231B), (0x23E9, 0x23FA)]),
    (EMOJI, [(0x2194, 0x2199), (0x21A9, 0x21AA), (0x25AA, 0x25AB), (0x25B6, 0x25B6), (0x25C0, 0x25C0)]),
    (EMOJI, [(0x25FB, 0x25FE), (0x2934, 0x2935), (0x2B05, 0x2B07), (0x2B1B, 0x2B1C), (0x2B50, 0x2B55)]),
    (EMOJI, [(0x203C, 0x203C), (0x2049, 0x2049), (0x2122, 0x2122), (0xA9, 0xA9), (0xAE, 0xAE)]),
)
# Thai and Lao, Myanmar, Khmer, iteration marks, hiragana, and Han.
_UNSPACED = [(0xE00, 0xEFF), (0x1000, 0x109F), (0x1780, 0x17FF), (0x3005, 0x3007), (0x3040, 0x309F)]
_UNSPACED += [(0x3400, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x3FFFF)]


def _among(character: str, ranges: list[tuple[int, int]]) -> bool:
    return any(first <= ord(character) <= last for first, last in ranges)


def _tweet_kind(character: str) -> int:
    for kind, ranges in _RANGES:
        if _among(character, ranges):
            return kind
    category = unicodedata.category(character)
    if category[0] == "L" or category == "Nl" or character == "_":
        if _among(character, _UNSPACED):
            return UNSPACED
        return KATAKANA if _among(character, [(0x30A0, 0x30FF)]) else LETTER
    if category[0] == "M":
        return MARK
    return DIGIT if category == "Nd" else SPACE if character.isspace() else SYMBOL


def _tweet_fold(character: str) -> str:
    if character in _TWEET_FOLDS or _tweet_kind(character) == EMOJI:
        return _TWEET_FOLDS.get(character, character)
    return unicodedata.normalize("NFKC", character).lower().replace("i\u0307", "i")


def _composes(character: str) -> bool:
    """Whether NFC may join it to, or swap it with, the character before."""
    split_vowel = unicodedata.category(character) == "Mc" and _among(character, [(0x980, 0xDFF)])
    return unicodedata.combining(character) > 0 or split_vowel or _among(character, [(0x1160, 0x11FF)])


class Rules(NamedTuple):
    kind: Callable[[str], int]
    fold: Callable[[str], str]
    in_context: Callable[[str], bool]


_RULES = {
    "tweet": Rules(_tweet_kind, _tweet_fold, lambda c: c == "Σ" or any(map(_composes, _tweet_fold(c)[:1]))),
    "whitespace": Rules(lambda c: SPACE if c.isspace() else LETTER, str, lambda c: False),
    "keras": Rules(lambda c: SPACE if c in _KERAS_FILTER else LETTER, str.lower, "Σ".__eq__),
}


class Characters:
    """Tables by code point, filled as characters turn up: filling all 1.1 million would take seconds."""

    def __init__(self, rules: Rules) -> None:
        self._rules, self._lock = rules, threading.Lock()
        self.lower_case = rules.fold("A") == "a"
        self.kinds = np.zeros(_CODE_POINTS, np.uint8)
        self.in_context = np.zeros(_CODE_POINTS, np.bool_)
        self.fold_starts = np.zeros(_CODE_POINTS, np.int32)  # into `pool`, which holds a length and then bytes
        self.pool = np.zeros(1 << 18, np.uint8)
        self.folds: dict[int, str] = {}  # the same, for str.translate
        self._pool_used = 1
        self._learn(range(128))

    def _fold(self, character: str) -> str:
        folded = self._rules.fold(character)
        return folded if len(folded.encode()) <= MAX_GROWTH * len(character.encode()) else character

    def _learn(self, code_points: Iterable[int]) -> None:
        for code in code_points:
            if self.kinds[code] != UNSEEN:
                continue
            character = chr(code)
            folded = self._fold(character)
            if folded != character:
                entry = bytes([len(folded.encode())]) + folded.encode()
                self.pool[self._pool_used : self._pool_used + len(entry)] = list(entry)
                self.fold_starts[code], self.folds[code] = self._pool_used, folded
                self._pool_used += len(entry)
            self.in_context[code] = self._rules.in_context(character)
            self.kinds[code] = self._rules.kind(character)
            self._learn(map(ord, folded))

    def learn(self, code_points: np.ndarray) -> None:
        with self._lock:
            self._learn(code_points.tolist())


@functools.cache
def characters(tokenizer: str) -> Characters:
    return Characters(_RULES[tokenizer])
