"""ELMo (Peters et al. 2018): a network over each word's bytes, and then LSTM layers in both directions."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view

from spark_emb.embedding.elmo_files import ElmoFiles, cell_name
from spark_emb.embedding.networks import Split, as_texts
from spark_emb.text.tokenizer import Tokenizer, is_token_arrays

_TEXT_START, _TEXT_END, _WORD_START, _WORD_END, _PADDING = range(256, 261)
_MOST_TOKENS = 100_000
_WORDS_AT_ONCE, _WORDS_REMEMBERED = 256, 200_000
_TEXTS_AT_ONCE, _TOKENS_AT_ONCE = 256, 1 << 16

Word = str | int  # a number is the mark of a text's start or end


@functools.cache
def _word_pattern() -> re.Pattern[str]:
    """As in the text that ELMo was trained on: U.S. | 3.5 | well-known | don | 't | and any other sign alone."""
    marks = "".join(chr(code) for code in range(0x300, 0x10000) if unicodedata.category(chr(code))[0] == "M")
    letters = rf"[\w{marks}]+"
    return re.compile(rf"(?:[A-Za-z]\.){{2,}}|\d+(?:[.,:]\d+)+|{letters}(?:-{letters})*|(?<=\w)['’]{letters}|\.+|\S")


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * x)


class _Characters:
    """The network that gives a word its vector out of context. It runs once for each distinct word."""

    def __init__(self, files: ElmoFiles, weights: dict[str, np.ndarray]) -> None:
        self._files, self._weights = files, weights
        self._known: dict[Word, np.ndarray] = {}

    def _spelt(self, words: list[Word]) -> np.ndarray:
        """Past one filter's width of padding every window is the same, so the rest is left out."""
        longest = self._files.word_length - 2
        spellings = [word.encode()[:longest] if isinstance(word, str) else [word] for word in words]
        needed = max(map(len, spellings)) + 2 + max(width for width, _ in self._files.filters)
        codes = np.full((len(words), min(needed, self._files.word_length)), _PADDING)
        for row, spelling in zip(codes, spellings, strict=True):
            row[: len(spelling) + 2] = _WORD_START, *spelling, _WORD_END
        return codes

    def _convolved(self, words: list[Word]) -> np.ndarray:
        characters, pooled = self._weights["char_embed"][self._spelt(words).T], []
        for number, (width, count) in enumerate(self._files.filters):
            windows = sliding_window_view(characters, width, axis=0).swapaxes(2, 3)  # by place, word, offset, column
            filters = self._weights[f"CNN/W_cnn_{number}"].reshape(-1, count)
            responses = windows.reshape(-1, len(filters)) @ filters
            pooled.append(responses.reshape(-1, len(words), count).max(axis=0) + self._weights[f"CNN/b_cnn_{number}"])
        return np.tanh(np.hstack(pooled)) if self._files.activation == "tanh" else np.maximum(np.hstack(pooled), 0)

    def _dense(self, x: np.ndarray, layer: str, part: str) -> np.ndarray:
        return x @ self._weights[f"{layer}/W_{part}"] + self._weights[f"{layer}/b_{part}"]

    def _run(self, words: list[Word]) -> np.ndarray:
        x = self._convolved(words)
        for layer in (f"CNN_high_{number}" for number in range(self._files.highways)):
            transformed = np.maximum(self._dense(x, layer, "transform"), 0)
            x += _sigmoid(self._dense(x, layer, "carry")) * (transformed - x)
        return self._dense(x, "CNN_proj", "proj") if "CNN_proj/W_proj" in self._weights else x

    def __call__(self, words: list[Word]) -> np.ndarray:
        if len(self._known) > _WORDS_REMEMBERED:
            self._known.clear()
        new = sorted((word for word in dict.fromkeys(words) if word not in self._known), key=lambda w: len(str(w)))
        for first in range(0, len(new), _WORDS_AT_ONCE):
            some = new[first : first + _WORDS_AT_ONCE]
            self._known.update(zip(some, self._run(some), strict=True))
        return np.array([self._known[word] for word in words])


class _Cell(NamedTuple):
    """With the gates' columns halved, since sigmoid(x) = (1 + tanh(x / 2)) / 2: one tanh then serves all four parts."""

    weights: np.ndarray
    bias: np.ndarray
    projection: np.ndarray | None

    @staticmethod
    def of(weights: dict[str, np.ndarray], name: str) -> _Cell:
        size = len(weights[f"{name}/B"]) // 4
        # The parts are the input gate, the new content, the forget gate and the output gate.
        scales = np.repeat(np.array([0.5, 1, 0.5, 0.5], np.float32), size)
        forget_bias = np.repeat(np.array([0, 0, 1, 0], np.float32), size)  # which TensorFlow adds, and does not store
        bias = (weights.pop(f"{name}/B") + forget_bias) * scales
        return _Cell(weights.pop(f"{name}/W_0") * scales, bias, weights.pop(f"{name}/W_P_0", None))

    def run(self, inputs: np.ndarray, steps: list[np.ndarray], files: ElmoFiles) -> np.ndarray:
        """Each step names a row of `inputs` for every text that has not ended. The longest texts come first."""
        outputs = np.empty_like(inputs)
        memory = np.zeros((len(steps[0]), files.cell_dim), np.float32)
        state = np.zeros((len(steps[0]), files.state_dim), np.float32)
        for rows in steps:
            memory = memory[: len(rows)]
            parts = np.hstack([inputs[rows], state[: len(rows)]]) @ self.weights
            parts += self.bias
            admit, content, keep, show = np.hsplit(np.tanh(parts, out=parts), 4)
            memory = ((1 + keep) * memory + (1 + admit) * content) / 2
            state = (1 + show) * np.tanh(memory.clip(-files.cell_clip, files.cell_clip, out=memory)) / 2
            if self.projection is not None:
                state = (state @ self.projection).clip(-files.state_clip, files.state_clip)
            outputs[rows] = state
        return outputs


class Elmo:
    def __init__(self, files: ElmoFiles, tokenizer: str | None) -> None:
        weights, self._files, self._tokenizer = files.read_weights(), files, tokenizer
        self._cells = [[_Cell.of(weights, cell_name(way, layer)) for way in (0, 1)] for layer in range(files.layers)]
        self._characters = _Characters(files, weights)
        self.dim, self.max_tokens, self.top_layer = 2 * files.state_dim, _MOST_TOKENS, files.layers

    def split(self, batch: pa.Array, prompt: str) -> list[Split]:
        if self._tokenizer or is_token_arrays(batch.type):
            texts = Tokenizer(self._tokenizer or "whitespace")(batch)
        else:
            texts = [_word_pattern().findall(text) for text in as_texts(batch)]
        return [self._as_split(words) for words in texts]

    def _as_split(self, all_words: list[str]) -> Split:
        words = all_words[: self.max_tokens]
        is_cut, is_damaged = len(all_words) > len(words), "\ufffd" in "".join(words)
        return Split(words, lambda states: (words, states), len(words), 0, is_cut, is_damaged)

    def _layers(self, texts: list[tuple[str, ...]]) -> Iterator[np.ndarray]:
        """Each from the bottom up, with a row for every word and for the marks around each text."""
        lengths = np.array([len(words) + 2 for words in texts])
        ends = np.cumsum(lengths)
        running = np.searchsorted(-lengths, -np.arange(lengths[0]))  # how many texts reach each step
        forward = [(ends - lengths)[:count] + step for step, count in enumerate(running)]
        backward = [ends[:count] - 1 - step for step, count in enumerate(running)]
        marked: list[Word] = []
        for words in texts:
            marked += [_TEXT_START, *words, _TEXT_END]
        below = [self._characters(marked)] * 2
        yield np.hstack(below)
        for layer, cells in enumerate(self._cells):
            ways = zip(cells, below, (forward, backward), strict=True)
            above = [cell.run(inputs, steps, self._files) for cell, inputs, steps in ways]
            if self._files.skips and layer > 0:
                above = [outputs + inputs for outputs, inputs in zip(above, below, strict=True)]
            yield np.hstack(below := above)

    def states(self, sequences: list[tuple[str, ...]], layer: int | None) -> Iterator[np.ndarray]:
        while sequences:
            count = max(1, min(_TEXTS_AT_ONCE, _TOKENS_AT_ONCE // len(sequences[0])))
            texts, sequences = sequences[:count], sequences[count:]
            if layer is None:
                rows = functools.reduce(np.add, self._layers(texts)) / (self.top_layer + 1)
            else:
                rows = next(itertools.islice(self._layers(texts), layer, None))
            ends = np.cumsum([len(words) + 2 for words in texts])
            yield from (marked[1:-1] for marked in np.split(rows, ends[:-1]))
