"""Score an embedding on analogy questions, on rated word pairs, or on what follows what in held-out events."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spark_emb.embedding import search
from spark_emb.embedding.model import Embedding
from spark_emb.errors import InputError
from spark_emb.storage import Place, Uri, locate

ANALOGY_WORDS = 30_000
HITS_AT = 10
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_MOST_TITLE_LINES = 3


@dataclass(frozen=True)
class Score:
    """`score` is over the `covered` items, whose words all have vectors. It is None if they are too few.

    A hit rate is over all the items, so that a model gains nothing by knowing fewer words.
    """

    file: str
    measure: str
    score: float | None
    covered: int
    items: int
    popularity: float | None = None  # for a hit rate: that of always naming the most frequent words


class Successions(NamedTuple):
    """Each of `nexts` followed its one of `firsts`."""

    firsts: list[str]
    nexts: list[str]


def _fields(line: str) -> list[str]:
    separator = next((mark for mark in "\t;|" if mark in line), "," if line.count(",") > 1 else " ")
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells if cell.strip()]


def _is_pair(row: list[str]) -> bool:
    return len(row) == 3 and bool(_NUMBER.fullmatch(row[2]))


def _is_analogy(row: list[str]) -> bool:
    return len(row) == 4 and not _NUMBER.fullmatch(row[2])


def read_items(place: Place) -> list[list[str]]:
    try:
        with place.reading() as local:
            lines = local.read_text("utf-8-sig").split("\n")
        rows = [(number, _fields(line)) for number, line in enumerate(lines, 1) if not line.startswith(("#", ":"))]
    except OSError as error:
        raise InputError(f"Cannot read {place}: {error}") from error
    except ValueError, csv.Error:
        raise InputError(f"Cannot read {place} as UTF-8 text with short lines. Save it as UTF-8.") from None
    rows = [(number, row) for number, row in rows if row]
    fits = max(_is_pair, _is_analogy, key=lambda test: sum(test(row) for _, row in rows))
    first = next((i for i, (_, row) in enumerate(rows[: _MOST_TITLE_LINES + 1]) if fits(row)), 0)
    misfit = next((number for number, row in rows[first:] if not fits(row)), None if rows else 1)
    if misfit:
        raise InputError(f"{place}, line {misfit}: every line must be four words, or two words and a score.")
    return [row for _, row in rows[first:]]


def _standing_forms(embedding: Embedding, count: int) -> dict[str, int]:
    """Test files and vocabularies differ in case. Of a word's forms, the most frequent stands for it."""
    ids_and_words = list(enumerate(embedding.words[:count]))
    if not embedding.is_ranked:  # the form in lower case is the likeliest, and it sorts last
        ids_and_words.sort(key=lambda pair: pair[1], reverse=True)
    return {word.lower(): i for i, word in reversed(ids_and_words)}


def _as_spelt(embedding: Embedding, words: list[str]) -> list[str]:
    forms = _standing_forms(embedding, len(embedding))
    return [embedding.words[forms[word]] if word in forms else word for word in map(str.lower, words)]


def _ranks(values: np.ndarray) -> np.ndarray:
    _, inverse, ties = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(np.cumsum(ties) - (ties - 1) / 2)[inverse]


def _spearman(embedding: Embedding, pairs: list[list[str]]) -> tuple[float | None, int]:
    vectors, found = embedding.look_up(_as_spelt(embedding, [word for pair in pairs for word in pair[:2]]))
    covered, vectors = found.reshape(-1, 2).all(axis=1), search.unit(vectors)
    cosines = np.einsum("ij,ij->i", vectors[::2], vectors[1::2])[covered]
    ratings = np.array([float(pair[2].replace(",", ".")) for pair in pairs])[covered]
    varied = len(np.unique(cosines)) > 1 and len(np.unique(ratings)) > 1
    return float(np.corrcoef(_ranks(cosines), _ranks(ratings))[0, 1]) if varied else None, len(ratings)


def _accuracy(embedding: Embedding, questions: list[list[str]], top: int) -> tuple[float | None, int]:
    """3CosAdd among the `top` most frequent words, or among all if none are known as such, without regard to case."""
    if not embedding.is_ranked:
        top = len(embedding)
    first_form = _standing_forms(embedding, top)
    forms = np.array([first_form[word.lower()] for word in embedding.words[:top]])
    ids = np.array([[first_form.get(word.lower(), -1) for word in question] for question in questions])
    ids = ids[(ids >= 0).all(axis=1)]
    if len(ids) == 0:
        return None, 0
    vectors = search.unit(embedding.vectors[:top])
    queries = vectors[ids[:, 1]] - vectors[ids[:, 0]] + vectors[ids[:, 2]]
    best, _ = search.nearest(search.Rows(vectors), queries, 5, ids[:, :3])
    answers = np.where(best >= 0, forms[best], -1)
    asked = (answers[:, :, None] == ids[:, None, :3]).any(axis=2)
    return float(np.mean(answers[np.arange(len(ids)), asked.argmin(axis=1)] == ids[:, 3])), len(ids)


def evaluate(embedding: Embedding, file: Uri | Place, top: int = ANALOGY_WORDS) -> Score:
    place = locate(file)
    items = read_items(place)
    if _is_pair(items[0]):
        return Score(Path(place.path).name, "spearman", *_spearman(embedding, items), len(items))
    return Score(Path(place.path).name, "accuracy", *_accuracy(embedding, items, top), len(items))


def hit_rate(embedding: Embedding, name: str, pairs: Successions, by: str | None = None) -> Score:
    """How often the next item is among the ten best beside the one before."""
    queries = list(dict.fromkeys(pairs.firsts))
    found = embedding.neighbors(queries, HITS_AT, by=by, strict=False)
    offered = {query: {word for word, _ in best} for query, best in zip(queries, found, strict=True)}
    popular = embedding.words[: HITS_AT + 1]
    hits = popular_hits = 0
    for first, following in zip(*pairs, strict=True):
        hits += following in offered[first]
        popular_hits += following in [word for word in popular if word != first][:HITS_AT]
    covered, count = (embedding.ids(pairs.firsts) >= 0) & (embedding.ids(pairs.nexts) >= 0), len(pairs.firsts)
    return Score(name, f"hit rate at {HITS_AT}", hits / count, int(covered.sum()), count, popular_hits / count)
