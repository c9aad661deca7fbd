"""Average copies of a model by curvature.

A rare row needs the sum of the copies' changes, a frequent row their mean. A row's Hessian is close to
the work done on it times the second moment of its partner table. Along an eigenvector of that moment,
training in sequence would go 1 - exp(-x) of the way to the optimum, where x = work * eigenvalue, while
each of n copies goes 1 - exp(-x / n). The summed changes are scaled by the ratio.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spark_emb.kernels import merging
from spark_emb.kernels.layout import aligned_zeros, padded
from spark_emb.kernels.pooling import weighted_sums
from spark_emb.training.tables import Partner, Table, Weights

STIFFNESS = 2.5  # a margin on the curvature that the kernel measured, fitted to Wikipedia at 16 partitions
# Fitted likewise. A young partner table understates the directions that it is growing into.
_EIGENVALUE_FLOOR = 0.01
_NEGLIGIBLE = 0.03  # an x below this would scale a change by over 98.5%
_ROWS_AT_ONCE = 4096


@dataclass
class Changes:
    """The summed changes to the first rows of each table, and how many copies touched each row."""

    sums: Weights
    touched: dict[str, np.ndarray]

    @staticmethod
    def zeros_like(weights: Weights) -> Changes:
        return Changes(
            {name: aligned_zeros(*rows.shape) for name, rows in weights.items()},
            {name: np.zeros(len(rows), np.float32) for name, rows in weights.items()},
        )


class Spectrum(NamedTuple):
    """Of the second moment of a table's partners."""

    eigenvalues: np.ndarray
    basis: np.ndarray


def _second_moment(partner: Partner, weights: Weights, changes: Changes | None) -> np.ndarray:
    rows, parts = weighted_sums(weights[partner.table], partner.rows, partner.starts)
    if changes:  # as a plain mean of the copies would leave them
        sums, touched = changes.sums[partner.table], changes.touched[partner.table]
        copied = np.where(partner.rows < len(sums), partner.rows, -1)
        rows += weighted_sums(sums, copied, partner.starts, 1 / np.maximum(touched, 1))[0]
    for column, constant in (partner.constants or {}).items():
        rows[:, column] = constant * parts
    rows *= (np.sqrt(partner.weights) / parts).astype(np.float32)[:, None]
    return np.nan_to_num(rows.T @ rows, posinf=0, neginf=0)  # the guard, not eigh, reports divergence


def spectra(tables: dict[str, Table], weights: Weights, changes: Changes | None = None) -> dict[str, Spectrum]:
    found = {}
    for name, table in tables.items():
        with np.errstate(all="ignore"):
            moment = _second_moment(table.partner, weights, changes) if table.partner else np.eye(padded(table.dim))
        eigenvalues, basis = np.linalg.eigh(moment.astype(np.float64))
        floored = np.maximum(eigenvalues, _EIGENVALUE_FLOOR).astype(np.float32)
        found[name] = Spectrum(floored, np.array(basis, np.float32, order="C"))
    return found


def damp(sums: np.ndarray, touched: np.ndarray, work: np.ndarray, spectrum: Spectrum) -> None:
    """Turn rows' summed changes, in place, into the steps that they should take. `work` is that done on each row."""
    stiff_work = (STIFFNESS * work).astype(np.float32)
    chosen = np.flatnonzero((touched > 1) & (stiff_work * spectrum.eigenvalues.max() > _NEGLIGIBLE))
    tiles, inverse = aligned_zeros(2 * merging.TILE, sums.shape[1]), np.array(spectrum.basis.T, order="C")
    merging.damp(sums, chosen, touched, stiff_work, spectrum.eigenvalues, spectrum.basis, inverse, tiles)


def average(
    tables: dict[str, Table], weights: Weights, changes: Changes, work: float, each: Callable[..., object] = map
) -> None:
    """Damp the changes of whole tables that are at hand. `each` may be a pool's map."""
    spectrum_of = spectra(tables, weights, changes)

    def damp_from(name: str, first: int) -> None:
        rows = slice(first, min(first + _ROWS_AT_ONCE, len(changes.sums[name])))
        damp(changes.sums[name][rows], changes.touched[name][rows], work * tables[name].share[rows], spectrum_of[name])

    for name, sums in changes.sums.items():
        list(each(functools.partial(damp_from, name), range(0, len(sums), _ROWS_AT_ONCE)))  # type: ignore[call-overload]
