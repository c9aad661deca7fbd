"""All of a model but its weights."""

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from spark_emb.embedding.matrices import chunked_vectors
from spark_emb.errors import InputError
from spark_emb.text.tokenizer import Tokenizer
from spark_emb.text.vocabulary import Vocabulary

_FOLDERS_OWN = ("format", "format_version", "files")


def spelling(word: Any) -> str:
    """pandas turns integer ids into floats where one is missing."""
    is_whole = isinstance(word, float | np.floating) and word.is_integer()
    return str(int(word) if is_whole else word)


@dataclass
class Outline:
    """`tables` are small ones of the model's own kind, and `info` is what else the manifest says."""

    vocabulary: Vocabulary
    tokenizer: Tokenizer
    dim: int
    tables: dict[str, pa.Table]
    info: dict[str, Any]

    def typed_words(self) -> pa.Array:
        """As integers, if the model was trained on those."""
        words = self.vocabulary.words
        with contextlib.suppress(pa.ArrowInvalid):  # a phrase of two is no integer
            if self.info.get("integer_words"):
                return words.cast(pa.int64())
        return words

    def marked(self, words: Iterable[Any]) -> tuple[np.ndarray, int]:
        """Which of the vocabulary's words are among some, and how many of those it lacks."""
        import pyarrow.compute as pc  # which a plain query need not wait for

        given = pa.array({spelling(word).encode(errors="replace").decode() for word in words}, pa.large_string())
        unknown = given.filter(pc.invert(pc.is_in(given, self.vocabulary.words)))
        if len(unknown) and self.tokenizer.name != "whitespace":  # they are normalised as the training text was
            split = self.tokenizer(unknown.to_pylist())
            respelt = pa.array([tokens[0] if len(tokens) == 1 else None for tokens in split], pa.large_string())
            given = pa.concat_arrays([given, respelt])
            unknown = respelt.filter(pc.invert(pc.is_in(respelt, self.vocabulary.words)))
        is_marked = pc.is_in(self.vocabulary.words, given).to_numpy(zero_copy_only=False)
        if not is_marked.any():
            raise InputError(f"The model has none of the {len(unknown):,} words to rank among. Check --among.")
        return is_marked, len(unknown)

    def small_tables(self) -> dict[str, pa.Table]:
        ids = np.arange(len(self.vocabulary), dtype=np.int32)
        return {
            "frequencies": pa.table({"id": ids, "documents": self.vocabulary.document_counts}),
            **{f"phrases-{number}": table for number, table in enumerate(self.tokenizer.phrases, 1)},
            **self.tables,
        }

    def description(self) -> dict[str, Any]:
        tokenizer = {
            "name": self.tokenizer.name,
            "stop_words": self.tokenizer.stop_words,
            "phrase_passes": len(self.tokenizer.phrases),
        }
        sizes = {"words": len(self.vocabulary), "dim": self.dim, "documents": self.vocabulary.documents}
        info = {key: value for key, value in self.info.items() if key not in _FOLDERS_OWN}
        return info | sizes | {"tokenizer": tokenizer}


def vector_table(vocabulary: Vocabulary, first: int, vectors: np.ndarray) -> pa.Table:
    """The rows of the table `vectors`, from the word `first` on."""
    stop = first + len(vectors)
    words, counts = vocabulary.words[first:stop].cast(pa.string()), vocabulary.counts[first:stop]
    ids = np.arange(first, stop, dtype=np.int32)
    return pa.table({"id": ids, "word": words, "count": counts, "vector": chunked_vectors(vectors)})


def read_outline(manifest: dict[str, Any], tables: Mapping[str, pa.Table], words: pa.Table) -> Outline:
    """`words` has the columns word and count."""
    vocabulary = Vocabulary(
        words["word"].cast(pa.large_string()).combine_chunks(),
        words["count"].to_numpy(),
        tables["frequencies"]["documents"].to_numpy(),
        manifest["documents"],
    )
    stored = manifest["tokenizer"]
    phrases = tuple(tables[f"phrases-{number + 1}"] for number in range(stored["phrase_passes"]))
    tokenizer = Tokenizer(stored["name"], tuple(stored["stop_words"]), phrases)
    return Outline(vocabulary, tokenizer, manifest["dim"], {}, manifest)
