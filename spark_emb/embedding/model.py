"""A trained or imported embedding."""

from __future__ import annotations

import functools
import os
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import pyarrow as pa

from spark_emb.embedding import folder, search
from spark_emb.embedding.language import NextWords
from spark_emb.embedding.matrices import matrix, new_matrix
from spark_emb.embedding.outline import Outline, read_outline, spelling, vector_table
from spark_emb.embedding.ranking import SIMILAR, chosen_ranking, log_priors
from spark_emb.embedding.subwords import NgramVectors
from spark_emb.errors import ModelError, SettingError, UnknownWordError, suggestion
from spark_emb.machine import usable_cores
from spark_emb.settings import EmbedSettings
from spark_emb.storage import Place, Uri, locate
from spark_emb.text.tokenizer import Tokenizer, as_batch
from spark_emb.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from spark_emb.embedding.paragraphs import ParagraphVectors

Word = str | int
Neighbors = list[tuple[str, float]]
_SPELLINGS_SEARCHED = 100_000


def _is_word(query: object) -> bool:
    return isinstance(query, str | int | np.integer)


def check_k(k: int) -> None:
    if not isinstance(k, int | np.integer) or k < 1:
        raise SettingError(f"k must be a whole number from 1, not {k!r}.")


class Embedding:
    """`tables` holds what else the model's kind needs, and `info` what the manifest says of it."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        vectors: np.ndarray,
        tokenizer: Tokenizer,
        tables: Mapping[str, pa.Table],
        info: dict[str, Any],
    ) -> None:
        self.vocabulary, self.vectors, self.tokenizer = vocabulary, vectors, tokenizer
        self.tables, self.info = tables, info

    def __repr__(self) -> str:
        return f"<Embedding of {len(self):,} words, dimension {self.dim}>"

    def __len__(self) -> int:
        return len(self.vectors)

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    @property
    def dim(self) -> int:
        return int(self.vectors.shape[1])

    @property
    def model(self) -> str | None:
        """The --model that it was trained as. None if it was imported."""
        return self.info.get("settings", {}).get("model")

    @property
    def is_ranked(self) -> bool:
        """Whether the most frequent words come first. MLlib saves its words in hash order, without counts."""
        is_from_mllib = self.info.get("imported", {}).get("format") == "mllib"
        return not is_from_mllib or bool(self.vocabulary.counts.any())

    @functools.cached_property
    def words(self) -> list[str]:
        """Most frequent first, if `is_ranked`."""
        return list(self.vocabulary.words.to_pylist())

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self)), strict=True))

    @functools.cached_property
    def _inverse_norms(self) -> np.ndarray:
        return search.inverse_norms(self.vectors)

    @functools.cached_property
    def output_rows(self) -> np.ndarray:
        rows, first = new_matrix(len(self), self.dim), 0
        is_stored = isinstance(self.tables, folder.StoredTables)
        for part in self.tables.in_parts("output") if is_stored else [self.tables["output"]]:  # type: ignore[attr-defined]
            rows[first : first + len(part)] = matrix(part["vector"], self.dim)
            first += len(part)
        return rows

    @functools.cached_property
    def _log_priors(self) -> np.ndarray:
        return log_priors(self.vocabulary.counts, self.info)

    @property
    def outline(self) -> Outline:
        return Outline(self.vocabulary, self.tokenizer, self.dim, {}, self.info)

    @functools.cached_property
    def ngrams(self) -> NgramVectors | None:
        if "ngrams" not in self.tables:
            return None
        table, settings = self.tables["ngrams"], self.info["settings"]
        rows = matrix(table["vector"], self.dim)
        return NgramVectors(tuple(settings["ngrams"]), settings["buckets"], table["bucket"].to_numpy(), rows)

    @functools.cached_property
    def paragraphs(self) -> ParagraphVectors:
        from spark_emb.embedding.paragraphs import ParagraphVectors  # numba is slow to import

        return ParagraphVectors(self)

    def _spellings(self, words: Iterable[Word]) -> list[str]:
        """A word that the vocabulary lacks is normalised as the training text was."""
        spellings = [spelling(word) for word in words]
        unknown = [i for i, word in enumerate(spellings) if word not in self._ids]
        if unknown and (self.tokenizer.name != "whitespace" or self.tokenizer.phrases):
            for i, tokens in zip(unknown, self.tokenizer([spellings[i] for i in unknown]), strict=True):
                if len(tokens) == 1:
                    spellings[i] = tokens[0]
        return [word if word in self._ids else word.encode(errors="replace").decode() for word in spellings]

    def ids(self, words: Iterable[Word]) -> np.ndarray:
        """Each word's row in `vectors`, or -1."""
        return np.array([self._ids.get(word, -1) for word in self._spellings(words)], np.int64)

    def look_up(self, words: Iterable[Word]) -> tuple[np.ndarray, np.ndarray]:
        """Each word's vector, and whether it has one. With n-grams, unseen words do too."""
        spellings = self._spellings(words)
        ids = np.array([self._ids.get(word, -1) for word in spellings], np.int64)
        vectors, found, unknown = self.vectors[ids], ids >= 0, np.flatnonzero(ids < 0)
        vectors[unknown] = 0
        if len(unknown) and self.ngrams:
            vectors[unknown], found[unknown] = self.ngrams.compose(pa.array([spellings[i] for i in unknown]))
        return vectors, found

    def __contains__(self, word: Word) -> bool:
        """Whether the word is in the vocabulary."""
        return bool(self.ids([word])[0] >= 0)

    def __getitem__(self, words: Word | Iterable[Word]) -> np.ndarray:
        asked: list[Any] = [words] if _is_word(words) else list(words)  # type: ignore[arg-type]
        vectors, found = self.look_up(asked)
        if not found.all():
            word = asked[int(found.argmin())]
            nearby = suggestion(self._spellings([word])[0], self.words[:_SPELLINGS_SEARCHED], 3)
            raise UnknownWordError(f"{word!r} is not in the vocabulary.{nearby}")
        return vectors[0] if _is_word(words) else vectors

    def similarity(self, first: Word, second: Word) -> float:
        left, right = search.unit(self[[first, second]])
        return float(left @ right)

    def _ranked(
        self, queries: np.ndarray, k: int, excluded: np.ndarray, by: str = SIMILAR, among: Iterable[Word] | None = None
    ) -> list[Neighbors]:
        check_k(k)
        if queries.shape[1:] != (self.dim,) or not np.isfinite(queries).all():
            raise SettingError(f"A query vector must be {self.dim} finite numbers.")
        if by == SIMILAR:
            rows, queries = search.Rows(self.vectors, scales=self._inverse_norms), search.unit(queries)
        else:
            rows = search.Rows(self.output_rows, biases=self._log_priors)
        words = self.words
        if among is not None:
            is_candidate, _ = self.outline.marked(among)
            candidates = np.flatnonzero(is_candidate)
            rows, words = rows.only(candidates), [words[i] for i in candidates]
            is_excluded = (excluded >= 0) & is_candidate[excluded]
            excluded = np.where(is_excluded, np.searchsorted(candidates, excluded), -1)
        ids, scores = search.nearest(rows, queries, k, excluded)
        return [
            [(words[i], score) for i, score in zip(*row, strict=True) if i >= 0]
            for row in zip(ids.tolist(), scores.tolist(), strict=True)
        ]

    def _is_vector(self, query: Any) -> bool:
        """Rather than ids, which pandas turns into floats where one is missing."""
        if len(query) == 0 or not all(isinstance(each, float | np.floating) for each in query):
            return False
        return len(query) == self.dim or not all(np.isnan(each) or each.is_integer() for each in query)

    @overload
    def neighbors(self, query: Word, k: int = 10, **how: Any) -> Neighbors: ...
    @overload
    def neighbors(self, query: Sequence[Any] | np.ndarray, k: int = 10, **how: Any) -> list[Any]: ...
    def neighbors(  # type: ignore[misc]
        self,
        query: Any,
        k: int = 10,
        *,
        by: str | None = None,
        among: Iterable[Word] | None = None,
        strict: bool = True,
    ) -> list[Any]:
        """The best words beside a word or a vector, with their scores; or such a list for each of many.

        `by` is "similar" or "together", and `among` limits the candidates. Unless `strict`, an unknown word gets [].
        """
        if not _is_word(query) and not hasattr(query, "__getitem__"):
            raise SettingError(f"A query is a word, a vector or a list of either, not {query!r}.")
        if isinstance(among, str | os.PathLike):
            raise SettingError("among takes a list of words here, not one word or a file.")
        by = chosen_ranking(by, self.info)
        single = _is_word(query) or self._is_vector(query)
        queries = [query] if single else query
        if all(_is_word(each) or np.ndim(each) == 0 for each in queries):
            vectors, is_known = (self[queries], np.ones(len(queries), np.bool_)) if strict else self.look_up(queries)
            answers = iter(self._ranked(vectors[is_known], k, self.ids(queries)[is_known, None], by, among))
            found = [next(answers) if known else [] for known in is_known]
        else:
            found = self._ranked(np.asarray(queries, np.float32), k, np.zeros((len(queries), 0), np.int64), by, among)
        return found[0] if single else found

    def analogy(self, a: Word, b: Word, c: Word, k: int = 10) -> Neighbors:
        """a is to b as c is to what? By 3CosAdd."""
        first, second, third = search.unit(self[[a, b, c]])
        return self._ranked((second - first + third)[None], k, self.ids([a, b, c])[None])[0]

    def embed(self, documents: Iterable[Any], as_: str | None = None, **settings: Any) -> Any:
        """Features of texts or token lists, without Spark: a NumPy array, or for one-hot and tfidf a SciPy one."""
        from spark_emb.embedding.features import Featurizer, to_numpy

        featurizer = Featurizer(self, EmbedSettings.of(as_=as_, **settings))
        with ThreadPoolExecutor(usable_cores()) as pool:
            columns = [part.column for part in featurizer.in_parts(as_batch(documents), False, pool.map)]
        return to_numpy(featurizer, columns)

    @functools.cached_property
    def _next_words(self) -> NextWords:
        if self.model != "ngram-lm":
            raise ModelError("Only a model trained with --model ngram-lm predicts the next word.")
        layers = (matrix(self.tables[name]["vector"]) for name in ("hidden", "output"))
        return NextWords(self.vectors, next(layers), next(layers), self.vocabulary.counts)

    def next_words(self, text: str | Sequence[Word], k: int = 10) -> Neighbors:
        """The likeliest words to follow a text or a list of tokens, with their probabilities."""
        check_k(k)
        ids = self.ids(self.tokenizer([text])[0])
        probabilities = self._next_words.probabilities(ids[ids >= 0])
        return [(self.words[i], float(probabilities[i])) for i in np.argsort(-probabilities, kind="stable")[:k]]

    def layer_weights(self) -> np.ndarray:
        """The matrix that the features `ids` index: a row of zeros for padding, and then the vectors."""
        return np.concatenate([np.zeros((1, self.dim), np.float32), self.vectors])

    def save(
        self, uri: Uri | Place, overwrite: bool = False, *, write_others: folder.WriteOthers | None = None
    ) -> None:
        outline = self.outline
        own = {"vectors": vector_table(self.vocabulary, 0, self.vectors), **outline.small_tables()}
        tables = ChainMap(own, self.tables)  # type: ignore[arg-type]
        folder.write_model(locate(uri), tables, outline.description(), overwrite, write_others)


def from_vectors(
    words: pa.Array, vectors: np.ndarray, info: dict[str, Any], counts: np.ndarray | None = None
) -> Embedding:
    """Another tool's words, which stay verbatim. Counts that it did not keep are 0."""
    zeros = np.zeros(len(words), np.int64)
    vocabulary = Vocabulary(words.cast(pa.large_string()), zeros if counts is None else counts, zeros, 0)
    return Embedding(vocabulary, vectors, Tokenizer("whitespace"), {}, info)


@folder.retried_if_replaced
def read_embedding(place: Place) -> Embedding:
    manifest = folder.read_manifest(place)
    tables = folder.StoredTables(place, manifest["files"])
    vectors, words, first = new_matrix(manifest["words"], manifest["dim"]), [], 0
    for part in tables.in_parts("vectors"):
        if first + len(part) <= len(vectors):
            vectors[first : first + len(part)] = matrix(part["vector"], manifest["dim"])
        words.append(part.select(["word", "count"]))
        first += len(part)
    if first != len(vectors):
        raise ModelError(f"{place} is damaged: it has {first:,} vectors, where its manifest says {len(vectors):,}.")
    outline = read_outline(manifest, tables, pa.concat_tables(words))
    return Embedding(outline.vocabulary, vectors, outline.tokenizer, tables, manifest)
