"""Average copies of a model by curvature.

A rare row needs the sum of the copies' changes, a frequent row their mean. A row's Hessian is close to
the work done on it times the second moment of its partner table. Along an eigenvector of that moment,
training in sequence would go 1 - exp(-x) of the way to the optimum, where x = work * eigenvalue, while
each of n copies goes 1 - exp(-x / n). The summed changes are scaled by the ratio.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from spark_emb.kernels import merging
from spark_emb.kernels.layout import aligned_zeros, padded
from spark_emb.kernels.pooling import weighted_sums
from spark_emb.training.tables import Partner, Table, Weights

STIFFNESS = 2.5  # a margin on the curvature that the kernel measured
_EIGENVALUE_FLOOR = 0.01  # a young partner table understates the directions that it is growing into
_ROWS_AT_ONCE = 4096


@dataclass
class Changes:
    """The summed changes to the first rows of each table, and how many copies touched each row."""

    sums: Weights
    touched: dict[str, np.ndarray]

    @staticmethod
    def zeros_like(weights: Weights) -> "Changes":
        return Changes(
            {name: aligned_zeros(*rows.shape) for name, rows in weights.items()},
            {name: np.zeros(len(rows), np.float32) for name, rows in weights.items()},
        )

    def clear(self) -> None:
        for array in (*self.sums.values(), *self.touched.values()):
            array.fill(0)


def _second_moment(partner: Partner, weights: Weights, changes: Changes) -> np.ndarray:
    """Of the partner vectors as a plain mean of the copies would leave them."""
    sums, touched = changes.sums[partner.table], changes.touched[partner.table]
    copied = np.where(partner.rows < len(sums), partner.rows, -1)
    rows, parts = weighted_sums(weights[partner.table], partner.rows, partner.starts)
    rows += weighted_sums(sums, copied, partner.starts, 1 / np.maximum(touched, 1))[0]
    for column, constant in (partner.constants or {}).items():
        rows[:, column] = constant * parts
    rows *= (np.sqrt(partner.weights) / parts).astype(np.float32)[:, None]
    return np.nan_to_num(rows.T @ rows, posinf=0, neginf=0)  # the guard, not eigh, reports divergence


def _damper(
    table: Table, moment: np.ndarray, sums: np.ndarray, touched: np.ndarray, work: float
) -> Callable[[int], None]:
    eigenvalues, basis = np.linalg.eigh(moment.astype(np.float64))
    spectrum = (
        np.maximum(eigenvalues, _EIGENVALUE_FLOOR).astype(np.float32),
        np.array(basis, np.float32, order="C"),
        np.array(basis.T, np.float32, order="C"),
    )

    def damp_from(first: int) -> None:
        rows = slice(first, min(first + _ROWS_AT_ONCE, len(sums)))
        tiles = aligned_zeros(2 * merging.TILE, sums.shape[1])
        merging.damp(sums[rows], touched[rows], (work * table.share[rows]).astype(np.float32), *spectrum, tiles)

    return damp_from


def average(
    tables: dict[str, Table], weights: Weights, changes: Changes, work: float, each: Callable[..., object] = map
) -> None:
    """Turn summed changes, in place, into the step that `weights` should take. `each` may be a pool's map."""
    with np.errstate(all="ignore"):
        moments = {
            name: _second_moment(table.partner, weights, changes) if table.partner else np.eye(padded(table.dim))
            for name, table in tables.items()
        }
    for name, table in tables.items():
        sums = changes.sums[name]
        damp_from = _damper(table, moments[name], sums, changes.touched[name], STIFFNESS * work)
        list(each(damp_from, range(0, len(sums), _ROWS_AT_ONCE)))  # type: ignore[call-overload]
