"""What rounds, averaging and checkpoints know of a model: named tables of rows, and a way to train them."""

import abc
import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from spark_emb.kernels.layout import Rows, aligned_zeros, padded
from spark_emb.kernels.packing import renumber
from spark_emb.training.documents import Documents
from spark_emb.training.schedule import usual_rounds

Weights = dict[str, np.ndarray]
_PARTNER_SAMPLE = 4096


@dataclass(frozen=True)
class Partner:
    """A sample of the vectors that a table's rows are multiplied with. Each is a mean of rows of `table`."""

    table: str
    rows: np.ndarray
    starts: np.ndarray
    weights: np.ndarray
    constants: dict[int, float] | None = None  # columns where a row meets a fixed number instead

    @staticmethod
    def sample(table: str, share: np.ndarray, constants: dict[int, float] | None = None) -> Partner:
        """Evenly spaced draws by share, so the frequent rows are all in it, at their true weight."""
        draws = np.searchsorted(np.cumsum(share), (np.arange(_PARTNER_SAMPLE) + 0.5) / _PARTNER_SAMPLE * share.sum())
        rows, times = np.unique(draws, return_counts=True)
        return Partner(table, rows, np.arange(len(rows) + 1), times / _PARTNER_SAMPLE, constants)


@dataclass(frozen=True)
class Table:
    """Rows come in falling order of use. `share` is each row's part in the curvature of the loss."""

    share: np.ndarray
    dim: int
    partner: Partner | None  # without one, the curvature counts as 1 in every direction
    initial_bound: float = 0.0
    exact: int = 0  # last columns that start at 0 all the same, and are never rounded on their way
    dense: bool = False  # every step writes every row, so threads cannot share any

    @property
    def rows(self) -> int:
        return len(self.share)

    @property
    def row_bytes(self) -> int:
        return 4 * padded(self.dim)

    @property
    def bytes(self) -> int:
        return self.rows * self.row_bytes

    def zeros(self) -> np.ndarray:
        return aligned_zeros(self.rows, padded(self.dim))


class Effort(NamedTuple):
    """Sums over a stretch of training."""

    loss: float = 0.0
    work: float = 0.0  # the loss's second derivative times the learning rate
    examples: int = 0
    tokens: int = 0
    seconds: float = 0.0  # that partitions spent training

    def plus(self, other: Effort) -> Effort:
        return Effort._make(a + b for a, b in zip(self, other, strict=True))

    @property
    def mean_loss(self) -> float:
        return self.loss / max(self.examples, 1)


class View(NamedTuple):
    """A table as one thread sees it."""

    shared: np.ndarray
    private: np.ndarray

    @property
    def rows(self) -> Rows:
        return Rows(self.shared.ctypes.data, self.private.ctypes.data, len(self.private), 4 * self.shared.shape[1])


# One thread's pass over documents, from a first rate to a last, under a seed.
Learner = Callable[[dict[str, View], Documents, float, float, int], Effort]


class Route(NamedTuple):
    """Adds rows of one table to rows of another: `targets[i]` gets `weights[i]` times `sources[i]`."""

    table: str
    sources: np.ndarray  # ascending
    targets: np.ndarray
    weights: np.ndarray

    @staticmethod
    def of(table: str, sources: np.ndarray, targets: np.ndarray, weights: np.ndarray | float = 1) -> Route:
        order = np.argsort(sources, kind="stable")
        each_weight = np.broadcast_to(np.asarray(weights, np.float32), order.shape)
        return Route(table, sources[order].astype(np.int32), targets[order].astype(np.int32), each_weight[order])


class Export(NamedTuple):
    """A table of the stored model: the first rows of a trained table, or what some routes add up to."""

    source: str | list[Route]
    rows: int
    dim: int
    key: str = "id"
    keys: np.ndarray | None = None  # if not the rows' numbers
    centring: np.ndarray | None = None  # weights that sum to 1, by which the rows' mean is made zero


class Objective(abc.ABC):
    """A kind of model, bound to a vocabulary."""

    tables: dict[str, Table]
    rate: float
    counts: np.ndarray  # of each word, in all that the model learns from
    fresh_counts: np.ndarray | None = None  # in this run's corpus, if it is not all
    softmax_tokens = 0.0  # that need a full softmax in each epoch
    judges_on_every_word = False
    drift = 1  # times skip-gram's rounds that it needs, fitted to Wikipedia at 16 partitions

    @functools.cached_property
    def occurrences(self) -> np.ndarray:
        """How often an epoch can be expected to meet each word."""
        if self.fresh_counts is None:
            return self.counts
        return np.maximum(self.fresh_counts, self.counts * (max(self.fresh_counts.sum(), 1) / self.counts.sum()))

    @abc.abstractmethod
    def learner(self) -> Learner: ...

    @abc.abstractmethod
    def exports(self) -> dict[str, Export]:
        """The words' `vectors`, and the other tables that a model keeps."""

    @abc.abstractmethod
    def narrowed(self, words: np.ndarray, chances: np.ndarray) -> Self:
        """The same model over only these words, numbered from 0. Its tables hold the rows of `rows_of(words)`.

        A word that had little chance of being among them weighs the more, so that draws add up as on the whole.
        """

    def rows_of(self, words: np.ndarray) -> dict[str, np.ndarray]:
        """The rows that training on some words can touch. All are ascending."""
        return dict.fromkeys(self.tables, words)

    def words_in(self, documents: Documents) -> Iterable[np.ndarray]:
        return [documents.ids]

    def renumbered(self, documents: Documents, numbers: np.ndarray) -> Documents:
        ids = np.empty_like(documents.ids)
        renumber(documents.ids, numbers, ids)
        return Documents(ids, documents.offsets, documents.places)

    def rounds_needed(self, partitions: int, tokens: int, epochs: int) -> int:
        """In each epoch."""
        return usual_rounds(partitions, tokens, epochs, self.drift)

    def judge(self, weights: Weights, held_out: Documents, seed: int) -> dict[str, float]:
        return {"holdout_loss": self.learner()(whole_views(weights), held_out, 0.0, 0.0, seed).mean_loss}


def derive_seed(*path: int) -> int:
    """A seed that depends on where the work lies in the run, never on which attempt this is."""
    return int(np.random.SeedSequence(path).generate_state(1, np.uint64)[0]) >> 2


def whole_views(weights: Weights) -> dict[str, View]:
    return {name: View(rows, rows) for name, rows in weights.items()}
