"""Turn batches of texts, or of token arrays, into Tokens."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_emb.text.characters import characters
from spark_emb.text.folding import fold
from spark_emb.text.index import WordIndex
from spark_emb.text.integers import IntegerIndex
from spark_emb.text.scanning import TAIL, scan_tweets, split_at_spaces
from spark_emb.text.strings import buffers
from spark_emb.text.tokenizer import is_token_arrays
from spark_emb.text.tokens import Tokens

MAX_TOKEN_BYTES = 1024
_USUAL_WORDS = 1 << 15


class Splitter:
    """Gathers any number of batches under one dictionary."""

    def __init__(self, tokenizer: str, stop_words: tuple[str, ...] = ()) -> None:
        self._tokenizer = tokenizer
        self.index = WordIndex(pa.array(stop_words, pa.large_string()))
        self._stop_words = len(self.index)
        self._ids, self._lengths = [np.zeros(0, np.int32)], [np.zeros(1, np.int64)]
        self._integers, self._integer_ids = IntegerIndex(), np.zeros(0, np.int32)
        self.tokens = self.overlong_tokens = 0

    def _add_texts(self, texts: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        folded = fold(texts, self._tokenizer, TAIL)
        self.index.expect(min(len(folded.data) // 32, _USUAL_WORDS))
        starts, stops = np.empty((2, len(folded.data)), np.int64)
        ends = np.zeros(len(texts) + 1, np.int64)
        scan = scan_tweets if self._tokenizer == "tweet" else split_at_spaces
        scan(folded, characters(self._tokenizer).kinds, starts, stops, ends[1:])
        return (
            self.index.ids_of_spans(folded.data, starts[: ends[-1]], stops[: ends[-1]]),
            np.diff(ends),
            folded.damaged,
        )

    def _ids_of_integers(self, tokens: pa.Array) -> np.ndarray:
        numbers = self._integers.add(tokens.to_numpy())
        fresh = self._integers.distinct[len(self._integer_ids) :]
        self._integer_ids = np.append(self._integer_ids, self.index.add(pa.array(fresh).cast(pa.large_string())))
        return self._integer_ids.take(numbers)

    def _add_arrays(self, arrays: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Tokens stay as given, except that nulls go and invalid bytes are replaced."""
        tokens, lengths = arrays.flatten(), pc.list_value_length(arrays).fill_null(0).to_numpy().astype(np.int64)
        if tokens.null_count:
            owners = np.repeat(np.arange(len(arrays)), lengths)[tokens.is_valid().to_numpy(zero_copy_only=False)]
            tokens, lengths = tokens.drop_null(), np.bincount(owners, minlength=len(arrays))
        damaged = np.zeros(len(arrays), np.bool_)
        if pa.types.is_signed_integer(tokens.type):
            return self._ids_of_integers(tokens), lengths, damaged
        folded = fold(tokens.cast(pa.large_string()), "whitespace")
        damaged[np.searchsorted(np.cumsum(lengths), np.flatnonzero(folded.damaged), "right")] = True
        return self.index.ids_of_spans(folded.data, folded.starts, folded.stops), lengths, damaged

    def add(self, batch: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """Returns each document's tokens, and whether it was damaged. A null is an empty document."""
        ids, lengths, damaged = self._add_arrays(batch) if is_token_arrays(batch.type) else self._add_texts(batch)
        self._ids.append(ids)
        self._lengths.append(lengths)
        self.tokens += len(ids)
        return lengths, damaged

    def finish(self) -> Tokens:
        tokens = Tokens(self.index.words, np.concatenate(self._ids), np.cumsum(np.concatenate(self._lengths)))
        unwanted = np.diff(buffers(tokens.words)[1]) > MAX_TOKEN_BYTES
        if unwanted.any():
            self.overlong_tokens = int(unwanted[tokens.ids].sum())
        unwanted[: self._stop_words] = True
        return tokens.without(unwanted)
