"""Decode, normalise and lower-case a batch of texts."""

import html
import unicodedata
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spark_emb.jit import inlined, kernel
from spark_emb.text.characters import MAX_GROWTH, UNSEEN, characters
from spark_emb.text.strings import buffers
from spark_emb.text.utf8 import INVALID, byte_at, decode

_IRREGULAR, _DAMAGED = 1, 2
_REPLACEMENT = 0xFFFD
_AMPERSAND, _SEMICOLON, _HASH = b"&;#"


class Folded(NamedTuple):
    """Text i is `data[starts[i] : stops[i]]`, in valid UTF-8. It is damaged if some of it was undecodable."""

    data: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    damaged: np.ndarray


@inlined
def _is_entity(text: np.ndarray, i: int, end: int) -> bool:
    for later in range(i + 1, i + 12):
        byte = byte_at(text, later, end)
        if not (97 <= byte | 32 <= 122 or 48 <= byte <= 57 or byte == _HASH):
            return byte == _SEMICOLON and later > i + 2
    return False


@inlined
def _lowered(byte: int, lower_case: bool) -> int:
    return byte | ((byte >= 65) & (byte <= 90) & lower_case) << 5


@kernel
def _fold(
    data: np.ndarray,
    offsets: np.ndarray,
    tables: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    lower_case: bool,
    entities: bool,
    folded: np.ndarray,
    stops: np.ndarray,
    notes: np.ndarray,
    unseen: np.ndarray,
) -> bool:
    """Fold character by character, and note the texts that need more. False if the tables fell short."""
    kinds, in_context, fold_starts, pool = tables
    size, complete = 0, True
    for document in range(len(stops)):
        text, target = data[offsets[document] : offsets[document + 1]], folded[size:]
        special = False
        for i in range(len(text)):  # vectorises, and is all that plain ASCII needs
            target[i] = _lowered(text[i], lower_case)
            special |= (text[i] >= 0x80) | (text[i] == _AMPERSAND) | (text[i] == 0)
        i = 0 if special else len(text)
        size += i
        note = 0
        while i < len(text):
            code, length = decode(text, i, len(text))
            if code == INVALID:
                note |= _IRREGULAR
            elif code < 0x80:
                if code == _AMPERSAND and entities and _is_entity(text, i, len(text)):
                    note |= _IRREGULAR
                if code == 0:  # as in UTF-16 or a binary file
                    note |= _DAMAGED
                folded[np.uintp(size)] = _lowered(code, lower_case)
                size += 1
            else:
                if kinds[code] == UNSEEN:
                    unseen[code], complete = True, False
                if in_context[code]:
                    note |= _IRREGULAR
                if code == _REPLACEMENT:
                    note |= _DAMAGED
                entry = fold_starts[code]
                for k in range(pool[entry] if entry else length):
                    folded[np.uintp(size)] = pool[entry + 1 + k] if entry else text[i + k]
                    size += 1
            i += length
        stops[document], notes[document] = size, note
    return complete


def _fold_characters(texts: pa.Array, tokenizer: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    table = characters(tokenizer)
    data, offsets = buffers(texts)
    folded = np.empty(MAX_GROWTH * (offsets[-1] - offsets[0]), np.uint8)
    ends, notes = np.zeros(len(texts) + 1, np.int64), np.empty(len(texts), np.uint8)
    unseen = np.zeros(len(table.kinds), np.bool_)
    tables = table.kinds, table.in_context, table.fold_starts, table.pool
    while not _fold(data, offsets, tables, table.lower_case, tokenizer == "tweet", folded, ends[1:], notes, unseen):
        table.learn(np.flatnonzero(unseen))
    return folded[: ends[-1]], ends, notes


def _regular(raw: bytes, tokenizer: str) -> str:
    """The part of folding that looks beyond one character."""
    text = raw.decode(errors="replace")
    if tokenizer == "tweet":
        text = html.unescape(html.unescape(text))  # scraped text is often escaped twice
        if not text.isascii():
            undotted = text.lower().replace("i\u0307", "i")
            text = unicodedata.normalize("NFC", undotted.translate(characters(tokenizer).folds))
    return text.lower() if tokenizer == "keras" else text


def fold(texts: pa.Array, tokenizer: str, tail: bytes = b"") -> Folded:
    """Fold texts for a tokenizer. `tail` ends the data, so that a token can point at a placeholder."""
    data, ends, notes = _fold_characters(texts, tokenizer)
    starts, stops, pieces = ends[:-1].copy(), ends[1:].copy(), [data]
    irregular = np.flatnonzero(notes & _IRREGULAR)
    if len(irregular):
        raw = texts.take(irregular).cast(pa.large_binary()).to_pylist()
        regular = pa.array([_regular(text, tokenizer) for text in raw], pa.large_string())
        redone, ends, notes[irregular] = _fold_characters(regular, tokenizer)
        starts[irregular], stops[irregular] = len(data) + ends[:-1], len(data) + ends[1:]
        pieces.append(redone)
    return Folded(np.concatenate([*pieces, np.frombuffer(tail, np.uint8)]), starts, stops, notes & _DAMAGED > 0)
