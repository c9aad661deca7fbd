"""The whole way from text to tokens, as a model stores it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from spark_emb.disclosure import cause_of
from spark_emb.errors import InputError
from spark_emb.settings import TextSettings
from spark_emb.storage import Place, Uri

if TYPE_CHECKING:
    from spark_emb.text.phrases import PhraseJoiner
    from spark_emb.text.tokens import Tokens


def is_token_arrays(column: pa.DataType) -> bool:
    return bool(pa.types.is_list(column) or pa.types.is_large_list(column))


def as_batch(documents: Any) -> pa.Array:
    """Texts or token lists, from any Python or Arrow sequence."""
    if isinstance(documents, str):
        raise InputError("Pass a list of texts, not one text: [text].")
    if hasattr(documents, "columns"):
        raise InputError('Pass one column of the table, such as frame["text"].')
    if isinstance(documents, pa.ChunkedArray):
        documents = documents.combine_chunks()
    if not isinstance(documents, pa.Array):
        documents = list(documents)
        try:
            documents = pa.array(documents, from_pandas=True)
        except UnicodeEncodeError:  # half a surrogate pair, which the tokenizer replaces and counts
            documents = pa.array([text and text.encode(errors="surrogatepass") for text in documents], pa.binary())
        except pa.ArrowException:
            kinds = ", ".join(sorted({type(document).__name__ for document in documents}))
            raise InputError(f"Documents must be all texts or all lists of one kind of token, not {kinds}.") from None
    kind = documents.type
    if not (is_token_arrays(kind) or str(kind).removeprefix("large_") in ("string", "binary", "null")):
        raise InputError(f"Documents must be texts or lists of tokens, not {str(kind).partition('<')[0]}.")
    return documents


@dataclass(frozen=True)
class Tokenizer:
    """Importing numba takes longer than most queries, so it waits until text is split."""

    name: str = "tweet"
    stop_words: tuple[str, ...] = ()
    phrases: tuple[pa.Table, ...] = ()  # one table a pass

    def __getstate__(self) -> dict[str, Any]:
        return {"name": self.name, "stop_words": self.stop_words, "phrases": self.phrases}

    @functools.cached_property
    def joiners(self) -> list[PhraseJoiner]:
        from spark_emb.text.phrases import PhraseJoiner

        return [PhraseJoiner(table) for table in self.phrases]

    def without(self, stop_words: tuple[str, ...]) -> Tokenizer:
        """Stop words are split as the text is, so that `The` in a list removes `the`."""
        tokens = {token for split in self(stop_words) for token in split} if stop_words else set()
        return dataclasses.replace(self, stop_words=tuple(sorted(tokens)))

    def join_phrases(self, tokens: Tokens) -> Tokens:
        return functools.reduce(lambda joined, join: join(joined), self.joiners, tokens)

    def split(self, batch: pa.Array) -> tuple[Tokens, np.ndarray]:
        """The tokens, and which documents were damaged."""
        from spark_emb.text.splitting import Splitter

        splitter = Splitter(self.name, self.stop_words)
        _, damaged = splitter.add(batch)
        return self.join_phrases(splitter.finish()), damaged

    def tokens(self, batch: pa.Array) -> Tokens:
        return self.split(batch)[0]

    def __call__(self, documents: Iterable[Any]) -> list[list[str]]:
        split: list[list[str]] = self.tokens(as_batch(documents)).to_arrow().to_pylist()
        return split


def new_tokenizer(locate: Callable[[Uri], Place], settings: TextSettings) -> Tokenizer:
    if not settings.stop_words:
        return Tokenizer(settings.tokenizer)
    try:
        with locate(settings.stop_words).reading() as local:
            stop_words = tuple(local.read_text("utf-8-sig").split())
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read the stop words in {settings.stop_words} as UTF-8 text: {cause_of(error)}"
        ) from None
    return Tokenizer(settings.tokenizer).without(stop_words)
